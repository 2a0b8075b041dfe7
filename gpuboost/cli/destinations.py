"""Where a command's results go, checked before the work starts."""

import os
from collections.abc import Iterable

from rich.console import Console

from gpuboost import files
from gpuboost.cli.output import new_console


def path_of(name: str) -> str:
    return "/dev/stdout" if name == "-" else name


def check(outputs: Iterable[str], inputs: Iterable[str]) -> None:
    """Raises unless every output can be written without destroying an input or another output."""
    taken = dict.fromkeys(map(_identity, inputs), "an input")
    for path in outputs:
        files.check_writable(path)
        if files.is_stream(path) and not os.path.isfile(path):
            continue
        if (identity := _identity(path)) in taken:
            raise ValueError(f"The output {path} is also {taken[identity]}. Choose another name.")
        taken[identity] = "another output"


def _identity(path: str) -> object:
    """The same for all names of one file."""
    path = os.path.expanduser(path)
    if not os.path.exists(path):
        return os.path.realpath(path)
    found = os.stat(path)
    return found.st_dev, found.st_ino


def console_beside(outputs: Iterable[str], quiet: bool) -> Console:
    """Messages go to standard output, unless a result does."""
    return new_console(stderr=1 in map(files.descriptor_of, outputs), quiet=quiet)

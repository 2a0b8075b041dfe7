"""Writing a file whole or not at all."""

import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]

_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}


def write_atomically(path: FilePath, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Readers, and anyone who comes after a crash, find the old file or the new one.

    A pipe, a device or a name such as /dev/stdout is written to, and never replaced.
    """
    target = _resolve(path)
    draft = _draft_for(target)
    with _blaming(path, draft):
        if is_stream(path):
            number = descriptor_of(path)
            with open(target if number is None else os.dup(number), "wb") as file:
                yield file
            return
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            if os.path.lexists(draft):
                draft.unlink()


def check_writable(path: FilePath) -> None:
    """Raises what `replacing` would, before long work. A read-only file is refused too."""
    target = _resolve(path)
    draft = _draft_for(target)
    with _blaming(path, draft):
        if (number := descriptor_of(path)) is not None:
            os.fstat(number)
        elif not os.fspath(path):
            raise _failure(errno.ENOENT, path)
        elif target.is_dir() or os.fspath(path).endswith(os.sep):
            raise _failure(errno.EISDIR, path)
        elif target.exists() and not os.access(target, os.W_OK):
            raise _failure(errno.EACCES, path)
        elif not is_stream(path):
            draft.touch(exist_ok=False)
            draft.unlink()


def is_stream(path: FilePath) -> bool:
    target = _resolve(path)
    return descriptor_of(path) is not None or (target.exists() and not target.is_file())


def descriptor_of(path: FilePath) -> int | None:
    """The number of the open file that a name such as /dev/stdout stands for."""
    name = os.path.abspath(path)
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", name)
    return int(numbered[1]) if numbered else _STREAMS.get(name)


def prepare_folder(folder: Path) -> None:
    """Makes the folder if it is missing, and raises unless files can be written in it."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise _failure(errno.EACCES, folder)


def _resolve(path: FilePath) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _draft_for(target: Path) -> Path:
    return target.parent / f".gpuboost-{os.urandom(8).hex()}"


def _failure(number: int, path: FilePath) -> OSError:
    return OSError(number, os.strerror(number), os.fspath(path))


@contextmanager
def _blaming(path: FilePath, draft: Path) -> Iterator[None]:
    """The system's errors name the file that the user asked for. Those of other files pass."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename not in (None, os.fspath(draft)):
            raise
        raise _failure(error.errno, path) from None

"""How every command prints its results, warnings and errors."""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import ParamSpec

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gpuboost.backend import DeviceError

_Arguments = ParamSpec("_Arguments")

# Failures that the user can put right. Anything else is a bug, and keeps its traceback.
_EXPECTED = (DeviceError, ImportError, MemoryError, OSError, ValueError)


def new_console(stderr: bool = False) -> Console:
    """A console that prints strings as they are, brackets and colons included."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def facts_table(facts: Mapping[str, str]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in facts.items():
        table.add_row(Text(name), Text(value))
    return table


def reporting_errors(command: Callable[_Arguments, None]) -> Callable[_Arguments, None]:
    """Shows warnings and expected failures as one line each. A failure exits with status 1."""

    @functools.wraps(command)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> None:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                command(*args, **kwargs)
            except BrokenPipeError:
                raise  # the reader has left, and Typer exits quietly
            except _EXPECTED as error:
                _report("Error: ", "bold red", str(error) or type(error).__name__)
                raise typer.Exit(1) from None

    return run


def _show_warning(message: object, *_: object, **__: object) -> None:
    _report("Warning: ", "bold yellow", str(message))


def _report(label: str, style: str, message: str) -> None:
    new_console(stderr=True).print(Text.assemble((label, style), message), soft_wrap=True)

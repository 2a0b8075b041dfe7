"""How every command prints its results, warnings and errors."""

import functools
import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gpuboost.backend import DeviceError
from gpuboost.training.signals import unwinding_on_sigterm

# Failures that the user can put right. Anything else is a bug, and keeps its traceback.
_EXPECTED = (DeviceError, ImportError, MemoryError, OSError, ValueError)

# What would steer a terminal, or turn the text around it.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class _Console(Console):
    """The work goes on if its messages can't be shown: `head` has left, or a log's disk is full."""

    def _check_buffer(self) -> None:
        try:
            super()._check_buffer()  # where rich writes
        except OSError:
            self.on_broken_pipe()

    def on_broken_pipe(self) -> None:
        self.quiet = True
        with open(os.devnull, "wb") as nowhere:  # for what is still to be flushed
            os.dup2(nowhere.fileno(), self.file.fileno())


def new_console(stderr: bool = False, quiet: bool = False) -> Console:
    """A console that prints strings as they are, brackets and colons included."""
    return _Console(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)


def harmless(text: str) -> str:
    """Users' text as typed, but with control characters spelt out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def _lines(text: str) -> str:
    return "\n".join(map(harmless, text.split("\n")))


def listing(names: Sequence[object], most: int) -> str:
    shown = ", ".join(harmless(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def facts_table(facts: Mapping[str, str]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in facts.items():
        table.add_row(Text(name), Text(_lines(value)))
    return table


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Shows warnings and expected failures as one line each. A failure exits with status 1."""

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # names may be in any script
        with warnings.catch_warnings(), unwinding_on_sigterm():  # which removes unfinished files
            warnings.showwarning = _show_warning
            try:
                command(*args, **kwargs)
            except BrokenPipeError:
                raise  # the reader of a result has left, and Typer exits quietly
            except _EXPECTED as error:
                _report("Error: ", "bold red", _message(error))
                raise typer.Exit(1) from None
            except RuntimeError as error:
                if str(error) == "Query interrupted":  # DuckDB's word for Ctrl-C
                    raise KeyboardInterrupt from None
                raise

    return run


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{harmless(str(error.filename))}: {error.strerror}."
    return str(error) or type(error).__name__


def _show_warning(message: object, *_: object, **__: object) -> None:
    _report("Warning: ", "bold yellow", str(message))


def _report(label: str, style: str, message: str) -> None:
    new_console(stderr=True).print(Text.assemble((label, style), _lines(message)), soft_wrap=True)

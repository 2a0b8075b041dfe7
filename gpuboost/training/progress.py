"""The progress bar of a long fit, in a terminal or a notebook."""

import sys
import threading
import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:  # rich is imported only once a fit has proved long
    from rich.console import Console
    from rich.table import Table

QUIET_SECONDS = 1.0  # a shorter fit shows nothing

_showing = threading.Lock()  # fits in several threads take turns, as a terminal has one last line


class ProgressBar:
    """Drawn by the training thread itself, between batches of rounds.

    Without a `total`, it is for a search, whose length is not known.
    """

    def __init__(self, total: int | None, enabled: bool) -> None:
        self._total, self._enabled = total, enabled
        self._started = time.monotonic()
        self._first_update: tuple[float, int] | None = None
        self._screen: _Terminal | _Notebook | None = None
        self._done, self._score = 0, ""

    def update(self, done: int, scores: Callable[[], Mapping[str, float]]) -> None:
        """`scores` is called only if the bar is showing. The last one is shown."""
        now = time.monotonic()
        # The pace is counted from the first update, which leaves out binning and compiling.
        since, done_then = self._first_update = self._first_update or (now, done)
        is_over = self._total is not None and done >= self._total
        if self._screen is None and not is_over and now - self._started >= QUIET_SECONDS:
            self._open()
        if self._screen is None:
            return
        cells = [f"{name} {score:.5g}" for name, score in scores().items()]
        self._done, self._score = done, cells[-1] if cells else ""
        timing = "-:--:-- left"
        if self._total is None:
            timing = f"{_clock(now - self._started)} so far"
        elif done > done_then:
            timing = f"{_clock((now - since) / (done - done_then) * (self._total - done))} left"
        self._screen.show(self._line(timing))

    def _open(self) -> None:
        if self._enabled and _showing.acquire(blocking=False):
            try:
                self._screen = _find_screen()
            finally:
                if self._screen is None:
                    self._enabled = False
                    _showing.release()

    def _line(self, timing: str) -> "Table":
        from rich.progress_bar import ProgressBar as Bar
        from rich.table import Table
        from rich.text import Text

        count = f"{self._done}/{self._total}" if self._total else f"auto: round {self._done}"
        words = Text.assemble(f"{count}  ", (self._score, "bold"), "  ", (timing, "cyan"))
        line = Table.grid(padding=(0, 1))
        line.add_column()  # in a narrow window, the bar gives way to the words
        line.add_column(no_wrap=True, overflow="crop")
        line.add_row(Bar(self._total, self._done, width=24), words)
        return line

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._screen is not None:
            _showing.release()
            self._screen.close(self._line(f"took {_clock(time.monotonic() - self._started)}"))


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class _Terminal:
    """Rewrites one line of standard error, and erases it at the end.

    Rich's live display would swap `sys.stderr` under other threads, and hide the cursor for good
    if the process were killed.
    """

    _ERASE_LINE = "\r\x1b[2K"

    def __init__(self, console: "Console") -> None:
        self._console = console

    def show(self, line: "Table") -> None:
        with self._console.capture() as drawn:
            self._console.print(line, width=self._console.width - 1)
        self._write(drawn.get().partition("\n")[0])

    def close(self, last_line: "Table") -> None:
        self._write("")

    def _write(self, text: str) -> None:
        print(self._ERASE_LINE + text, end="", file=self._console.file, flush=True)


class _Notebook:
    """Updates one output, which stays as a record. Rich's live display would need ipywidgets."""

    def __init__(self) -> None:
        from IPython.display import display

        self._output = display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, line: "Table") -> None:
        self._output.update(line)

    close = show


def _find_screen() -> _Terminal | _Notebook | None:
    from multiprocessing import parent_process

    from rich.console import Console
    from rich.file_proxy import FileProxy

    # Workers would draw over each other. A FileProxy means that the caller has a live display.
    if parent_process() is not None or isinstance(sys.stderr, FileProxy):
        return None
    console = Console(stderr=True)
    if console.is_jupyter:
        return _Notebook()
    return _Terminal(console) if console.file.isatty() and console.is_interactive else None

"""The progress bar of a long fit, in a terminal or a notebook."""

import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from rich.console import Console

QUIET_SECONDS = 1.0  # a shorter fit shows nothing


class ProgressBar:
    """Draws on standard error, from the training thread, and leaves nothing behind in a terminal."""

    def __init__(self, total: int, enabled: bool) -> None:
        self._total, self._enabled = total, enabled
        self._started = time.monotonic()
        self._first_update: tuple[float, int] | None = None
        self._screen: _Terminal | _Notebook | None = None

    def update(self, done: int, scores: Callable[[], Mapping[str, float]]) -> None:
        """`scores` is called only if the bar is showing."""
        now = time.monotonic()
        since, done_then = self._first_update = self._first_update or (now, done)
        if self._enabled and self._screen is None and now - self._started >= QUIET_SECONDS:
            self._screen = _open_screen()
            self._enabled = self._screen is not None
        if self._screen is not None:
            pace = (now - since) / (done - done_then) if done > done_then else (now - self._started)
            self._screen.show(self._line(done, scores(), pace * (self._total - done)))

    def _line(self, done: int, scores: Mapping[str, float], seconds_left: float) -> Any:
        from rich.progress_bar import ProgressBar as Bar
        from rich.table import Table
        from rich.text import Text

        name, score = list(scores.items())[-1]
        line = Table.grid(padding=(0, 1))
        line.add_row(
            Bar(self._total, done, width=24),
            Text(f"{done}/{self._total}"),
            Text(f"{name} {score:.5g}", "bold"),
            Text(f"{timedelta(seconds=round(seconds_left))} left", "cyan"),
        )
        return line

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._screen is not None:
            self._screen.close()


class _Terminal:
    def __init__(self, console: "Console") -> None:
        from rich.live import Live

        self._live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False
        )
        self._live.start()

    def show(self, line: Any) -> None:
        self._live.update(line, refresh=True)

    def close(self) -> None:
        self._live.stop()


class _Notebook:
    """Updates one output in place. Rich's own live display would need ipywidgets."""

    def __init__(self) -> None:
        from IPython.display import display

        self._output = display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, line: Any) -> None:
        self._output.update(line)

    def close(self) -> None:
        """The last state stays, as a record of the fit."""


def _open_screen() -> _Terminal | _Notebook | None:
    from rich.console import Console

    console = Console(stderr=True)
    if console.is_jupyter:
        return _Notebook()
    return _Terminal(console) if console.is_interactive else None

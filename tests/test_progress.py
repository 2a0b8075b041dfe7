"""The progress bar, on a real pseudo-terminal. test_notebooks.py shows it in a real kernel."""

import io
import multiprocessing
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stderr, suppress
from types import SimpleNamespace

import numpy as np
import pytest
from rich.console import Console
from rich.live import Live
from rich.text import Text

import gpuboost as gb
from gpuboost.training import progress
from gpuboost.training.progress import ProgressBar

ERASE = "\r\x1b[2K"


@pytest.fixture(autouse=True)
def every_fit_is_long(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    for name in ("NO_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)


@contextmanager
def terminal():
    """Puts standard error on a terminal. Afterwards, gives its bytes and each state of its line."""

    def read_all():
        received = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(screen, 4096):
                received += chunk
        return received.decode()

    screen, program = os.openpty()
    seen = SimpleNamespace()
    with ThreadPoolExecutor(1) as reader:
        reading = reader.submit(read_all)
        with open(program, "w", encoding="utf-8") as stream, redirect_stderr(stream):
            yield seen
    os.close(screen)
    seen.raw = reading.result()
    seen.lines = [Text.from_ansi(each).plain for each in seen.raw.split(ERASE) if each]


def fit(params=None, evals=False, **options):
    X = np.random.default_rng(0).normal(size=(200, 3))
    data = gb.DMatrix(X, X[:, 0])
    sets = [(data, "[red]valid")] if evals else []
    return gb.train({"device": "cpu", "nthread": 1} | (params or {}), data, 5, sets, **options)


def loss(value):
    return lambda: {"loss": value}


@pytest.mark.parametrize(("evals", "metric"), [(False, "train-rmse"), (True, "[red]valid-rmse")])
def test_a_long_fit_shows_its_metric_and_leaves_nothing_behind(evals, metric):
    with terminal() as seen:
        fit(evals=evals)
    assert re.search(rf"━.* 1/5  {re.escape(metric)} 0\.\d+  .* left", seen.lines[0])
    assert "5/5" in seen.lines[-1]
    assert seen.raw.endswith(ERASE)
    assert "\n" not in seen.raw


def test_the_bar_does_not_change_the_model():
    with terminal() as seen:
        watched = fit()
    assert seen.lines
    assert watched.save_raw() == fit({"verbosity": 0}).save_raw()


def test_time_left_leaves_out_the_set_up(monkeypatch):
    clock = iter([0, 100, 120, 120])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with terminal() as seen, ProgressBar(100, True) as bar:
        bar.update(1, loss(0.5))
        bar.update(11, loss(0.25))
    assert seen.lines[0].endswith("1/100  loss 0.5  -:--:-- left")
    assert seen.lines[1].endswith("11/100  loss 0.25  0:02:58 left")


@pytest.mark.parametrize("columns", [10, 40])
def test_the_line_fits_a_narrow_window(monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    with terminal() as seen, ProgressBar(100, True) as bar:
        bar.update(1, loss(0.5))
    assert "1/100" in seen.lines[0]
    assert len(seen.lines[0]) < columns


def test_a_short_fit_is_quiet_and_computes_no_score(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", float("inf"))
    with terminal() as seen, ProgressBar(100, True) as bar:
        bar.update(1, lambda: pytest.fail("a hidden bar asked for scores"))
    assert seen.raw == ""


@pytest.mark.parametrize(
    "options",
    [{"params": {"verbosity": 0}}, {"verbose_eval": False}, {"verbose_eval": 2, "evals": True}],
)
def test_the_bar_can_be_turned_off(options):
    with terminal() as seen:
        fit(**options)
    assert seen.raw == ""


def test_a_pipe_is_quiet_even_with_colour_forced(monkeypatch, capfd):
    monkeypatch.setenv("FORCE_COLOR", "1")
    fit()
    assert capfd.readouterr() == ("", "")


def test_a_worker_process_is_quiet(monkeypatch):
    monkeypatch.setattr(multiprocessing, "parent_process", object)
    with terminal() as seen:
        fit()
    assert seen.raw == ""


def test_overlapping_fits_take_turns():
    with terminal() as seen, ProgressBar(20, True) as second, ThreadPoolExecutor(1) as thread:
        stream = sys.stderr
        with ProgressBar(10, True) as first:
            first.update(1, loss(1))
            thread.submit(second.update, 1, loss(2)).result()
            assert sys.stderr is stream
        thread.submit(second.update, 2, loss(2)).result()
    assert [re.search(r"\d+/\d+", line)[0] for line in seen.lines] == ["1/10", "2/20"]


def test_an_interrupted_fit_erases_its_bar_and_frees_the_line():
    with terminal() as seen:
        with pytest.raises(KeyboardInterrupt), ProgressBar(10, True) as bar:
            bar.update(1, loss(1))
            raise KeyboardInterrupt
        fit()
    assert ERASE + ERASE in seen.raw
    assert "5/5" in seen.lines[-1]


def test_the_callers_own_live_display_is_left_alone():
    theirs = Console(file=io.StringIO(), force_terminal=True)
    with terminal() as seen, Live("theirs", console=theirs, auto_refresh=False):
        fit()
    assert seen.raw == ""
    assert "rmse" not in theirs.file.getvalue()

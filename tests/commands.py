"""Runs the `gpuboost` command, and makes tables for it."""

import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from gpuboost.backend import cpu
from gpuboost.cli import app


def work_in(folder, monkeypatch):
    """On one thread, which is quick on a busy machine too."""
    monkeypatch.chdir(folder)
    monkeypatch.setattr(cpu, "usable_cores", lambda: 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def invoke(line):
    return CliRunner().invoke(
        app, shlex.split(line), env={"COLUMNS": "200"}, catch_exceptions=False
    )


def succeed(line):
    result = invoke(line)
    assert result.exit_code == 0, result.stderr
    return result


def fail(line):
    """The one line that the command fails with."""
    result = invoke(line)
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: ")
    assert result.stderr.count("\n") == 1
    return result.stderr


def start(line, **options):
    return subprocess.Popen([sys.executable, "-m", "gpuboost", *shlex.split(line)], **options)


def features(n_rows=300, seed=0):
    """A frame with most kinds of column, and a score that follows from them."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": random.normal(size=n_rows).round(3),
            "rooms": random.integers(1, 9, n_rows),
            "town": random.choice(["Ayr", "Bath", "Cork", "Derry", "Ely"], n_rows),
            "is new": random.random(n_rows) < 0.3,
            "built": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(0, 99, n_rows), "D"),
        }
    )
    score = frame["size"] * 2 + (frame["town"] == "Bath") + random.normal(size=n_rows) / 2
    frame.loc[::17, "size"] = np.nan
    frame.loc[::23, "town"] = None
    return frame, score.to_numpy().round(3)

"""Runs commands one after another within a shared time limit, and records how each went."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

GRACE_SECONDS = 3.0  # for an interrupted command to report how far it got
CANNOT_RUN = 77  # the exit status of a command that lacks a library, and has said which
_NOT_RUN = "NOT RUN: its log says what is missing"


@dataclass(frozen=True)
class Step:
    name: str
    log: str  # a file name, which steps may share
    share: float  # of the time, relative to the other steps
    command: Callable[[float], Sequence[str]]  # given the step's limit in seconds


def run_steps(steps: Sequence[Step], seconds: float, out: Path, env: Mapping[str, str]) -> bool:
    """Runs every step, whatever becomes of the others. Time that one leaves goes to the rest."""
    deadline, passed, summary = time.monotonic() + seconds, True, ""
    for step in steps:
        (out / step.log).unlink(missing_ok=True)
    for i, step in enumerate(steps):
        started = time.monotonic()
        limit = (deadline - started) * step.share / sum(later.share for later in steps[i:])
        (out / "summary.txt").write_text(f"{summary}{step.name:<10} did not finish\n")
        with (out / step.log).open("a", buffering=1) as log:
            failure = _run(step.command(limit), limit, log, env)
        if failure == f"exit status {CANNOT_RUN}":
            outcome = _NOT_RUN
        else:
            passed &= failure is None
            outcome = f"FAILED: {failure}" if failure else "passed"
        line = f"{step.name:<10} {time.monotonic() - started:4.0f} s  {step.log:<14} {outcome}"
        print(line, flush=True)
        summary += line + "\n"
    (out / "summary.txt").write_text(summary)
    return passed


def _run(command: Sequence[str], limit: float, log: IO[str], env: Mapping[str, str]) -> str | None:
    """Why the command failed, if it did. Nothing that it started outlives the call."""
    print("$", shlex.join(command), file=log)
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=env,
            start_new_session=True,
        )
    except OSError as error:
        print(error, file=log)
        return f"could not start {command[0]}"
    try:
        status = process.wait(max(0.0, limit))
        return f"exit status {status}" if status else None
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
        return f"stopped at its limit of {limit:.0f} s"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # a process stuck in the driver may never end
            process.wait(GRACE_SECONDS)

"""Runs notebooks from top to bottom, each in a fresh kernel and an empty folder."""

import argparse
import math
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

from scripts.environment import ROOT

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
SECONDS = 120  # for each notebook


def execute(notebook: Any, seconds: float = SECONDS) -> None:
    """Fills in the outputs, using this Python whatever kernels the user has registered."""
    deadline = time.monotonic() + seconds
    with TemporaryDirectory() as folder:
        kernel = AsyncKernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            transport="ipc",
            ip=f"{folder}/.kernel",
        )
        NotebookClient(
            notebook,
            kernel,
            timeout_func=lambda _: max(1, math.ceil(deadline - time.monotonic())),
            record_timing=False,
            coalesce_streams=True,
            shutdown_kernel="immediate",
        ).execute(cwd=folder, cleanup_kc=True)
    if time.monotonic() > deadline:
        raise CellTimeoutError(f"The notebook took over {seconds} s.")


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=NOTEBOOKS, help="by default, all")
    parser.add_argument("--store", action="store_true", help="keep the outputs of those that pass")
    options, passed = parser.parse_args(arguments), True
    for path in options.paths:
        notebook, started = nbformat.read(path, as_version=4), time.monotonic()
        try:
            execute(notebook)
        except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
            print(error, file=sys.stderr)
            outcome, passed = "FAILED", False
        else:
            outcome = "passed"
            if options.store:
                nbformat.write(notebook, path)
        print(f"{path.name:<24} {time.monotonic() - started:4.0f} s  {outcome}", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

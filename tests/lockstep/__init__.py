"""The lockstep build: the CUDA kernels and primitives on the host, with real block sizes.

Each CUDA thread is a fiber, and threads and blocks run in shuffled order over poisoned memory. So
a missing barrier or an unset value changes the result, and a divergent barrier raises
`LockstepError`. Blocks never overlap, and every write is seen at once: races between blocks show
only if their order matters.
"""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuboost.backend.cpu import load_library
from tests.lockstep import build
from tests.lockstep.memory import ExactBackend


class LockstepError(RuntimeError):
    """A launch that would hang, fail or be undefined on a GPU."""


class Counts(NamedTuple):
    blocks: int
    histogram_atomics: int  # shared-memory instructions, each for a whole warp
    bank_passes: int  # that those instructions need
    g_carries: int  # atomics that took a shared cell's overflow to global memory
    h_carries: int


def load(path: Path) -> ctypes.CDLL:
    loaded = load_library(str(path))
    loaded.last_failure.restype = ctypes.c_char_p
    loaded.take_counts.argtypes = [ctypes.c_void_p]

    def raise_failure(done: int, *_: Any) -> int:
        if done < 0:
            raise LockstepError(loaded.last_failure().decode())
        return done

    loaded.run_launches.errcheck = raise_failure
    return loaded


@cache
def library(sanitize: bool = False) -> ctypes.CDLL:
    """Stands in for a CPU build. A sanitized one needs `build.sanitizer_environment()`."""
    flags = build.SANITIZED if sanitize else build.FAST
    return load(build.build(build.HERE / "kernels.cpp", flags))


def take_counts(loaded: ctypes.CDLL | None = None) -> Counts:
    """What a library, by default `library()`, has run since this was last called."""
    counts = np.zeros(len(Counts._fields), np.int64)
    (loaded or library()).take_counts(counts.ctypes.data)
    return Counts(*counts.tolist())


def backend(blocks: int = 3) -> ExactBackend:
    """A backend that launches up to `blocks` blocks."""
    return ExactBackend(blocks, library())

"""The lockstep build: the CUDA kernels and primitives on the host, with real block sizes.

Each CUDA thread is a fiber, and threads and blocks run in shuffled order over poisoned memory. So
a missing barrier or an unset value changes the result, and a divergent barrier raises
`LockstepError`. Blocks never overlap, and every write is seen at once: races between blocks show
only if their order matters.
"""

import ctypes
import weakref
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Buffer, abi
from gpuboost.backend.cpu import CpuBackend, load_library
from tests.lockstep import build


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
    loaded.allocate.argtypes, loaded.allocate.restype = [ctypes.c_size_t], ctypes.c_void_p
    loaded.release.argtypes = loaded.take_counts.argtypes = [ctypes.c_void_p]

    def raise_failure(done: int, *_: Any) -> int:
        if done < 0:
            raise LockstepError(loaded.last_failure().decode())
        return done

    loaded.run_launches.errcheck = raise_failure
    return loaded


@cache
def library(sanitize: bool = False) -> ctypes.CDLL:
    """Stands in for a CPU build. A sanitized one needs `build.sanitizer_environment()`."""
    return load(build.build("kernels.cpp", build.SANITIZED if sanitize else build.FAST))


def _release(loaded: ctypes.CDLL, addresses: list[int]) -> None:
    while addresses:
        loaded.release(addresses.pop())


class LockstepBackend(CpuBackend):
    """Its buffers start poisoned, have no spare bytes, and share no memory with the host's."""

    def __init__(self, blocks: int, loaded: ctypes.CDLL) -> None:
        super().__init__(blocks, loaded)
        self._addresses: list[int] = []
        weakref.finalize(self, _release, loaded, self._addresses)

    def empty(self, size: int, kind: str) -> Buffer:
        return self._allocate(size, abi.dtype(kind))

    def upload(self, array: NDArray[Any]) -> Buffer:
        array = np.ascontiguousarray(array)
        buffer = self._allocate(array.size, array.dtype)
        ctypes.memmove(buffer.address, array.ctypes.data, buffer.nbytes)
        return buffer

    def _allocate(self, size: int, dtype: np.dtype[Any]) -> Buffer:
        address = self._library.allocate(size * dtype.itemsize)
        if address is None:
            raise MemoryError(f"no room for {size:,} values of {dtype}")
        self._addresses.append(address)
        return Buffer(address, size, dtype)

    def take_counts(self) -> Counts:
        """What the library has run, for any backend, since this was last called."""
        counts = np.zeros(len(Counts._fields), np.int64)
        self._library.take_counts(counts.ctypes.data)
        return Counts(*counts.tolist())

    def close(self) -> None:
        super().close()
        _release(self._library, self._addresses)


def backend(blocks: int = 3, sanitize: bool = False) -> LockstepBackend:
    """A backend that launches up to `blocks` blocks."""
    return LockstepBackend(blocks, library(sanitize))

"""A backend whose memory forgives nothing."""

import ctypes
import itertools
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Buffer, abi
from gpuboost.backend.cpu import CpuBackend

_ALIGNMENT = 512  # one bin of a histogram, so that an address tells a g cell from an h cell
_POISONS = (0xFF, 0x7F, 0x43, 0xA5)  # as in shared.h
_libc = ctypes.CDLL(None)
_poisons = itertools.cycle(_POISONS)


def _free(pointers: list[ctypes.c_void_p], n_kept: int = 0) -> None:
    while len(pointers) > n_kept:
        _libc.free(pointers.pop())


class ExactBackend(CpuBackend):
    """Its buffers start poisoned, have no spare bytes, and share no memory with the host's."""

    def __init__(self, blocks: int, library: ctypes.CDLL | None = None) -> None:
        super().__init__(blocks, library)
        self._pointers: list[ctypes.c_void_p] = []
        weakref.finalize(self, _free, self._pointers)

    def empty(self, size: int, kind: str) -> Buffer:
        buffer = self._allocate(size, abi.dtype(kind))
        ctypes.memset(buffer.address, next(_poisons), buffer.nbytes)
        return buffer

    def upload(self, array: NDArray[Any]) -> Buffer:
        array = np.ascontiguousarray(array)
        buffer = self._allocate(array.size, array.dtype)
        ctypes.memmove(buffer.address, array.ctypes.data, buffer.nbytes)
        return buffer

    def _allocate(self, size: int, dtype: np.dtype[Any]) -> Buffer:
        self.count(size * dtype.itemsize)
        pointer, nbytes = ctypes.c_void_p(), ctypes.c_size_t(size * dtype.itemsize)
        if _libc.posix_memalign(ctypes.byref(pointer), ctypes.c_size_t(_ALIGNMENT), nbytes):
            raise MemoryError(f"no room for {nbytes.value:,} bytes")
        self._pointers.append(pointer)
        return Buffer(pointer.value or 0, size, dtype)

    @contextmanager
    def scratch(self) -> Iterator[None]:
        n_kept = len(self._pointers)
        with super().scratch():
            yield
        _free(self._pointers, n_kept)

    def close(self) -> None:
        super().close()
        _free(self._pointers)

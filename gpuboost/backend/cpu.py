"""The backend for the CPU build of the kernels."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import abi, arrays
from gpuboost.backend.abi import Buffer
from gpuboost.backend.base import Backend, Launch, copy_lines, table_at
from gpuboost.backend.memory import require_host

BUILDS = ("baseline", "avx2", "avx512")
_CACHE_LINE = 64
_THREADED_BYTES = 1 << 20
_SECONDS_BETWEEN_SIGNAL_CHECKS = 0.05
_BYTES_BETWEEN_SIGNAL_CHECKS = 32 << 20
_LAUNCH = np.dtype([("entry", "u8"), ("record", "u8"), ("blocks", "i4"), ("threads", "i4")])


@cache
def load_library(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    library.run_launches.argtypes = [ctypes.c_void_p, *[ctypes.c_int] * 3, ctypes.c_double]
    return library


@cache
def load_build(build: str) -> ctypes.CDLL:
    return load_library(str(abi.library_folder() / f"cpu_{build}.so"))


@cache
def widest_build() -> str:
    index: int = load_build("baseline").widest_build()
    return BUILDS[index]


@cache
def usable_cores() -> int:
    """Allows for CPU affinity and a container's quota."""
    import joblib

    return int(joblib.cpu_count())


def thread_count(wanted: int = 0) -> int:
    """`wanted` threads, or else as many as OpenMP suggests, and never more than there are cores.

    As in scikit-learn, -2 leaves one core free, -3 two, and so on.
    """
    if wanted < -1:
        return max(1, usable_cores() + 1 + wanted)
    return min(wanted if wanted > 0 else load_build("baseline").max_threads(), usable_cores())


@cache
def _entry(library: ctypes.CDLL, kernel: str) -> int | None:
    return ctypes.cast(library[f"{kernel}_entry"], ctypes.c_void_p).value


class CpuBackend(Backend):
    """Runs work as soon as it is queued, with one block for each thread."""

    device = "cpu"
    pool_bytes = 256 << 20
    batch_bytes = 8 << 20  # so that histograms stay in cache
    page_bytes = 8 << 20

    def __init__(self, n_threads: int, library: ctypes.CDLL | None = None) -> None:
        self._n_threads = n_threads
        self._library = library or load_build(widest_build())
        self._owned: list[NDArray[Any]] = []
        self._staged: NDArray[Any] | None = None

    def _allocations(self) -> list[Any]:
        return self._owned

    def resident_blocks(self, kernel: abi.Kernel) -> int:
        return self._n_threads

    def empty(self, size: int, kind: str) -> Buffer:
        dtype = abi.dtype(kind)
        self.count(nbytes := size * dtype.itemsize)
        self._owned.append(memory := np.empty(nbytes + _CACHE_LINE, np.uint8))
        address = memory.ctypes.data
        return Buffer(address + -address % _CACHE_LINE, size, dtype)

    def zeros(self, size: int, kind: str) -> Buffer:
        require_host(size * abi.dtype(kind).itemsize, "This table")
        return super().zeros(size, kind)

    def clear(self, buffer: Buffer) -> None:
        for start in range(0, buffer.nbytes, _BYTES_BETWEEN_SIGNAL_CHECKS):
            size = min(_BYTES_BETWEEN_SIGNAL_CHECKS, buffer.nbytes - start)
            ctypes.memset(buffer.address + start, 0, size)

    def upload(self, array: NDArray[Any]) -> Buffer:
        array = np.ascontiguousarray(array)
        self.count(array.nbytes)
        self._owned.append(array)
        return Buffer(array.ctypes.data, array.size, array.dtype)

    def copy_in(self, buffer: Buffer, array: NDArray[Any]) -> None:
        ctypes.memmove(buffer.address, array.ctypes.data, buffer.nbytes)

    def stage(self, chunk: Any) -> dict[str, Any]:
        self._staged = arrays.to_host(chunk)
        return table_at(self._staged.ctypes.data, self._staged)

    def copy_rows(self, target: NDArray[Any], source: NDArray[Any]) -> None:
        """Fills a contiguous 2-D array, on several threads if the source's rows are contiguous."""
        if source.nbytes < _THREADED_BYTES or source.strides[1] != source.itemsize:
            return np.copyto(target, source)
        n_lines = 1 if source.flags.c_contiguous else len(source)
        start, end = (Buffer(each.ctypes.data, each.size, each.dtype) for each in (source, target))
        steps = source.strides[0] // source.itemsize, target.shape[1]
        return self.run(copy_lines(self, start, end, source.size // n_lines, n_lines, steps))

    def copy_out(self, buffer: Buffer, array: Any) -> None:
        ctypes.memmove(array.ctypes.data, buffer.address, buffer.nbytes)

    def view(self, buffer: Buffer) -> NDArray[Any]:
        memory: Any = (ctypes.c_byte * buffer.nbytes).from_address(buffer.address)
        memory.owners = [
            each for each in self._owned if 0 <= buffer.address - each.ctypes.data < each.nbytes
        ]
        return np.frombuffer(memoryview(memory).toreadonly(), buffer.dtype)

    @contextmanager
    def editing(self, buffer: Buffer) -> Iterator[NDArray[Any]]:
        memory: Any = (ctypes.c_byte * buffer.nbytes).from_address(buffer.address)
        yield np.frombuffer(memory, buffer.dtype)

    def run(self, *launches: Launch) -> None:
        self.record(launches)(1)

    def record(self, launches: Sequence[Launch]) -> Callable[[int], None]:
        kept = tuple(launches)  # the table below points into their arguments
        n_threads = min(self._n_threads, max(launch.blocks for launch in kept))
        table = np.array([self._row(launch) for launch in kept], _LAUNCH)

        def replay(times: int) -> None:
            queue, done = table if times == 1 else np.tile(table, times), 0
            while done < times * len(kept):
                done = self._library.run_launches(
                    queue.ctypes.data, done, len(queue), n_threads, _SECONDS_BETWEEN_SIGNAL_CHECKS
                )

        return replay

    def _row(self, launch: Launch) -> tuple[int | None, ...]:
        entry = _entry(self._library, launch.kernel.name)
        return entry, launch.arguments.ctypes.data, launch.blocks, launch.kernel.threads

    def wait(self) -> None:
        self._staged = None

    def close(self) -> None:
        self.wait()
        self._owned.clear()

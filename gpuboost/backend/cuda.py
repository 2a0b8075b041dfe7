"""The backend for the CUDA build of the kernels."""

import gc
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import cupy
import cupyx
import numpy as np
from cupy.cuda import driver, runtime
from numpy.typing import NDArray

from gpuboost.backend import abi, arrays, cache, compiler
from gpuboost.backend.abi import Buffer
from gpuboost.backend.base import Backend, Conveyor, DeviceError, Launch, table_at
from gpuboost.backend.cpu import CpuBackend
from gpuboost.backend.driver import FORK_ADVICE

# Statuses that CUDA's runtime and its driver number alike.
_OUT_OF_MEMORY, _BUSY, _CAPTURE_INVALIDATED = 2, 46, 901

_OLDEST_ARCHITECTURE = 70  # the first that lets a block have 64 KiB of shared memory
_NOWHERE = Buffer(0, 0, np.dtype(np.uint8))
_USABLE = 15 / 16  # of free memory. The rest is for graphs, and as CUDA rounds allocations up


def _status(error: BaseException) -> int | None:
    return getattr(error, "status", None)


def is_temporary(error: BaseException) -> bool:
    """Whether the error only means that something else is using the GPU for now."""
    return _status(error) in (_OUT_OF_MEMORY, _BUSY)


def current_gpu() -> int:
    return int(runtime.getDevice())


class Gpu:
    """One GPU, with the kernels loaded on it."""

    def __init__(self, index: int) -> None:
        if index >= (count := runtime.getDeviceCount()):
            raise DeviceError(f"there is no GPU {index}; CUDA sees {count}, numbered from 0")
        properties = runtime.getDeviceProperties(index)
        self.index = index
        self.name: str = properties["name"].decode()
        self.architecture: int = 10 * properties["major"] + properties["minor"]
        self.memory_bytes: int = properties["totalGlobalMem"]
        if self.architecture < _OLDEST_ARCHITECTURE:
            raise DeviceError(
                f"the {self.name} has compute capability {self.architecture / 10}, "
                f"and the kernels need {_OLDEST_ARCHITECTURE / 10} or later"
            )
        cubin = compiler.cached_cubin(self.architecture)
        self.fingerprint = cache.key(cubin, self.name, runtime.driverGetVersion())
        self.functions: dict[str, Any] = {}
        self.resident_blocks: dict[str, int] = {}
        with cupy.cuda.Device(index):
            module = cupy.cuda.Module()  # its functions keep it loaded
            module.load(cubin)
            for kernel in abi.kernels().values():
                self._prepare(module, kernel, properties["multiProcessorCount"])

    def _prepare(self, module: Any, kernel: abi.Kernel, multiprocessors: int) -> None:
        function = self.functions[kernel.name] = module.get_function(kernel.name)
        if kernel.shared_bytes:
            limit = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.funcSetAttribute(function.ptr, limit, kernel.shared_bytes)
        each = driver.occupancyMaxActiveBlocksPerMultiprocessor(
            function.ptr, kernel.threads, kernel.shared_bytes
        )
        self.resident_blocks[kernel.name] = each * multiprocessors


@dataclass
class _Pinned:
    """Page-locked host memory, and the event that marks the end of its last upload."""

    memory: NDArray[np.uint8]
    uploaded: Any

    @classmethod
    def of(cls, nbytes: int) -> "_Pinned":
        return cls(cupyx.empty_pinned(nbytes, np.uint8), cupy.cuda.Event(disable_timing=True))


class _Lane:
    """A second stream, and for each of two slots a pinned buffer and the end of its last use."""

    def __init__(self, nbytes: int) -> None:
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.pinned = [_Pinned.of(nbytes), _Pinned.of(nbytes)]
        self.read = [cupy.cuda.Event(disable_timing=True) for _ in self.pinned]


@dataclass
class _Owned:
    """A stream, and what its queued work may still need. CuPy frees whatever is dropped."""

    index: int
    stream: Any
    pid: int = field(default_factory=os.getpid)
    memory: list[Any] = field(default_factory=list)
    graphs: list[Any] = field(default_factory=list)
    pinned: list[_Pinned] = field(default_factory=list)
    lanes: list["_Lane"] = field(default_factory=list)
    staged: Any = None

    def release(self) -> None:
        if os.getpid() != self.pid:
            _inherited.append(self)
        elif self.memory:
            with cupy.cuda.Device(self.index):
                try:
                    for lane in self.lanes:
                        self.stream.wait_event(lane.stream.record())
                    self.stream.synchronize()
                finally:  # Ctrl-C during the wait is raised once it is over
                    self.staged = None
                    self.lanes.clear()
                    self.graphs.clear()
                    self.pinned.clear()
                    self.memory.clear()


_inherited: list[_Owned] = []  # a forked child can't call CUDA, even to free


class _PinnedConveyor(Conveyor):
    """The host fills one page while the bus copies the one before, and kernels read a third."""

    def __init__(self, backend: "CudaBackend", nbytes: int) -> None:
        super().__init__(backend, nbytes)
        self._backend, self._index, self._last = backend, len(backend._owned.lanes), 0
        with backend._current():
            backend._owned.lanes.append(_Lane(nbytes))

    def send(self, slot: int, fill: Callable[[Buffer], None]) -> None:
        kernels, lane = self._backend._stream, self._backend._owned.lanes[self._index]
        pinned, target = lane.pinned[slot], self.slots[slot]
        source = replace(target, address=pinned.memory.ctypes.data)
        with self._backend._current():
            lane.read[self._last].record(kernels)
            self._last = slot
            pinned.uploaded.synchronize()
            fill(source)
            lane.stream.wait_event(lane.read[slot])
            runtime.memcpyAsync(
                target.address, source.address, target.size, runtime.memcpyDefault, lane.stream.ptr
            )
            pinned.uploaded.record(lane.stream)
            kernels.wait_event(pinned.uploaded)


class CudaBackend(Backend):
    """Queues work on a stream of its own. Memory bypasses CuPy's pool, so `close` returns it."""

    page_bytes = 64 << 20  # a few milliseconds on the bus, which hides a page's launches

    def __init__(self, gpu: Gpu, n_threads: int = 1) -> None:
        """`n_threads` may copy a table to pinned memory, which one does slower than the bus."""
        self.device = f"cuda:{gpu.index}"
        self.pool_bytes = self.batch_bytes = min(1 << 30, gpu.memory_bytes // 8)
        self._gpu = gpu
        with cupy.cuda.Device(gpu.index):
            self._stream = cupy.cuda.Stream(non_blocking=True)
        self._owned = _Owned(gpu.index, self._stream)
        self._host = CpuBackend(n_threads)
        self._landing = _NOWHERE  # where staged host chunks arrive
        weakref.finalize(self, self._owned.release)  # if `close` is never called, or is cut short

    def _current(self) -> Any:
        if os.getpid() != self._owned.pid:
            raise DeviceError(f"Data on {self.device} can't be used here: {FORK_ADVICE}.")
        return cupy.cuda.Device(self._gpu.index)

    def free_bytes(self) -> float:
        with self._current():
            pooled: int = cupy.get_default_memory_pool().free_bytes()
            return int((runtime.memGetInfo()[0] + pooled) * _USABLE)

    def _allocations(self) -> list[Any]:
        return self._owned.memory

    @contextmanager
    def scratch(self) -> Iterator[None]:
        landing = self._landing
        with super().scratch():
            yield
        if self._landing != landing:
            self._landing = _NOWHERE

    def conveyor(self, nbytes: int) -> Conveyor:
        return _PinnedConveyor(self, nbytes)

    def resident_blocks(self, kernel: abi.Kernel) -> int:
        return self._gpu.resident_blocks[kernel.name]

    def empty(self, size: int, kind: str) -> Buffer:
        return self._allocate(size, abi.dtype(kind))

    def _allocate(self, size: int, dtype: np.dtype[Any]) -> Buffer:
        self.count(size * dtype.itemsize)
        nbytes = max(1, size * dtype.itemsize)
        with self._current():
            if not self._reserve(nbytes):
                gc.collect()
                cupy.get_default_memory_pool().free_all_blocks()  # what dropped arrays once held
                if not self._reserve(nbytes):
                    raise MemoryError(
                        f"{self.device} has {runtime.memGetInfo()[0] >> 20:,} MiB free, but "
                        f"{-(-nbytes >> 20):,} MiB more are needed. "
                        'Free some, or use device="cpu".'
                    )
        return Buffer(self._owned.memory[-1].ptr, size, dtype)

    def _reserve(self, nbytes: int) -> bool:
        try:
            self._owned.memory.append(cupy.cuda.Memory(nbytes))
        except runtime.CUDARuntimeError as error:
            if error.status == _OUT_OF_MEMORY:  # which CuPy has cleared, so the GPU still works
                return False
            raise
        return True

    def _copy(self, to: int, source: int, nbytes: int) -> None:
        with self._current():
            runtime.memcpyAsync(to, source, nbytes, runtime.memcpyDefault, self._stream.ptr)

    def clear(self, buffer: Buffer) -> None:
        with self._current():
            runtime.memsetAsync(buffer.address, 0, buffer.nbytes, self._stream.ptr)

    def upload(self, array: NDArray[Any]) -> Buffer:
        array = np.ascontiguousarray(array)
        buffer = self._allocate(array.size, array.dtype)
        self.copy_in(buffer, array)
        return buffer

    def copy_in(self, buffer: Buffer, array: NDArray[Any]) -> None:
        self._copy(buffer.address, array.ctypes.data, buffer.nbytes)
        self.wait()  # the caller may drop the array

    def stage(self, chunk: Any) -> dict[str, Any]:
        if arrays.device_of(chunk) != self.device:
            return self._stage_from_host(arrays.to_host(chunk))
        arrays.settle(chunk)
        self.wait()  # before letting go of the last chunk
        self._owned.staged = chunk
        return table_at(chunk.data.ptr, chunk)

    def _stage_from_host(self, chunk: NDArray[Any]) -> dict[str, Any]:
        """Alternates two pinned buffers, so that the host fills one while the other uploads."""
        turns = self._owned.pinned
        if chunk.nbytes > self._landing.size:
            self.wait()  # before letting go of the smaller buffers
            turns.clear()
            self._landing = self.empty(chunk.nbytes, "u8")
        with self._current():
            if len(turns) < 2:
                turns.append(_Pinned.of(self._landing.size))
            else:
                turns.reverse()
            pinned = turns[-1]
            pinned.uploaded.synchronize()
            flat = pinned.memory[: chunk.nbytes].view(chunk.dtype)
            by_row = abs(chunk.strides[0]) >= abs(chunk.strides[1])
            copy = flat.reshape(chunk.shape, order="C" if by_row else "F")
            self._host.copy_rows(*((copy, chunk) if by_row else (copy.T, chunk.T)))
            self._copy(self._landing.address, flat.ctypes.data, flat.nbytes)
            pinned.uploaded.record(self._stream)
        return table_at(self._landing.address, copy)

    def copy_out(self, buffer: Buffer, array: Any) -> None:
        self._copy(arrays.address(array), buffer.address, buffer.nbytes)
        self.wait()

    def view(self, buffer: Buffer) -> Any:
        owner = next(
            each for each in self._owned.memory if 0 <= buffer.address - each.ptr < each.size
        )
        start = cupy.cuda.MemoryPointer(owner, buffer.address - owner.ptr)
        with self._current():
            return cupy.ndarray((buffer.size,), buffer.dtype, start)

    @contextmanager
    def lending(self) -> Iterator[None]:
        self.wait()
        with self._current():
            try:
                yield
            finally:
                cupy.cuda.get_current_stream().synchronize()

    def run(self, *launches: Launch) -> None:
        with self._current():
            for launch in launches:
                self._gpu.functions[launch.kernel.name](
                    (launch.blocks,),
                    (launch.kernel.threads,),
                    tuple(launch.arguments[0]),  # NumPy scalars and structs, which go by value
                    shared_mem=launch.kernel.shared_bytes,
                    stream=self._stream,
                )

    def record(self, launches: Sequence[Launch]) -> Callable[[int], None]:
        kept, graphs = tuple(launches), self._owned.graphs
        try:
            graphs.append(self._capture(kept))
        except RuntimeError as error:
            if _status(error) != _CAPTURE_INVALIDATED:
                raise
            # Any thread that waits for the whole device spoils a capture. This is only slower.
            return lambda times: self.run(*kept * times)
        index = len(graphs) - 1

        def replay(times: int) -> None:
            with self._current():
                for _ in range(times):
                    graphs[index].launch(self._stream)

        return replay

    def _capture(self, launches: Sequence[Launch]) -> Any:
        with self._current():
            try:
                self._stream.begin_capture()
                self.run(*launches)
                return self._stream.end_capture()
            except BaseException:
                with suppress(RuntimeError):  # it may be spoilt, or not have begun
                    self._stream.end_capture()  # or else `close` could not wait for the stream
                raise

    def wait(self) -> None:
        with self._current():
            self._stream.synchronize()
        self._owned.staged = None

    def close(self) -> None:
        self._owned.release()

"""The backend for the CUDA build of the kernels."""

import os
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cupy
import cupyx
import numpy as np
from cupy.cuda import driver, runtime
from numpy.typing import NDArray

from gpuboost.backend import abi, arrays, cache, compiler
from gpuboost.backend.abi import Buffer
from gpuboost.backend.base import Backend, DeviceError, Launch, table_at

_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation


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
        cubin = compiler.cached_cubin(self.architecture)
        self.fingerprint = cache.key(cubin, self.name, runtime.driverGetVersion())
        self.functions: dict[str, Any] = {}
        self.resident_blocks: dict[str, int] = {}
        with cupy.cuda.Device(index):
            self._module = cupy.cuda.Module()
            self._module.load(cubin)
            for kernel in abi.kernels().values():
                self._prepare(kernel, properties["multiProcessorCount"])

    def _prepare(self, kernel: abi.Kernel, multiprocessors: int) -> None:
        function = self.functions[kernel.name] = self._module.get_function(kernel.name)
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


def _release(index: int, stream: Any, addresses: list[int], in_use: list[Any], pid: int) -> None:
    if os.getpid() != pid:  # a forked child can't call CUDA, and owns nothing on the GPU
        return
    with cupy.cuda.Device(index):
        stream.synchronize()
        in_use.clear()
        while addresses:
            runtime.free(addresses.pop())


class CudaBackend(Backend):
    """Queues work on a stream of its own. Memory bypasses CuPy's pool, so `close` returns it."""

    def __init__(self, gpu: Gpu) -> None:
        self.device = f"cuda:{gpu.index}"
        self.pool_bytes = self.batch_bytes = min(1 << 30, gpu.memory_bytes // 8)
        self._gpu = gpu
        with self._current():
            self._stream = cupy.cuda.Stream(non_blocking=True)
        self._addresses: list[int] = []
        self._in_use: list[Any] = []  # graphs and pinned memory that queued work may still need
        self._pinned: list[_Pinned] = []
        self._landing = Buffer(0, 0, abi.dtype("u8"))  # where staged host chunks arrive
        self._staged: Any = None
        self._release = weakref.finalize(
            self, _release, gpu.index, self._stream, self._addresses, self._in_use, os.getpid()
        )

    def _current(self) -> Any:
        return cupy.cuda.Device(self._gpu.index)

    def resident_blocks(self, kernel: abi.Kernel) -> int:
        return self._gpu.resident_blocks[kernel.name]

    def empty(self, size: int, kind: str) -> Buffer:
        return self._allocate(size, abi.dtype(kind))

    def _allocate(self, size: int, dtype: np.dtype[Any]) -> Buffer:
        nbytes = max(1, size * dtype.itemsize)
        with self._current():
            try:
                self._addresses.append(runtime.malloc(nbytes))
            except runtime.CUDARuntimeError as error:
                if error.status != _OUT_OF_MEMORY:
                    raise
                raise MemoryError(
                    f"{self.device} has {runtime.memGetInfo()[0] >> 20} MiB free, but "
                    f'{nbytes >> 20} MiB more are needed. Free some, or use device="cpu".'
                ) from None
        return Buffer(self._addresses[-1], size, dtype)

    def _copy(self, to: int, source: int, nbytes: int) -> None:
        with self._current():
            runtime.memcpyAsync(to, source, nbytes, runtime.memcpyDefault, self._stream.ptr)

    def clear(self, buffer: Buffer) -> None:
        with self._current():
            runtime.memsetAsync(buffer.address, 0, buffer.nbytes, self._stream.ptr)

    def upload(self, array: NDArray[Any]) -> Buffer:
        array = np.ascontiguousarray(array)
        buffer = self._allocate(array.size, array.dtype)
        self._copy(buffer.address, array.ctypes.data, buffer.nbytes)
        self.wait()  # the caller may drop the array
        return buffer

    def stage(self, chunk: Any) -> dict[str, Any]:
        if arrays.device_of(chunk) != self.device:
            return self._stage_from_host(arrays.to_host(chunk))
        arrays.settle(chunk)
        self.wait()  # before letting go of the last chunk
        self._staged = chunk
        return table_at(chunk.data.ptr, chunk)

    def _stage_from_host(self, chunk: NDArray[Any]) -> dict[str, Any]:
        """Alternates two pinned buffers, so that the host fills one while the other uploads."""
        if chunk.nbytes > self._landing.size:
            self._landing = self.empty(chunk.nbytes, "u8")
            self._pinned.clear()
        with self._current():
            if len(self._pinned) < 2:
                memory = cupyx.empty_pinned(self._landing.size, np.uint8)
                pinned = _Pinned(memory, cupy.cuda.Event(disable_timing=True))
                self._in_use.append(memory)
            else:
                pinned = self._pinned.pop(0)
                pinned.uploaded.synchronize()
            self._pinned.append(pinned)
            flat = pinned.memory[: chunk.nbytes].view(chunk.dtype)
            by_row = abs(chunk.strides[0]) >= abs(chunk.strides[1])
            copy = flat.reshape(chunk.shape, order="C" if by_row else "F")
            copy[...] = chunk
            self._copy(self._landing.address, flat.ctypes.data, flat.nbytes)
            pinned.uploaded.record(self._stream)
        return table_at(self._landing.address, copy)

    def copy_out(self, buffer: Buffer, array: Any) -> None:
        address = array.data.ptr if arrays.on_gpu(array) else array.ctypes.data
        self._copy(address, buffer.address, buffer.nbytes)
        self.wait()

    def run(self, *launches: Launch) -> None:
        with self._current():
            for launch in launches:
                kernel, record = launch.kernel, launch.arguments
                # CuPy passes a NumPy scalar, or a struct in an array of one, by value.
                fields = (record[name] for name in kernel.arguments.types)
                self._gpu.functions[kernel.name](
                    (launch.blocks,),
                    (kernel.threads,),
                    tuple(field.copy() if field.dtype.names else field[0] for field in fields),
                    shared_mem=kernel.shared_bytes,
                    stream=self._stream,
                )

    def record(self, launches: Sequence[Launch]) -> Callable[[], None]:
        with self._current():
            try:
                self._stream.begin_capture()
                self.run(*launches)
            finally:
                graph = self._stream.end_capture()
        self._in_use.append(graph)

        def replay() -> None:
            with self._current():
                graph.launch(self._stream)

        return replay

    def wait(self) -> None:
        with self._current():
            self._stream.synchronize()
        self._staged = None

    def close(self) -> None:
        self._release()
        self._pinned.clear()
        self._staged = None

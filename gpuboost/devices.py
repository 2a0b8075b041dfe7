"""Turns the `device` parameter into a backend, and lets no unchecked GPU through."""

import os
import threading
import warnings
from typing import TYPE_CHECKING

from gpuboost import self_check
from gpuboost.backend import Backend, DeviceError, cache, driver
from gpuboost.backend.cpu import CpuBackend, thread_count

if TYPE_CHECKING:
    from gpuboost.backend.cuda import Gpu

_PASSED = b"passed"

_lock = threading.Lock()
_gpus: "dict[int, Gpu | str]" = {}  # each GPU that was tried: ready, or why it can't be used
_warned: set[str] = set()
_cuda_pid: int | None = None  # the process that started CUDA


def open_backend(device: str, n_threads: int = 0, data_device: str = "cpu") -> Backend:
    """A new backend. "auto" and "cuda" prefer the GPU that already holds the data."""
    if device == "cpu" or (device == "auto" and driver.driver_version() is None):
        return CpuBackend(thread_count(n_threads))
    number = device.partition(":")[2] or data_device.partition(":")[2]
    try:
        gpu = checked_gpu(int(number) if number else None)
    except DeviceError as error:
        if device != "auto":
            raise DeviceError(f'device="{device}" cannot be used: {error}.') from None
        if str(error) not in _warned and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
            _warned.add(str(error))
            warnings.warn(f"gpuboost is using the CPU: {error}.", RuntimeWarning, stacklevel=3)
        return CpuBackend(thread_count(n_threads))
    from gpuboost.backend.cuda import CudaBackend

    return CudaBackend(gpu)


def checked_gpu(index: int | None = None) -> "Gpu":
    """A GPU, by default the current one, that has passed the self-check."""
    global _cuda_pid
    if driver.driver_version() is None:
        raise DeviceError("no NVIDIA driver was found")
    if (extra := driver.needed_extra()) is None:
        raise DeviceError("the NVIDIA driver is too old; install version 525 or later")
    if _cuda_pid not in (None, os.getpid()):
        raise DeviceError(
            'CUDA does not survive a fork; start processes with multiprocessing\'s "spawn" method'
        )
    try:
        from gpuboost.backend import cuda
    except ImportError as error:
        raise DeviceError(
            f'CuPy did not load ({error}); in the gpuboost checkout, run pip install ".[{extra}]"'
        ) from None
    _cuda_pid = os.getpid()
    try:
        index = cuda.current_gpu() if index is None else index
        with _lock:
            if index not in _gpus:
                _gpus[index] = _check(cuda.Gpu(index))
    except (RuntimeError, OSError) as error:  # which covers CuPy's errors, and ours
        raise DeviceError(str(error)) from error
    if isinstance(gpu := _gpus[index], str):
        raise DeviceError(gpu)
    return gpu


def _check(gpu: "Gpu") -> "Gpu | str":
    from gpuboost.backend.cuda import CudaBackend

    name = f"{gpu.fingerprint}.check"
    if (result := cache.read(name)) is None:
        with CudaBackend(gpu) as tested, CpuBackend(thread_count()) as trusted:
            difference = self_check.first_difference(tested, trusted)
        result = difference.encode() if difference else _PASSED
        cache.write(name, result)
    if result == _PASSED:
        return gpu
    return (
        f"the {gpu.name} failed the self-check, as its {result.decode()} differ from the CPU's; "
        f"to check again, delete {cache.folder() / name}"
    )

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
_NO_DEVICE, _NOT_INITIALISED = "cudaErrorNoDevice", "cudaErrorInitializationError"
_WRONG_INSTALL = ("cudaErrorInsufficientDriver", "libnvrtc")

_lock = threading.Lock()
_gpus: "dict[int, Gpu | str]" = {}  # each GPU that was tried: ready, or why it can't be used
_cuda_pid: int | None = None  # the process that started CUDA
_warned_pid: int | None = None


def open_backend(device: str, n_threads: int = 0, data_device: str = "cpu") -> Backend:
    """A new backend. "auto" and "cuda" prefer the GPU that already holds the data."""
    if device == "cpu" or (device == "auto" and not _may_have_gpu()):
        return CpuBackend(thread_count(n_threads))
    number = device.partition(":")[2] or data_device.partition(":")[2]
    try:
        gpu = checked_gpu(int(number) if number else None)
    except DeviceError as error:
        if device != "auto":
            raise DeviceError(f'device="{device}" cannot be used: {error}.') from None
        if _NO_DEVICE not in str(error):  # a driver with no GPU is nothing to warn of
            _warn_once(f"gpuboost is using the CPU: {error}.")
        return CpuBackend(thread_count(n_threads))
    from gpuboost.backend.cuda import CudaBackend

    return CudaBackend(gpu, thread_count(n_threads))


def _may_have_gpu() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and driver.driver_version() is not None


def _warn_once(message: str) -> None:
    global _warned_pid
    if _warned_pid != os.getpid():
        _warned_pid = os.getpid()
        warnings.warn(message, RuntimeWarning, stacklevel=4)


def checked_gpu(index: int | None = None) -> "Gpu":
    """A GPU, by default the current one, that has passed the self-check."""
    global _cuda_pid
    if driver.driver_version() is None:
        raise DeviceError("no NVIDIA driver was found")
    if driver.needed_extra() is None:
        raise DeviceError("the NVIDIA driver is too old; install version 525 or later")
    if _cuda_pid not in (None, os.getpid()):
        raise DeviceError(driver.FORK_ADVICE)
    try:
        from gpuboost.backend import cuda
    except ImportError as error:
        raise DeviceError(f"CuPy did not load ({error}); {_install_advice()}") from None
    _cuda_pid = os.getpid()
    try:
        index = cuda.current_gpu() if index is None else index
        with _lock:
            if index not in _gpus:
                _gpus[index] = _load(index)
    except (RuntimeError, MemoryError) as error:
        raise DeviceError(_explain(error)) from error
    if isinstance(gpu := _gpus[index], str):
        raise DeviceError(gpu)
    return gpu


def _load(index: int) -> "Gpu | str":
    """The GPU, or why this process will never use it. Raises if it is worth trying again."""
    from gpuboost.backend import cuda

    try:
        gpu = cuda.Gpu(index)
        _check(gpu)
    except (RuntimeError, OSError) as error:  # which covers CuPy's errors, and ours
        if cuda.is_temporary(error):
            raise
        return _explain(error)
    return gpu


def _check(gpu: "Gpu") -> None:
    from gpuboost.backend.cuda import CudaBackend

    name = f"{gpu.fingerprint}.check"
    if (result := cache.read(name)) is None:
        with CudaBackend(gpu) as tested, CpuBackend(thread_count()) as trusted:
            try:
                difference = self_check.first_difference(tested, trusted)
            except (ArithmeticError, LookupError, ValueError) as error:  # from reading nonsense
                raise DeviceError(f"the {gpu.name} failed the self-check with {error!r}") from error
        result = difference.encode() if difference else _PASSED
        cache.write(name, result)
    if result != _PASSED:
        raise DeviceError(
            f"the {gpu.name} failed the self-check, as its {result.decode()} differ from the "
            f"CPU's; to check again, delete {cache.folder() / name}"
        )


def _explain(error: Exception) -> str:
    reason = str(error).strip().rstrip(".")
    if _NOT_INITIALISED in reason:  # other code may have started CUDA before a fork
        return f"{reason}; {driver.FORK_ADVICE}"
    if any(sign in reason for sign in _WRONG_INSTALL) and not isinstance(error, DeviceError):
        return f"{reason.splitlines()[0]}; {_install_advice()}"
    return reason


def _install_advice() -> str:
    return f'in the gpuboost checkout, run pip install ".[{driver.needed_extra()}]"'

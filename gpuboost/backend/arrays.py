"""Telling GPU arrays from host arrays, without importing CuPy for those who don't use it."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import extras

_DLPACK_HOST, _DLPACK_CUDA = (1, 3), (2, 13)  # plain and pinned; plain and managed


def on_gpu(array: Any) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def adopt(values: Any) -> Any:
    """Another library's array as a CuPy array if it is on a GPU, with no copy.

    What comes back otherwise is something that `np.asarray` takes.
    """
    if isinstance(values, np.ndarray) or on_gpu(values):
        return values
    kind = type(values)
    if hasattr(kind, "to_cupy"):  # a cuDF column may hold strings and nulls, which arrays can't
        return values.to_pandas()
    if hasattr(kind, "__dlpack__") and not hasattr(kind, "__arrow_c_array__"):
        return _from_dlpack(values)
    return _cupy().asarray(values) if hasattr(values, "__cuda_array_interface__") else values


def _from_dlpack(values: Any) -> Any:
    if hasattr(values, "detach"):  # PyTorch lends no tensor that records gradients
        values = values.detach()
    if any(narrow in str(getattr(values, "dtype", "")) for narrow in ("bfloat16", "float8")):
        values = values.float() if hasattr(values, "float") else values.astype("float32")
    try:
        if (device := values.__dlpack_device__()[0]) in _DLPACK_CUDA:
            return _cupy().from_dlpack(values)
        return np.from_dlpack(values) if device in _DLPACK_HOST else values
    except BufferError as error:
        raise TypeError(
            f"A tensor must be dense and hold plain numbers, but its library says: {error}. "
            "Convert it, as with to_dense(), or pass a SciPy sparse matrix."
        ) from None


def _cupy() -> Any:
    return extras.load("cupy", "cupy-cuda13x (cupy-cuda12x for CUDA 12)", "An array on a GPU")


def module_of(array: Any) -> Any:
    return sys.modules["cupy"] if on_gpu(array) else np


def address(array: Any) -> int:
    return int(array.data.ptr if on_gpu(array) else array.ctypes.data)


def is_aligned(array: Any) -> bool:
    return on_gpu(array) or bool(array.flags.aligned)


def device_of(array: Any) -> str:
    return f"cuda:{array.device.id}" if on_gpu(array) else "cpu"


def near(array: Any) -> AbstractContextManager[Any]:
    """Makes the array's GPU the current one, as CuPy's operations require."""
    context: AbstractContextManager[Any] = array.device if on_gpu(array) else nullcontext()
    return context


def settle(array: Any) -> None:
    """Waits for what this thread has queued on the array's GPU."""
    if on_gpu(array):
        with near(array):
            sys.modules["cupy"].cuda.get_current_stream().synchronize()


def to_host(array: Any) -> NDArray[Any]:
    array = adopt(array)
    with near(array):
        return np.asarray(array.get(order="A") if on_gpu(array) else array)


def host_copy(array: Any) -> NDArray[Any]:
    """A new NumPy array, in row-major order."""
    with near(array):  # a GPU reorders its values sooner than the host
        return np.asarray(array.get(order="C")) if on_gpu(array) else np.array(array, order="C")


def mark_missing(values: Any, marker: float) -> None:
    """Sets to NaN the float values that equal `marker`, once it is rounded to their type.

    This compares bits, because CuPy's kernels take every float32 denormal for zero.
    """
    module = module_of(values)
    bits = np.dtype(f"i{values.itemsize}")
    with np.errstate(over="ignore"):
        rounded = values.dtype.type(marker)
    with near(values):
        for each in (rounded, -rounded) if rounded == 0 else (rounded,):
            module.copyto(values, np.nan, where=values.view(bits) == each.view(bits))


def beside(array: Any, values: Any) -> Any:
    """`values` on the same device as `array`, or on the host if that is None."""
    with near(array):
        return sys.modules["cupy"].asarray(values) if on_gpu(array) else values


def empty_beside(array: Any, shape: tuple[int, ...]) -> Any:
    """A new float64 array on the same device, ready for any stream to write."""
    with near(array):
        result = module_of(array).empty(shape, np.float64)
    settle(result)
    return result

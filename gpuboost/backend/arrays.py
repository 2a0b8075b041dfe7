"""Telling CuPy arrays from NumPy arrays, without importing CuPy for those who don't use it."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray


def on_gpu(array: Any) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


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
    with near(array):
        return np.asarray(array.get(order="A") if on_gpu(array) else array)


def host_copy(array: Any) -> NDArray[Any]:
    """A new NumPy array, in row-major order."""
    return np.array(to_host(array), order="C", copy=None if on_gpu(array) else True)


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
    """`values` on the same device as `array`."""
    with near(array):
        return sys.modules["cupy"].asarray(values) if on_gpu(array) else values


def empty_beside(array: Any, shape: tuple[int, ...]) -> Any:
    """A new float64 array on the same device, ready for any stream to write."""
    with near(array):
        result = module_of(array).empty(shape, np.float64)
    settle(result)
    return result

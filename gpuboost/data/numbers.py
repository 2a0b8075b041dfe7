"""Arrays of real numbers, and the floats that kernels read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import arrays


def as_array(values: Any, name: str) -> Any:
    """A NumPy or CuPy array of any dtype: `values` itself where possible."""
    if hasattr(type(values), "num_row"):
        raise TypeError(f"{name} must be an array here, not a DMatrix.")
    array = arrays.adopt(values.toarray() if hasattr(type(values), "toarray") else values)
    if arrays.on_gpu(array):
        return array
    try:
        array = np.asarray(array)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array: {error}") from None
    if array.dtype.kind in "SU" and isinstance(values, list | tuple):
        array = np.array(values, object)  # or the numbers among strings would become text
    if isinstance(values, np.ma.MaskedArray) and not array.dtype.names:
        kind = array.dtype.kind
        null: Any = np.array("NaT", array.dtype) if kind in "Mm" else None
        array = np.where(np.ma.getmaskarray(values), np.nan if kind in "biufc" else null, array)
    return array


def is_null(value: Any) -> bool:
    """None, NaN, NaT or pandas' NA, which is neither equal nor unequal to itself."""
    same = value == value
    return value is None or (not same if isinstance(same, bool | np.bool_) else same is value)


def objects_as_floats(objects: NDArray[np.object_], name: str) -> NDArray[np.float64]:
    floats = np.empty(objects.shape)
    for at, value in np.ndenumerate(objects):
        try:
            if isinstance(value, str | bytes):  # "1" would convert, but may be a category
                raise ValueError("it is a string")
            floats[at] = np.nan if is_null(value) else float(value)
        except (TypeError, ValueError, OverflowError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(
                f"{name} must hold numbers, but row {at[0]} has {value!r:.60}: {error}."
            ) from None
    return floats


def as_numbers(values: Any, name: str) -> Any:
    """A NumPy or CuPy array of real numbers: `values` itself where possible."""
    array = as_array(values, name)
    if array.dtype.kind == "O":
        is_plain = set(map(type, array.flat)) <= {float, int, bool, type(None)}
        array = (
            array.astype(np.float64) if is_plain else objects_as_floats(np.atleast_1d(array), name)
        )
    if array.dtype.kind not in "biuf":
        prefix = "Complex data not supported: " if array.dtype.kind == "c" else ""
        raise ValueError(f"{prefix}{name} must hold real numbers, but its dtype is {array.dtype}.")
    return array


def as_floats(values: Any, missing: float | None) -> Any:
    """In the narrower of float32 and float64 that keeps their precision, with NaN for `missing`."""
    given = values.dtype
    dtype = np.float32 if np.can_cast(given, np.float32) else np.float64
    if given == dtype and missing is None and arrays.is_aligned(values):
        return values
    with arrays.near(values):
        values = values.astype(dtype)
    if missing is not None:
        with np.errstate(over="ignore"):
            marker = given.type(missing) if given.kind == "f" else missing
        if np.isinf(marker) == np.isinf(missing):  # else the dtype can't hold it
            arrays.mark_missing(values, marker)
    return values

"""Thresholds that a row passes alike whether or not it is first rounded to float32.

XGBoost tests float32(x) < t. That is x < b for every float64 x, where b is t's *boundary*: the
least float64 that rounds to t. Training moves midpoints onto boundaries so that models export.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_FLOAT_MAX = np.finfo(np.float64).max
_OVERFLOW = 2.0**128  # the float32 that infinity stands for in rounding
_INFINITY = np.float32(np.inf)
_NOISE = 2.0**-40  # the share of a value that float64 arithmetic may have rounded away


@np.errstate(over="ignore")
def to_float32(values: NDArray[Any]) -> NDArray[np.float32]:
    return values.astype(np.float32, copy=False)


@np.errstate(over="ignore")
def ceilings(values: NDArray[np.float64]) -> NDArray[np.float32]:
    """The least float32 that is not below each value."""
    nearest = values.astype(np.float32)
    return np.where(nearest < values, np.nextafter(nearest, _INFINITY), nearest)


@np.errstate(over="ignore")
def boundaries(thresholds: NDArray[np.float32]) -> NDArray[np.float64]:
    """The least float64 that rounds to each float32."""
    low = np.maximum(np.nextafter(thresholds, -_INFINITY), -_OVERFLOW, dtype=np.float64)
    tie = (low + np.minimum(thresholds, _OVERFLOW, dtype=np.float64)) / 2
    np.nextafter(tie, np.inf, out=tie, where=tie.astype(np.float32) != thresholds)
    return np.asarray(tie)


def are_boundaries(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = boundaries(ceilings(values)) == values
    return found


def are_round(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which are float32, like 2.5, and so small that no other whole number rounds to them."""
    found: NDArray[np.bool_] = (to_float32(values) == values) & (np.abs(values) < 2**23)
    return found


@np.errstate(invalid="ignore")
def are_crowded(distinct: NDArray[Any], rounded: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Which of these ascending values a round midpoint could part from its float32.

    That takes two values that float32 merges, or one such as 0.9999999999999999.
    """
    if rounded is distinct:
        return np.zeros(len(distinct), bool)
    found: NDArray[np.bool_] = distinct < rounded
    found &= rounded - distinct < _NOISE * np.abs(distinct)
    found[1:] |= (rounded[:-1] == rounded[1:]) & (distinct[:-1] < distinct[1:])
    return found


@np.errstate(over="ignore")
def midway(below: NDArray[Any], above: NDArray[Any], keep_round: bool) -> NDArray[np.float64]:
    """Finite thresholds with below < threshold <= above, as the kernels' `midway` places them.

    Each is the boundary nearest to the midpoint, or the midpoint itself if its gap has none.
    """
    low, high = (side.astype(np.float64).clip(-_FLOAT_MAX, _FLOAT_MAX) for side in (below, above))
    middle = low / 2 + high / 2
    middle = np.where(middle > low, middle, high) + 0.0  # which turns -0.0 into 0.0
    least, most = to_float32(low), to_float32(high)
    stays = (least == most) | are_round(middle) if keep_round else least == most
    if stays.all():
        return middle
    inside = np.minimum(np.maximum(ceilings(middle), np.nextafter(least, _INFINITY)), most)
    return np.where(stays, middle, boundaries(inside))

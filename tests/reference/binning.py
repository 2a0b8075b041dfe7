"""From values to bins."""

import numpy as np

LARGEST = np.finfo(np.float64).max


@np.errstate(over="ignore")
def merges(x):
    """Whether two different values are equal as float32."""
    distinct = np.unique(x[~np.isnan(x)])
    return len(np.unique(distinct.astype(np.float32))) < len(distinct)


@np.errstate(over="ignore")
def between(below, above, keep_round=True):
    """The midpoints. One that is not a small float32 moves to where float32's rounding changes."""
    middle = below / 2 + above / 2
    middle = np.where(middle > below, middle, above)
    low, near, high = (each.astype(np.float32) for each in (below, middle, above))
    goes_up = (near == low) | ((near < middle) & (near != high))
    other = np.nextafter(near, np.where(goes_up, np.inf, -np.inf).astype(np.float32))
    tie = np.array([near, other], float).clip(-(2.0**128), 2.0**128).mean(axis=0)
    tie = np.where(tie.astype(np.float32) < np.maximum(near, other), np.nextafter(tie, np.inf), tie)
    is_round = (near == middle) & (np.abs(middle) < 2**23)
    return np.where((low == high) | (is_round & keep_round), middle, tie)


def midpoints(values):
    """A threshold in every gap between distinct values."""
    distinct = np.unique(values[~np.isnan(values)]).astype(np.float64).clip(-LARGEST, LARGEST)
    return between(distinct[:-1], distinct[1:])


def bin_table(X, thresholds):
    """Rows by features: 0 for NaN, and otherwise 1 + the number of thresholds reached."""
    columns = [
        np.where(np.isnan(x), 0, 1 + np.searchsorted(each, x, side="right"))
        for x, each in zip(X.astype(np.float64).T, thresholds, strict=True)
    ]
    return np.column_stack(columns)


def interleave(bins, width):
    """[group][row][column within the group], with zeros after the last column."""
    filled = np.pad(bins, [(0, 0), (0, -bins.shape[1] % width)])
    return np.stack(np.hsplit(filled, filled.shape[1] // width))

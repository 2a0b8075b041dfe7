"""From values to bins."""

import numpy as np


def midpoints(values):
    """A threshold in every gap between distinct values."""
    distinct = np.unique(values[~np.isnan(values)]).astype(np.float64)
    return (distinct[:-1] + distinct[1:]) / 2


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

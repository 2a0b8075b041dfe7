"""A classifier's labels, and the numbers from 0 that stand for them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import arrays
from gpuboost.data.labels import host_numbers, require
from gpuboost.params import CLASS_LIMIT


def _plain(y: Any) -> NDArray[Any]:
    """Labels as an array of numbers, booleans or strings."""
    labels = arrays.to_host(y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        labels = np.array(y, object)  # or a NaN among strings would become the class "nan"
    flat = labels.ravel()
    if np.ma.is_masked(y):
        require(~np.ma.getmaskarray(y).ravel(), y.ravel(), "y", "Every row needs a label")
    if labels.dtype.kind in "OT" and labels.size:
        kind = str if isinstance(flat[0], str) else (int, float, np.number, np.bool_)
        good = np.array([isinstance(label, kind) for label in flat])
        require(good, flat, "y", "Class labels must be all strings or all numbers, none missing")
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "S":
        labels = labels.astype(str)
    if labels.dtype.kind == "f":
        flat = labels.ravel()
        rule = "Class labels must be whole numbers (for continuous ones, use GPUBoostRegressor)"
        require(np.isfinite(flat) & (flat == np.floor(flat)), flat, "y", rule)
    elif labels.dtype.kind not in "biuU":
        raise ValueError(f"Class labels must be numbers or strings, but are {labels.dtype}.")
    return labels


def find_classes(y: Any) -> NDArray[Any]:
    classes = np.unique(_plain(y))
    if len(classes) > CLASS_LIMIT:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {CLASS_LIMIT:,}. "
            "If it is a quantity, use GPUBoostRegressor."
        )
    return classes


def encode_classes(y: Any, classes: NDArray[Any]) -> NDArray[np.int16]:
    labels = _plain(y)
    places = labels == classes[1] if len(classes) == 2 else classes[:-1].searchsorted(labels)
    codes: NDArray[np.int16] = places.astype(np.int16)
    good = (classes[codes] == labels).ravel()
    require(good, labels.ravel(), "y", "Labels must be classes of the training data")
    return codes


def has_columns(y: Any) -> bool:
    """Whether each row has several numbers, rather than one class."""
    shape = y.shape if hasattr(y, "shape") else np.shape(y)
    return len(shape) == 2 and shape[1] > 1


def are_class_probabilities(y: Any) -> bool:
    """Whether a matrix has fractions, and rows that add up to 1."""
    matrix = host_numbers(y, "y")
    return bool(((matrix > 0) & (matrix < 1)).any() and np.allclose(matrix.sum(axis=1), 1, 1e-3))

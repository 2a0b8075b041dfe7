"""A classifier's labels, and the numbers from 0 that stand for them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import arrays
from gpuboost.backend.peers import ALONE, Peers
from gpuboost.data import series
from gpuboost.data.labels import blocks_of, host_numbers, require, require_that
from gpuboost.data.numbers import as_array
from gpuboost.params import CLASS_LIMIT

_MANY = 10_000  # fewer strings in an array are not worth loading Arrow for


def plain_labels(y: Any) -> NDArray[Any]:
    """Labels as an array of numbers, booleans or strings."""
    if strings := _strings(y):
        levels, places = strings
        return levels[places]
    labels = arrays.to_host(as_array(y, "y"))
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
    if labels.dtype.kind not in "biufU":
        prefix = "Complex data not supported. " if labels.dtype.kind == "c" else ""
        raise ValueError(
            f"{prefix}Class labels must be numbers or strings, but are {labels.dtype}."
        )
    _require_whole(labels)
    return labels


def _require_whole(labels: NDArray[Any]) -> None:
    if labels.dtype.kind == "f":
        require_that(lambda y: y == y, labels.ravel(), "y", "Every row needs a label")
        rule = "Class labels must be whole numbers (for continuous ones, use GPUBoostRegressor)"
        require_that(lambda y: np.isfinite(y) & (y == np.floor(y)), labels.ravel(), "y", rule)


def _strings(y: Any) -> tuple[NDArray[np.str_], NDArray[np.intp]] | None:
    """The quick way for a column of strings with none missing: its levels, and places in them."""
    import narwhals as nw

    if isinstance(y, list) and y and isinstance(y[0], str):
        y = np.array(y, object)
    column = nw.from_native(y, allow_series=True, pass_through=True)
    if isinstance(column, nw.Series) and not column.dtype.is_numeric():
        read = series.read(y, "y", True)
    elif isinstance(y, np.ndarray) and y.dtype.kind in "OU" and y.ndim == 1 and y.size > _MANY:
        read = series.read(as_array(y, "y"), "y", True)
    else:
        return None
    if set(map(type, read.levels or ())) != {str} or np.isnan(read.values).any():
        return None
    return np.array(read.levels), read.values.astype(np.intp)


def find_classes(y: Any, peers: Peers = ALONE) -> NDArray[Any]:
    if strings := _strings(y):
        levels, places = strings
        y = levels[np.flatnonzero(np.bincount(places))]
    own = np.unique(np.concatenate([np.unique(block) for block in blocks_of(plain_labels(y))]))
    classes = np.unique(np.concatenate(peers.gather(own)))
    if len(classes) > CLASS_LIMIT:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {CLASS_LIMIT:,}. "
            "If it is a quantity, use GPUBoostRegressor."
        )
    return classes


def encode_classes(y: Any, classes: NDArray[Any]) -> NDArray[np.int16]:
    if shape_of(y) == (0,):  # a worker may have no rows of a set, and they have no telling type
        return np.empty(0, np.int16)
    if strings := _strings(y):
        levels, places = strings
        by_level = classes[:-1].astype(str).searchsorted(levels)
        if (classes[by_level] == levels)[places].all():
            return by_level.astype(np.int16)[places]
    labels = plain_labels(y)
    rule = "Labels must be classes of the training data"
    if len(classes) == 2:
        require_that(lambda y: (y == classes[0]) | (y == classes[1]), labels.ravel(), "y", rule)
        return np.asarray(labels == classes[1], np.int16)
    codes: NDArray[np.int16] = classes[:-1].searchsorted(labels).astype(np.int16)
    require((classes[codes] == labels).ravel(), labels.ravel(), "y", rule)
    return codes


def shape_of(y: Any) -> tuple[int, ...]:
    if isinstance(y, list) and y:
        return len(y), *np.shape(y[0])
    return tuple((y if hasattr(y, "shape") else as_array(y, "y")).shape)


def has_columns(y: Any) -> bool:
    """Whether each row has several numbers, rather than one class."""
    shape = shape_of(y)
    return len(shape) == 2 and shape[1] > 1


def are_class_probabilities(y: Any, peers: Peers = ALONE) -> bool:
    """Whether a matrix has fractions, and rows that add up to 1."""
    matrix = host_numbers(y, "y")
    own = ((matrix > 0) & (matrix < 1)).any(), np.allclose(matrix.sum(axis=1), 1, 1e-3)
    has_fractions, adds_up = zip(*peers.gather(own), strict=True)
    return any(has_fractions) and all(adds_up)

"""The labels that objectives and metrics accept.

Each function raises unless the labels of `data`, called `name`, suit the objective or metric `who`.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gpuboost.data.labels import Labelled, Test, require, require_that
from gpuboost.params import CLASS_LIMIT

Domain = Callable[[Labelled, str, str], None]

_SUM_TOLERANCE = 1e-3  # of a row's class probabilities, which may have been float16


def present(data: Labelled, name: str, who: str) -> None:
    data.require_columns(name, who, CLASS_LIMIT)


def _where(test: Test, wanted: str) -> Domain:
    def check(data: Labelled, name: str, who: str) -> None:
        present(data, name, who)
        require_that(test, data.y, name, f"{who} needs {wanted}")

    return check


def _is_probability(y: NDArray[np.float64]) -> NDArray[np.bool_]:
    return (y >= 0) & (y <= 1)


real = _where(np.isfinite, "finite labels")
positive = _where(lambda y: y > 0, "labels above 0")
not_negative = _where(lambda y: y >= 0, "labels of at least 0")
not_zero = _where(lambda y: y != 0, "labels other than 0")
above_minus_one = _where(lambda y: y > -1, "labels above -1")
zero_or_one = _where(lambda y: (y == 0) | (y == 1), "labels of 0 or 1")
probabilities = _where(_is_probability, "labels in [0, 1]")
two_classes = _where(
    _is_probability, 'labels in [0, 1] (for more than two classes, use "multi:softprob")'
)


def classes(data: Labelled, name: str, who: str, n_classes: int) -> None:
    """Class numbers, or a probability for each class."""
    y = data.y
    if data.n_columns == 1:
        good = (y >= 0) & (y < n_classes) & (y == np.floor(y))
        return require(good, y, name, f"{who} needs whole labels from 0 to {n_classes - 1}")
    if data.n_columns != n_classes:
        raise ValueError(f"There are {n_classes} classes, but {name} has shape {y.shape}.")
    probabilities(data, name, who)
    sums, rule = y.sum(axis=1), f"{who} needs each row's class probabilities to add up to 1"
    return require(abs(sums - 1) <= _SUM_TOLERANCE, sums, f"the sum of {name}", rule)


def times(data: Labelled, name: str, who: str) -> None:
    """Bounds on when an event happened, or else exact times as labels."""
    if data.n_columns:
        data.require_columns(name, who)
    if data.lower is None:
        wanted = "label_lower_bound and label_upper_bound, or exact times above 0 as labels"
        return require(data.y > 0, data.y, name, f"{who} needs {wanted}")
    lower, upper = (each[: data.n_rows] for each in data.bounds())
    low, high = (f"{name.removesuffix('y')}label_{end}_bound" for end in ("lower", "upper"))
    good = ((lower >= 0) & (lower < np.inf)) | (lower == -np.inf)
    require(good, lower, low, f"{who} needs finite lower bounds of at least 0")
    rule = f"{who} needs upper bounds above 0 (for an event at time 0, give the first time unit)"
    require(upper > 0, upper, high, rule)
    return require(upper >= lower, upper, high, f"{who} needs no upper bound below its lower bound")

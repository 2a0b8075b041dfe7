"""Catches an evaluation set that missed a Pipeline's earlier steps."""

import sys
import traceback
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from gpuboost.data.table import Table

_ROWS, _FEATURES = 500, 100  # the most that are compared
_BEYOND_CHANCE = 1.95  # the Kolmogorov-Smirnov test's critical value at 0.1%
_CLEARLY = 3  # times as far


def require_transformed(X: Any, held_out: Any) -> None:
    """Raises if `held_out` is like a Pipeline's input, and unlike the X that it made of that.

    A Pipeline tells its last step nothing, so only the call stack shows that there is one.
    """
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_qualname == "Pipeline.fit":
            is_raw = False
            with suppress(Exception):  # a Pipeline's input may be any object
                is_raw = _is_raw(*map(_sample, (frame.f_locals.get("X"), X, held_out)))
            if is_raw:
                raise ValueError(
                    "An evaluation set did not go through the Pipeline's earlier steps, as X did. "
                    'Pass it as X_val and y_val to a Pipeline with transform_input=["X_val"], '
                    "or transform it first."
                )


def _sample(values: Any) -> Table:
    values = values.tocsr() if hasattr(values, "tocsr") else values
    n_rows = values.shape[0] if hasattr(values, "shape") else len(values)
    return Table(_safe_indexing(values, np.arange(0, n_rows, n_rows // _ROWS + 1)))


def _is_raw(raw: Table, seen: Table, held_out: Table) -> bool:
    if held_out.names and raw.names and not seen.names and set(raw.names) <= set(held_out.names):
        return True
    if not held_out.n_rows or (raw.n_features != held_out.n_features and not held_out.names):
        return False
    by_name = bool(seen.names and held_out.names)
    columns = [_numbers(table, by_name) for table in (raw, seen, held_out)]
    shared = [name for name in columns[2] if all(name in each for each in columns)]
    to_raw, to_seen = (
        np.array([_distance(each[name], columns[2][name]) for name in shared])
        for each in columns[:2]
    )
    chance = _BEYOND_CHANCE * (1 / held_out.n_rows + 1 / seen.n_rows) ** 0.5
    like_raw = to_seen > np.maximum(chance, _CLEARLY * to_raw)
    has_gaps = [np.isnan([each[name][-1] for name in shared]) for each in columns]
    like_raw |= has_gaps[0] & ~has_gaps[1] & has_gaps[2]  # a step fills them, however few
    like_seen = to_raw > np.maximum(chance, _CLEARLY * to_seen)
    return bool(like_raw.any() and not like_seen.any())


def _numbers(table: Table, by_name: bool) -> dict[str | int, NDArray[Any]]:
    """The sorted values of the first numeric features. Missing ones come last."""
    columns = np.sort(table.columns(slice(_FEATURES), slice(None)))
    return {
        table.names[feature] if by_name and table.names else feature: column
        for feature, column in enumerate(columns)
        if feature not in table.levels
    }


def _distance(a: NDArray[Any], b: NDArray[Any]) -> float:
    """The largest gap between two sorted samples' shares at or below a value."""
    both = np.concatenate([a, b])
    gaps = a.searchsorted(both, "right") / len(a) - b.searchsorted(both, "right") / len(b)
    return float(np.abs(gaps).max())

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
_FAR, _CLEARLY = 0.4, 4  # a distance that drift seldom reaches, and a ratio of two


def require_transformed(X: Any, held_out: Any) -> None:
    """Raises if `held_out` is like a Pipeline's input, and unlike the X that it made of that.

    A Pipeline tells its last step nothing, so only the call stack shows that there is one.
    """
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_qualname == "Pipeline.fit":
            is_raw = False
            with suppress(Exception):  # a Pipeline's input may be any object
                is_raw = _is_raw(frame.f_locals["X"], X, held_out)
            if is_raw:
                raise ValueError(
                    "An evaluation set did not go through the Pipeline's earlier steps, as X did. "
                    'Pass it as X_val and y_val to a Pipeline with transform_input=["X_val"], '
                    "or transform it first."
                )


def _is_raw(*tables: Any) -> bool:
    """Judges by the spread of each feature in the Pipeline's input, in X and in the set."""
    if _length(tables[0]) != _length(tables[1]):  # then X may differ just by its choice of rows
        return False
    raw, seen, held_out = samples = list(map(_sample, tables))
    columns = [_numbers(each, bool(seen.names and held_out.names)) for each in samples]
    shared = [key for key in columns[2] if key in columns[0] and key in columns[1]]
    change, to_raw, to_seen = (
        np.array([_distance(columns[i][key], columns[j][key]) for key in shared])
        for i, j in ((0, 1), (0, 2), (1, 2))
    )
    chance = _BEYOND_CHANCE * (1 / seen.n_rows + 1 / held_out.n_rows) ** 0.5
    if held_out.names and held_out.names == raw.names and not seen.names:  # the steps drop those
        return bool(change.any() and not (to_raw > np.maximum(chance, to_seen)).any())
    votes = (to_seen > np.maximum(max(chance, _FAR), _CLEARLY * to_raw))[change > _FAR]
    return bool(votes.sum() > len(votes) / 2)


def _length(values: Any) -> int:
    return int(values.shape[0]) if hasattr(values, "shape") else len(values)


def _sample(values: Any) -> Table:
    rows = np.arange(0, n_rows := _length(values), n_rows // _ROWS + 1)
    return Table(_safe_indexing(values.tocsr() if hasattr(values, "tocsr") else values, rows))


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

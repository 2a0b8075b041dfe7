"""Opening a model of 1,000 trees, and predicting with one of XGBoost's, beside XGBoost itself."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import gpuboost as gb

Pair = tuple[Callable[[], object], Callable[[], object]]


def _rows(n_rows: int, n_levels: int) -> Any:
    """With `n_levels`, the first 2 of the 20 features are codes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 20)).astype(np.float32)
    if n_levels:
        X[:, :2] = rng.integers(n_levels, size=(n_rows, 2))
    return X


@cache
def _trained(n_trees: int, n_levels: int = 0) -> Any:
    import xgboost

    X = _rows(5000, n_levels)
    types = ["c", "c", *"q" * 18] if n_levels else None
    y = np.sin(2 * X).sum(axis=1)
    matrix = xgboost.DMatrix(X, y, feature_types=types, enable_categorical=True)
    return xgboost.train({"eta": 0.02}, matrix, n_trees)


def _load(name: str, scale: float, folder: Path, own: bool = False) -> Pair:
    import xgboost

    theirs, ours = folder / name, folder / ("ours.json" if own else name)
    _trained(int(1000 * scale)).save_model(theirs)
    if own:
        gb.Booster(model_file=theirs).save_model(ours)
    return partial(gb.Booster, model_file=ours), partial(xgboost.Booster, model_file=theirs)


def _predict(n_trees: int, n_levels: int, scale: float, folder: Path) -> Pair:
    theirs, X = _trained(int(n_trees * scale), n_levels), _rows(int(50_000 * scale), n_levels)
    ours = gb.Booster(model_file=theirs.save_raw())
    return partial(ours.predict, X), partial(theirs.inplace_predict, X)


CASES = [
    ("load 1,000 trees: our file, beside UBJSON", partial(_load, "model.ubj", own=True)),
    ("load 1,000 trees: XGBoost's JSON", partial(_load, "model.json")),
    ("load 1,000 trees: XGBoost's UBJSON", partial(_load, "model.ubj")),
    ("predict 50k rows, 1,000 imported trees", partial(_predict, 1000, 0)),
    ("predict 50k rows, 100 imported trees, 1,000 categories", partial(_predict, 100, 1000)),
]

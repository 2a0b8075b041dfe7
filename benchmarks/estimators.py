"""The scikit-learn estimators as users call them, beside XGBoost's."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import xgboost
from sklearn.model_selection import GridSearchCV

import gpuboost

Pair = tuple[Callable[[], Any], Callable[[], Any]]

FEATURES = 20
SMALL, LARGE = 1000, 200_000  # rows
CALLS = 100  # of one row each


def _table(n_rows: int, scale: float, as_frame: bool) -> tuple[Any, Any]:
    """Features and a noisy amount. A frame's first four columns are categorical."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((max(200, int(n_rows * scale)), FEATURES), np.float32)
    amount = X[:, 0] + X[:, 4] * X[:, 5] + np.sin(3 * X[:, 6]) + rng.standard_normal(len(X))
    if not as_frame:
        return X, amount
    frame = pandas.DataFrame(X).add_prefix("x")
    for name in frame.columns[:4]:
        frame[name] = pandas.cut(frame[name], 12, labels=[*"abcdefghijkl"])
    return frame, amount


def _models(kind: str, amount: Any, **params: Any) -> tuple[list[Any], Any]:
    """Ours and XGBoost's, and their labels."""
    models = [
        getattr(library, f"XGB{kind}")(enable_categorical=True, verbosity=0, **params)
        for library in (gpuboost, xgboost)
    ]
    cuts = {"Classifier": [0], "Ranker": [0, 1, 2]}
    return models, np.digitize(amount, cuts[kind]) if kind in cuts else amount


def fit(kind: str, n_rows: int, as_frame: bool, scale: float, folder: Path) -> Pair:
    X, amount = _table(n_rows, scale, as_frame)
    (ours, peer), y = _models(kind, amount)
    queries = {"qid": np.arange(len(y)) // 50} if kind == "Ranker" else {}
    return partial(ours.fit, X, y, **queries), partial(peer.fit, X, y, **queries)


def predict(method: str, n_rows: int, as_frame: bool, scale: float, folder: Path) -> Pair:
    X, amount = _table(10_000, scale, as_frame)
    models, y = _models("Classifier", amount)
    new, calls = (X[:1], CALLS) if n_rows == 1 else (_table(n_rows, scale, as_frame)[0], 1)
    ours, peer = (getattr(model.fit(X, y), method) for model in models)
    return lambda: [ours(new) for _ in range(calls)], lambda: [peer(new) for _ in range(calls)]


def search(n_jobs: int, scale: float, folder: Path) -> Pair:
    X, amount = _table(5000, scale, as_frame=True)
    models, y = _models("Classifier", amount)
    ours, peer = (GridSearchCV(each, {"max_depth": [3, 6]}, cv=3, n_jobs=n_jobs) for each in models)
    # The first fits start the workers, which both libraries then share.
    return partial(ours.fit(X, y).fit, X, y), partial(peer.fit(X, y).fit, X, y)


CASES = [
    ("classifier fit, array, 1k rows", partial(fit, "Classifier", SMALL, False)),
    ("classifier fit, frame, 1k rows", partial(fit, "Classifier", SMALL, True)),
    ("classifier fit, frame, 200k rows", partial(fit, "Classifier", LARGE, True)),
    ("regressor fit, array, 200k rows", partial(fit, "Regressor", LARGE, False)),
    ("ranker fit, array, 20k rows", partial(fit, "Ranker", 20_000, False)),
    ("predict, array, 1 row x 100", partial(predict, "predict", 1, False)),
    ("predict_proba, frame, 1 row x 100", partial(predict, "predict_proba", 1, True)),
    ("predict_proba, array, 200k rows", partial(predict, "predict_proba", LARGE, False)),
    ("predict, frame, 200k rows", partial(predict, "predict", LARGE, True)),
    ("GridSearchCV, frame, 5k rows", partial(search, 1)),
    ("GridSearchCV(n_jobs=2), frame, 5k rows", partial(search, 2)),
]

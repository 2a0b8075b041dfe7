"""Exporting 1,000 trees, beside XGBoost's own JSON and onnxmltools' converter.

The peers get the very same trees. Each case is a name and `prepare(scale, folder)`.
"""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost

import gpuboost as gb

Pair = tuple[Callable[[], Any], Callable[[], Any]]
N_FEATURES = 20


@cache
def _trained(n_trees: int, n_strings: int) -> gb.Booster:
    rng = np.random.default_rng(0)
    X: Any = rng.normal(size=(5000, N_FEATURES))
    y = np.sin(3 * X).sum(axis=1) + rng.normal(size=len(X))
    if n_strings:
        X = pd.DataFrame(X).rename(columns=str)
        for name in X.columns[:n_strings]:
            X[name] = (X[name] * 6).round().astype(str)
    return gb.train({"eta": 0.03, "verbosity": 0}, gb.DMatrix(X, y), n_trees)


def models(n_trees: float, n_strings: int, folder: Path) -> tuple[gb.Booster, xgboost.Booster]:
    ours = _trained(max(1, int(n_trees)), n_strings)
    ours.to_xgboost(folder / "ours.json")
    return ours, xgboost.Booster(model_file=folder / "ours.json")


def _to_json(n_trees: int, n_strings: int) -> Callable[[float, Path], Pair]:
    def prepare(scale: float, folder: Path) -> Pair:
        ours, theirs = models(n_trees * scale, n_strings, folder)
        return (
            lambda: ours.to_xgboost(folder / "ours.json"),
            lambda: theirs.save_model(folder / "theirs.json"),
        )

    return prepare


def _to_onnx(scale: float, folder: Path) -> Pair:
    from onnxmltools import convert_xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    ours, theirs = models(1000 * scale, 0, folder)

    def convert() -> None:
        graph = convert_xgboost(theirs, initial_types=[("X", FloatTensorType([None, N_FEATURES]))])
        (folder / "theirs.onnx").write_bytes(graph.SerializeToString())

    return lambda: ours.to_onnx(folder / "ours.onnx"), convert


CASES = [
    ("to_xgboost, 100 trees", _to_json(100, 0)),
    ("to_xgboost, 1,000 trees", _to_json(1000, 0)),
    ("to_xgboost, 1,000 trees, 10 string features", _to_json(1000, 10)),
    *([("to_onnx, 1,000 trees", _to_onnx)] if find_spec("onnxmltools") else []),
]

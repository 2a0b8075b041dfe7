"""SHAP values beside XGBoost's, on a model that XGBoost trained and gpuboost opened."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import gpuboost as gb
from benchmarks import libraries
from benchmarks.cases import cases
from benchmarks.importing import Pair
from benchmarks.tables import Shape, make_rows

MAIN = Shape(100_000, 28, 8), 500  # and the number of rounds


@cache
def _trained(shape: Shape, rounds: int, device: str, categories: bool) -> tuple[Any, Any]:
    """The model, and a DMatrix's arguments for other rows."""
    import xgboost

    X, odds = make_rows(shape)
    data = cases(shape.features)["20 categories" if categories else "hist"].data(X, odds[:, 0])
    data["label"] = odds.argmax(axis=1)
    params = {"max_depth": shape.depth, "eta": libraries.ETA, "device": device}
    params |= {"objective": "binary:logistic"}
    if shape.classes > 2:
        params |= {"objective": "multi:softprob", "num_class": shape.classes}
    seen = {"data": data["data"][: shape.rows], "label": data.pop("label")[: shape.rows]}
    model = xgboost.train(params, xgboost.DMatrix(**data | seen), rounds)
    libraries.require_device("xgboost", model, device)
    return model, data | {"data": data["data"][shape.rows :]}


def explain(
    shape: Shape,
    rounds: int,
    n_rows: int,
    scale: float,
    folder: Path,
    kind: str = "pred_contribs",
    device: str = "cpu",
    categories: bool = False,
    first_call: bool = False,
) -> Pair:
    """From a NumPy array to a NumPy array. XGBoost's DMatrix is made beforehand."""
    import xgboost

    shape = Shape(max(200, int(shape.rows * scale)), shape.features, shape.depth, shape.classes)
    theirs, data = _trained(shape, max(1, int(rounds * scale)), device, categories)
    X = data["data"][: max(1, int(n_rows * scale))]
    ours = gb.Booster({"device": device}, model_file=theirs.save_raw())

    def own() -> Any:
        return (ours.reset() if first_call else ours).predict(X, **{kind: True})

    peer = partial(theirs.predict, xgboost.DMatrix(**data | {"data": X}), **{kind: True})
    np.testing.assert_allclose(own(), peer(), atol=2e-3)
    return own, peer


pairs = partial(explain, kind="pred_interactions")

CASES = [
    ("SHAP, 500 trees of depth 8, 1,000 rows", partial(explain, *MAIN, 1000)),
    ("interactions, the same trees, 100 rows", partial(pairs, *MAIN, 100)),
    ("SHAP, the same trees, 1 row", partial(explain, *MAIN, 1)),
    ("SHAP, the same trees, 1 row, first call", partial(explain, *MAIN, 1, first_call=True)),
    ("SHAP, 100 trees of depth 3, 1 row", partial(explain, Shape(5000, 10, 3), 100, 1)),
    ("SHAP, 100 trees of depth 3, 50k rows", partial(explain, Shape(5000, 10, 3), 100, 50_000)),
    ("SHAP, 20 trees of depth 20, 1,000 rows", partial(explain, Shape(50_000, 28, 20), 20, 1000)),
    ("SHAP, 7 classes, 2,000 rows", partial(explain, Shape(10_000, 54, 6, 7), 50, 2000)),
    (
        "SHAP, categories, 5k rows",
        partial(explain, Shape(20_000, 28, 6), 100, 5000, categories=True),
    ),
    ("SHAP, 500 features, 5k rows", partial(explain, Shape(5000, 500, 6), 100, 5000)),
    ("interactions, 500 features, 100 rows", partial(pairs, Shape(5000, 500, 6), 100, 100)),
]

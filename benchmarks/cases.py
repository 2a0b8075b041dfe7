"""One case for each feature of training, written so that gpuboost and XGBoost both run it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import numpy as np

Data = dict[str, Any]  # a DMatrix's arguments
MakeData = Callable[[np.ndarray, np.ndarray], Data]  # from X, and a noisy signal of size about 1

_QUERY_ROWS = 100


def labelled(label: Callable[[np.ndarray], np.ndarray]) -> MakeData:
    return lambda X, signal: {"data": X, "label": label(signal)}


def _counts(signal: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).poisson(np.exp(signal / 2))


def _censored(n_rows: int) -> np.ndarray:
    return np.arange(n_rows) % 3 == 0


def _queries(X: np.ndarray, signal: np.ndarray, grades: list[float]) -> Data:
    return {
        "data": X,
        "label": np.digitize(signal, grades),
        "qid": np.arange(len(X)) // _QUERY_ROWS,
    }


def _intervals(X: np.ndarray, signal: np.ndarray) -> Data:
    times = np.exp(signal)
    upper = np.where(_censored(len(X)), np.inf, times)
    return {"data": X, "label_lower_bound": times, "label_upper_bound": upper}


def _categories(n_levels: int) -> MakeData:
    """Every fourth feature becomes its quantile's number, under a shuffled name."""

    def make(X: np.ndarray, signal: np.ndarray) -> Data:
        X, names = X.copy(), np.random.default_rng(0).permutation(n_levels)
        X[:, 1::4] = names[X[:, 1::4].argsort(axis=0).argsort(axis=0) * n_levels // len(X)]
        types = ["c" if feature % 4 == 1 else "q" for feature in range(X.shape[1])]
        return BINARY(X, signal) | {"feature_types": types, "enable_categorical": True}

    return make


BINARY = labelled(lambda signal: signal > 0)
GRADES = partial(_queries, grades=[0, 0.5, 1, 2])
REAL = labelled(lambda signal: signal)
CLASSES = labelled(lambda signal: np.digitize(signal, [-1, 0, 1]))
POSITIVE = labelled(lambda signal: np.exp(signal / 2))


def _train(library: ModuleType, params: dict[str, Any], matrix: Any, rounds: int) -> Any:
    return library.train(params, matrix, rounds)


def _scored(library: ModuleType, params: dict[str, Any], matrix: Any, rounds: int) -> Any:
    return library.train(params, matrix, rounds, evals=[(matrix, "train")], verbose_eval=False)


def _custom(library: ModuleType, params: dict[str, Any], matrix: Any, rounds: int) -> Any:
    def logistic(margins: np.ndarray, data: Any) -> tuple[np.ndarray, np.ndarray]:
        p = 1 / (1 + np.exp(-margins))
        return p - data.get_label(), p * (1 - p)

    return library.train(params, matrix, rounds, obj=logistic)


def _derived(library: ModuleType, params: dict[str, Any], matrix: Any, rounds: int) -> Any:
    """XGBoost derives nothing, so it gets the same loss's g and h written by hand."""
    if not hasattr(library, "from_loss"):
        return _custom(library, params, matrix, rounds)
    from sympy import exp, log

    loss = library.from_loss(lambda y, z: log(1 + exp(z)) - y * z)
    return library.train(params | {"eval_metric": "logloss"}, matrix, rounds, obj=loss)


def _guarded(library: ModuleType, params: dict[str, Any], matrix: Any, rounds: int) -> Any:
    """The training loss keeps falling, so both libraries run every round."""
    with TemporaryDirectory() as folder:
        checkpoints = library.callback.TrainingCheckPoint(folder, interval=10)
        options = {"early_stopping_rounds": 10, "callbacks": [checkpoints], "verbose_eval": False}
        return library.train(params, matrix, rounds, evals=[(matrix, "train")], **options)


def _scheduled(library: ModuleType, params: dict[str, Any], matrix: Any, rounds: int) -> Any:
    schedule = library.callback.LearningRateScheduler(lambda round: 0.3 * 0.98**round)
    return library.train(params, matrix, rounds, callbacks=[schedule])


def _continued(library: ModuleType, params: dict[str, Any], matrix: Any, rounds: int) -> Any:
    first = library.train(params, matrix, rounds // 2)
    return library.train(params, matrix, rounds - rounds // 2, xgb_model=first)


def _cv(library: ModuleType, params: dict[str, Any], matrix: Any, rounds: int) -> Any:
    return float(library.cv(params, matrix, rounds, as_pandas=False)["test-logloss-mean"][-1])


@dataclass(frozen=True)
class Case:
    params: dict[str, Any] = field(default_factory=dict)  # binary:logistic unless these say
    data: MakeData = BINARY
    fit: Callable[[ModuleType, dict[str, Any], Any, int], Any] = _train  # a Booster, or a score
    theirs: dict[str, Any] = field(default_factory=dict)  # what XGBoost needs set otherwise
    needs_values: bool = False  # so XGBoost refuses a QuantileDMatrix


def _objective(name: str, data: MakeData, **params: Any) -> Case:
    return Case({"objective": name, **params}, data)


def cases(n_features: int) -> dict[str, Case]:
    lossguide = {"grow_policy": "lossguide", "max_depth": 0}
    halves = [list(range(n_features // 2)), list(range(n_features // 2, n_features))]
    exact = {"tree_method": "exact", "device": "cpu"}  # which XGBoost has on no GPU
    objectives = [
        _objective("reg:squarederror", REAL),
        _objective("reg:squaredlogerror", POSITIVE),
        _objective("reg:pseudohubererror", REAL),
        _objective("reg:absoluteerror", REAL),
        _objective("reg:quantileerror", REAL, quantile_alpha=[0.1, 0.5, 0.9]),
        _objective("reg:gamma", POSITIVE, eval_metric="gamma-deviance"),
        _objective("reg:tweedie", labelled(_counts)),
        _objective("count:poisson", labelled(_counts)),
        _objective("reg:logistic", labelled(lambda z: 1 / (1 + np.exp(-z)))),
        _objective("binary:logitraw", BINARY, eval_metric="auc"),
        _objective("binary:hinge", BINARY),
        _objective("multi:softprob", CLASSES, num_class=4),
        _objective("multi:softmax", CLASSES, num_class=4),
        _objective("rank:ndcg", GRADES),
        _objective("rank:pairwise", GRADES),
        _objective("rank:map", lambda X, z: _queries(X, z, [1])),
        _objective("survival:cox", labelled(lambda z: np.exp(z) * (1 - 2 * _censored(len(z))))),
        _objective("survival:aft", _intervals),
    ]
    return {
        "hist": Case(),
        "hist, 2,048 bins": Case({"max_bin": 2048}),
        "exact": Case({"tree_method": "exact"}, theirs=exact, needs_values=True),
        "approx": Case({"tree_method": "approx"}, needs_values=True),
        "local": Case({"tree_method": "local"}, theirs=exact, needs_values=True),
        "lossguide, 31 leaves": Case(lossguide | {"max_leaves": 31}),
        "lossguide, 255 leaves": Case(lossguide | {"max_leaves": 255}),
        "depthwise, 31 leaves": Case({"max_leaves": 31}),
        "max_delta_step": Case({"max_delta_step": 1}),
        "subsample": Case({"subsample": 0.5}),
        "gradient_based": Case({"subsample": 0.25, "sampling_method": "gradient_based"}),
        "colsample_bytree": Case({"colsample_bytree": 0.5}),
        "colsample_bylevel": Case({"colsample_bylevel": 0.5}),
        "colsample_bynode": Case({"colsample_bynode": 0.5}),
        "num_parallel_tree": Case({"num_parallel_tree": 3, "subsample": 0.7}),
        "monotone": Case({"monotone_constraints": (1, -1) + (0,) * (n_features - 2)}),
        "interaction": Case({"interaction_constraints": str(halves)}),
        "20 categories": Case(data=_categories(20)),
        "5,000 categories": Case(data=_categories(5000)),
        **{each.params["objective"]: each for each in objectives},
        "two outputs": _objective("reg:squarederror", labelled(lambda z: np.c_[z, z * z])),
        "two labels": Case(data=labelled(lambda z: np.c_[z > 0, abs(z) > 1])),
        "scale_pos_weight": Case({"scale_pos_weight": 3}),
        "base_margin": Case(data=lambda X, z: BINARY(X, z) | {"base_margin": X[:, 1] / 4}),
        "aucpr each round": Case({"eval_metric": "aucpr"}, fit=_scored),
        "ndcg each round": Case({"objective": "rank:ndcg"}, GRADES, _scored),
        "auc each round": Case({"eval_metric": "auc"}, fit=_scored),
        "custom objective": Case(fit=_custom),
        "from_loss": Case(fit=_derived),
        "stopping, checkpoints": Case(fit=_guarded),
        "callback": Case(fit=_scheduled),
        "xgb_model": Case(fit=_continued),
        "cv": Case(fit=_cv, needs_values=True),
    }

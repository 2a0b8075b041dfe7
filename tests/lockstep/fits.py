"""Fits that must give the same bytes on every build."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np

import gpuboost as gb
from gpuboost.backend import Backend
from gpuboost.data.table import Table
from gpuboost.inference import Predictor

UNRESTRAINED = {"min_child_weight": 0, "reg_lambda": 0}
BY_MERIT = {"reg_rows": 3, "noise_penalty": 0.5, "split_jitter": 1}


@dataclass(frozen=True)
class Fit:
    X: np.ndarray
    y: np.ndarray
    params: dict[str, Any]
    weight: np.ndarray | None = None
    rounds: int = 3

    def train(self, backend: Backend, scores: dict[str, Any] | None = None) -> gb.Booster:
        data = gb.DMatrix(self.X, self.y, weight=self.weight)
        evals = [(data, "all"), (gb.DMatrix(self.X[::3], self.y[::3]), "some")]
        with mock.patch("gpuboost.training.loop.open_backend", return_value=backend):
            return gb.train(
                self.params, data, self.rounds, evals, evals_result=scores, verbose_eval=False
            )

    def results(self, new_backend: Callable[[], Backend]) -> dict[str, Any]:
        scores: dict[str, Any] = {}
        booster = self.train(new_backend(), scores)
        with new_backend() as backend:
            predictor = Predictor(booster.model)
            predictions = predictor.predict(backend, Table(self.X), False)
            shap_values = predictor.contributions(backend, Table(self.X[:9]), False)
        found = {"predictions": predictions.tobytes(), "SHAP values": shap_values.tobytes()}
        return {"model": booster.save_raw(), "scores": scores, **found}


def squeezed(backend: Backend, pool_bytes: int, batch_bytes: int) -> Backend:
    backend.pool_bytes, backend.batch_bytes = pool_bytes, batch_bytes
    return backend


def _table(n_rows: int, n_features: int, missing: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Features, of which every third has few values, and a noisy signal."""
    random = np.random.default_rng(n_rows)
    X = random.normal(size=(n_rows, n_features)).astype(np.float32)
    X[:, 1::3] = X[:, 1::3].round()
    signal = X[:, 0] * X[:, -1] + X[:, n_features // 2] + random.normal(size=n_rows) / 2
    X[random.random(X.shape) < missing] = np.nan
    return X, signal


def everyday_fits() -> dict[str, Fit]:
    logistic, softmax = {"objective": "binary:logistic"}, {"objective": "multi:softprob"}
    plain, holed, wide = _table(9001, 7), _table(3000, 12, missing=0.2), _table(1500, 70, 0.05)
    small, long = _table(1200, 5, missing=0.1), _table(20_000, 3)
    spread = np.random.default_rng(0).lognormal(sigma=4, size=9001)
    penalties = {"reg_alpha": 0.5, "gamma": 0.1, "min_child_weight": 5}
    forest = {"num_parallel_tree": 2, "subsample": 0.6, "max_depth": 4, "max_bin": 32}
    forest |= {f"colsample_by{scope}": 0.7 for scope in ("tree", "level", "node")}
    by_gradient = {"subsample": 0.3, "sampling_method": "gradient_based", "max_depth": 3}
    best_first = {"grow_policy": "lossguide", "max_leaves": 12, "max_depth": 0}
    constraints = {"monotone_constraints": {0: 1, 2: -1}, "interaction_constraints": [[0, 2, 4]]}
    return {
        "squared error": Fit(*plain, {"eval_metric": ["rmse", "mae"]}),
        "spread weights": Fit(*plain, {"max_depth": 4}, weight=spread),
        "soft labels": Fit(holed[0], 1 / (1 + np.exp(-holed[1])), logistic | penalties),
        "softmax": Fit(holed[0], np.digitize(holed[1], [-1, 0, 1]), softmax | {"max_depth": 5}),
        "three groups": Fit(wide[0], wide[1] > 0, logistic | {"max_depth": 5}),
        "deep": Fit(*small, UNRESTRAINED | {"max_depth": 20}, rounds=2),
        "many bins": Fit(plain[0].astype(float), plain[1], {"max_bin": 2000, "max_depth": 4}),
        "few bins": Fit(long[0], long[1] > 0, logistic | {"max_bin": 3, "max_depth": 4}),
        "forest": Fit(wide[0], np.digitize(wide[1], [-1, 1]), softmax | forest, rounds=1),
        "by gradient": Fit(*plain, by_gradient | {"max_bin": 600, "colsample_bytree": 0.5}),
        "best first": Fit(small[0], np.digitize(small[1], [0]), softmax | best_first, rounds=2),
        "constrained": Fit(*small, constraints | {"max_delta_step": 1, "max_depth": 8}, rounds=2),
        "by merit": Fit(*small, BY_MERIT | {"feature_trust": {0: 0.5}}, rounds=2),
    }


def full_tree(n_rows: int, depth: int, n_features: int = 1) -> Fit:
    """Every split halves its rows, so each level has the most nodes it can."""
    rank = np.arange(float(n_rows))
    params = UNRESTRAINED | {"max_depth": depth, "max_bin": max(3, n_rows + 1)}
    return Fit(np.tile(rank[:, None], n_features), rank, params, rounds=2)


def chain(n_rows: int, depth: int) -> Fit:
    """Every split peels off one row, so the tree is as deep as it can be."""
    fit = full_tree(n_rows, depth)
    return Fit(fit.X, fit.y % 2, fit.params, rounds=2)


def extreme_fits() -> dict[str, Fit]:
    """Shapes at the edges of the padding, and trees that fill growth's worst-case buffers."""
    fits = {}
    for n_rows in (1, 2, 3, 33, 64, 65):
        for depth in (1, 20, 64):
            fits[f"full, {n_rows} rows, depth {depth}"] = full_tree(n_rows, depth)
        fits[f"chain, {n_rows} rows"] = chain(n_rows, 64)
    fits["chain of histograms"] = chain(100, 64)
    fits["every node just too large to be small"] = full_tree(33 * 8, 5)
    fits["a column over a group"] = full_tree(66, 3, n_features=33)
    X, signal = _table(130, 2, missing=0.3)
    softmax = UNRESTRAINED | {"objective": "multi:softprob", "max_depth": 3}
    fits["more classes than threads"] = Fit(
        X[:40], np.arange(40) * 7, softmax | {"num_class": 300}, rounds=1
    )
    fits["a class for each row"] = Fit(X[:33], np.arange(33), softmax | {"max_depth": 64}, rounds=1)
    fits["all missing"] = Fit(X * np.nan, signal, {})
    fits["mostly weightless"] = Fit(X, signal, UNRESTRAINED, weight=np.arange(130) % 50 == 0)
    fits["a row over a tile"] = Fit(*_table(4097, 2), {"max_depth": 2}, rounds=1)
    fits["no row drawn"] = Fit(X, signal, UNRESTRAINED | {"subsample": 1e-9})
    fits["wide bins, with carries"] = Fit(*_carrying(), {"max_bin": 700, "max_depth": 2}, rounds=1)
    full = full_tree(65, 64)
    for max_leaves in (1, 2, 7, 64):
        for policy in ("depthwise", "lossguide"):
            limit = {"max_leaves": max_leaves, "grow_policy": policy}
            fits[f"{max_leaves} leaves, {policy}"] = Fit(
                full.X, full.y, full.params | limit, rounds=1
            )
    for method in ("exact", "local"):
        sorted_search = UNRESTRAINED | {"tree_method": method, "max_bin": 4, "max_depth": 64}
        fits[f"{method}, to single rows"] = Fit(X, signal, sorted_search, rounds=1)
    return fits


def _carrying() -> tuple[np.ndarray, np.ndarray]:
    """Eight equal rows whose labels each nearly fill a 32-bit cell."""
    X, y = _table(1000, 3)
    X[:8], y[:8] = X[0], 1e6
    return X, y

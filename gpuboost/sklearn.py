"""The estimators under XGBoost's names, and with its default of 100 rounds."""

from typing import Any

from gpuboost import params as parameters
from gpuboost.booster import ModelSource
from gpuboost.estimators import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
from gpuboost.estimators.base import Estimator
from gpuboost.training.rounds import ROUNDS

__all__ = [
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
]

_ROUNDS = {"n_estimators": 100}
_FOREST = {"learning_rate": 1.0, "subsample": 0.8, "colsample_bynode": 0.8, "reg_lambda": 1e-5}


class XGBModel(Estimator):
    """The base of the estimators in this module. It takes any objective."""

    _defaults = Estimator._defaults | _ROUNDS


class XGBClassifier(GPUBoostClassifier, XGBModel):
    """`GPUBoostClassifier`, with 100 rounds by default."""

    _defaults = GPUBoostClassifier._defaults | _ROUNDS


class XGBRegressor(GPUBoostRegressor, XGBModel):
    """`GPUBoostRegressor`, with 100 rounds by default."""

    _defaults = GPUBoostRegressor._defaults | _ROUNDS


class XGBRanker(GPUBoostRanker, XGBModel):
    """`GPUBoostRanker`, with 100 rounds by default."""

    _defaults = GPUBoostRanker._defaults | _ROUNDS


class _RandomForest(XGBModel):
    def _given(self) -> dict[str, Any]:
        n_trees = parameters.check("A forest's n_estimators", super()._rounds(), ROUNDS)
        return _FOREST | super()._given() | {"num_parallel_tree": n_trees}

    def _rounds(self) -> int:
        return 1

    def load_model(self, fname: ModelSource) -> None:
        super().load_model(fname)
        self.n_estimators = self.booster_.model.params.get("num_parallel_tree", 1)


class XGBRFClassifier(XGBClassifier, _RandomForest):
    """A random forest: one round of `n_estimators` parallel trees."""


class XGBRFRegressor(XGBRegressor, _RandomForest):
    """A random forest: one round of `n_estimators` parallel trees."""

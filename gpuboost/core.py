"""The names that scripts import from `xgboost.core`."""

from gpuboost.booster import Booster
from gpuboost.matrix import DMatrix
from gpuboost.quantile_matrix import QuantileDMatrix

__all__ = ["Booster", "DMatrix", "QuantileDMatrix", "XGBoostError"]

XGBoostError = ValueError  # which XGBoost's own derives from, and which gpuboost raises

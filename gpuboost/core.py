"""The names that scripts import from `xgboost.core`."""

from gpuboost.booster import Booster
from gpuboost.data.iterators import DataIter
from gpuboost.matrix import DMatrix
from gpuboost.quantile_matrix import ExtMemQuantileDMatrix, QuantileDMatrix

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "ExtMemQuantileDMatrix",
    "QuantileDMatrix",
    "XGBoostError",
]

XGBoostError = ValueError  # which XGBoost's own derives from, and which gpuboost raises

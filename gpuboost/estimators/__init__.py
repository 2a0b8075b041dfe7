"""The scikit-learn estimators."""

from gpuboost.estimators.classifier import GPUBoostClassifier
from gpuboost.estimators.ranker import GPUBoostRanker
from gpuboost.estimators.regressor import GPUBoostRegressor

__all__ = ["GPUBoostClassifier", "GPUBoostRanker", "GPUBoostRegressor"]

"""Callbacks for `train`, `cv` and the estimators, with XGBoost's protocol."""

from gpuboost.training.callbacks.base import TrainingCallback
from gpuboost.training.callbacks.checkpoints import TrainingCheckPoint
from gpuboost.training.callbacks.monitor import EvaluationMonitor
from gpuboost.training.callbacks.pruning import OptunaPruning
from gpuboost.training.callbacks.schedule import LearningRateScheduler
from gpuboost.training.callbacks.stopping import EarlyStopping

__all__ = [
    "EarlyStopping",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "OptunaPruning",
    "TrainingCallback",
    "TrainingCheckPoint",
]

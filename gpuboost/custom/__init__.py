"""Objectives and metrics that users write in Python."""

from gpuboost.custom.calling import on_device
from gpuboost.custom.formula import from_loss
from gpuboost.custom.metric import custom_metric, own_metric
from gpuboost.custom.objective import custom_objective, named_objective

__all__ = [
    "custom_metric",
    "custom_objective",
    "from_loss",
    "named_objective",
    "on_device",
    "own_metric",
]

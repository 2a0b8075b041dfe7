"""The hooks that the training loop calls."""

import math
from typing import Any

from gpuboost import params as parameters
from gpuboost.history import EvalsLog

PERIOD = parameters.whole(1, 10**9)
_Log = EvalsLog


class TrainingCallback:
    """Override any of the four hooks. Exceptions pass through to the caller.

    `model` is a Booster, or in `cv` an object whose `cvfolds` each have one as `bst`. `epoch`
    counts this fit's rounds from 0. `evals_log` is `{set: {metric: [score, ...]}}`, and in `cv`
    each score is a (mean, standard deviation).
    """

    EvalsLog = _Log

    def before_training(self, model: Any) -> Any:
        """Returns the model."""
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        """Returns True to stop."""
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        """Returns True to stop."""
        return False

    def after_training(self, model: Any) -> Any:
        """Returns the model, or another in its place."""
        return model

    def _rounds_ahead(self, model: Any) -> float:
        """How many rounds may be grown at once, before any of their `after_iteration`s."""
        return math.inf

"""n_estimators="auto": chooses the rounds and the unset parameters by trials on held-out rows."""

from gpuboost.auto.choice import AUTO, ROUNDS, Choice, read_note
from gpuboost.auto.search import choose
from gpuboost.auto.trials import Task

__all__ = ["AUTO", "ROUNDS", "Choice", "Task", "choose", "read_note"]

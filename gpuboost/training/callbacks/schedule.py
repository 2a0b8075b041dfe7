"""A learning rate that changes from round to round."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from gpuboost import params as parameters
from gpuboost.history import EvalsLog, History
from gpuboost.training.callbacks.base import TrainingCallback


class LearningRateScheduler(TrainingCallback):
    """Changes the learning rate. As in XGBoost, rate i is the one that *follows* round i.

    Args:
        learning_rates: A function of the round, or a sequence. Rounds count from the model's first,
            so a continued fit continues the schedule, unless the sequence covers only this fit.
    """

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        is_sequence = isinstance(learning_rates, Collection) and not isinstance(
            learning_rates, str | Mapping | set
        )
        if not callable(learning_rates) and not is_sequence:
            raise TypeError(
                f"learning_rates must be a function or a sequence, but is {learning_rates!r}."
            )
        self.learning_rates = learning_rates

    def before_training(self, model: Any) -> Any:
        history: History = model.history
        self._offset, rates = history.first_round, self.learning_rates
        if callable(rates):
            self._rate_after = rates
            return model
        if len(rates) < history.end_round:
            self._offset = 0
        if len(rates) < (n_epochs := history.end_round - history.first_round) - 1:
            raise ValueError(f"There are {len(rates)} learning_rates for {n_epochs} rounds.")
        values = parameters.BY_NAME["learning_rate"].values
        self._rate_after = [
            parameters.check(f"learning_rates[{i}]", rate, values) for i, rate in enumerate(rates)
        ].__getitem__
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if index := epoch + self._offset:
            model.set_param("learning_rate", self._rate_after(index - 1))
        return False

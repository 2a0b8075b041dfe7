"""Early stopping."""

import math
from typing import Any

from gpuboost import params as parameters
from gpuboost.history import EvalsLog, History, mean_of
from gpuboost.training.callbacks.base import PERIOD, TrainingCallback


class EarlyStopping(TrainingCallback):
    """Stops once a score has not improved for some rounds.

    Args:
        rounds: How many rounds to wait.
        metric_name: The metric to follow; by default the last.
        data_name: The evaluation set to follow; by default the last.
        maximize: Whether higher is better. Built-in metrics know; a custom one may need this.
        save_best: Cuts the model back to its best round. False keeps the later trees.
        min_delta: A score must beat the best by more than this.
    """

    def __init__(
        self,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool | None = True,
        min_delta: float = 0.0,
    ) -> None:
        self.rounds: int = parameters.check("EarlyStopping's rounds", rounds, PERIOD)
        self.min_delta: float = parameters.check("min_delta", min_delta, parameters.number(0))
        self.metric_name, self.data_name = metric_name, data_name
        self.maximize, self.save_best = maximize, save_best

    def before_training(self, model: Any) -> Any:
        history: History = model.history
        if not history.log:
            raise ValueError("Early stopping needs an evaluation set: pass evals or eval_set.")
        name = self.data_name or list(history.log)[-1]
        if name not in history.log:
            raise parameters.unknown("evaluation set", name, history.log)
        self._scores = history.log[name]
        self._sign = -1 if self._maximizes(history) else 1
        self._best: tuple[int, float] | None = None  # a round and its score
        self._waited = 0
        if self._scores:  # from a checkpoint
            series = self._series()
            for i, score in enumerate(series, history.n_rounds - len(series)):
                self._observe(model, i, score)
        return model

    def _maximizes(self, history: History) -> bool:
        built_in = {each.name: each for each in history.metrics}
        metric = built_in.get(self.metric_name or "") or history.custom_metric
        if metric is None and self.metric_name:
            raise parameters.unknown("metric to stop on:", self.metric_name, built_in)
        if metric is None and not built_in:
            raise ValueError("Early stopping needs a metric: set eval_metric or custom_metric.")
        metric = metric or history.metrics[-1]
        maximize = metric.maximize if self.maximize is None else self.maximize
        if maximize is None:
            raise ValueError(
                f"Early stopping can't tell whether a higher {metric.name!r} is better. "
                "Pass maximize=True or False to train, cv or callback.EarlyStopping."
            )
        return maximize

    def _series(self) -> list[Any]:
        name = self.metric_name or next(reversed(self._scores))
        if name not in self._scores:
            raise parameters.unknown("metric to stop on:", name, self._scores)
        return self._scores[name]

    def _observe(self, model: Any, index: int, score: Any) -> None:
        score = mean_of(score)
        self._waited += 1
        if self._best is None or self._beats(score, self._best[1]):
            self._best, self._waited = (index, score), 0
            model.set_attr(best_iteration=index, best_score=score)

    def _beats(self, score: float, best: float) -> bool:
        if math.isnan(best):
            return not math.isnan(score)
        return self._sign * (best - score) > self.min_delta

    def before_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        return self._waited >= self.rounds  # a checkpoint may be of the round that stopped

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        self._observe(model, model.num_boosted_rounds() - 1, self._series()[-1])
        return self._waited >= self.rounds

    def after_training(self, model: Any) -> Any:
        if self._best is not None:
            model.set_attr(best_iteration=self._best[0], best_score=self._best[1])
            if self.save_best:
                model.cut(self._best[0] + 1)
        return model

    def _rounds_ahead(self, model: Any) -> float:
        return self.rounds - self._waited

"""Letting Optuna end a fit that is going badly."""

from typing import Any, Self

from gpuboost import extras
from gpuboost import params as parameters
from gpuboost.history import EvalsLog, History, mean_of
from gpuboost.training.callbacks.base import TrainingCallback


class OptunaPruning(TrainingCallback):
    """Reports each round's score to an Optuna trial, and raises `TrialPruned` if that says to.

    Args:
        observation_key: The score, such as "validation_0-logloss" or in `cv` "test-auc". By
            default the last metric on the last evaluation set, as for early stopping.
    """

    def __init__(self, trial: Any, observation_key: str | None = None) -> None:
        self.trial, self.observation_key = trial, observation_key

    def __deepcopy__(self, memo: Any) -> Self:
        """scikit-learn's `clone` would copy the study, and the real one would hear nothing."""
        return self

    def before_training(self, model: Any) -> Any:
        if not model.history.log:
            raise ValueError("Pruning needs an evaluation set: pass evals, eval_set or X_val.")
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        places = {f"{name}-{each}": (name, each) for name in evals_log for each in evals_log[name]}
        if (key := self.observation_key or next(reversed(places), None)) not in places:
            raise parameters.unknown("score to prune on:", key, places)
        name, metric = places[key]
        self._check_direction(model.history, metric)
        self.trial.report(mean_of(evals_log[name][metric][-1]), epoch)
        if self.trial.should_prune():
            optuna = extras.load("optuna", "optuna", "Pruning")
            raise optuna.TrialPruned(f"Pruned at round {epoch}.")
        return False

    def _check_direction(self, history: History, name: str) -> None:
        """A pruner goes by the study's direction, and would otherwise keep the worst trials."""
        metric = {each.name: each for each in history.metrics}.get(name, history.custom_metric)
        study = getattr(self.trial, "study", None)  # a trial that is only replayed has none
        if study is None or metric is None or metric.maximize is None:
            return
        if (direction := study.direction.name.lower()) != ("minimize", "maximize")[metric.maximize]:
            raise ValueError(
                f"The study's direction is {direction}, but a "
                f"{'higher' if metric.maximize else 'lower'} {name} is better. "
                "Prune on a metric that goes the study's way."
            )


def introduce(callback: Any, is_cv: bool) -> None:
    """Optuna's XGBoostPruningCallback takes any model but XGBoost's own for the folds of `cv`."""
    if any(kind.__name__ == "XGBoostPruningCallback" for kind in type(callback).__mro__):
        callback._is_cv = is_cv

"""Callbacks for `train`, `cv` and the estimators, with XGBoost's protocol."""

import math
import os
import pickle
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from gpuboost import params as parameters
from gpuboost.booster import Booster
from gpuboost.files import prepare_folder, write_atomically
from gpuboost.history import EvalsLog, History, mean_of

__all__ = [
    "EarlyStopping",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "TrainingCallback",
    "TrainingCheckPoint",
]

_ROUNDS = parameters.whole(1, 10**9)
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
        self.rounds: int = parameters.check("EarlyStopping's rounds", rounds, _ROUNDS)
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

    def before_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        return self._waited >= self.rounds  # a checkpoint may be of the round that stopped

    def after_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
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

    def before_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        if index := epoch + self._offset:
            model.set_param("learning_rate", self._rate_after(index - 1))
        return False


def _print(line: str) -> None:
    print(line, end="", flush=True)


class EvaluationMonitor(TrainingCallback):
    """Prints the scores of every `period`-th round, and of the last.

    Args:
        rank: Accepted as in XGBoost. There is one worker, of rank 0.
        show_stdv: In `cv`, also prints standard deviations.
        logger: Takes each line, in place of printing.
    """

    def __init__(
        self,
        rank: int = 0,
        period: int = 1,
        show_stdv: bool = False,
        logger: Callable[[str], Any] = _print,
    ) -> None:
        self.period: int = parameters.check("The period of printing", period, _ROUNDS)
        self.rank, self.show_stdv, self.logger = rank, show_stdv, logger

    def before_training(self, model: Any) -> Any:
        self._unshown: tuple[int, _Log] | None = None
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        self._unshown = epoch, evals_log
        if epoch % self.period == 0:
            self._show()
        return False

    def after_training(self, model: Any) -> Any:
        self._show()
        return model

    def _show(self) -> None:
        epoch, log = self._unshown or (0, {})
        self._unshown = None
        cells = [
            f"{name}-{metric}:{self._format(series[-1])}"
            for name, metrics in log.items()
            for metric, series in metrics.items()
        ]
        if cells and self.rank == 0:
            self.logger("\t".join([f"[{epoch}]", *cells]) + "\n")

    def _format(self, score: Any) -> str:
        spread = f"+{score[1]:.5f}" if self.show_stdv and isinstance(score, tuple) else ""
        return f"{mean_of(score):.5f}{spread}"


class TrainingCheckPoint(TrainingCallback):
    """Saves the fit as `<name>_<rounds>.json` every `interval` rounds, and on Ctrl-C or SIGTERM.

    Each file is a whole model. As `xgb_model`, it resumes the fit exactly.

    Args:
        directory: Made if it is missing.
        as_pickle: Writes pickles, named `.pkl`, that hold the same.
    """

    default_format = "json"

    def __init__(
        self,
        directory: str | os.PathLike[str],
        name: str = "model",
        as_pickle: bool = False,
        interval: int = 100,
    ) -> None:
        self.interval: int = parameters.check("interval", interval, _ROUNDS)
        self.directory, self.name, self.as_pickle = Path(directory).expanduser(), name, as_pickle

    @property
    def _suffix(self) -> str:
        return ".pkl" if self.as_pickle else f".{self.default_format}"

    def save(self, model: Booster) -> None:
        content = pickle.dumps(model) if self.as_pickle else bytes(model.save_raw())
        name = f"{self.name}_{model.num_boosted_rounds()}{self._suffix}"
        write_atomically(self.directory / name, content)

    def latest(self) -> Booster | None:
        """The checkpoint with the most rounds, if there is one."""
        pattern = re.compile(f"{re.escape(self.name)}_([0-9]+){re.escape(self._suffix)}")
        matches = (pattern.fullmatch(each.name) for each in self.directory.glob("*"))
        last = max(filter(None, matches), key=lambda match: int(match[1]), default=None)
        if last is None:
            return None
        path = self.directory / last[0]
        return pickle.loads(path.read_bytes()) if self.as_pickle else Booster(model_file=path)

    def before_training(self, model: Any) -> Any:
        if not isinstance(model, Booster):
            raise ValueError(
                "cv has no single model to checkpoint. Use TrainingCheckPoint in train."
            )
        prepare_folder(self.directory)
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        if model.num_boosted_rounds() % self.interval == 0:
            self.save(model)
        return False

    def _rounds_ahead(self, model: Any) -> float:
        return self.interval - int(model.num_boosted_rounds()) % self.interval

"""Tries one set of parameters on held-out rows, and finds its best number of rounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.backend import arrays
from gpuboost.custom import own_metric
from gpuboost.custom.calling import Function, wants_device_arrays
from gpuboost.custom.metric import maximizes
from gpuboost.forest import Model
from gpuboost.matrix import DMatrix
from gpuboost.training.plan import Part, Plan
from gpuboost.training.progress import ProgressBar
from gpuboost.training.rounds import gather_callbacks
from gpuboost.training.together import Fold, grow_together


@dataclass(frozen=True)
class Task:
    """What the user asked for."""

    params: Mapping[str, Any]  # parsed
    data: DMatrix
    validation: DMatrix | None = None
    groups: Any = None
    obj: Function | None = None
    custom_metric: Function | None = None
    earlier: Model | None = None
    patience: int | None = None
    verbose: bool | int | None = None


@dataclass(frozen=True)
class Trial:
    params: Mapping[str, Any]
    n_rounds: int  # the best number to add
    ran_out: bool  # of rounds, before it could stop early
    metric: str
    score: float  # the mean over the folds
    first_score: float  # after one round
    maximize: bool
    folds: Sequence[Fold]

    @property
    def distance(self) -> float:
        return self.n_rounds * float(self.params["learning_rate"])

    @property
    def nodes_per_round(self) -> float:
        return len(self.folds[0].bst.model.forest.nodes) / self.n_rounds

    def beats(self, other: "Trial", by_share: float) -> bool:
        """By a share of the score, or of its fall, as some losses hold a large constant."""
        lead = self.score - other.score if self.maximize else other.score - self.score
        return lead > by_share * min(abs(other.score), abs(other.score - other.first_score))


def run_trial(
    task: Task,
    params: Mapping[str, Any],
    sides: Sequence[tuple[Part, Part]],
    most_rounds: int,
    patience: int | None,
    bar: ProgressBar,
) -> Trial:
    """Without `patience` it runs all the rounds."""
    plans = [_plan(task, params, *pair) for pair in sides]
    history = plans[0].history(most_rounds, None)
    maximize = bool((history.custom_metric or history.metrics[-1]).maximize)
    stopping = gather_callbacks(None, patience, maximize, None)
    model = grow_together(plans, history, stopping, bar)
    n_rounds = model.num_boosted_rounds() - history.first_round
    *_, (metric, series) = history.log["test"].items()
    scores, ran_out = (series[n_rounds - 1][0], series[0][0]), len(series) == most_rounds
    return Trial(params, n_rounds, ran_out, metric, *scores, maximize, model.cvfolds)


def _plan(task: Task, params: Mapping[str, Any], training: Part, held_out: Part) -> Plan:
    """Trials follow the loss, which is steadier than a metric such as accuracy.

    Only a user's function has none, and then any metric of theirs says what they are after.
    """
    params, metric = dict(params), None
    if task.obj is None or own_metric(task.obj):
        params |= {"eval_metric": [], "disable_default_eval_metric": False}
    elif task.custom_metric and maximizes(task.custom_metric) is not None:
        metric = task.custom_metric
    elif not params.get("eval_metric"):
        params["disable_default_eval_metric"], metric = True, _LossChange(task.obj)
    return Plan(params, training, {"test": held_out}, task.obj, metric, task.earlier)


class _LossChange:
    """How far an objective's mean loss has moved since the first round: the integral of g dz."""

    def __init__(self, obj: Function) -> None:
        self._obj, self.wants_device_arrays = obj, wants_device_arrays(obj)
        self._last: tuple[Any, Any] | None = None
        self._change = 0.0

    def __call__(self, margins: Any, matrix: DMatrix) -> tuple[str, float]:
        z = arrays.host_copy(margins).reshape(len(margins), -1)
        g = np.array(arrays.to_host(self._obj(margins, matrix)[0]), np.float64).reshape(z.shape)
        weights = matrix.labelled("A validation set").weights[: len(z), None]
        if getattr(self._obj, "leaves_out_weights", False):
            g *= weights
        last_z, last_g = self._last or (z, g)
        self._last = z, g
        self._change += ((g + last_g) * (z - last_z)).sum() / (2 * weights.sum(dtype=np.float64))
        return "loss change", self._change

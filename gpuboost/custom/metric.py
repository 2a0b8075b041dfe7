"""Metrics that are computed by a Python function."""

import math
from collections.abc import Callable
from typing import Any

from gpuboost.backend import Buffer
from gpuboost.custom.calling import (
    Caller,
    Function,
    Rows,
    by_row,
    current_round,
    name_of,
    of_all_workers,
    require_callable,
)
from gpuboost.custom.formula import Loss
from gpuboost.data.labels import Labelled
from gpuboost.matrix import DMatrix
from gpuboost.metrics.base import Metric, Scorer
from gpuboost.objectives.base import Objective, Params
from gpuboost.tallies import Targets

Connect = Callable[[Targets, Objective], Callable[[], Any]]


def custom_metric(
    function: Function, matrix: DMatrix, rows: Rows = None, raw: bool = False
) -> Metric:
    """For one evaluation set. The function gets margins if `raw`, and otherwise predictions."""
    require_callable(function, "custom_metric")

    def connect(targets: Targets, objective: Objective) -> Caller:
        return Caller(function, of_all_workers(matrix), rows, targets, None if raw else objective)

    return own_metric(function) or _OnHost(name_of(function), maximizes(function), connect)


def own_metric(function: Function | None) -> Metric | None:
    """The weighted mean of the loss, if the function came from `from_loss`."""
    if not isinstance(function, Loss):
        return None

    def connect(targets: Targets, objective: Objective) -> Callable[[], Any]:
        if targets.data.n_columns != targets.n_outputs:
            raise ValueError("A metric from from_loss needs one label for each margin.")
        y, z, weights = (
            by_row(targets, targets.struct[name]) for name in ("labels", "margins", "weights")
        )

        def score() -> tuple[str, float]:
            with targets.backend.lending():
                summed = function.total(y, z, weights)
            return "loss", summed / (targets.total_weight * targets.n_outputs)

        return score

    return _OnHost("loss", False, connect, is_named=True)


def maximizes(function: Function) -> bool | None:
    """Known only for scikit-learn's own metrics, whose names tell."""
    while inner := getattr(function, "__wrapped__", None) or getattr(function, "func", None):
        function = inner
    if not str(getattr(function, "__module__", "")).startswith("sklearn.metrics"):
        return None
    words = set(name_of(function).split("_"))
    if words & {"error", "loss", "deviance"} and "d2" not in words:
        return False
    return True if "score" in words else None


class _OnHost(Metric):
    """Scores come as {name: score}, unless the metric `is_named` beforehand."""

    def __init__(
        self, name: str, maximize: bool | None, connect: Connect, is_named: bool = False
    ) -> None:
        self.name, self.maximize, self._connect, self._is_named = name, maximize, connect, is_named

    def suits(self, objective: Objective) -> bool:
        return True

    def check_labels(self, data: Labelled, name: str) -> None:
        """Any labels may suit a user's function."""

    def scorer(
        self, targets: Targets, objective: Objective, params: Params, counters: Buffer, places: int
    ) -> Scorer:
        ask = self._connect(targets, objective)
        pending: list[Any] = []

        def step() -> None:
            scores = read_scores(ask(), lambda: current_round(targets.backend, counters))
            pending.append(scores[self.name] if self._is_named else scores)

        def collect(n_rounds: int) -> list[Any]:
            scores, pending[:] = pending[:n_rounds], []
            return scores

        return Scorer([step], collect)


def read_scores(answer: Any, this_round: Callable[[], int]) -> dict[str, float]:
    """From a native metric's answer: a name and a score, or a list of such pairs."""
    is_pair = isinstance(answer, tuple | list) and answer and isinstance(answer[0], str)
    try:
        scores = {str(name): float(score) for name, score in ([answer] if is_pair else answer)}
    except (TypeError, ValueError):
        scores = {}
    if not scores or any(map(math.isnan, scores.values())):
        raise ValueError(
            f"In round {this_round()}, the custom metric returned {answer!r}. It must give a name "
            "and one number that is not NaN, or a list of such pairs."
        )
    return scores

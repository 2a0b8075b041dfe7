"""The metrics. Each is a function of the weighted mean of one term, and lower is better."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from gpuboost.data.labels import Labelled
from gpuboost.objectives import Objective
from gpuboost.params import unknown
from gpuboost.tallies import Term


@dataclass(frozen=True)
class Metric:
    name: str
    term_name: str  # an enumerator of the kernels' Term
    is_multiclass: bool = False
    from_mean: Callable[[float], float] = float
    needs_probabilities: bool = False  # as labels

    def term(self, objective: Objective) -> Term:
        return Term(self.term_name, objective.link)

    def check_labels(self, data: Labelled, name: str) -> None:
        if self.needs_probabilities:
            data.require_probabilities(name, f'eval_metric="{self.name}" needs labels in [0, 1]')


METRICS = {
    each.name: each
    for each in (
        Metric("rmse", "kSquaredResidual", from_mean=math.sqrt),
        Metric("mae", "kAbsoluteResidual"),
        Metric("logloss", "kLogLoss", needs_probabilities=True),
        Metric("error", "kWrongSide", needs_probabilities=True),
        Metric("mlogloss", "kClassLogLoss", is_multiclass=True),
        Metric("merror", "kWrongClass", is_multiclass=True),
    )
}


def find_metrics(names: list[str] | None, objective: Objective) -> list[Metric]:
    fitting = [
        each.name for each in METRICS.values() if each.is_multiclass == objective.is_multiclass
    ]
    for name in names or ():
        if name not in METRICS:
            raise unknown("metric", name, fitting)
        if name not in fitting:
            raise ValueError(
                f'eval_metric="{name}" does not suit objective="{objective.name}". '
                f"Use one of: {', '.join(fitting)}."
            )
    return [METRICS[name] for name in names or [objective.metric]]

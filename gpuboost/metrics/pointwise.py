"""The metrics. Each is a function of the weighted mean of one term, and lower is better."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from gpuboost.backend import Buffer
from gpuboost.data.labels import Labelled
from gpuboost.metrics.base import Metric, Scorer
from gpuboost.objectives.base import Objective, Params
from gpuboost.tallies import Targets, Term, total


@dataclass
class Mean(Metric):
    name: str
    term_name: str  # an enumerator of the kernels' Term
    is_multiclass: bool = False
    from_mean: Callable[[float], float] = float
    needs_probabilities: bool = False  # as labels

    def term(self, objective: Objective) -> Term:
        return Term(self.term_name, objective.link)

    def suits(self, objective: Objective) -> bool:
        return self.is_multiclass == objective.is_multiclass

    def scorer(
        self, targets: Targets, objective: Objective, params: Params, counters: Buffer, places: int
    ) -> Scorer:
        backend = targets.backend
        tallies = backend.zeros(places, "Tally")

        def collect(n_rounds: int) -> list[float]:
            sums = map(total, backend.download(tallies[:n_rounds]))
            backend.clear(tallies)
            return [self.from_mean(each / targets.total_weight) for each in sums]

        return Scorer([*targets.tally(self.term(objective), tallies, counters)], collect)

    def check_labels(self, data: Labelled, name: str) -> None:
        if self.needs_probabilities:
            data.require_probabilities(name, f'eval_metric="{self.name}" needs labels in [0, 1]')


METRICS: tuple[Metric, ...] = (
    Mean("rmse", "kSquaredResidual", from_mean=math.sqrt),
    Mean("mae", "kAbsoluteResidual"),
    Mean("logloss", "kLogLoss", needs_probabilities=True),
    Mean("error", "kWrongSide", needs_probabilities=True),
    Mean("mlogloss", "kClassLogLoss", is_multiclass=True),
    Mean("merror", "kWrongClass", is_multiclass=True),
)

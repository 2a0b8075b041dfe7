"""One model's side of a fit: its loss, its rows' margins, and what scores them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.backend import Buffer, Step
from gpuboost.data.bins import Bins
from gpuboost.data.labels import Labelled
from gpuboost.metrics import Metric, find_metrics
from gpuboost.metrics.base import Scorer
from gpuboost.objectives import Objective, find_objective
from gpuboost.room import Room
from gpuboost.tallies import Targets
from gpuboost.target_statistics import with_statistics

Dataset = tuple[Bins, Labelled]


class Learner:
    """Its margins start at the base. A `Boosting` grows its trees.

    Args:
        room: Its `home` has the bins.
        given: The parsed parameters that the user set.
        evals: One with the training set's own bins shares its margins, as a held-out fold does.
        objective: In place of the one that the parameters name.
        metrics: Likewise, a list for each evaluation set.
        base_margins: Those of a model that is continued.
    """

    first_round = 0  # or the rounds of that model

    def __init__(
        self,
        room: Room,
        given: Mapping[str, Any],
        train: Dataset,
        evals: Sequence[Dataset],
        objective: Objective | None = None,
        metrics: Sequence[Sequence[Metric]] | None = None,
        base_margins: NDArray[np.float64] | None = None,
    ) -> None:
        self.room, (bins, data) = room, train
        self.crowded = bins.crowded
        chosen = parameters.with_defaults(given)
        self._objective = objective = objective or find_objective(chosen["objective"])
        if metrics is None:
            metrics = [find_metrics(chosen["eval_metric"], objective, chosen)] * len(evals)
        self.n_outputs = objective.count_outputs(data, chosen)

        self.train = Targets(room.backend, data, self.n_outputs)
        self.walked = [(bins, self.train)]  # each set of rows whose margins follow the trees
        self._scored = list(zip([self._targets_of(*each) for each in evals], metrics, strict=True))

        self.params = parameters.with_defaults(given, self.train.mean_weight)
        if base_margins is None:
            with self.train.scratch():
                base_margins = objective.base_margins(self.train, self.params)
        self.base_margins = base_margins
        for _, targets in self.walked:
            targets.start(base_margins)
        numbered, followed = zip(*self.walked, strict=True)
        encoded = with_statistics(
            numbered, self.train, objective, self.params, base_margins, room.home
        )
        self.walked = list(zip(encoded, followed, strict=True))
        self.bins, self.has_own_bins = encoded[0], encoded[0] is not bins

    def _targets_of(self, bins: Bins, data: Labelled) -> Targets:
        backend, n_outputs = self.room.backend, self.n_outputs
        for other_bins, other in self.walked:
            if bins is other_bins:
                is_same = data is other.data
                return other if is_same else Targets(backend, data, n_outputs, other.margins)
        self.walked.append((bins, targets := Targets(backend, data, n_outputs)))
        return targets

    def gradients(self, gh: Buffer, counters: Buffer) -> list[Step]:
        return self._objective.gradients(self.train, self.params, gh, counters)

    def scorers(self, counters: Buffer, places: int) -> list[Scorer]:
        """In order of evaluation set, then metric."""
        return [
            metric.scorer(targets, self._objective, self.params, counters, places)
            for targets, metrics in self._scored
            for metric in metrics
        ]

    def training_scorer(self, metric: Metric, counters: Buffer) -> Scorer:
        metric.check_labels(self.train.data, "y")
        return metric.scorer(self.train, self._objective, self.params, counters, 1)

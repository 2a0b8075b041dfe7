"""Boosting on one device. A round is a fixed list of launches, recorded once and replayed."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gpuboost import params as parameters
from gpuboost.backend import Backend
from gpuboost.data.bins import Bins
from gpuboost.data.labels import Labelled
from gpuboost.forest import Forest
from gpuboost.growth.grower import Grower
from gpuboost.inference import start_margins
from gpuboost.metrics import find_metrics
from gpuboost.metrics.base import Scorer
from gpuboost.objectives import find_objective
from gpuboost.tallies import Targets

Dataset = tuple[Bins, Labelled]


class Boosting:
    """The state of one fit. `given` holds the parsed parameters that the user set."""

    def __init__(
        self, backend: Backend, given: Mapping[str, Any], train: Dataset, evals: Sequence[Dataset]
    ) -> None:
        self._backend = backend
        bins, data = train
        chosen = parameters.with_defaults(given)
        self._objective = objective = find_objective(chosen["objective"])
        self.metrics = find_metrics(chosen["eval_metric"], objective)
        n_outputs = objective.count_outputs(data, chosen)

        # An evaluation set that is the training set shares its margins.
        self._train = Targets(backend, data, n_outputs)
        walked, scored_sets = [(bins, self._train)], []
        for each in evals:
            targets = self._train if each is train else Targets(backend, each[1], n_outputs)
            scored_sets.append(targets)
            if each is not train:
                walked.append((each[0], targets))

        mean_weight = self._train.total_weight / int(np.count_nonzero(data.weights))
        self.params = parameters.with_defaults(given, mean_weight)
        self.base_margins = objective.base_margins(self._train, self.params)
        base = backend.upload(self.base_margins)
        backend.run(*(start_margins(backend, targets.margins, base) for _, targets in walked))

        grower = Grower(backend, bins, n_outputs, self.params)
        self.store = grower.store
        self.max_rounds = self.store.max_rounds
        counters = self.store.counters
        self._scorers = [
            metric.scorer(targets, objective, self.params, counters, self.max_rounds)
            for targets in scored_sets
            for metric in self.metrics
        ]
        self.steps = [
            *objective.gradients(self._train, self.params, grower.gh, counters),
            *grower.grow(),
            *(grower.add_to_margins(rows, targets.margins) for rows, targets in walked),
            *(step for scorer in self._scorers for step in scorer.steps),
            self.store.end_round(),
        ]
        self._replay = backend.record_steps(self.steps)

    def boost(self, n_rounds: int) -> tuple[Forest, list[list[float]]]:
        """Queues up to `max_rounds` rounds, then waits once for their trees and scores.

        A round's scores are in order of evaluation set, then metric.
        """
        self._replay(n_rounds)
        forest = self.store.collect()
        series = [scorer.collect(n_rounds) for scorer in self._scorers]
        return forest, [[scores[i] for scores in series] for i in range(n_rounds)]

    def training_score(self) -> float:
        """The last metric on the training rows, as they stand."""
        self._backend.record_steps(self._training_scorer.steps)(1)
        return self._training_scorer.collect(1)[0]

    @cached_property
    def _training_scorer(self) -> Scorer:
        return self.metrics[-1].scorer(
            self._train, self._objective, self.params, self.store.counters, 1
        )

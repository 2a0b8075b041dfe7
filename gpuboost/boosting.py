"""Boosting on one device. A round is a fixed list of launches, recorded once and replayed."""

from collections.abc import Mapping, Sequence
from itertools import chain, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.backend import Backend, Step
from gpuboost.backend.rehearsal import Rehearsal
from gpuboost.data.bins import Bins
from gpuboost.data.labels import Labelled
from gpuboost.data.pages import Layout
from gpuboost.forest import Forest
from gpuboost.growth.grower import Grower
from gpuboost.growth.regrown import Regrown
from gpuboost.metrics import Metric, find_metrics
from gpuboost.metrics.base import Scorer
from gpuboost.objectives import Objective, find_objective
from gpuboost.room import Room
from gpuboost.tallies import Targets
from gpuboost.target_statistics import with_statistics

Dataset = tuple[Bins, Labelled]


class Boosting:
    """The state of one fit.

    Args:
        given: The parsed parameters that the user set.
        evals: One with the training set's own bins shares its margins, as a held-out fold does.
        objective: In place of the one that the parameters name.
        metrics: Likewise, a list for each evaluation set.
        base_margins: Those of a model that is continued.
        room: Its `home` has the bins. By default, the backend has them and plenty of memory.
    """

    def __init__(
        self,
        backend: Backend,
        given: Mapping[str, Any],
        train: Dataset,
        evals: Sequence[Dataset],
        objective: Objective | None = None,
        metrics: Sequence[Sequence[Metric]] | None = None,
        base_margins: NDArray[np.float64] | None = None,
        room: Room | None = None,
    ) -> None:
        self._backend, room = backend, room or Room(backend)
        bins, data = train
        chosen = parameters.with_defaults(given)
        self._objective = objective = objective or find_objective(chosen["objective"])
        if metrics is None:
            metrics = [find_metrics(chosen["eval_metric"], objective, chosen)] * len(evals)
        self.n_outputs = n_outputs = objective.count_outputs(data, chosen)

        self._train = Targets(backend, data, n_outputs)
        self.walked = [(bins, self._train)]  # each set of rows whose margins follow the trees
        scored = [self._targets_of(*each) for each in evals]

        self.params = parameters.with_defaults(given, self._train.mean_weight)
        if base_margins is None:
            with self._train.scratch():
                base_margins = objective.base_margins(self._train, self.params)
        self.base_margins = base_margins
        for _, targets in self.walked:
            targets.start(base_margins)
        numbered, followed = zip(*self.walked, strict=True)
        encoded = with_statistics(
            numbered, self._train, objective, self.params, base_margins, room.home
        )
        self.walked = list(zip(encoded, followed, strict=True))

        layout = room.arrange(self.set_up_growth, encoded[0], are_own=encoded[0] is not bins)
        grower, growth = self.set_up_growth(backend, layout)
        self._grower = grower
        self._learning_rate = self.params["learning_rate"]
        self.store = grower.store
        self.max_rounds = self.store.max_rounds
        counters = self.store.counters
        self._scorers = [
            metric.scorer(targets, objective, self.params, counters, self.max_rounds)
            for targets, own_metrics in zip(scored, metrics, strict=True)
            for metric in own_metrics
        ]
        self._gradients = objective.gradients(self._train, self.params, grower.gh, counters)
        self.steps = [
            *self._gradients,
            *growth,
            *(step for scorer in self._scorers for step in scorer.steps),
            self.store.end_round(),
        ]
        self._replay = backend.record_steps(self.steps)
        self._training_scorer: Scorer | None = None

    def set_up_growth(self, backend: Backend, layout: Layout) -> tuple[Grower, list[Step]]:
        """All that depends on the bins, and the steps from gradients to new margins."""
        bins, shard = self.walked[0][0], self._train.data.shard
        if isinstance(backend, Rehearsal):  # of which each worker needs its own number
            shard = shard.without_peers()
        grower = Grower(backend, bins, self.n_outputs, self.params, shard, layout)
        adding = [grower.add_to_margins(rows, targets.margins) for rows, targets in self.walked]
        return grower, [*grower.grow(), *chain(*adding)]

    def _targets_of(self, bins: Bins, data: Labelled) -> Targets:
        n_outputs = self.n_outputs
        for other_bins, other in self.walked:
            if bins is other_bins:
                is_same = data is other.data
                return other if is_same else Targets(self._backend, data, n_outputs, other.margins)
        self.walked.append((bins, targets := Targets(self._backend, data, n_outputs)))
        return targets

    def boost(
        self, n_rounds: int, rates: Sequence[float] | None = None
    ) -> tuple[Forest, list[list[Any]]]:
        """Queues up to `max_rounds` rounds, then waits once for their trees and scores.

        `rates` has each round's learning rate. A round's scores are in order of evaluation set,
        then metric.
        """
        for rate, rounds in groupby(rates or [self._learning_rate] * n_rounds):
            if rate != self._learning_rate:
                self._grower.set_learning_rate(rate)
                self._learning_rate = rate
            self._replay(len(list(rounds)))
        forest = self.store.collect()
        series = [scorer.collect(n_rounds) for scorer in self._scorers]
        return forest, [[scores[i] for scores in series] for i in range(n_rounds)]

    def regrow(self, tree: int) -> Regrown:
        """In place of the next round, grows one of its trees. This ends the fit."""
        self._backend.record_steps(self._gradients)(1)
        return self._grower.regrow(tree)

    def training_score(self, metric: Metric) -> Any:
        """Of the training rows as they stand. The metric must be the same in every call."""
        if self._training_scorer is None:
            metric.check_labels(self._train.data, "y")
            self._training_scorer = metric.scorer(
                self._train, self._objective, self.params, self.store.counters, 1
            )
        self._backend.record_steps(self._training_scorer.steps)(1)
        return self._training_scorer.collect(1)[0]

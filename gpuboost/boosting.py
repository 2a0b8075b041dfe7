"""Boosting on one device. A round is a fixed list of launches, recorded once and replayed."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from gpuboost.backend import Backend, Step
from gpuboost.backend.rehearsal import Rehearsal
from gpuboost.data.pages import Layout
from gpuboost.forest import Forest
from gpuboost.growth.grower import Grower
from gpuboost.growth.regrown import Regrown
from gpuboost.learner import Learner
from gpuboost.metrics import Metric
from gpuboost.metrics.base import Scorer


class Grown(NamedTuple):
    """One learner's latest rounds."""

    forest: Forest
    scores: list[list[Any]]  # [round], in order of evaluation set, then metric


class Boosting:
    """Grows the trees of one learner, or of several in the same launches.

    Several must have the same dense bins and parameters, as the folds of one table do. Each gets
    the trees that it would get alone.
    """

    def __init__(self, *learners: Learner) -> None:
        self.learners, first = learners, learners[0]
        self._backend = backend = first.room.backend
        layout = first.room.arrange(self.set_up_growth, first.bins, first.has_own_bins)
        self._grower, growth = self.set_up_growth(backend, layout)
        self._learning_rate = first.params["learning_rate"]
        self.store = store = self._grower.store
        self.max_rounds = store.max_rounds
        if first.first_round:
            store.start_at(first.first_round)
        self._scorers = [each.scorers(store.counters, self.max_rounds) for each in learners]
        size = first.train.margins.size
        self._gradients = [
            step
            for i, each in enumerate(learners)
            for step in each.gradients(self._grower.gh[i * size :][:size], store.counters)
        ]
        self.steps = [
            *self._gradients,
            *growth,
            *(step for own in self._scorers for scorer in own for step in scorer.steps),
            store.end_round(),
        ]
        self._replay = backend.record_steps(self.steps)
        self._training_scorer: Scorer | None = None

    def set_up_growth(self, backend: Backend, layout: Layout) -> tuple[Grower, list[Step]]:
        """All that depends on the bins, and the steps from gradients to new margins."""
        first, models = self.learners[0], [each.params for each in self.learners]
        shard = first.train.data.shard
        if isinstance(backend, Rehearsal):  # of which each worker needs its own number
            shard = shard.without_peers()
        grower = Grower(backend, first.bins, first.n_outputs, models, shard, layout)
        adding = [
            step
            for model, each in enumerate(self.learners)
            for bins, targets in each.walked
            for step in grower.add_to_margins(bins, targets.margins, model)
        ]
        return grower, [*grower.grow(), *adding]

    def boost(self, n_rounds: int, rates: Sequence[float] | None = None) -> list[Grown]:
        """Queues up to `max_rounds` rounds, then waits once for each learner's trees and scores.

        `rates` has each round's learning rate.
        """
        for rate, rounds in groupby(rates or [self._learning_rate] * n_rounds):
            if rate != self._learning_rate:
                self._grower.set_learning_rate(rate)
                self._learning_rate = rate
            self._replay(len(list(rounds)))
        forests = [forest := self.store.collect()]
        if (n_learners := len(self.learners)) > 1:
            trees = np.arange(len(forest)).reshape(n_rounds, n_learners, -1)
            forests = [forest.take(trees[:, i].ravel()) for i in range(n_learners)]
        series = [[scorer.collect(n_rounds) for scorer in own] for own in self._scorers]
        return [
            Grown(forest, [[scores[i] for scores in own] for i in range(n_rounds)])
            for forest, own in zip(forests, series, strict=True)
        ]

    def regrow(self, tree: int) -> Regrown:
        """In place of the next round, grows one of its trees. This ends the fit."""
        self._backend.record_steps(self._gradients)(1)
        return self._grower.regrow(tree)

    def training_score(self, metric: Metric) -> Any:
        """Of the first learner's rows as they stand. The metric must be the same in every call."""
        if self._training_scorer is None:
            self._training_scorer = self.learners[0].training_scorer(metric, self.store.counters)
        self._backend.record_steps(self._training_scorer.steps)(1)
        return self._training_scorer.collect(1)[0]

"""Scores a metric that is no sum over workers: each of them gathers the margins of all rows."""

import numpy as np

from gpuboost.backend import Buffer
from gpuboost.data.labels import Labelled, pad
from gpuboost.metrics.base import Metric, Scorer
from gpuboost.objectives.base import Objective, Params
from gpuboost.tallies import Targets


class Gathered(Metric):
    """`every` describes the rows of all workers."""

    def __init__(self, metric: Metric, every: Labelled) -> None:
        self._metric, self._every = metric, every
        self.name, self.maximize = metric.name, metric.maximize

    def suits(self, objective: Objective) -> bool:
        return self._metric.suits(objective)

    def check_labels(self, data: Labelled, name: str) -> None:
        self._metric.check_labels(data, name)

    def scorer(
        self, targets: Targets, objective: Objective, params: Params, counters: Buffer, places: int
    ) -> Scorer:
        backend, shard = targets.backend, targets.data.shard
        every = Targets(backend, self._every, targets.n_outputs)

        def gather() -> None:
            own = backend.download(targets.margins).reshape(targets.n_outputs, -1)
            by_row = np.ascontiguousarray(own[:, : shard.n_rows].T)
            backend.copy_in(every.margins, pad(shard.gather(by_row)).ravel())

        steps, collect = self._metric.scorer(every, objective, params, counters, places)
        return Scorer([gather, *steps], collect)

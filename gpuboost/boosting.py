"""Boosting on one device. A round is a fixed list of launches, recorded once and replayed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpuboost import params as parameters
from gpuboost.backend import Backend, abi
from gpuboost.data.bins import Bins
from gpuboost.data.labels import Labelled
from gpuboost.forest import Forest
from gpuboost.growth.grower import Grower
from gpuboost.inference import start_margins
from gpuboost.metrics import find_metrics
from gpuboost.objectives import find_objective
from gpuboost.tallies import Targets, total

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
        n_outputs = objective.count_outputs(data, chosen["num_class"])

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
        self.base_margins = objective.base_margins(self._train, self.params["base_score"])
        base = backend.upload(self.base_margins)
        backend.run(*(start_margins(backend, targets.margins, base) for _, targets in walked))

        grower = Grower(backend, bins, n_outputs, self.params)
        self.store = grower.store
        self.max_rounds = self.store.max_rounds
        self._scored = [(targets, metric) for targets in scored_sets for metric in self.metrics]
        self._tallies = backend.zeros(len(self._scored) * self.max_rounds, "Tally")

        gradients = backend.launch_on_rows(
            "compute_gradients",
            bins.stride,
            targets=self._train.struct,
            loss=abi.constants()[objective.loss],
            gh=grower.gh,
        )
        launches = [gradients, *grower.grow()]
        launches += [grower.add_to_margins(rows, targets.margins) for rows, targets in walked]
        for i, (targets, metric) in enumerate(self._scored):
            tallies = self._tallies[i * self.max_rounds :]
            launches += targets.tally(metric.term(objective), tallies, self.store.counters)
        self.launches = [*launches, self.store.end_round()]
        self._replay = backend.record(self.launches)

    def boost(self, n_rounds: int) -> tuple[Forest, list[list[float]]]:
        """Queues up to `max_rounds` rounds, then waits once for their trees and scores.

        A round's scores are in order of evaluation set, then metric.
        """
        self._replay(n_rounds)
        forest = self.store.collect()
        if not self._scored:
            return forest, [[] for _ in range(n_rounds)]
        tallies = self._backend.download(self._tallies).reshape(-1, self.max_rounds)
        self._backend.clear(self._tallies)
        return forest, [
            [
                metric.from_mean(total(tally) / targets.total_weight)
                for (targets, metric), tally in zip(self._scored, one_round, strict=True)
            ]
            for one_round in tallies.T[:n_rounds]
        ]

    def training_score(self) -> float:
        """The last metric on the training rows, as they stand."""
        metric = self.metrics[-1]
        return metric.from_mean(self._train.means([metric.term(self._objective)])[0])

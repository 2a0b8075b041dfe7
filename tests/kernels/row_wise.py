"""Runs one objective or metric on chosen margins z, which are rows by outputs."""

import numpy as np

from gpuboost import params as parameters
from gpuboost.data.labels import pad
from gpuboost.data.row_info import RowInfo
from gpuboost.metrics import find_metrics
from gpuboost.objectives import find_objective
from gpuboost.tallies import Targets


class Scene:
    """`fields` are those of a DMatrix."""

    def __init__(self, backend, params, z, **fields):
        self._backend, self._n_rows = backend, len(z)
        self.params = parameters.with_defaults(parameters.parse(params))
        self.objective = find_objective(self.params["objective"])
        data = RowInfo(len(z)).updated(**fields).labelled("The data")
        self.targets = Targets(backend, data, z.shape[1], backend.upload(pad(z).ravel()))

    def gradients(self):
        """g and h, each shaped like z. Padding must be 0, and a second round the same."""
        backend, targets = self._backend, self.targets
        gh = backend.empty(targets.margins.size, "Pair")
        backend.run(*self.objective.gradients(targets, self.params, gh, None) * 2)
        pairs = backend.download(gh).view(np.float32).reshape(-1, targets.stride, 2).T
        assert not pairs[:, self._n_rows :].any()
        return pairs[:, : self._n_rows]

    def start(self):
        return self.objective.base_margins(self.targets, self.params)

    def score(self, name):
        (metric,) = find_metrics([name], self.objective, self.params)
        scorer = metric.scorer(self.targets, self.objective, self.params, None, 1)
        self._backend.run(*scorer.steps)
        return scorer.collect(1)[0]


def censored(rng, times):
    """Bounds around the times: exact, open above, open below and closed, mixed at random."""
    kind, n_rows = rng.integers(4, size=len(times)), len(times)
    lower = times * np.choose(kind, [1, rng.uniform(0.3, 1, n_rows), 0, 0.7])
    upper = times * np.choose(kind, [1, np.inf, rng.uniform(1, 3, n_rows), 1.2])
    return {"label_lower_bound": lower, "label_upper_bound": upper}

"""A few small fits whose every byte a GPU must reproduce before it is trusted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend
from gpuboost.boosting import Boosting
from gpuboost.data.bins import cut_and_bin
from gpuboost.data.labels import Labelled, read_labels, read_weights
from gpuboost.data.table import Table
from gpuboost.forest import Model
from gpuboost.inference import Predictor

_ROWS, _FEATURES = 5_003, 37  # several blocks, two groups, and a partial tile of each

Evidence = Iterator[tuple[str, bytes]]


def evidence(backend: Backend) -> Evidence:
    """The trees, scores and predictions of fits that reach every kernel. Uses up the backend."""
    random = np.random.default_rng(0)
    values = random.normal(size=(_ROWS, _FEATURES)).astype(np.float32)
    signal = values[:, 0] * values[:, 35] + values[:, 3] + values[:, 4]
    values[random.random(_ROWS) < 0.2, 3] = np.nan
    values[:, 4] *= 1e-40  # denormal
    # These rows share their bins, and each nearly fills a 32-bit cell, so their sums must carry.
    heavy = slice(100, 108)
    values[heavy], signal[heavy] = values[100], signal[100]
    weights = random.uniform(0.5, 2, _ROWS)
    weights[heavy] = 1e5

    table, padded_weights = Table(values), read_weights(weights, _ROWS)
    wide = Table(values.astype(np.float64, order="F"))
    bins = cut_and_bin(backend, table, None, 256, 1)

    def fit(name: str, objective: str, depth: int, labels: NDArray[Any]) -> Evidence:
        data = (bins, Labelled(_ROWS, read_labels(labels, _ROWS), padded_weights))
        boosting = Boosting(backend, {"objective": objective, "max_depth": depth}, data, [data])
        forest, scores = boosting.boost(2)
        yield f"{name} trees", forest.nodes.tobytes()
        yield f"{name} scores", np.array(scores).tobytes()
        model = Model(boosting.params, _FEATURES, None, boosting.base_margins, forest)
        yield f"{name} predictions", Predictor(model).predict(backend, wide, False).tobytes()

    yield from fit("regression", "reg:squarederror", 7, signal)
    yield from fit("softmax", "multi:softprob", 2, np.digitize(signal, [-1, 1]))
    # As on a large table, a block now takes several tiles, and the pool several passes.
    backend.max_blocks = backend.pool_bytes = 1
    yield from fit("logistic", "binary:logistic", 2, signal > 0)


def first_difference(tested: Backend, trusted: Backend) -> str | None:
    for (name, expected), (_, found) in zip(evidence(trusted), evidence(tested), strict=True):
        if found != expected:
            return name
    return None

"""A few small fits whose every byte a GPU must reproduce before it is trusted."""

from collections.abc import Iterator

import numpy as np

from gpuboost.backend import Backend
from gpuboost.boosting import Boosting
from gpuboost.data.bins import cut_and_bin
from gpuboost.data.labels import Labelled, read_labels, read_weights
from gpuboost.data.table import Table
from gpuboost.forest import Model
from gpuboost.inference import Predictor

_ROWS, _FEATURES = 5_003, 37  # several blocks, two groups, and a partial tile of each


def evidence(backend: Backend) -> Iterator[tuple[str, bytes]]:
    """The trees, scores and predictions of fits that reach every kernel."""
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
    bins = cut_and_bin(backend, table, None, 256, 1).with_rows(backend)
    for objective, depth, labels in (
        ("reg:squarederror", 7, signal),
        ("binary:logistic", 2, signal > 0),
        ("multi:softprob", 2, np.digitize(signal, [-1, 1])),
    ):
        data = (bins, Labelled(_ROWS, read_labels(labels, _ROWS), padded_weights))
        boosting = Boosting(backend, {"objective": objective, "max_depth": depth}, data, [data])
        forest, scores = boosting.boost(2)
        yield f"{objective} trees", forest.nodes.tobytes()
        yield f"{objective} scores", np.array(scores).tobytes()
        model = Model(boosting.params, _FEATURES, None, boosting.base_margins, forest)
        yield f"{objective} predictions", Predictor(model).predict(backend, wide, False).tobytes()


def first_difference(tested: Backend, trusted: Backend) -> str | None:
    for (name, expected), (_, found) in zip(evidence(trusted), evidence(tested), strict=True):
        if found != expected:
            return name
    return None

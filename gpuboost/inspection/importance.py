"""How much a model's trees use each feature."""

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.forest import Model
from gpuboost.inspection.words import feature_names
from gpuboost.params.values import choice

TYPES = choice("weight", "gain", "cover", "total_gain", "total_cover")


def _by_feature(model: Model, kind: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The number of splits on each feature, and its importance."""
    kind, nodes = parameters.check("importance_type", kind, TYPES), model.forest.nodes
    features = nodes["feature"].astype(np.intp)

    def total(values: NDArray[np.float64] | float) -> NDArray[np.float64]:
        totals = np.zeros(model.n_features + 1)  # the last takes the leaves
        np.add.at(totals, features, values)
        return totals[:-1]

    counts = total(1.0)
    if kind == "weight":
        return counts, counts
    totals = total(nodes[kind.removeprefix("total_")].copy())
    return counts, totals if kind.startswith("total_") else totals / counts.clip(1)


def scores(model: Model, kind: str) -> dict[str, float]:
    """By name, for the features that some split uses."""
    counts, values = _by_feature(model, kind)
    used, names = np.flatnonzero(counts).tolist(), feature_names(model)
    return dict(zip([names[i] for i in used], values[used].tolist(), strict=True))


def shares(model: Model, kind: str) -> NDArray[np.float64]:
    """For every feature. They add up to 1, unless there is no split."""
    values = _by_feature(model, kind)[1]
    return values / (float(values.sum()) or 1)

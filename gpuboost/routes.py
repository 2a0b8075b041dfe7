"""A stored forest's tests, put in terms of bins for the kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, abi
from gpuboost.data.columns import Columns, codes_above
from gpuboost.forest import SET, Forest


class Routes:
    """For rows that are binned by `columns`."""

    def __init__(self, forest: Forest) -> None:
        self.columns, self._routes, self._sets = _tests_of(forest)
        self._values = forest.nodes["value"].copy()

    def upload(self, backend: Backend) -> dict[str, Any]:
        """As a kernel's `Forest`."""
        return {
            "routes": backend.upload(self._routes),
            "values": backend.upload(self._values),
            "sets": None if self._sets is None else backend.upload(self._sets),
            "thresholds": None,
        }


def _tests_of(forest: Forest) -> tuple[Columns, NDArray[np.void], NDArray[np.uint32] | None]:
    """Columns that tell apart just what the splits do, each node's route, and their sets."""
    nodes, has_set = forest.nodes, forest.has_set
    is_split = nodes["feature"] >= 0
    by_value = is_split & ~has_set
    features, thresholds = nodes["feature"][by_value], nodes["threshold"][by_value]
    order = features.argsort()
    used, starts = np.unique(features[order], return_index=True)
    edges, ranks = {}, np.empty(len(features), np.int64)
    for feature, splits in zip(used.tolist(), np.split(order, starts)[1:], strict=True):
        own = np.unique(np.append(-np.inf, thresholds[splits]))
        edges[feature], ranks[splits] = own[1:], own.searchsorted(thresholds[splits])
    places, encoding = np.unique(forest.sets["encoding"], return_inverse=True)
    encodings = [forest.encodings[place] for place in places]
    columns = Columns(edges if is_split.any() else {0: np.empty(0)}, encodings=encodings)

    routes = np.zeros(len(nodes), abi.dtype("Route"))
    left = nodes["left"] + np.repeat(forest.roots, forest.sizes)
    routes["left"] = np.where(is_split, left, np.arange(len(nodes)))  # a leaf leads to itself
    routes["limit"] = 255
    shift = 1 - nodes["missing_left"][by_value]
    routes["column"][by_value], edge = columns.locate(features, ranks)
    routes["shift"][by_value], routes["limit"][by_value] = shift, edge - shift
    if not encodings:
        return columns, routes, None
    routes["column"][has_set] = columns.first_columns[encoding] + forest.sets["column"]
    # Where some splits are sets, all are, so that a step takes one test.
    routes["detail"][is_split] = 1 + np.arange(np.count_nonzero(is_split))
    sets = np.zeros((1 + np.count_nonzero(is_split), *SET["right"].shape), np.uint8)
    sets[routes["detail"][has_set]] = forest.sets["right"]
    sets[routes["detail"][by_value]] = codes_above(edge)
    sets[1:, 0] = sets[1:, 0] & 0xFE | 1 - nodes["missing_left"][is_split]
    return columns, routes, sets.view(np.uint32)

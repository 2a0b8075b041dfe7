"""Features as columns of one-byte bins."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import abi


class Columns:
    """A column for each feature, or several if the feature has too many thresholds for a byte.

    A value's bin is the number of its column's edges that it reaches. The first edge is -inf, so
    bin 0 is for NaN, and "bin <= b" means "x < edges[b]".
    """

    def __init__(
        self,
        thresholds: Mapping[int, NDArray[np.float64]],
        medians: NDArray[np.float64] | None = None,
    ) -> None:
        """`thresholds` holds each feature's, ascending and finite. Features ascend too.

        Only training needs `medians`, one for each feature.
        """
        n_bins = abi.constants()["kBins"]
        self._room = n_bins - 2
        parts = [
            (feature, own[start : start + self._room])
            for feature, own in thresholds.items()
            for start in range(0, max(1, len(own)), self._room)
        ]
        self.features = np.array([feature for feature, _ in parts], np.int32)
        self.n_bins = np.array([len(part) + 2 for _, part in parts], np.int32)
        self.edges = np.full((len(parts), n_bins), np.nan)
        self.edges[:, 0] = -np.inf
        for edges, (_, part) in zip(self.edges, parts, strict=True):
            edges[1 : len(part) + 1] = part
        middle = 0 if medians is None else medians[self.features, None]
        self.median_bins = (self.edges <= middle).sum(axis=1, dtype=np.uint8)

    def __len__(self) -> int:
        return len(self.features)

    def locate(
        self, features: NDArray[np.integer], ranks: NDArray[np.integer]
    ) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        """The column and edge of each feature's rank-th threshold, from 1. Rank 0 is -inf."""
        part = np.maximum(ranks - 1, 0) // self._room
        return self.features.searchsorted(features) + part, ranks - part * self._room

    def group_bins(self) -> NDArray[np.int32]:
        """The most bins of any column in each group."""
        return np.maximum.reduceat(self.n_bins, range(0, len(self), abi.constants()["kGroup"]))

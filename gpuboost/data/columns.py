"""Features as columns of one-byte bins."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import abi


def order_keys(values: NDArray[np.float64]) -> NDArray[np.uint64]:
    """The keys that binning compares in place of values. NaN gets one that no value reaches."""
    bits = (values + 0.0).view(np.int64)
    return np.where(np.isnan(values), -1, bits ^ (bits >> 63 | -(2**63))).view(np.uint64)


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

    @cached_property
    def heaps(self) -> NDArray[np.uint64]:
        """Each column's edges as a search tree: node i, from 1, has children 2i and 2i + 1."""
        n_bins = self.edges.shape[1]
        spans = [n_bins >> level for level in range(n_bins.bit_length() - 1)]
        order = [edge for span in spans for edge in range(span // 2 - 1, n_bins - 1, span)]
        return order_keys(self.edges.take([0, *order], axis=1))

    def locate(
        self, features: NDArray[np.integer], ranks: NDArray[np.integer]
    ) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        """The column and edge of each feature's rank-th threshold, from 1. Rank 0 is -inf."""
        part = np.maximum(ranks - 1, 0) // self._room
        return self.features.searchsorted(features) + part, ranks - part * self._room

    def group_bins(self) -> NDArray[np.int32]:
        """The most bins of any column in each group."""
        return np.maximum.reduceat(self.n_bins, range(0, len(self), abi.constants()["kGroup"]))

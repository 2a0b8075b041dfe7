"""Features as columns of one-byte bins."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import abi
from gpuboost.data import categories
from gpuboost.data.table import Table
from gpuboost.forest import SET, Encoding, Forest


def order_keys(values: NDArray[np.float64]) -> NDArray[np.uint64]:
    """The keys that binning compares in place of values. NaN gets one that no value reaches."""
    bits = (values + 0.0).view(np.int64)
    return np.where(np.isnan(values), -1, bits ^ (bits >> 63 | -(2**63))).view(np.uint64)


def codes_above(limits: NDArray[np.integer]) -> NDArray[np.uint8]:
    """For each limit, the set of the codes that exceed it."""
    codes = np.arange(abi.constants()["kBins"])
    sets: NDArray[np.uint8] = np.packbits(codes > codes[:, None], axis=1, bitorder="little")[limits]
    return sets


class Columns:
    """One or more columns for each feature, in the order of the features.

    A numeric feature has several if it has too many thresholds for a byte. A value's bin is the
    number of its column's edges that it reaches. The first edge is -inf, so bin 0 is for NaN, and
    "bin <= b" means "x < edges[b]".

    A categorical feature has the columns of its encoding, and their bins are its codes.
    """

    def __init__(
        self,
        thresholds: Mapping[int, NDArray[np.float64]],
        medians: Mapping[int, Any] | None = None,
        encodings: Sequence[Encoding] = (),
    ) -> None:
        """`thresholds` holds each numeric feature's, ascending and finite.

        Only training needs `medians`: by feature, a value, or a code for each encoded column.
        """
        self.thresholds, self.medians, self.encodings = thresholds, medians or {}, tuple(encodings)
        n_bins = abi.constants()["kBins"]
        self._room = n_bins - 2
        parts = [
            (feature, -1, own[start : start + self._room])
            for feature, own in thresholds.items()
            for start in range(0, max(1, len(own)), self._room)
        ]
        for place, encoding in enumerate(encodings):
            parts += [(encoding.feature, place, np.empty(0))] * len(encoding.codes)
        parts.sort(key=lambda part: part[:2])
        self.features = np.array([feature for feature, _, _ in parts], np.int32)
        self._encoding_of = np.array([place for _, place, _ in parts], np.int32)
        self.n_bins = np.array([len(part) + 2 for _, _, part in parts], np.int32)
        self.edges = np.full((len(parts), n_bins), np.nan)
        self.edges[:, 0] = -np.inf
        for edges, (_, _, part) in zip(self.edges, parts, strict=True):
            edges[1 : len(part) + 1] = part

        self.is_encoded = self._encoding_of >= 0  # a column of any categorical feature
        self.is_categorical = np.zeros(len(parts), bool)  # one whose bins have no order
        self.first_columns = np.flatnonzero(self.is_encoded)[
            np.unique(self._encoding_of[self.is_encoded], return_index=True)[1]
        ]
        self.edge_bins = np.where(self.is_encoded, 1, self.n_bins).astype(np.int32)  # to search
        middle = np.zeros(len(parts))
        middle[~self.is_encoded] = [self.medians.get(f, 0) for f, place, _ in parts if place < 0]
        self.median_bins = (self.edges <= middle[:, None]).sum(axis=1, dtype=np.uint8)
        for first, encoding in zip(self.first_columns, encodings, strict=True):
            own = slice(first, first + len(encoding.codes))
            # Out of fold, a target statistic may have a code that the encoding lacks.
            self.n_bins[own] = np.clip(len(encoding.categories) + 1, 2, n_bins)
            self.is_categorical[own] = len(encoding.categories) < n_bins
            self.median_bins[own] = self.medians.get(encoding.feature, 1)

    def __len__(self) -> int:
        return len(self.features)

    @cached_property
    def heaps(self) -> NDArray[np.uint64]:
        """Each column's edges as a search tree: node i, from 1, has children 2i and 2i + 1."""
        n_bins = self.edges.shape[1]
        spans = [n_bins >> level for level in range(n_bins.bit_length() - 1)]
        order = [edge for span in spans for edge in range(span // 2 - 1, n_bins - 1, span)]
        return order_keys(self.edges.take([0, *order], axis=1))

    @cached_property
    def _keys_of_numbers(self) -> list[categories.Keys]:
        return list(map(categories.keys_of_numbers, self.encodings))

    @cached_property
    def _lookups_of_numbers(self) -> dict[str, NDArray[Any]]:
        return categories.join_lookups(self.encodings, self.first_columns, self._keys_of_numbers)

    def lookups(self, table: Table) -> dict[str, NDArray[Any]]:
        """What bin_categories needs to turn this table's values into codes."""
        if not table.levels:
            return self._lookups_of_numbers
        found = [
            self._keys_of_numbers[place]
            if (levels := table.levels.get(encoding.feature)) is None
            else categories.keys_of_levels(encoding, levels)
            for place, encoding in enumerate(self.encodings)
        ]
        return categories.join_lookups(self.encodings, self.first_columns, found)

    def encoded_columns(self) -> dict[Encoding, NDArray[np.integer]]:
        pairs = zip(self.encodings, self.first_columns, strict=True)
        return {encoding: first + np.arange(len(encoding.codes)) for encoding, first in pairs}

    def locate(
        self, features: NDArray[np.integer], ranks: NDArray[np.integer]
    ) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        """The column and edge of each feature's rank-th threshold, from 1. Rank 0 is -inf."""
        part = np.maximum(ranks - 1, 0) // self._room
        return self.features.searchsorted(features) + part, ranks - part * self._room

    def forest(
        self,
        nodes: NDArray[np.void],
        sizes: NDArray[np.int64],
        column: NDArray[np.integer],
        last_left: NDArray[np.integer],
        sets: NDArray[Any] | None = None,
        thresholds: NDArray[np.float64] | None = None,
    ) -> Forest:
        """Trees that grew on these columns, with their tests put in terms of the features.

        Args:
            nodes: Lack only `feature` and `threshold`, which this fills in.
            sizes: The number of nodes in each tree.
            column: What each node splits on; -1 for a leaf.
            last_left: For each node, the last bin that goes left.
            sets: For each node, 256 bits for the bins that go right, if its column is categorical.
            thresholds: For each node, a raw value that replaces its numeric column's edge.
        """
        splits = column >= 0
        has_set = splits & self.is_encoded[column]
        if thresholds is None:
            thresholds = self.edges[column, np.where(splits & ~has_set, last_left, 0)]
        nodes["feature"] = np.where(splits, self.features[column], -1)
        nodes["threshold"] = np.where(has_set, np.nan, np.where(splits, thresholds, 0))

        found, column = np.empty(np.count_nonzero(has_set), SET), column[has_set]
        if len(found):
            found["encoding"] = self._encoding_of[column]
            found["column"] = column - self.first_columns[found["encoding"]]
            unordered = self.is_categorical[column] & (sets is not None)
            found["right"][~unordered] = codes_above(last_left[has_set][~unordered])
            if sets is not None:
                grown = sets[has_set].view(np.uint8).reshape(len(found), -1)
                found["right"][unordered] = grown[unordered]
            found["right"][:, 0] &= 0xFE  # missing_left speaks for code 0
        return Forest(nodes, sizes, found, self.encodings)

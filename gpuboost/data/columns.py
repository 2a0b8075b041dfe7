"""Features as columns of one-byte bins."""

from collections.abc import Iterator, Mapping, Sequence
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


def starts_of(counts: Any) -> NDArray[np.int64]:
    """Where parts of these lengths start when they are joined, and where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


class Thresholds(Mapping[int, NDArray[np.float64]]):
    """Those of ascending features, one after another in one array."""

    def __init__(self, features: Any, counts: Any, joined: NDArray[np.float64]) -> None:
        self.features, self.joined = np.asarray(features, np.int32), joined
        self.starts = starts_of(counts)

    @classmethod
    def of(cls, given: Mapping[int, NDArray[np.float64]]) -> "Thresholds":
        if isinstance(given, Thresholds):
            return given
        each = [given[feature] for feature in sorted(given)]
        return cls(sorted(given), list(map(len, each)), np.concatenate([np.empty(0), *each]))

    def __getitem__(self, feature: int) -> NDArray[np.float64]:
        place = int(self.features.searchsorted(np.int32(feature)))
        if feature not in self.features[place : place + 1]:
            raise KeyError(feature)
        return self.joined[self.starts[place] : self.starts[place + 1]]

    def __iter__(self) -> Iterator[int]:
        return map(int, self.features)

    def __len__(self) -> int:
        return len(self.features)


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

        Only training needs `medians`: by feature, a value, which is by default 0, or a code for
        each encoded column.
        """
        self.thresholds = numeric = Thresholds.of(thresholds)
        self.medians, self.encodings = medians or {}, tuple(encodings)
        n_bins = abi.constants()["kBins"]
        self._room = room = n_bins - 2
        n_cuts = np.diff(numeric.starts)
        widths = np.maximum(1, -(-n_cuts // room))
        column_cuts = np.full(widths.sum(), room)
        column_cuts[widths.cumsum() - 1] = n_cuts - room * (widths - 1)
        places = np.arange(len(encodings)).repeat([len(each.codes) for each in encodings])
        encoded = np.array([each.feature for each in encodings], np.int32)[places]
        features = np.concatenate([numeric.features.repeat(widths), encoded])
        order = features.argsort(kind="stable")
        self.features = features[order]
        self._encoding_of = np.concatenate([np.full(len(column_cuts), -1), places])[order]
        column_cuts = np.concatenate([column_cuts, 0 * places])[order]
        self.cut_starts = starts_of(column_cuts)  # in thresholds.joined
        self.n_bins = (column_cuts + 2).astype(np.int32)

        self.is_encoded = self._encoding_of >= 0  # a column of any categorical feature
        self.is_categorical = np.zeros(len(self), bool)  # one whose bins have no order
        self.first_columns = np.flatnonzero(self.is_encoded)[
            np.unique(self._encoding_of[self.is_encoded], return_index=True)[1]
        ]
        self.edge_bins = np.where(self.is_encoded, 1, self.n_bins).astype(np.int32)  # to search
        for first, encoding in zip(self.first_columns, encodings, strict=True):
            own = slice(first, first + len(encoding.codes))
            # Out of fold, a target statistic may have a code that the encoding lacks.
            self.n_bins[own] = np.clip(len(encoding.categories) + 1, 2, n_bins)
            self.is_categorical[own] = len(encoding.categories) < n_bins

    def __len__(self) -> int:
        return len(self.features)

    def bins_of(self, columns: NDArray[np.integer], values: NDArray[Any]) -> NDArray[np.uint8]:
        """On the host: the bin of each value in the numeric column beside it."""
        starts, ends = self.cut_starts[columns], self.cut_starts[columns + 1]
        cuts, reached = self.thresholds.joined, starts - 1
        for bit in reversed(range(int((ends - starts).max(initial=0)).bit_length())):
            tried = reached + (1 << bit)
            reached += ((tried < ends) & (cuts.take(tried, mode="clip") <= values)) << bit
        bins: NDArray[np.uint8] = (reached - starts + 2).astype(np.uint8) * (values == values)
        return bins

    @cached_property
    def feature_starts(self) -> NDArray[np.int32]:
        """Each feature's first column, up to the last feature that has one, and then the end."""
        return starts_of(np.bincount(self.features)).astype(np.int32)

    @cached_property
    def median_bins(self) -> NDArray[np.uint8]:
        encoded = {encoding.feature for encoding in self.encodings}
        numeric = [feature for feature in self.medians if feature not in encoded]
        middle = np.zeros(self.features.max(initial=0) + 1)
        middle[numeric] = [self.medians[feature] for feature in numeric]
        bins = self.bins_of(np.arange(len(self)), middle[self.features])
        for encoding, own in self.encoded_columns().items():
            bins[own] = self.medians.get(encoding.feature, 1)
        return bins

    @cached_property
    def edges(self) -> NDArray[np.float64]:
        """[column][bin], and NaN past the last. At 2 KiB a column, it is only for dense bins."""
        edges = np.full((len(self), self._room + 2), np.nan)
        edges[:, 0] = -np.inf
        has_cut = np.arange(self._room + 1) < np.diff(self.cut_starts)[:, None]
        edges[:, 1:][has_cut] = self.thresholds.joined
        return edges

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
            thresholds = np.full(len(column), -np.inf)
            cut = splits & ~has_set & (last_left > 0)
            places = self.cut_starts[column[cut]] + last_left[cut] - 1
            thresholds[cut] = self.thresholds.joined[places]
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

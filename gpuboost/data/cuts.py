"""Chooses each feature's candidate thresholds.

This runs on the host, on a sample of rows, so that every device gets the same cuts.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpuboost.data import rounding
from gpuboost.data.series import Rows
from gpuboost.data.shard import Shard
from gpuboost.data.table import Table

SAMPLE_ROWS = 2**16
SAMPLE_ROWS_PER_BIN = 64
_FEATURES_PER_READ = 16  # a cache line of float32
_FEATURES_PER_GATHER = 256
_COUNTED_ROWS = 2**20  # at once, by one thread
_THREADED_CELLS = 2**16  # fewer are cut sooner than threads start
_WEIGHT_UNITS = 256  # in the median weight

T = TypeVar("T")
Counts = tuple[NDArray[Any], NDArray[np.int64]]  # distinct values, and the weight of each
Block = tuple[Rows, NDArray[np.int64] | None]  # rows that have weight, and their whole weights


@dataclass(frozen=True)
class FeatureCuts:
    thresholds: NDArray[np.float64]  # ascending
    median: float
    # The sample's distinct values, if they are so few that the other rows may hold no new one.
    # Binning checks that, so that a rare value gets its own bin.
    sampled_values: NDArray[np.float64] | None = None
    is_crowded: bool = False  # if `rounding.are_crowded` finds any value so


def sample_size(max_bin: int) -> int:
    return max(SAMPLE_ROWS, SAMPLE_ROWS_PER_BIN * max_bin)


def sample_rows(n_rows: int, size: int) -> NDArray[np.int64]:
    """One row from each of `size` equal stretches, picked by a hash (SplitMix64's mixer)."""
    bounds = np.arange(size + 1, dtype=np.int64) * n_rows // size
    bits = np.arange(1, size + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    rows: NDArray[np.int64] = bounds[:-1] + (bits >> 32).astype(np.int64) % np.diff(bounds)
    return rows


class Sample:
    """Up to `size` of the rows that have weight: the same ones, however workers share them."""

    def __init__(
        self, shard: Shard, weights: NDArray[np.float32] | None, size: int = SAMPLE_ROWS
    ) -> None:
        peers = shard.peers
        if weights is not None:
            ends = peers.gather([weights.min(), weights.max()] if len(weights) else [])
            weights = weights if len({end for own in ends for end in own}) > 1 else None
        self.weights = weights  # None if all are alike
        present = shard if weights is None else shard.only(weights > 0)
        self.is_partial = present.n_all_rows > size
        self.rows = None if weights is None else np.flatnonzero(weights)  # this worker's; or all
        if self.is_partial:
            drawn = present.find(sample_rows(present.n_all_rows, size))
            self.rows = drawn if self.rows is None else self.rows[drawn]
        self.median_weight, self.whole_weights = 1.0, None  # of every worker's rows, by rank
        if weights is not None:
            every = np.concatenate(peers.gather(weights[self.rows]))
            self.median_weight = float(np.median(every))
            self.whole_weights = self.as_whole(every)

    def as_whole(self, weights: NDArray[np.float32]) -> NDArray[np.int64]:
        """Positive weights as integers, whose sums don't depend on how a sort orders ties."""
        units = weights.astype(np.float64) * (_WEIGHT_UNITS / self.median_weight)
        whole: NDArray[np.int64] = np.rint(units).clip(1, 2**31).astype(np.int64)
        return whole

    def rows_of(self, first: int, part: Table) -> Rows:
        """Those in the part of this worker's table that starts at row `first`."""
        if self.rows is None:
            return slice(None)
        start, end = self.rows.searchsorted([first, first + part.n_rows])
        return self.rows[start:end] - first


def _distinct(
    values: NDArray[Any], weights: NDArray[np.int64] | None
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The distinct values other than NaN, and the running weight through each."""
    if weights is None:
        values.sort()
    else:
        order = values.argsort()
        values, weights = values[order], weights[order]
    values = values[: values.searchsorted(values.dtype.type(np.nan))]
    is_last = np.ones(len(values), bool)
    np.not_equal(values[:-1], values[1:], out=is_last[:-1])
    lasts = np.flatnonzero(is_last)
    return values[lasts], lasts + 1 if weights is None else weights.cumsum()[lasts]


def _counts(values: NDArray[Any], weights: NDArray[np.int64] | None) -> Counts:
    distinct, running = _distinct(values, weights)
    return distinct, np.diff(running, prepend=0)


def _joined(counts: Sequence[Counts]) -> Counts:
    values, weights = zip(*counts, strict=True)
    return _counts(np.concatenate(values), np.concatenate(weights))


def quantile_gaps(running: NDArray[np.int64], n_bins: int) -> NDArray[np.int64]:
    """After which distinct values to cut, for bins of about equal weight.

    A value heavier than a bin counts as just one bin, so a flood of zeros costs the rest nothing.
    """
    mass = running.copy()
    mass[1:] -= running[:-1]
    cap = -(-int(running[-1]) // n_bins)
    while (heavy := mass > cap).any():
        mass[heavy] = cap
        light = mass[mass < cap]
        bins_left = n_bins - (len(mass) - len(light))
        cap = max(1, -(-int(light.sum()) // max(1, bins_left)))
        running = mass.cumsum()
    ends = running.searchsorted(-(-np.arange(1, n_bins) * running[-1] // n_bins))
    gaps: NDArray[np.int64] = np.minimum(ends, len(running) - 2)
    is_new: NDArray[np.bool_] = np.append(True, gaps[1:] > gaps[:-1])  # sooner than np.unique
    return gaps[is_new]


def _float32_gaps(
    gaps: NDArray[np.int64], rounded: NDArray[np.float32], running: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Moves cuts out from between values that float32 merges, so that XGBoost can hold them.

    If any cut would have to pass more than half of a bin's weight, then the feature needs float64,
    and all stay.
    """
    before = np.concatenate([[0], running])
    first, end = (rounded.searchsorted(rounded[gaps], side) for side in ("left", "right"))
    weights = np.diff(running[gaps], prepend=0, append=running[-1])
    down = (running[gaps] - before[first]) / weights[:-1]
    up = (before[end] - running[gaps]) / weights[1:]
    if np.minimum(down, up).max() > 0.5:
        return gaps
    return np.unique(np.where(down < up, first, end) - 1)


def cut_feature(
    values: NDArray[Any], weights: NDArray[np.int64] | None, max_bin: int, is_sample: bool
) -> FeatureCuts:
    distinct, running = _distinct(values, weights)
    n_bins = max_bin - 1  # one is for missing values
    few = len(distinct) <= n_bins
    gaps = np.arange(len(distinct) - 1) if few else quantile_gaps(running, n_bins)
    rounded = rounding.to_float32(distinct)
    is_crowded = bool(rounding.are_crowded(distinct, rounded).any())
    if is_crowded and not few and (rounded[gaps] == rounded[gaps + 1]).any():
        gaps = _float32_gaps(gaps, rounded, running)
    median = distinct[running.searchsorted((running[-1] + 1) // 2)] if len(distinct) else 0
    return FeatureCuts(
        rounding.midway(distinct[gaps], distinct[gaps + 1], keep_round=not is_crowded),
        float(median),
        distinct.astype(np.float64) if is_sample and few else None,
        is_crowded,
    )


class CutFinder:
    """Cuts a table's numeric features. Rows of weight 0 are left out, as if they weren't there.

    `read` each of the table's parts first.
    """

    def __init__(
        self,
        table: Table,
        weights: NDArray[np.float32] | None,
        max_bin: int,
        n_threads: int,
        shard: Shard,
    ) -> None:
        self._table, self._max_bin, self._n_threads = table, max_bin, n_threads
        self._peers, self._categorical = shard.peers, set(table.categorical)
        self._sample = Sample(shard, weights, sample_size(max_bin))
        self._sampled: list[tuple[Table, Rows]] = []

    def read(self, first: int, part: Table) -> None:
        rows = self._sample.rows_of(first, part)
        if part is not self._table:  # a batch, of which neither values nor levels may stay
            part, rows = Table(part.columns(slice(None), rows).T), slice(None)
        self._sampled.append((part, rows))

    def from_sample(self) -> list[FeatureCuts]:
        n_features = self._table.n_features
        if self._peers.size > 1:
            starts = range(0, n_features, _FEATURES_PER_GATHER)
            return [cuts for start in starts for cuts in self._cut_together(start)]

        def cut_some(start: int) -> list[FeatureCuts]:
            return list(map(self._cut, enumerate(self._columns(start, _FEATURES_PER_READ), start)))

        found = self._map(cut_some, range(0, n_features, _FEATURES_PER_READ))
        return [cuts for some in found for cuts in some]

    def _cut_together(self, start: int) -> list[FeatureCuts]:
        """Each worker cuts a share of the features, from the sampled rows of all."""
        peers = self._peers
        columns = np.hstack(peers.gather(self._columns(start, _FEATURES_PER_GATHER)))
        share = np.array_split(np.arange(len(columns)), peers.size)[peers.rank].tolist()
        own = self._map(self._cut, [(start + i, columns[i]) for i in share])
        return [cuts for some in peers.gather(own) for cuts in some]

    def _columns(self, start: int, count: int) -> NDArray[Any]:
        parts = [part.columns(slice(start, start + count), rows) for part, rows in self._sampled]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def _cut(self, column: tuple[int, NDArray[Any]]) -> FeatureCuts:
        (feature, values), sample = column, self._sample
        if feature in self._categorical:
            return FeatureCuts(np.empty(0), 0)
        return cut_feature(values, sample.whole_weights, self._max_bin, sample.is_partial)

    def from_all_rows(self, features: Sequence[int]) -> list[FeatureCuts]:
        """This takes another pass, and keeps only the features' distinct values."""
        by_part = [each for part in self._table.parts() for each in self._count(features, *part)]
        own = self._map(_joined, zip(*by_part, strict=True))
        every = self._map(_joined, zip(*self._peers.gather(own), strict=True))
        return [cut_feature(*counts, self._max_bin, is_sample=False) for counts in every]

    def _count(self, features: Sequence[int], first: int, part: Table) -> list[list[Counts]]:
        """For each block of the part's rows, and each feature."""
        starts = range(0, max(1, part.n_rows), _COUNTED_ROWS)
        blocks = [self._block(first, at, min(at + _COUNTED_ROWS, part.n_rows)) for at in starts]

        def count(task: tuple[Block, int]) -> Counts:
            (rows, weights), feature = task
            return _counts(part.columns(slice(feature, feature + 1), rows)[0], weights)

        found = self._map(count, product(blocks, features))
        return [found[i : i + len(features)] for i in range(0, len(found), len(features))]

    def _block(self, first: int, start: int, end: int) -> Block:
        """Of rows `start` to `end` of the part that begins at row `first`."""
        if (weights := self._sample.weights) is None:
            return slice(start, end), None
        rows = start + np.flatnonzero(weights[first + start : first + end])
        return rows, self._sample.as_whole(weights[first + rows])

    def _map(self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        items = list(items)
        if len(items) == 1 or self._table.n_rows * self._table.n_features < _THREADED_CELLS:
            return list(map(function, items))
        with ThreadPoolExecutor(self._n_threads) as pool:
            return list(pool.map(function, items))

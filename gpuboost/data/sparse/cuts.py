"""The cuts of a sparse table's dense copy, found for many features at once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend.peers import ALONE, Peers
from gpuboost.data import rounding
from gpuboost.data.columns import Columns, Thresholds, starts_of
from gpuboost.data.cuts import Sample, cut_feature, quantile_gaps, sample_size
from gpuboost.data.shard import Shard
from gpuboost.data.sparse.blocks import Block, Blocks, Runs, bounds_of, differ


class _Counts(NamedTuple):
    """Values of a block's features, with the weight of each."""

    features: NDArray[np.uint16]
    values: NDArray[Any]
    weights: NDArray[np.int64]

    def take(self, index: NDArray[Any]) -> "_Counts":
        return _Counts(self.features[index], self.values[index], self.weights[index])

    def distinct(self) -> "_Counts":
        """In order of feature and then value."""
        order = self.values.argsort()
        order = order[self.features[order].argsort(kind="stable")]
        features, values, weights = self.take(order)
        firsts = np.flatnonzero(differ(features) | differ(values))
        return _Counts(features[firsts], values[firsts], np.add.reduceat(weights, firsts))

    def sizes(self, n_features: int) -> NDArray[np.intp]:
        return np.bincount(self.features, minlength=n_features)


def _joined(*parts: _Counts) -> _Counts:
    return _Counts(*map(np.concatenate, zip(*parts, strict=True)))


class _Cuts(NamedTuple):
    sizes: NDArray[np.intp]
    thresholds: NDArray[np.float64]
    medians: NDArray[np.float64]
    is_crowded: NDArray[np.bool_]


def _cut(counts: _Counts, n_features: int, max_bin: int) -> _Cuts:
    """As `cut_feature`, to which it leaves the rare feature whose values float32 merges."""
    features, values, weights = counts
    starts, running = starts_of(counts.sizes(n_features)), starts_of(weights)
    is_crowded = np.zeros(n_features, bool)
    suspects = features[rounding.are_crowded(values, rounding.to_float32(values))]
    is_cut = np.append(features[:-1] == features[1:], False)[: len(values)]  # after this value
    own_way = {}
    for i in np.unique(suspects).tolist():
        own = slice(starts[i], starts[i + 1])
        own_way[i] = cuts = cut_feature(values[own], weights[own], max_bin, is_sample=False)
        is_crowded[i], is_cut[own] = cuts.is_crowded, False
        is_cut[own][: len(cuts.thresholds)] = True  # as many places
    for i in np.flatnonzero(np.diff(starts) >= max_bin).tolist():
        if i not in own_way:
            own = slice(starts[i], starts[i + 1])
            is_cut[own] = False
            is_cut[own][quantile_gaps(weights[own].cumsum(), max_bin - 1)] = True
    gaps = np.flatnonzero(is_cut)
    thresholds = rounding.midway(values[gaps], values[gaps + 1], keep_round=True)
    cut_starts = gaps.searchsorted(starts)
    for i, cuts in own_way.items():
        thresholds[cut_starts[i] : cut_starts[i + 1]] = cuts.thresholds

    medians, has_values = np.zeros(n_features), starts[:-1] < starts[1:]
    halves = (running[starts[:-1]] + running[starts[1:]] + 1) // 2
    medians[has_values] = values[running.searchsorted(halves[has_values]) - 1]
    return _Cuts(np.diff(cut_starts), thresholds, medians, is_crowded)


class _Cutter:
    """As `CutFinder`: a feature is cut from the sample, unless that has few values but not all."""

    def __init__(
        self, blocks: Blocks, weights: NDArray[np.float32] | None, max_bin: int, shard: Shard
    ) -> None:
        table, sample = blocks.table, Sample(shard, weights, sample_size(max_bin))
        self._max_bin, self._is_partial, self._absent = max_bin, sample.is_partial, table.absent
        self._all = np.ones(table.n_rows, np.int64)  # each row's weight
        if sample.weights is not None:
            self._all = sample.as_whole(sample.weights) * (sample.weights > 0)
        self._sampled = np.zeros_like(self._all)
        rows = sample.rows_of(0, table)
        self._sampled[rows] = self._all[rows]
        self._totals = int(self._sampled.sum()), int(self._all.sum())

    def cut(self, block: Block, peers: Peers = ALONE) -> _Cuts:
        def together(own: _Counts) -> _Counts:
            own = own.distinct()
            return own if peers.size == 1 else _joined(*peers.gather(own)).distinct()

        n_features, runs = len(block.counts), block.runs()
        counts = self._count(block, runs, self._sampled, self._totals[0])
        counts = together(counts.take(np.flatnonzero(counts.weights)))
        sizes = counts.sizes(n_features)
        if self._is_partial and (has_few := sizes < self._max_bin).any():
            every = self._count(block, runs, self._all, self._totals[1])
            every = together(every if has_few.all() else every.take(has_few[every.features]))
            if (is_missed := every.sizes(n_features) > sizes).any():
                anew = every.take(is_missed[every.features] & (every.weights > 0))
                counts = _joined(counts.take(~is_missed[counts.features]), anew)
                counts = counts.take(counts.features.argsort(kind="stable"))
        return _cut(counts, n_features, self._max_bin)

    def _count(
        self, block: Block, runs: Runs, row_weights: NDArray[np.int64], total: int
    ) -> _Counts:
        """Of every row that has a value, even with no weight. The absent ones come as one."""
        running = starts_of(row_weights.take(block.rows))
        counts = _Counts(
            runs.features.astype(np.uint16), runs.values, np.diff(running[runs.starts])
        )
        if self._absent == 0:
            numbers = np.arange(len(block.counts), dtype=np.uint16)
            stored = np.diff(running[starts_of(block.counts)])
            zeros = _Counts(numbers, np.zeros(len(numbers), block.values.dtype), total - stored)
            counts = _joined(counts, zeros.take(block.counts < len(row_weights)))
        is_missing = np.isnan(counts.values)
        return counts.take(~is_missing) if is_missing.any() else counts


def find_columns(
    blocks: Blocks, weights: NDArray[np.float32] | None, max_bin: int, shard: Shard
) -> tuple[Columns, frozenset[int]]:
    """The columns, and the features that are crowded."""
    cutter, peers = _Cutter(blocks, weights, max_bin, shard), shard.peers
    if shard.is_whole:
        found = blocks.map(cutter.cut)
    else:
        bounds = bounds_of(np.sum(peers.gather(blocks.counts), axis=0) // (4 * peers.size))
        found = [cutter.cut(blocks.block(*each), peers) for each in bounds]
    sizes, thresholds, medians, is_crowded = map(np.concatenate, zip(*found, strict=True))
    unusual = np.flatnonzero(medians)
    columns = Columns(
        Thresholds(np.arange(len(sizes)), sizes, thresholds),
        dict(zip(unusual.tolist(), medians[unusual].tolist(), strict=True)),
    )
    return columns, frozenset(np.flatnonzero(is_crowded).tolist())

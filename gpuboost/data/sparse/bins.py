"""A sparse table's bins, of which only the unusual ones are kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer
from gpuboost.backend.peers import Peers
from gpuboost.data.bins import Bins, bin_with, require_dense_room
from gpuboost.data.categories import require_kinds
from gpuboost.data.columns import Columns, starts_of
from gpuboost.data.labels import padded
from gpuboost.data.shard import Shard
from gpuboost.data.sparse.blocks import Block, Blocks
from gpuboost.data.sparse.cuts import find_columns
from gpuboost.data.sparse.spreading import usual_bins
from gpuboost.data.table import Table

LEAST_ENTRIES = 16  # for each of its bins, or a column gets no histogram and is scanned
# What a tree of depth 6 spends on each of these, where a dense cell costs 1.
_DENSE_BIN, _SUMMED_ENTRY, _SUMMED_BIN, _SCANNED_ENTRY = 120, 7, 225, 40
_FULL_SHARE = 1 / 8  # a column that lists more of the rows also has a byte for each

# Over all workers: how many entries each column lists, and whether any of them is missing.
Census = tuple[NDArray[np.int64], NDArray[np.bool_]]


@dataclass(frozen=True)
class Entries:
    """The kernels' struct of that name, on the host."""

    starts: NDArray[np.int64]
    rows: NDArray[np.int32]
    bins: NDArray[np.uint8]
    usual: NDArray[np.uint8]

    @classmethod
    def of(cls, blocks: Blocks, columns: Columns) -> "Entries":
        usual = usual_bins(columns, blocks.table)
        found = blocks.map(lambda block: _bin(block, columns, usual))
        counts, rows, bins = map(np.concatenate, zip(*found, strict=True))
        return cls(starts_of(counts), rows, bins, usual)

    def census(self, peers: Peers) -> Census:
        counts = np.diff(self.starts)
        has_missing = counts > 0
        has_missing[has_missing] = self.bins[self.starts[:-1][has_missing]] == 0
        return np.sum(peers.gather(counts), 0), np.any(peers.gather(has_missing), 0)


def _bin(block: Block, columns: Columns, usual: NDArray[np.uint8]) -> tuple[NDArray[Any], ...]:
    """How many entries each of the block's columns has, and their rows and bins."""
    first, end = columns.feature_starts[[block.first, block.first + len(block.counts)]]
    if end - first > len(block.counts):  # each of a feature's columns has all its entries
        block = block.repeated(columns.features[first:end] - block.first)
    own, values, starts = block.runs()
    bins, lengths = columns.bins_of(first + own, values), np.diff(starts)
    keys = ((own << 8 | bins) << 32).repeat(lengths) | block.rows
    if (is_usual := bins == usual[first:end][own]).any():
        keys = keys[~is_usual.repeat(lengths)]
    if len(own) > np.count_nonzero(block.counts):  # or they are in order
        keys.sort()
    counts = np.diff(keys.searchsorted(np.arange(end - first + 1) << 40))
    return counts, keys.astype(np.int32), (keys >> 32).astype(np.uint8)


@dataclass(frozen=True, kw_only=True)
class SparseBins(Bins):
    """`by_column` has just the columns that list many rows."""

    entries: Entries
    listed: dict[str, Any]  # the other members of the kernels' Entries
    census: Census  # kept, as it sizes the histograms and a rehearsal can't ask the peers

    @classmethod
    def upload(
        cls,
        backend: Backend,
        columns: Columns,
        shard: Shard,
        entries: Entries,
        crowded: frozenset[int] = frozenset(),
    ) -> "SparseBins":
        n_rows, census = shard.n_rows, entries.census(shard.peers)
        full = np.flatnonzero(np.diff(entries.starts) > _FULL_SHARE * n_rows)
        places = np.full(len(columns), -1, np.int32)
        places[full] = range(len(full))
        by_column = entries.usual[full, None].repeat(padded(n_rows), axis=1)
        for bins, column in zip(by_column, full.tolist(), strict=True):
            own = slice(*entries.starts[column : column + 2])
            bins[entries.rows[own]] = entries.bins[own]
        arrays = vars(entries) | {"places": places}
        listed = {name: backend.upload(array) for name, array in arrays.items()}
        cells = backend.upload(by_column)
        return cls(
            columns, n_rows, cells, crowded=crowded, entries=entries, listed=listed, census=census
        )

    def entries_struct(self) -> dict[str, Any]:
        return self.listed | {"full": self.struct()}

    @property
    def can_be_paged(self) -> bool:
        return False

    def copied(self, copy: Callable[[Buffer], Buffer]) -> "SparseBins":
        listed = {name: copy(buffer) for name, buffer in self.listed.items()}
        return replace(self, by_column=copy(self.by_column), listed=listed)

    def like(self, backend: Backend, table: Table, n_threads: int, shard: Shard) -> "SparseBins":
        """Another table, sparse or not, with the same cuts."""
        require_kinds(table, self.columns.features[self.columns.n_bins > 2], ())
        entries = Entries.of(Blocks(table, n_threads), self.columns)
        return self.upload(backend, self.columns, shard, entries)


def densely(backend: Backend, bins: Bins, table: Table) -> Bins:
    """The same bins of the table, with a byte for every cell."""
    if not isinstance(bins, SparseBins):
        return bins
    require_dense_room(table)
    return replace(bin_with(backend, table, bins.columns), crowded=bins.crowded)


def is_plain(table: Table, shard: Shard) -> bool:
    """Whether every worker has a sparse matrix without categories."""
    return all(shard.peers.gather(table.is_sparse and not table.categorical))


def _are_faster_dense(columns: Columns, counts: NDArray[np.int64], n_rows: int) -> bool:
    """`counts` has each column's stored entries."""
    bins = columns.n_bins.astype(np.int64) - 2
    summed, scanned = _SUMMED_ENTRY * counts + _SUMMED_BIN * bins, _SCANNED_ENTRY * counts
    sparsely = np.where(counts >= LEAST_ENTRIES * bins, summed, scanned).sum()
    return bool(n_rows * len(columns) + _DENSE_BIN * bins.sum() < sparsely)


def cut_and_bin(
    backend: Backend,
    table: Table,
    weights: NDArray[np.float32] | None,
    max_bin: int,
    n_threads: int,
    shard: Shard,
) -> Bins:
    """For a table that `is_plain`. Its bins are sparse if that is faster."""
    blocks = Blocks(table, n_threads)
    columns, crowded = find_columns(blocks, weights, max_bin, shard)
    counts = np.sum(shard.peers.gather(blocks.counts), axis=0)
    if _are_faster_dense(columns, counts[columns.features], shard.n_all_rows):
        return replace(bin_with(backend, table, columns), crowded=crowded)
    return SparseBins.upload(backend, columns, shard, Entries.of(blocks, columns), crowded)

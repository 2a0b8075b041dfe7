"""A sparse table's entries, a block of features at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpuboost.data.columns import starts_of
from gpuboost.data.numbers import as_floats
from gpuboost.data.table import Table

BLOCK_ENTRIES = 2**16  # which stay in cache. A feature counts as one, so they number in 16 bits.

T = TypeVar("T")


class Runs(NamedTuple):
    """Stretches of a feature's entries that have one value. A column of ones is a single run."""

    features: NDArray[np.intp]  # counted from the block's first
    values: NDArray[Any]
    starts: NDArray[np.intp]  # and the end of the last


class Block(NamedTuple):
    first: int  # feature
    counts: NDArray[np.integer]  # of each feature's entries
    rows: NDArray[np.integer]
    values: NDArray[Any]  # floats

    def runs(self) -> Runs:
        bounds, is_start = starts_of(self.counts), np.append(differ(self.values), True)
        is_start[bounds] = True
        starts = np.flatnonzero(is_start)
        features = np.arange(len(self.counts)).repeat(np.diff(starts.searchsorted(bounds)))
        return Runs(features, self.values[starts[:-1]], starts)

    def repeated(self, features: NDArray[np.integer]) -> "Block":
        """With the entries of these features, counted from the first, in place of each one's."""
        starts, counts = starts_of(self.counts)[features], self.counts[features]
        places = np.arange(counts.sum()) + (starts - starts_of(counts)[:-1]).repeat(counts)
        return Block(self.first, counts, self.rows[places], self.values[places])


def differ(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether each is other than the one before."""
    found = np.ones(len(values), bool)
    np.not_equal(values[:-1], values[1:], out=found[1:])
    return found


class Blocks:
    def __init__(self, table: Table, n_threads: int) -> None:
        self.table, self._n_threads = table, n_threads
        self._by_column = table.compressed_rows().tocsc()
        self._by_column.sum_duplicates()
        self.counts: NDArray[np.int64] = np.diff(self._by_column.indptr).astype(np.int64)

    def map(self, function: Callable[[Block], T]) -> list[T]:
        bounds = bounds_of(self.counts)
        if len(bounds) == 1:
            return [function(self.block(*bounds[0]))]
        with ThreadPoolExecutor(self._n_threads) as pool:
            return list(pool.map(lambda each: function(self.block(*each)), bounds))

    def block(self, first: int, end: int) -> Block:
        matrix = self._by_column
        own = slice(matrix.indptr[first], matrix.indptr[end])
        values = as_floats(matrix.data[own], self.table.missing)
        return Block(first, self.counts[first:end], matrix.indices[own], values)


def bounds_of(counts: NDArray[np.int64]) -> list[tuple[int, int]]:
    """The first feature of each block, and the one after its last."""
    numbers = starts_of(counts + 1)[:-1] // BLOCK_ENTRIES
    return list(pairwise([*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(counts)]))

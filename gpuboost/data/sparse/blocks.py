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

_BLOCK_ENTRIES = 2**16  # which stay in cache. A feature counts as one, so they number in 16 bits.

T = TypeVar("T")


class Block(NamedTuple):
    first: int  # feature
    counts: NDArray[np.integer]  # of each feature's entries
    rows: NDArray[np.integer]
    values: NDArray[Any]  # floats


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
    numbers = starts_of(counts + 1)[:-1] // _BLOCK_ENTRIES
    return list(pairwise([*np.flatnonzero(np.diff(numbers, prepend=-1)).tolist(), len(counts)]))

"""Which of a table's rows one worker has."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend.peers import ALONE, Echoes, Peers, agreed_property
from gpuboost.data.table import ROW_LIMIT

Run = tuple[int, int]  # the number of its first row in the whole table, and how many it has


class Shard:
    """`runs` ascend, and those of all the peers cover the table. Most methods ask the peers."""

    def __init__(self, peers: Peers, runs: Sequence[Run]) -> None:
        self.peers, self.runs = peers, [(first, count) for first, count in runs if count]
        self.is_whole = peers.size == 1
        self.n_rows = sum(count for _, count in self.runs)

    @classmethod
    def whole(cls, n_rows: int) -> "Shard":
        return cls(ALONE, [(0, n_rows)])

    @agreed_property
    def n_all_rows(self) -> int:
        if (total := sum(self.peers.gather(self.n_rows))) > ROW_LIMIT:
            raise ValueError(f"The workers have {total:,} rows, and the limit is {ROW_LIMIT:,}.")
        return total

    def without_peers(self) -> "Shard":
        """The same rows of the same table, for work that the others don't join in."""
        shard = Shard(Echoes(self.peers.size), self.runs)
        shard.n_all_rows = self.n_all_rows
        return shard

    def numbers(self) -> NDArray[np.int32]:
        """Each of this worker's rows' number in the whole table."""
        each = (np.arange(first, first + count, dtype=np.int32) for first, count in self.runs)
        return np.concatenate([np.empty(0, np.int32), *each])

    def find(self, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        """Where this worker has those of some ascending rows of the whole table that it has."""
        found, place = [np.empty(0, np.int64)], 0
        for first, count in self.runs:
            start, end = numbers.searchsorted([first, first + count])
            found.append(numbers[start:end] - first + place)
            place += count
        return np.concatenate(found)

    def only(self, mask: NDArray[np.bool_]) -> "Shard":
        """Of the table that has just the rows where each worker's mask is set."""
        counts = [int(np.count_nonzero(each)) for each in self._by_run(mask)]
        starts, total = {}, 0
        for first, count in self._in_order(counts):
            starts[first], total = total, total + count
        pairs = zip(self.runs, counts, strict=True)
        return Shard(self.peers, [(starts[first], count) for (first, _), count in pairs])

    def gather(self, values: NDArray[Any]) -> NDArray[Any]:
        """From a value for each of this worker's rows to one for each of the whole table's."""
        return np.concatenate([each for _, each in self._in_order(self._by_run(values))])

    def checksum(self, values: NDArray[Any], before: int) -> int:
        """`zlib.crc32(self.gather(values), before)`, though only checksums travel."""
        own = [(zlib.crc32(each.data), each.nbytes) for each in self._by_run(values)]
        for _, (checksum, n_bytes) in self._in_order(own):
            zeros = bytes(n_bytes)  # a CRC is linear in its start and its data
            before = zlib.crc32(zeros, before) ^ zlib.crc32(zeros) ^ checksum
        return before

    def _by_run(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        return np.split(values, np.cumsum([count for _, count in self.runs], dtype=int))[:-1]

    def _in_order(self, by_run: Sequence[Any]) -> list[tuple[int, Any]]:
        """Every worker's item for each of its runs, beside the run's first row."""
        own = [(first, item) for (first, _), item in zip(self.runs, by_run, strict=True)]
        every = [pair for pairs in self.peers.gather(own) for pair in pairs]
        return sorted(every, key=lambda pair: pair[0])

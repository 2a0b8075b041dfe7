"""Which worker trains on which rows. Each gets its share, and as few rows move as can be."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gpuboost.data.shard import Run

SLACK = 0.02  # the part of its share by which a worker may be over, to save cutting a partition


def divide(
    starts: Sequence[int],
    holders: Sequence[Sequence[str]],
    threads: Mapping[str, int],
    query_starts: NDArray[np.int64] | None = None,
) -> dict[str, list[Run]]:
    """Each worker's runs of rows, in proportion to its threads. No query is split.

    Args:
        starts: Each partition's first row, and then the number of rows.
        holders: The workers that have each partition.
        threads: Of each worker that may be used.
    """
    per_thread = starts[-1] / sum(threads.values())
    room = {worker: per_thread * count for worker, count in threads.items()}
    runs: dict[str, list[Run]] = {worker: [] for worker in threads}

    def boundary(row: int) -> int:
        return row if query_starts is None else int(query_starts[query_starts.searchsorted(row)])

    def give(worker: str, start: int, stop: int) -> int:
        """As many of the rows as it has room for, and at least one. Returns the next row."""
        if stop - start > room[worker] + SLACK * per_thread:
            stop = boundary(start + max(1, round(room[worker])))
        runs[worker].append((start, stop - start))
        room[worker] -= stop - start
        return stop

    spare = []
    for (start, stop), having in zip(pairwise(map(boundary, starts)), holders, strict=True):
        holder = max(room.keys() & having, key=room.__getitem__, default=None)
        if start < stop and holder is not None and room[holder] > SLACK * per_thread:
            start = give(holder, start, stop)
        spare.append((start, stop))
    for start, stop in spare:
        while start < stop:
            start = give(max(room, key=room.__getitem__), start, stop)
    return {worker: _merged(each) for worker, each in runs.items()}


def _merged(runs: list[Run]) -> list[Run]:
    merged: list[Run] = []
    for first, count in sorted(runs):
        if merged and sum(merged[-1]) == first:
            first, count = merged[-1][0], merged.pop()[1] + count
        merged.append((first, count))
    return merged

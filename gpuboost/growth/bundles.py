"""The sparse columns that may get histograms, with their entries by row: the kernels' Bundles."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, abi
from gpuboost.backend.peers import Peers
from gpuboost.backend.rehearsal import Rehearsal
from gpuboost.data.columns import starts_of
from gpuboost.data.sparse.bins import LEAST_ENTRIES, SparseBins
from gpuboost.data.sparse.blocks import BLOCK_ENTRIES

_PIECE_LINES, _MOST_PIECES = 64, 64  # of one histogram
_LONGEST_GPU_SCAN = 512


def _longest_scan(backend: Backend, peers: Peers) -> float:
    """A column with more entries has histograms at every level.

    Workers can sum only those. And a column is scanned by one thread, for which all of a GPU waits.
    """
    if peers.size > 1:
        return 0
    return np.inf if backend.device == "cpu" else _LONGEST_GPU_SCAN


class Bundles:
    """As `ColumnLists`, for sparse bins."""

    tree_bytes = 0

    def __init__(self, backend: Backend, bins: SparseBins, peers: Peers) -> None:
        self._bins, entries, group = bins, bins.entries, abi.constants()["kGroup"]
        counts, has_missing = bins.census
        lines = bins.columns.n_bins - 1 - (entries.usual > 0)
        is_long = counts > _longest_scan(backend, peers)
        self.has_long_columns = bool(is_long.any())
        chosen = np.flatnonzero(is_long | (counts >= np.maximum(1, LEAST_ENTRIES * lines)))
        chosen = chosen[np.lexsort([-counts[chosen], -lines[chosen]])]

        def most(values: NDArray[Any]) -> NDArray[Any]:
            return np.maximum.reduceat(values[chosen], np.arange(0, len(chosen), group))

        found = np.zeros(-(-len(chosen) // group), abi.dtype("Bundle"))
        found["has_missing"] = most(has_missing)
        found["n_lines"] = most(lines) + found["has_missing"]
        found["most_branches"] = most(counts) // found["n_lines"]
        found["most_branches"][most(is_long)] = abi.constants()["kEveryLevel"]
        order = np.argsort(-found["most_branches"], kind="stable")
        self._at: NDArray[np.void] = np.append(found[order], np.zeros(1, found.dtype))
        self._at["first_line"] = starts_of(found["n_lines"][order])
        columns = np.pad(chosen, (0, -len(chosen) % group), constant_values=-1).astype(np.int32)
        self._columns = np.sort(columns.view(np.uint32).reshape(-1, group))[order].view(np.int32)
        self._of_column = np.where(counts > 0, len(found), -1).astype(np.int32)
        self._of_column[self._columns[self._columns >= 0]] = np.nonzero(self._columns >= 0)[0]
        self._n_unbundled = np.count_nonzero(counts) - len(chosen)

        self.n_lines = int(self._at["first_line"][-1])
        self.n_groups = min(-(-self.n_lines // _PIECE_LINES), _MOST_PIECES)
        self.most_bins = max(1, -(-self.n_lines // max(1, self.n_groups)))  # lines in a piece

    def allocate(self, backend: Backend) -> dict[str, Any]:
        """Fits on the same bins, such as folds, share the result."""
        if (key := (Bundles, self._bins.listed["starts"])) not in backend.shared:
            row_starts, cells = self._blank() if isinstance(backend, Rehearsal) else self._by_row()
            from_line = self._at["first_line"].searchsorted(np.arange(self.n_lines + 1))
            arrays = {
                "at": self._at,
                "columns": self._columns,
                "usual": self._bins.entries.usual[self._columns],
                "of_column": self._of_column,
                "from_line": from_line.astype(np.int32),
                "row_starts": row_starts,
                "cells": cells,
            }
            backend.shared[key] = {name: backend.upload(a) for name, a in arrays.items()}
        sizes = {"count": len(self._columns), "n_unbundled": self._n_unbundled}
        return sizes | dict(backend.shared[key])

    def _blank(self) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
        """As large as `_by_row`, which takes long."""
        counts = np.diff(self._bins.entries.starts)[self._columns[self._columns >= 0]]
        return np.empty(self._bins.n_rows + 1, np.int64), np.empty(counts.sum(), np.uint32)

    def _by_row(self) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
        from scipy import sparse

        entries, group = self._bins.entries, abi.constants()["kGroup"]
        bundles, places = np.nonzero(self._columns >= 0)
        columns, at = self._columns[bundles, places], self._at[bundles]
        shape = self._bins.n_rows, len(entries.usual)
        listed = sparse.csc_array((entries.bins, entries.rows, _narrow(entries.starts)), shape)
        listed = listed[:, columns]
        counts, lines = np.diff(listed.indptr), listed.data
        lines -= lines > np.where(entries.usual, entries.usual, 255)[columns].repeat(counts)
        lines -= (1 - at["has_missing"]).astype(np.uint8).repeat(counts)
        listed = listed.tocsr()
        first_cells = (at["first_line"] * np.int64(group) + places).astype(np.uint32)
        cells = listed.indices.astype(np.int32, copy=False).view(np.uint32)
        for start in range(0, len(cells), BLOCK_ENTRIES):  # in place of each entry's column
            own = slice(start, start + BLOCK_ENTRIES)
            cells[own] = first_cells.take(cells[own]) + listed.data[own].astype(np.uint32) * group
        return listed.indptr.astype(np.int64), cells


def _narrow(starts: NDArray[np.int64]) -> NDArray[np.integer]:
    """Or SciPy would widen the rows to match."""
    return starts.astype(np.int32) if starts[-1] < 2**31 else starts

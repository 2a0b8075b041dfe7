"""Bins rows of a sparse table into ordinary columns: the host's side of spread.cu."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, Launch
from gpuboost.data.columns import Columns
from gpuboost.data.numbers import as_floats
from gpuboost.data.table import Table

_CELLS_PER_BLOCK = 2**13


def usual_bins(columns: Columns, table: Table) -> NDArray[np.uint8]:
    """Those of the table's absent entries."""
    return columns.bins_of(np.arange(len(columns)), np.full(len(columns), table.absent))


class Spreader:
    """For columns that are all numeric."""

    def __init__(self, backend: Backend, columns: Columns, table: Table) -> None:
        self._backend, self._missing, self._by_row = backend, table.missing, table.compressed_rows()
        if not self._by_row.has_canonical_format:
            self._by_row = self._by_row.copy()
            self._by_row.sum_duplicates()
        self._usual = backend.upload(usual_bins(columns, table))
        self._arguments = {
            "first_columns": backend.upload(columns.feature_starts),
            "n_features": len(columns.feature_starts) - 1,
            "cut_starts": backend.upload(columns.cut_starts),
            "cuts": backend.upload(columns.thresholds.joined),
        }
        self._rooms: dict[str, Buffer] = {}

    def launches(self, rows: range, bins: dict[str, Any], first_row: int) -> Iterator[Launch]:
        """They must be queued before the next call."""
        backend, matrix = self._backend, self._by_row
        starts = matrix.indptr[rows.start : rows.stop + 1].astype(np.int64)
        own = slice(starts[0], starts[-1])
        values = as_floats(matrix.data[own], self._missing)
        table = {
            "starts": self._stage(starts - starts[0], "i64"),
            "features": self._stage(matrix.indices[own].astype(np.int32, copy=False), "int"),
            "values": self._stage(values, "double" if values.itemsize == 8 else "float"),
            "n_rows": len(rows),
            "is_double": values.itemsize == 8,
        }
        target = {"bins": bins, "first_row": first_row}
        blocks = min(self._usual.size, len(rows) * self._usual.size // _CELLS_PER_BLOCK)
        yield backend.launch(
            "fill_usual_bins", blocks, n_rows=len(rows), usual=self._usual, **target
        )
        yield backend.launch_on_rows(
            "bin_entries", len(values), table=table, **target, **self._arguments
        )

    def _stage(self, array: NDArray[Any], kind: str) -> Buffer:
        if kind not in self._rooms or self._rooms[kind].size < len(array):
            self._rooms[kind] = self._backend.empty(len(array) * 3 // 2, kind)
        self._backend.copy_in(room := self._rooms[kind][: len(array)], np.ascontiguousarray(array))
        return room

"""The three forms that a table's values are kept in. Each hands out floats a piece at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpuboost.backend import arrays
from gpuboost.data.numbers import as_floats
from gpuboost.data.series import Rows, Series

CHUNK_CELLS = 2**22


@dataclass(frozen=True)
class Dense:
    """A NumPy or CuPy array."""

    array: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    def read(self, rows: Rows, features: slice, missing: float | None) -> Any:
        with arrays.near(self.array):
            return as_floats(self.array[rows, features], missing)

    def select(self, features: Sequence[int]) -> "Dense":
        with arrays.near(self.array):
            return Dense(self.array[:, np.array(features)])

    def take(self, rows: Rows) -> "Dense":
        """A copy of these rows."""
        with arrays.near(self.array):
            part = self.array[rows]
            if not isinstance(rows, slice) or arrays.on_gpu(part):
                return Dense(part.copy(order="K") if isinstance(rows, slice) else part)
        copy, step = np.empty_like(part), max(1, CHUNK_CELLS // part.shape[1])
        for start in range(0, len(part), step):  # in pieces, to let a Ctrl-C through
            copy[start : start + step] = part[start : start + step]
        return Dense(copy)


@dataclass(frozen=True)
class Frame:
    """Columns that each have a type of their own."""

    columns: list[Series]
    n_rows: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.n_rows, len(self.columns)

    def read(self, rows: Rows, features: slice, missing: float | None) -> Any:
        return np.array([column.floats(rows, missing) for column in self.columns[features]]).T

    def select(self, features: Sequence[int]) -> "Frame":
        return Frame([self.columns[feature] for feature in features], self.n_rows)

    def take(self, rows: Rows) -> "Frame":
        columns = [column.take(rows) for column in self.columns]
        return Frame(columns, len(columns[0].values))


@dataclass(frozen=True)
class Sparse:
    """A SciPy matrix in compressed rows."""

    by_row: Any
    absent_is_missing: bool = False  # rather than 0

    @cached_property
    def _by_column(self) -> Any:
        return self.by_row.tocsc()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.by_row.shape)

    def read(self, rows: Rows, features: slice, missing: float | None) -> Any:
        part = (self.by_row if features == slice(None) else self._by_column[:, features])[rows]
        values = as_floats(part.toarray(), missing)
        if self.absent_is_missing:
            is_absent, stored = np.ones(part.shape, bool), part.tocoo()
            is_absent[stored.row, stored.col] = False
            values[is_absent] = np.nan
        return values

    def select(self, features: Sequence[int]) -> "Sparse":
        return replace(self, by_row=self.by_row[:, features])

    def take(self, rows: Rows) -> "Sparse":
        return replace(self, by_row=self.by_row[rows].copy())


Source = Dense | Frame | Sparse

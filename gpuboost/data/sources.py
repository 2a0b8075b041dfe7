"""The four forms that a table's values are kept in. Each hands out floats a piece at a time."""

import io
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
    is_open_ended: bool = False  # as wide as its highest index happens to be, as a LIBSVM file is
    may_be_shifted: bool = False  # as nobody has said whether its indices count from 0 or 1

    @cached_property
    def _by_column(self) -> Any:
        return self.by_row.tocsc()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.by_row.shape)

    def read(self, rows: Rows, features: slice, missing: float | None) -> Any:
        part = self.by_row if features == slice(None) else self._by_column[:, features]
        if not isinstance(rows, slice) or rows.indices(self.shape[0]) != (0, self.shape[0], 1):
            part = part[rows]  # which takes longer than one row's trees
        values = as_floats(part.toarray(), missing)
        if self.absent_is_missing:
            is_absent, stored = np.ones(part.shape, bool), part.tocoo()
            is_absent[stored.row, stored.col] = False
            values[is_absent] = np.nan
        return values

    def select(self, features: Sequence[int]) -> "Sparse":
        return replace(self, by_row=self.by_row[:, features])

    def resized(self, n_features: int) -> "Sparse":
        """With more features, which are absent, or without the last ones."""
        matrix = self.by_row[:, :n_features] if n_features < self.shape[1] else self.by_row
        parts = matrix.data, matrix.indices, matrix.indptr
        return replace(self, by_row=type(matrix)(parts, (self.shape[0], n_features)))

    def take(self, rows: Rows) -> "Sparse":
        return replace(self, by_row=self.by_row[rows])  # a copy, even for a slice


Batch = Dense | Frame | Sparse


@dataclass(frozen=True)
class Stream:
    """Batches of rows, of which one is in memory at a time. Each use of the values is a pass."""

    batches: Callable[[], Iterable[Batch]]  # the same at each call
    columns: list[Series]  # without values; `levels` holds those of all batches
    n_rows: int
    is_filled: NDArray[np.bool_]  # for each feature, whether any row has a value
    missing: float | None = None  # the table's
    array: Any = None  # one without rows, on the batches' device

    @property
    def shape(self) -> tuple[int, ...]:
        return self.n_rows, len(self.columns)

    def numbered(self) -> Iterator[tuple[int, Batch]]:
        """Each batch that has rows, with the number of its first. It keeps its own levels."""
        first_row = 0
        for batch in self.batches():
            if isinstance(batch, Frame):
                batch = replace(batch, columns=list(map(_typed_like, batch.columns, self.columns)))
            if batch.shape[0]:
                yield first_row, batch
            first_row += batch.shape[0]

    def chunks(self, rows_each: int, missing: float | None) -> Iterator[tuple[int, Any]]:
        for first_row, batch in self.numbered():
            batch = self._in_common_levels(batch)
            for start in range(0, batch.shape[0], rows_each):
                chunk = batch.read(slice(start, start + rows_each), slice(None), missing)
                if arrays.on_gpu(chunk):  # kernels may still read it when the next batch is made
                    chunk = Dense(chunk).take(slice(None)).array
                yield first_row + start, chunk

    def read(self, rows: Rows, features: slice, missing: float | None) -> Any:
        places = np.arange(self.n_rows)[rows] if isinstance(rows, slice) else rows
        wanted, order = np.unique(places, return_inverse=True)
        found = [np.empty((0, len(self.columns[features])), np.float32)]
        for _, batch in self.keeping(wanted).numbered():
            values = self._in_common_levels(batch).read(slice(None), features, missing)
            found.append(arrays.host_copy(values))
        values = np.concatenate(found)
        return values if _ascend(places) else values[order]

    def select(self, features: Sequence[int]) -> "Stream":
        return replace(
            self,
            batches=lambda: (batch.select(features) for batch in self.batches()),
            columns=[self.columns[feature] for feature in features],
            is_filled=self.is_filled[list(features)],
        )

    def take(self, rows: Rows) -> "Stream | Frame":
        """Rows that keep their order are streamed too. Others are read into memory."""
        if isinstance(rows, slice) and rows == slice(None):
            return self
        places = np.arange(self.n_rows)[rows] if isinstance(rows, slice) else rows
        return self.keeping(places) if _ascend(places) else self.collected(places)

    def keeping(self, places: NDArray[np.int64]) -> "Stream":
        """Just the rows at these ascending places."""

        def batches() -> Iterator[Batch]:
            for first_row, batch in self.numbered():
                start, end = places.searchsorted([first_row, first_row + batch.shape[0]])
                is_whole = end - start == batch.shape[0]
                yield batch if is_whole else batch.take(places[start:end] - first_row)

        return replace(self, batches=batches, n_rows=len(places))

    def held(self) -> "Stream":
        """In memory, in one block. Malloc would not give the system back that of small arrays."""
        block, ends = io.BytesIO(), [0]
        for batch in self.batches():
            ends.append(ends[-1] + block.write(pickle.dumps(batch)))
        content = block.getbuffer()
        return replace(
            self, batches=lambda: (pickle.loads(content[a:b]) for a, b in pairwise(ends))
        )

    def collected(self, rows: Rows = slice(None)) -> Frame:
        values = self.read(rows, slice(None), self.missing)
        pairs = zip(self.columns, values.T, strict=True)
        return Frame([replace(column, values=own) for column, own in pairs], len(values))

    def __reduce__(self) -> tuple[Any, ...]:
        return Frame, (self.collected().columns, self.n_rows)

    @cached_property
    def _places(self) -> dict[int, dict[Any, int]]:
        return {
            feature: {level: place for place, level in enumerate(column.levels)}
            for feature, column in enumerate(self.columns)
            if column.levels is not None
        }

    def _in_common_levels(self, batch: Batch) -> Batch:
        if not isinstance(batch, Frame):
            return batch
        columns = list(batch.columns)
        for feature, places in self._places.items():
            if (levels := columns[feature].levels) is not None:
                common = [places.get(level, np.nan) for level in levels]
                dtype = np.float32 if len(places) < 2**24 else np.float64
                values = columns[feature].spread(np.array(common, dtype), np.nan)
                columns[feature] = replace(self.columns[feature], values=values)
        return replace(batch, columns=columns)


def _ascend(rows: NDArray[np.int64]) -> bool:
    return bool((rows[:-1] < rows[1:]).all())


def _typed_like(column: Series, header: Series) -> Series:
    """Only a column of nulls can differ in kind."""
    if (column.levels is None, column.time) == (header.levels is None, header.time):
        return column
    return Series(np.full(len(column.values), np.nan, np.float32))


Source = Batch | Stream

"""A table of feature values, read in pieces and never converted whole."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import arrays
from gpuboost.data.frames import Frame, read_frame

ROW_LIMIT = 2**30
FEATURE_LIMIT = 2**22
CHUNK_CELLS = 2**22
LEAST_CHUNK_ROWS = 64  # however wide the table
_TYPES = ("c", "q", "float", "int", "i")  # XGBoost's; all but the first are numbers


def _column_names(values: Any) -> Any:
    """Those of a data frame. An Arrow table's `columns` are its data."""
    is_arrow = hasattr(type(values), "column_names")
    names: Any = getattr(values, "column_names" if is_arrow else "columns", None)
    return names.tolist() if hasattr(names, "tolist") else names  # an index is slow to iterate


def _refuse_categories(values: Any, name: str) -> None:
    """NumPy would turn a frame's numeric categories into ordered numbers without a word."""
    if (names := _column_names(values)) is None:
        return
    dtypes = values.dtypes if hasattr(values, "dtypes") else values.schema.types
    for column, dtype in zip(names, dtypes, strict=True):
        if str(dtype).lower().startswith(("categor", "dictionary", "enum", "str")):
            raise ValueError(
                f"Column {column!r} of {name} is {dtype}, but only numbers are supported. "
                "Encode it first."
            )


def as_numbers(values: Any, name: str) -> Any:
    """A NumPy or CuPy array of real numbers: `values` itself where possible."""
    if hasattr(type(values), "toarray"):
        raise TypeError(f"{name} is a sparse matrix, which is not supported. Pass its .toarray().")
    if hasattr(type(values), "num_row"):
        raise TypeError(f"{name} must be an array here, not a DMatrix.")
    _refuse_categories(values, name)
    try:
        array = values if arrays.on_gpu(values) else np.asarray(values)
        if array.dtype.kind == "O":
            if str in set(map(type, array.flat)):  # "1" would convert, but may be a category
                raise ValueError("it holds strings")
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, but its dtype is {array.dtype}.")
    if isinstance(values, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(values), np.nan, array)
    return array


def _numeric(frame: Frame) -> Frame:
    columns = [
        column if column.dtype.kind in "biuf" else as_numbers(column, f"Column {name!r} of X")
        for name, column in zip(frame.names, frame.columns, strict=True)
    ]
    return replace(frame, columns=columns)


class Table:
    """Rows by features, on the host or a GPU. What it hands out is float, with NaN for missing.

    For a feature that has `levels`, it hands out places in them.
    """

    def __init__(
        self,
        values: Any,
        missing: float | None = None,
        names: Sequence[str] | None = None,
        types: Sequence[str] | None = None,
    ) -> None:
        read = read_frame(values)
        frame = read if isinstance(read, Frame) else None
        self.array: Any = _numeric(frame) if frame else as_numbers(read, "X")
        self.levels = frame.levels if frame else {}
        if self.array.ndim != 2:
            raise ValueError(
                f"X must be 2-D (rows, features), but its shape is {self.array.shape}. "
                "Reshape one row with X.reshape(1, -1), or one feature with X.reshape(-1, 1)."
            )
        self.n_rows: int = self.array.shape[0]
        self.n_features: int = self.array.shape[1]
        if self.n_rows > ROW_LIMIT or not 1 <= self.n_features <= FEATURE_LIMIT:
            raise ValueError(
                f"X may have up to {ROW_LIMIT:,} rows and 1 to {FEATURE_LIMIT:,} features, "
                f"but its shape is {self.array.shape}."
            )
        if missing is not None and not isinstance(missing, Real):
            raise ValueError(f"missing must be a number, but is {missing!r}.")
        self.missing = None if missing is None or np.isnan(missing) else float(missing)
        if names is None:
            names = frame.names if frame else _column_names(values)
        self.names = self._check_names(names)
        self.types = self._check_types(types)
        self.categorical = [i for i, kind in enumerate(self.types or ()) if kind == "c"]
        self.device = arrays.device_of(self.array)
        arrays.settle(self.array)

    def _check_names(self, given: Sequence[Any] | None) -> list[str] | None:
        if given is None:
            return None
        names = [str(name) for name in given]
        if len(names) != self.n_features:
            raise ValueError(f"There are {len(names)} names for {self.n_features} features.")
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"Feature names must differ, but {repeated[0]!r} is repeated.")
        return names

    def _check_types(self, given: Sequence[str] | None) -> list[str] | None:
        if given is None:
            inferred = ("c" if i in self.levels else "q" for i in range(self.n_features))
            return list(inferred) if self.levels else None
        types = [given] * self.n_features if isinstance(given, str) else list(given)
        if len(types) != self.n_features:
            raise ValueError(
                f"There are {len(types)} feature_types for {self.n_features} features."
            )
        for feature, kind in enumerate(types):
            if kind not in _TYPES:
                raise ValueError(
                    'feature_types must be "c" for categories or "q" for numbers, '
                    f"but feature_types[{feature}] is {kind!r}."
                )
            if kind != "c" and feature in self.levels:
                raise ValueError(
                    f"{self.describe(feature)} holds categories, but its type is given as "
                    f'{kind!r}. Give it the type "c", or convert it to numbers.'
                )
        return list(map(str, types))

    def describe(self, feature: int) -> str:
        return f"Feature {self.names[feature] if self.names else feature!r}"

    def described(self, names: Sequence[str] | None, types: Sequence[str] | None) -> "Table":
        """The same values, not copied, under other names and types."""
        table = Table(self.array, self.missing, names, types)
        table.names = None if names is None else table.names
        return table

    def take(self, rows: NDArray[np.int64]) -> "Table":
        """A copy of these rows."""
        with arrays.near(self.array):
            is_frame = isinstance(self.array, Frame)
            return self._holding(self.array.take(rows) if is_frame else self.array[rows])

    def snapshot(self) -> "Table":
        if isinstance(self.array, Frame):
            return self._holding(self.array.take(slice(None)))
        if self.device != "cpu":
            with arrays.near(self.array):
                return self._holding(self.array.copy(order="K"))
        copy, step = np.empty_like(self.array), max(1, CHUNK_CELLS // self.n_features)
        for start in range(0, self.n_rows, step):  # in pieces, to let a Ctrl-C through
            copy[start : start + step] = self.array[start : start + step]
        return self._holding(copy)

    def _holding(self, values: Any) -> "Table":
        return Table(values, self.missing, self.names, self.types)

    def require_features(self, n_features: int, names: list[str] | None, what: str) -> None:
        """Checks that this table, called `what`, has the features of the training data."""
        if self.n_features != n_features:
            raise ValueError(
                f"{what} has {self.n_features} features, but the training data had {n_features}."
            )
        if names and self.names and names != self.names:
            i = next(i for i, name in enumerate(names) if name != self.names[i])
            raise ValueError(
                f"Feature {i} of {what} is {self.names[i]!r}, but in training it was "
                f"{names[i]!r}. Pass the same columns in the same order."
            )

    def chunks(self, rows_each: int) -> Iterator[tuple[int, Any]]:
        """Yields (first row, values), on the table's own device."""
        for start in range(0, self.n_rows, rows_each):
            yield start, self._read(slice(start, start + rows_each), slice(None))

    def columns(self, features: slice, rows: NDArray[np.int64] | slice) -> NDArray[Any]:
        """A new host array with one row for each of the features."""
        with arrays.near(self.array):
            values = arrays.to_host(self._read(rows, features)).T
        return values if isinstance(self.array, Frame) else values.copy()

    def _read(self, rows: NDArray[np.int64] | slice, features: slice) -> Any:
        if not isinstance(self.array, Frame):
            return self._floats(self.array[rows, features])
        parts = [
            self.array.columns[i][rows]
            if i in self.levels
            else self._floats(self.array.columns[i][rows])
            for i in range(self.n_features)[features]
        ]
        return np.array(parts).T

    def _floats(self, values: Any) -> Any:
        """Converts to the narrower of float32 and float64 that keeps the values' precision."""
        given = values.dtype
        dtype = np.float32 if np.can_cast(given, np.float32) else np.float64
        if given == dtype and self.missing is None and arrays.is_aligned(values):
            return values
        with arrays.near(values):
            values = values.astype(dtype)
        if self.missing is not None:
            with np.errstate(over="ignore"):
                marker = given.type(self.missing) if given.kind == "f" else self.missing
            if np.isinf(marker) == np.isinf(self.missing):  # else the dtype can't hold it
                arrays.mark_missing(values, marker)
        return values

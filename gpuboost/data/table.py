"""A table of feature values, read in pieces and never converted whole."""

from collections import Counter
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import arrays

ROW_LIMIT = 2**30
FEATURE_LIMIT = 2**22
CHUNK_CELLS = 2**22
LEAST_CHUNK_ROWS = 64  # however wide the table


def _column_names(values: Any) -> Any:
    """Those of a data frame. An Arrow table's `columns` are its data."""
    is_arrow = hasattr(type(values), "column_names")
    return getattr(values, "column_names" if is_arrow else "columns", None)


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


class Table:
    """Rows by features, on the host or a GPU. What it hands out is float, with NaN for missing."""

    def __init__(
        self,
        values: Any,
        missing: float | None = None,
        names: Sequence[str] | None = None,
        types: Sequence[str] | None = None,
    ) -> None:
        self.array = as_numbers(values, "X")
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
        self.names = self._check_names(_column_names(values) if names is None else names)
        self.categorical = [i for i, kind in enumerate(types or ()) if kind == "c"]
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

    def snapshot(self) -> "Table":
        if self.device != "cpu":
            with arrays.near(self.array):
                return Table(self.array.copy(order="K"), self.missing, self.names)
        copy, step = np.empty_like(self.array), max(1, CHUNK_CELLS // self.n_features)
        for start in range(0, self.n_rows, step):  # in pieces, to let a Ctrl-C through
            copy[start : start + step] = self.array[start : start + step]
        return Table(copy, self.missing, self.names)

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
            yield start, self._floats(self.array[start : start + rows_each])

    def columns(self, features: slice, rows: NDArray[np.int64] | slice) -> NDArray[Any]:
        """A new host array with one row for each of the features."""
        with arrays.near(self.array):
            return arrays.to_host(self._floats(self.array[rows, features])).T.copy()

    def _floats(self, values: Any) -> Any:
        """Converts to the narrower of float32 and float64 that keeps the values' precision."""
        given = values.dtype
        dtype = np.float32 if np.can_cast(given, np.float32) else np.float64
        if given == dtype and self.missing is None and _is_aligned(values):
            return values
        with arrays.near(values):
            values = values.astype(dtype)
        if self.missing is not None:
            with np.errstate(over="ignore"):
                marker = given.type(self.missing) if given.kind == "f" else self.missing
            if np.isinf(marker) == np.isinf(self.missing):  # else the dtype can't hold it
                arrays.mark_missing(values, marker)
        return values


def _is_aligned(values: Any) -> bool:
    return arrays.on_gpu(values) or bool(values.flags.aligned)

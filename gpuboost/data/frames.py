"""Recognises what holds a table: any library's data frame, an array or a sparse matrix."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import GeneratorType
from typing import Any

import numpy as np

from gpuboost.backend import arrays
from gpuboost.data import series
from gpuboost.data.numbers import as_array, as_numbers
from gpuboost.data.sources import Dense, Frame, Source, Sparse

_SMALL_CELLS = 2**20  # with fewer, a visit to each column costs more than a copy of them all
_ALIKE_IN_NUMPY = tuple(map(np.dtype, ("f8", "i8", "f4")))


@dataclass(frozen=True)
class Unread:
    """Columns that are not yet converted, so that those which no model needs never are."""

    columns: Sequence[Any]  # as `series.read` takes them
    n_rows: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.n_rows, len(self.columns)

    def select(self, features: Sequence[int]) -> "Unread":
        return Unread([self.columns[feature] for feature in features], self.n_rows)

    def converted(self, names: Sequence[str] | None, categorical: Collection[int]) -> Frame:
        columns = [
            series.read(column, f"Column {names[i] if names else i!r} of X", i in categorical)
            for i, column in enumerate(self.columns)
        ]
        return Frame(columns, self.n_rows)


Opened = tuple[Source | Unread, Sequence[Any] | None]  # the values, and the columns' names


def open_table(values: Any) -> Opened:
    if type(values) is np.ndarray and values.ndim == 2 and values.dtype.kind in "biuf":
        return Dense(values), None  # the general way adds a tenth to the prediction of one row
    if isinstance(values, Source | Unread):
        return values, None
    if isinstance(values, np.ndarray | list | tuple) or arrays.on_gpu(values):
        return _open_array(values)
    if isinstance(values, str | os.PathLike):
        raise TypeError(
            "X must be a table, not a file's name. Read the file into a data frame, or pass it to "
            "the command `gpuboost train`. A DMatrix also takes Parquet files, and LIBSVM ones as "
            '"name?format=libsvm".'
        )
    if hasattr(type(values), "tocsr"):
        return _open_sparse(values), None
    if isinstance(values, Mapping):
        return _open_columns(values)
    if is_iterator(values) or isinstance(values, GeneratorType):
        raise TypeError(
            "X must be a table here. Batches must come from a DataIter, which can be read again, "
            "and go into a DMatrix."
        )
    return _open_frame(values) or _open_array(values)


def is_iterator(values: Any) -> bool:
    """Whether it is a DataIter. One that derives from XGBoost's own class will do."""
    return hasattr(type(values), "next") and hasattr(type(values), "reset")


def _require_two_axes(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be 2-D (rows, features), but its shape is {shape}. Reshape your data with "
            "X.reshape(1, -1) if it is one row, or with X.reshape(-1, 1) if it is one feature."
        )


def _open_sparse(values: Any) -> Sparse:
    _require_two_axes(values.shape)
    matrix = values.get() if type(values).__module__.startswith("cupyx") else values
    # SciPy takes these formats' indices on trust, and would crash.
    if getattr(matrix, "format", None) in ("csr", "csc"):
        indices, size = matrix.indices[: matrix.indptr[-1]], matrix.shape[matrix.format == "csr"]
        if len(indices) and indices.view(f"u{indices.itemsize}").max() >= size:
            raise ValueError(
                f"X's indices run from {indices.min():,} to {indices.max():,}, which its shape "
                f"{matrix.shape} has no room for."
            )
    by_row = matrix.tocsr()
    as_numbers(by_row.data, "X")
    return Sparse(by_row)


def _open_array(values: Any) -> Opened:
    array = as_array(values, "X")
    if fields := array.dtype.names:
        return _open_columns({name: values[name] for name in fields})
    if array.dtype == object and not array.shape and values is not None:
        raise TypeError(
            f"X must be a table, not a {type(values).__name__}. For batches, give a DMatrix a "
            "DataIter, Parquet files, or an Arrow stream such as a scanner's to_reader()."
        )
    _require_two_axes(array.shape)
    if array.dtype.kind in "biufc":
        return Dense(as_numbers(array, "X")), None
    return Unread(list(array.T), len(array)), None


def _open_columns(named: Mapping[Any, Any]) -> Opened:
    columns = [series.as_column(each, "X") for each in named.values()]
    shapes = {each.shape if hasattr(each, "shape") else (len(each),) for each in columns}
    if len(shapes) != 1 or len(shape := shapes.copy().pop()) != 1:
        raise ValueError(f"X's columns must be 1-D and equally long, but have the shapes {shapes}.")
    return Unread(columns, shape[0]), list(named)


def is_row_label(name: object) -> bool:
    """Whether this column is pandas' unnamed index, as Arrow and Parquet store it."""
    return bool(re.fullmatch(r"__index_level_\d+__", str(name)))


def _are_alike(kinds: set[Any], f64: Any, i64: Any, f32: Any) -> bool:
    return kinds <= {f64, i64} or kinds == {f32}


def _open_frame(values: Any) -> Opened | None:
    import narwhals as nw

    if nw.dependencies.is_pandas_dataframe(values):  # narwhals takes longer than one row's trees
        names, is_small = values.columns.tolist(), 0 < values.size <= _SMALL_CELLS
        if is_small and _are_alike(set(values.dtypes.to_numpy()), *_ALIKE_IN_NUMPY):
            return Dense(values.to_numpy()), names
        return Unread([column for _, column in values.items()], len(values)), names
    try:
        frame = nw.from_native(values, pass_through=True, allow_series=True)
        if not isinstance(frame, nw.DataFrame | nw.Series) and hasattr(
            values, "__arrow_c_stream__"
        ):
            frame = nw.from_arrow(values, backend="pyarrow")
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"Feature names must differ, but one is repeated. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect or compute it first.")
    if not isinstance(frame, nw.DataFrame):
        return None
    if labels := list(filter(is_row_label, frame.columns)):
        frame = frame.drop(labels)
    if (
        not frame.implementation.is_pandas_like()
        and 0 < len(frame) * len(frame.columns) <= _SMALL_CELLS
        and _are_alike(set(map(type, frame.schema.dtypes())), nw.Float64, nw.Int64, nw.Float32)
    ):
        return Dense(frame.to_numpy()), frame.columns
    return Unread([each.to_native() for each in frame.iter_columns()], len(frame)), frame.columns

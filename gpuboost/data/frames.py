"""Reads any library's data frame through narwhals, one column at a time."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import arrays
from gpuboost.forest import Category

_SMALL_CELLS = 2**20  # with fewer, a visit to each column costs more than a copy of them all


@dataclass(frozen=True)
class Frame:
    """A frame's columns as arrays. That of a categorical one holds places in its levels, or NaN."""

    names: list[Any]
    columns: list[NDArray[Any]]
    levels: dict[int, list[Category | None]]  # by feature, in any order; None is missing
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0]) if self.columns else 0, len(self.columns)

    def take(self, rows: NDArray[np.int64] | slice) -> "Frame":
        """A copy of these rows."""
        return replace(self, columns=[column[rows].copy() for column in self.columns])


def _is_small_and_alike(n_cells: int, kinds: set[Any], f64: Any, i64: Any, f32: Any) -> bool:
    return 0 < n_cells <= _SMALL_CELLS and (kinds <= {f64, i64} or kinds == {f32})


def read_frame(values: Any) -> Any:
    """A Frame, or an array for a small frame of like numbers. Anything else comes back as it is."""
    if isinstance(values, Frame | np.ndarray | list | tuple) or arrays.on_gpu(values):
        return values
    import narwhals as nw

    # Narwhals takes longer to look at a pandas frame than one row takes to predict.
    if nw.dependencies.is_pandas_dataframe(values) and _is_small_and_alike(
        values.size, set(values.dtypes.to_numpy()), *map(np.dtype, ("f8", "i8", "f4"))
    ):
        return values.to_numpy()
    try:
        frame = nw.from_native(values, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"Feature names must differ, but one is repeated. {error}") from None
    if not isinstance(frame, nw.DataFrame):
        return values
    dtypes = frame.schema.dtypes()
    n_cells, kinds = len(frame) * len(dtypes), set(map(type, dtypes))
    if _is_small_and_alike(n_cells, kinds, nw.Float64, nw.Int64, nw.Float32):
        return frame.to_numpy()
    columns, levels = [], {}
    for feature, (series, dtype) in enumerate(zip(frame.iter_columns(), dtypes, strict=True)):
        if isinstance(dtype, nw.String | nw.Categorical | nw.Enum):
            places, levels[feature] = _factorise(series)
            columns.append(
                places.astype(np.float32 if len(levels[feature]) < 2**24 else np.float64)
            )
        else:  # NumPy's booleans have no null
            columns.append((series.cast(nw.Float32) if dtype == nw.Boolean else series).to_numpy())
    return Frame(list(frame.columns), columns, levels)


def _factorise(series: Any) -> tuple[NDArray[Any], list[Category | None]]:
    """Each row's place among the column's levels, or NaN for null, and those levels."""
    try:
        places, levels = _factorise_by_arrow(series)
    except (ImportError, TypeError, ValueError, NotImplementedError):
        values = series.to_list()
        numbers = {level: place for place, level in enumerate(dict.fromkeys(values))}
        places = np.fromiter(map(numbers.__getitem__, values), np.float64, len(values))
        places[series.is_null().to_numpy()] = np.nan
        levels = list(numbers)
    return places, levels if set(map(type, levels)) <= {str} else list(map(as_category, levels))


def _factorise_by_arrow(series: Any) -> tuple[NDArray[Any], list[Any]]:
    """Ten times as fast as a dict, but it needs pyarrow, and values of one plain type."""
    column = series.to_arrow()
    if hasattr(column, "combine_chunks"):
        column = column.combine_chunks()
    column = column.dictionary_encode()
    if len(column.dictionary) > len(column):  # a few rows shouldn't pay for every level
        used = column.indices.dictionary_encode()
        places, levels = used.indices, column.dictionary.take(used.dictionary)
    else:
        places, levels = column.indices, column.dictionary
    if hasattr(levels.type, "extension_name"):
        raise TypeError("Only the frame's own library knows these values.")
    return places.to_numpy(zero_copy_only=False), levels.to_pylist()


def as_category(level: Any) -> Category | None:
    """A level as a model holds it: 1.0 and True are 1, and what JSON lacks is its text."""
    if isinstance(level, np.bool_ | np.number):
        level = level.item()
    if isinstance(level, int):
        return int(level)
    if isinstance(level, float) and not math.isinf(level):
        return None if math.isnan(level) else int(level) if level.is_integer() else level
    return None if level is None else str(level)

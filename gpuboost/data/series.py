"""Reads one column of a data frame, whatever its type. All but NumPy's numbers go through Arrow."""

import math
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import arrays
from gpuboost.data.numbers import as_array, as_floats, as_numbers, is_null
from gpuboost.forest import Category

Rows = NDArray[np.int64] | slice

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("ns", "i8")])
_FEW_LEVELS = 500  # are listed sooner than the unused ones are found
_NOT_FOR_ARROW = (NotImplementedError, OverflowError, TypeError, ValueError)


@dataclass(frozen=True)
class Series:
    """A column in its own type, which turns into floats a piece at a time."""

    values: Any  # a NumPy array, or a chunked Arrow one
    levels: list[Category | None] | None = None  # if the values are places in these; None is null
    time: str | None = None  # "datetime" or "duration", if the floats are seconds

    @property
    def is_number(self) -> bool:
        return self.levels is None and self.time is None

    def floats(self, rows: Rows, missing: float | None) -> NDArray[Any]:
        part = _some(self.values, rows)
        if not isinstance(part, np.ndarray):
            if self.time:
                return _seconds(part)
            part = _numbers(part)
        floats: NDArray[Any] = as_floats(part, missing if self.is_number else None)
        return floats

    def spread(self, by_level: NDArray[Any], null: float) -> NDArray[Any]:
        """For each row its level's value, or `null`."""
        places = np.fmin(self.values, len(by_level)).astype(np.intp)
        values: NDArray[Any] = np.append(by_level, by_level.dtype.type(null))[places]
        return values

    def take(self, rows: Rows) -> "Series":
        """A copy. An Arrow array can't change, but the NumPy memory behind it can."""
        part = _some(self.values, rows)
        if isinstance(part, np.ndarray):
            return replace(self, values=part.copy())
        import pyarrow as pa

        chunks = part.chunks or [pa.array([], part.type)]
        return replace(self, values=pa.chunked_array([pa.concat_arrays(chunks)]))


def _some(values: Any, rows: Rows) -> Any:
    return values[rows] if isinstance(rows, slice) else values.take(rows)


def _numbers(column: Any) -> Any:
    """From Arrow, with NaN for null."""
    import pyarrow as pa

    if pa.types.is_decimal(column.type):  # the direct cast may miss the nearest float
        column = column.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_boolean(column.type) or pa.types.is_null(column.type):
        column = column.cast(pa.float32())
    return column.to_numpy()


def _seconds(column: Any) -> NDArray[np.float64]:
    """Since 1970 in UTC, or since midnight. An instant gives the same float in every unit."""
    import pyarrow as pa

    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_interval(column.type):  # SQL's duration, in which a month has 30 days
        spans, per_second = column.combine_chunks(), _TICKS_PER_SECOND["ns"]
        parts = np.frombuffer(spans.buffers()[1], _INTERVAL)[spans.offset :][: len(spans)]
        whole, rest = np.divmod(parts["ns"], per_second)
        whole = whole + (30.0 * parts["months"] + parts["days"]) * 86400
    else:
        ticks = column.cast(f"int{column.type.bit_width}").fill_null(0).to_numpy()
        per_second = _TICKS_PER_SECOND[column.type.unit]
        whole, rest = np.divmod(ticks, per_second)
    seconds: NDArray[np.float64] = whole + rest / per_second
    if column.null_count:
        seconds[column.is_null().to_numpy()] = np.nan
    return seconds


def as_column(values: Any, name: str) -> Any:
    """A library's Series as it is, and anything else as a NumPy array."""
    import narwhals as nw

    is_series = nw.dependencies.is_into_series(values)
    return values if is_series else arrays.to_host(as_array(values, name))


def read(column: Any, what: str, is_categorical: bool) -> Series:
    """From `as_column`. `is_categorical` settles what the column's own type leaves open."""
    if isinstance(column, np.ndarray):
        return _from_numpy(column, what, is_categorical)
    if type(column).__module__ == "pyarrow.lib":  # narwhals takes longer than a batch's column
        with suppress(*_NOT_FOR_ARROW):
            return _from_arrow(column)
    import narwhals as nw

    is_pandas = nw.dependencies.is_pandas_series(column)
    if is_pandas and isinstance(column.dtype, np.dtype):
        return _from_numpy(column.values, what, is_categorical)
    if is_pandas and column.dtype.name == "category" and column.dtype.categories.dtype.kind == "O":
        coded = column.array  # Arrow would change such levels as tuples and intervals
        if len(coded.categories) > max(len(coded), _FEW_LEVELS):
            coded = coded.remove_unused_categories()
        places = np.where(coded.codes < 0, np.nan, coded.codes)
        return _categories(places, coded.categories.tolist())
    import pyarrow as pa

    with suppress(*_NOT_FOR_ARROW):
        if is_pandas:  # its stream takes several times as long to open
            return _from_arrow(pa.array(column.array))
    column = nw.from_native(column, series_only=True)
    dtype = column.dtype
    with suppress(*_NOT_FOR_ARROW):
        if not is_pandas and dtype != nw.Object:  # whose Arrow form is their addresses
            return _from_arrow(pa.chunked_array(column))
    if dtype.is_numeric():
        return Series(column.cast(nw.Float64).to_numpy())
    objects = np.fromiter(column.to_list(), object, len(column))
    return _from_numpy(objects, what, is_categorical or dtype in (nw.Categorical, nw.Enum))


def _from_numpy(column: NDArray[Any], what: str, is_categorical: bool) -> Series:
    kind = column.dtype.kind
    if kind in "biufc":
        return Series(as_numbers(column, what))
    if kind in "SUT" and not is_categorical:
        with suppress(ValueError):  # in an array of strings, numbers have no other form
            return Series(column.astype(np.float64))
    import pyarrow as pa

    if kind in "Mm" and np.datetime_data(column.dtype) not in {(u, 1) for u in _TICKS_PER_SECOND}:
        column = column.astype(f"{kind}8[us]")
    with suppress(*_NOT_FOR_ARROW):
        typed = pa.array(column, from_pandas=True)
        if pa.types.is_date(typed.type) and set(map(type, column)) - {date, type(None)}:
            midnight = datetime.min.time()  # Arrow would drop the others' times of day
            instants = [datetime.combine(v, midnight) if type(v) is date else v for v in column]
            typed = pa.array(instants, from_pandas=True)
        return _from_arrow(typed)
    return _from_objects(column.astype(object), what, is_categorical)


def _from_arrow(column: Any) -> Series:
    """Raises TypeError if only the frame's own library knows the values."""
    import pyarrow as pa

    kind, types = column.type, pa.types
    if isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    if types.is_dictionary(kind) and any(each.dictionary.null_count for each in column.chunks):
        column = column.cast(kind.value_type).dictionary_encode()  # or its chunks can't be joined
    if types.is_integer(kind) or types.is_floating(kind):
        is_in_one_piece = column.num_chunks == 1 and not column.null_count
        return Series(column.to_numpy() if is_in_one_piece else column)
    if types.is_boolean(kind) or types.is_decimal(kind) or types.is_null(kind):
        return Series(column)
    if types.is_timestamp(kind) or types.is_date(kind):
        return Series(column, time="datetime")
    if types.is_duration(kind) or types.is_time(kind) or types.is_interval(kind):
        return Series(column, time="duration")
    encoded = column.dictionary_encode().combine_chunks()
    if isinstance(encoded.dictionary.type, pa.BaseExtensionType) or types.is_nested(kind):
        raise TypeError(kind)
    places, levels = encoded.indices, encoded.dictionary
    if len(levels) <= len(places):
        return _categories(places.to_numpy(zero_copy_only=False), levels.to_pylist())
    used = places.dictionary_encode()  # a few rows shouldn't pay for every level
    few = [levels[place].as_py() for place in used.dictionary.to_pylist()]
    return _categories(used.indices.to_numpy(zero_copy_only=False), few)


def _from_objects(column: NDArray[np.object_], what: str, is_categorical: bool) -> Series:
    """Values that have no one type in Arrow."""
    rows = [row for row, value in enumerate(column) if not is_null(value)]
    values = column[rows].tolist()
    is_number = [isinstance(value, Number | np.bool_) for value in values]
    if not all(isinstance(value, Hashable) for value in values) or (
        all(is_number) and not is_categorical
    ):
        return Series(as_numbers(column, what))
    if any(is_number) and not is_categorical:
        number, other = is_number.index(True), is_number.index(False)
        raise ValueError(
            f"{what} mixes numbers, such as {values[number]!r}, with other values, such as "
            f"{values[other]!r:.60} in row {rows[other]}. Convert it to numbers, or make it "
            "categorical by its dtype or with feature_types."
        )
    numbered = {level: place for place, level in enumerate(dict.fromkeys(values))}
    places = np.full(len(column), np.nan)
    places[rows] = [numbered[value] for value in values]
    return _categories(places, list(numbered))


def _categories(places: NDArray[Any], levels: list[Any]) -> Series:
    """`places` has NaN for null."""
    if not set(map(type, levels)) <= {str}:
        levels = list(map(as_category, levels))
    return Series(places.astype(np.float32 if len(levels) < 2**24 else np.float64), levels)


def as_category(level: Any) -> Category | None:
    """A level as a model holds it: 1.0 and True are 1, and what JSON lacks is its text."""
    if isinstance(level, np.bool_ | np.number):
        level = level.item()
    if isinstance(level, int):
        return int(level)
    if isinstance(level, float) and not math.isinf(level):
        return None if math.isnan(level) else int(level) if level.is_integer() else level
    if isinstance(level, bytes):
        with suppress(UnicodeDecodeError):
            return level.decode()
    return None if level is None else str(level)

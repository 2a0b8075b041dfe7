"""A table of feature values, read in pieces and never converted whole."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import arrays
from gpuboost.data.frames import Unread, open_table
from gpuboost.data.schema import Schema, check_names, check_types
from gpuboost.data.series import Rows
from gpuboost.data.sources import CHUNK_CELLS, Dense, Frame, Source, Sparse, Stream
from gpuboost.forest import Category

__all__ = ["CHUNK_CELLS", "FEATURE_LIMIT", "LEAST_CHUNK_ROWS", "ROW_LIMIT", "Table", "read_like"]

ROW_LIMIT = 2**30
FEATURE_LIMIT = 2**22
LEAST_CHUNK_ROWS = 64  # however wide the table


def require_size(n_rows: int, n_features: int) -> None:
    if n_rows > ROW_LIMIT or n_features > FEATURE_LIMIT:
        raise ValueError(
            f"X may have up to {ROW_LIMIT:,} rows and {FEATURE_LIMIT:,} features, "
            f"but its shape is {n_rows, n_features}."
        )


class Table:
    """Rows by features, on the host or a GPU. What it hands out is float, with NaN for missing.

    For a feature that has `levels`, it hands out places in them; for one in `times`, seconds.
    """

    def __init__(
        self,
        values: Any,
        missing: float | None = None,
        names: Sequence[str] | None = None,
        types: Sequence[str] | None = None,
    ) -> None:
        source, own_names = open_table(values)
        self.n_rows, self.n_features = source.shape
        require_size(self.n_rows, self.n_features)
        if not self.n_features:
            raise ValueError(
                f"X has 0 feature(s) (shape={source.shape}) while a minimum of 1 is required."
            )
        if missing is not None and not isinstance(missing, Real):
            raise ValueError(f"missing must be a number, but is {missing!r}.")
        self.missing = None if missing is None or np.isnan(missing) else float(missing)
        self.names = check_names(own_names if names is None else names, self.n_features)
        self.types = self.given_types = check_types(types, self.n_features)
        self.categorical = [i for i, kind in enumerate(self.types or ()) if kind == "c"]
        if isinstance(source, Unread):
            source = source.converted(self.names, set(self.categorical))
        self.source: Source = source
        self.levels: dict[int, list[Category | None]] = {}
        self.times: dict[int, str] = {}
        if isinstance(source, Frame | Stream):
            self._take_kinds(source)
        self.array: Any = source.array if isinstance(source, Dense | Stream) else None
        self.device = arrays.device_of(self.array)
        arrays.settle(self.array)

    def _take_kinds(self, frame: Frame | Stream) -> None:
        for feature, column in enumerate(frame.columns):
            if column.time:
                self.times[feature] = column.time
            if (levels := column.levels) is None:
                continue
            if self.types and self.types[feature] != "c":
                raise ValueError(
                    f"{self.describe(feature)} holds categories, but its type is given as "
                    f'{self.types[feature]!r}. Give it the type "c", or convert it to numbers.'
                )
            if self.missing is not None:
                levels = [None if level == self.missing else level for level in levels]
            self.levels[feature] = levels
        if self.levels and self.types is None:
            self.types = ["c" if i in self.levels else "q" for i in range(self.n_features)]
            self.categorical = list(self.levels)

    @property
    def schema(self) -> Schema:
        absent_is_missing = isinstance(self.source, Sparse) and self.source.absent_is_missing
        kinds = set(self.categorical), self.times
        return Schema(self.n_features, self.names, *kinds, absent_is_missing, self.is_empty)

    def describe(self, feature: int) -> str:
        return f"Feature {self.names[feature] if self.names else feature!r}"

    def described(self, names: Sequence[str] | None, types: Sequence[str] | None) -> "Table":
        """The same values, not copied, under other names and types."""
        return Table(self.source, self.missing, names, types)

    def take(self, rows: Rows) -> "Table":
        """A copy of these rows."""
        return Table(self.source.take(rows), self.missing, self.names, self.types)

    def matched(self, schema: Schema, what: str) -> "Table":
        """This table, called `what`, with just the schema's features, in their order."""
        source, names, types = self.source, self.names, self.types
        is_other_width = self.n_features != schema.n_features and not names
        if isinstance(source, Sparse) and source.is_open_ended and is_other_width:
            source, types = source.resized(schema.n_features), None
        if positions := schema.positions(names, source.shape[1], what):
            source, names = source.select(positions), schema.names
            types = types and [types[place] for place in positions]
        if isinstance(source, Sparse) and schema.absent_is_missing:
            source = replace(source, absent_is_missing=True)
        table = self if source is self.source else Table(source, self.missing, names, types)
        if schema.times is not None and table.times != schema.times:
            table._require_times(schema.times, schema.is_idle)
        return table

    def _require_times(self, times: Mapping[int, str], is_idle: Callable[[int], bool]) -> None:
        """Seconds are only how we hold a time. A user's number may be in any unit."""
        for feature in sorted(self.times.keys() | times.keys()):
            other = "categories" if feature in self.levels else "numbers"
            now = f"{self.times[feature]}s" if feature in self.times else other
            then = f"{times[feature]}s" if feature in times else "numbers or categories"
            if now != then and not (self.is_empty(feature) or is_idle(feature)):
                raise ValueError(
                    f"{self.describe(feature)} holds {now}, but in training it held {then}. "
                    "Convert it to the same type."
                )

    def typed_like(self, schema: Schema) -> "Table":
        """For more training, after `matched`: a feature can't be both categorical and numeric."""
        wanted, source = set(schema.categorical), self.source
        for feature in sorted(set(self.categorical) - wanted):
            if self.is_empty(feature):
                continue
            if not schema.is_idle(feature):
                raise ValueError(
                    f"{self.describe(feature)} holds categories, but in training it held numbers. "
                    "Convert it to numbers, or train a new model."
                )
            wanted.add(feature)
        if wanted == set(self.categorical):
            return self
        if isinstance(source, Frame | Stream):
            columns = enumerate(source.columns)
            plain = [each if i in wanted else replace(each, levels=None) for i, each in columns]
            source = replace(source, columns=plain)
        types = ["c" if i in wanted else "q" for i in range(self.n_features)]
        return Table(source, self.missing, self.names, types)

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.source, Sparse)

    @property
    def absent(self) -> float:
        """What an entry that `compressed_rows` lacks stands for."""
        is_missing = isinstance(self.source, Sparse) and self.source.absent_is_missing
        return np.nan if is_missing or self.missing == 0 else 0.0

    def compressed_rows(self) -> Any:
        """As a SciPy matrix, in which `missing` may still stand for NaN."""
        if isinstance(self.source, Sparse):
            return self.source.by_row
        from scipy import sparse

        chunks = self.chunks(max(1, CHUNK_CELLS // self.n_features))
        parts = [sparse.csr_array(arrays.to_host(chunk)) for _, chunk in chunks]
        return sparse.vstack(parts, "csr") if parts else sparse.csr_array((0, self.n_features))

    def with_absent_zeros(self) -> frozenset[int]:
        """The features of a sparse matrix that have absent entries, if those are read as 0."""
        source = self.source
        if not isinstance(source, Sparse) or source.absent_is_missing or self.missing == 0:
            return frozenset()
        stored = np.zeros(self.n_features, np.int64)
        np.add.at(stored, source.by_row.indices, 1)  # where bincount would copy the indices
        return frozenset(np.flatnonzero(stored < self.n_rows).tolist())

    def is_empty(self, feature: int) -> bool:
        """A column of nulls suits any feature."""
        if isinstance(self.source, Stream):
            return not self.source.is_filled[feature]
        return bool(np.isnan(self.columns(slice(feature, feature + 1), slice(None))).all())

    def parts(self) -> Iterator[tuple[int, "Table"]]:
        """Yields (first row, a table in memory with levels of its own). Each call is a pass."""
        if not isinstance(self.source, Stream):
            yield 0, self
            return
        for first_row, batch in self.source.numbered():
            yield first_row, Table(batch, self.missing, self.names, self.types)

    def chunks(self, rows_each: int) -> Iterator[tuple[int, Any]]:
        """Yields (first row, values), on the table's own device."""
        if isinstance(self.source, Stream):
            yield from self.source.chunks(rows_each, self.missing)
            return
        for start in range(0, self.n_rows, rows_each):
            yield (
                start,
                self.source.read(slice(start, start + rows_each), slice(None), self.missing),
            )

    def columns(self, features: slice, rows: Rows) -> NDArray[Any]:
        """A new host array with one row for each of the features."""
        values = self.source.read(rows, features, self.missing).T
        return values if isinstance(self.source, Frame) else arrays.host_copy(values)


def _refuse_shifted(source: Source, schema: Schema) -> None:
    """scikit-learn's reader, left to itself, moves down the indices of a file that has no 0."""
    if not isinstance(source, Sparse) or not source.may_be_shifted:
        return
    is_one_wider = source.shape[1] == schema.n_features + 1
    if is_one_wider and source.by_row.indices.all() and not schema.is_idle(0):
        raise ValueError(
            f"The model splits on feature 0 and has no feature {schema.n_features}, but in this "
            "LIBSVM file it is the other way round. If its index 1 is feature 0, add "
            "&indexing_mode=1 to its name, or on the command line pass --first-index 1. If not, "
            "give 0 there."
        )


def read_like(values: Any, missing: float | None, schema: Schema, what: str = "X") -> Table:
    """The table of the schema's features in `values`. Other columns are not even converted."""
    if isinstance(values, Table):
        _refuse_shifted(values.source, schema)
        return values.matched(schema, what)
    source, own_names = open_table(values)
    names = check_names(own_names, source.shape[1])
    if positions := schema.positions(names, source.shape[1], what):
        source, names = source.select(positions), schema.names
    if isinstance(source, Unread):
        source = source.converted(names, schema.categorical)
    return Table(source, missing, names).matched(schema, what)

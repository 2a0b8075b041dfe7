"""One table from batches of rows, which are read again for each pass and never held together."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from gpuboost.data.categories import require_few
from gpuboost.data.series import Series
from gpuboost.data.sources import Dense, Frame, Sparse, Stream
from gpuboost.data.table import Table, require_size
from gpuboost.forest import Category

_GLANCE_ROWS = 64  # in which most features show a value


def streamed(
    batches: Iterable[Any],
    missing: float | None = None,
    names: Sequence[str] | None = None,
    types: Sequence[str] | None = None,
) -> Table:
    """Makes one pass. `batches` must give the same each time that it is iterated.

    A batch is a Table, or anything that one takes. The first that has rows settles the columns,
    or else the very first. Sparse batches are stacked, as training needs all their entries anyway.
    """
    tables = partial(_tables, batches, missing, types)
    first_pass = tables()
    first = next(first_pass)
    names, types = first.names if names is None else names, first.given_types
    if not first.n_rows:
        return first.described(names, types)
    if isinstance(first.source, Sparse):
        return Table(_stack(chain([first], first_pass)), missing, names, types)
    survey = _Survey(first)
    del first
    for table in first_pass:
        survey.add(table)
    stream = survey.stream(lambda: (table.source for table in tables()))
    return Table(stream, missing, survey.names if names is None else names, types)


def _tables(
    batches: Iterable[Any], missing: float | None, types: Sequence[str] | None
) -> Iterator[Table]:
    """The batches that have rows, with their columns in one order. If none has, the first."""

    def as_table(batch: Any) -> Table:
        return batch if isinstance(batch, Table) else Table(batch, missing, None, types)

    schema, blank, n_rows = None, list[Any](), 0
    for batch in batches:
        if not has_rows(batch):
            blank = blank or [batch]
            continue
        table = as_table(batch)
        schema = schema or replace(table.schema, times=None, is_idle=bool)
        schema = replace(schema, names=schema.names or table.names)
        if table.names and schema.names and table.names != schema.names:
            for name in sorted({*table.names} ^ {*schema.names}):
                raise ValueError(f"Either every batch must have the column {name!r}, or none.")
        if table.n_features != schema.n_features:
            raise ValueError(
                f"A batch has {table.n_features:,} columns, but the first has "
                f"{schema.n_features:,}."
            )
        require_size(n_rows := n_rows + table.n_rows, table.n_features)
        yield table.matched(schema, "A batch")
    if schema is None:
        if not blank:
            raise ValueError("X gave no batches, so it has neither rows nor columns.")
        yield as_table(blank[0])


def has_rows(batch: Any) -> bool:
    if isinstance(batch, Table):
        return batch.n_rows > 0
    if isinstance(batch, list | tuple):
        return bool(batch)
    return getattr(batch, "shape", ())[:1] != (0,)


def _stack(tables: Iterable[Table]) -> Any:
    from scipy import sparse

    def by_row(table: Table) -> Any:
        if isinstance(table.source, Sparse):
            return table.source.by_row.copy()  # the next batch may be written over this one
        if table.levels or table.times:
            raise ValueError("The first batch is sparse, so the others may hold only numbers.")
        return sparse.csr_array(table.columns(slice(None), slice(None)).T)

    return sparse.vstack(list(map(by_row, tables)), "csr")


class _Survey:
    """What each feature holds in all the batches together. A column of nulls suits any other."""

    def __init__(self, first: Table) -> None:
        self._n_rows, self._is_filled = 0, np.zeros(first.n_features, bool)
        self._missing, self.names = first.missing, first.names
        self._kinds: dict[int, str] = {}  # of the features that aren't plain numbers
        self._levels: dict[int, dict[Category | None, None]] = {}
        self._array = None if first.array is None else Dense(first.array).take(slice(0)).array
        self.add(first)

    def add(self, table: Table) -> None:
        self.names = self.names or table.names
        kinds = dict.fromkeys(table.levels, "categories") | table.times
        for feature in sorted(kinds.keys() | self._kinds.keys()):
            if kinds.get(feature) != self._kinds.get(feature):
                self._reconcile(table, feature, kinds.get(feature))
        if isinstance(table.source, Frame):
            for feature in table.levels:
                levels = table.source.columns[feature].levels or ()
                self._levels.setdefault(feature, {}).update(dict.fromkeys(levels))
                require_few(table, feature, len(self._levels[feature]))
        if not self._is_filled.all():
            glance = table.columns(slice(None), slice(_GLANCE_ROWS))
            self._is_filled |= ~np.isnan(glance).all(axis=1)
            for feature in np.flatnonzero(~self._is_filled).tolist():
                self._is_filled[feature] = not table.is_empty(feature)
        self._n_rows += table.n_rows

    def _reconcile(self, table: Table, feature: int, kind: str | None) -> None:
        if table.is_empty(feature) and self._n_rows:
            return
        if self._is_filled[feature]:
            now, then = map(plural, (kind, self._kinds.get(feature)))
            raise ValueError(
                f"{table.describe(feature)} holds {now}, but in earlier rows it holds {then}. "
                "Give it one type in every batch."
            )
        self._kinds.pop(feature, None)
        if kind is not None:
            self._kinds[feature] = kind

    def stream(self, batches: Callable[[], Iterable[Any]]) -> Stream:
        columns = [Series(None)] * len(self._is_filled)
        for feature, kind in self._kinds.items():
            if kind == "categories":
                columns[feature] = Series(None, list(self._levels[feature]))
            else:
                columns[feature] = Series(None, time=kind)
        return Stream(batches, columns, self._n_rows, self._is_filled, self._missing, self._array)


def plural(kind: str | None) -> str:
    return "numbers" if kind is None else kind.removesuffix("s") + "s"

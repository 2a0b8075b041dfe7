"""A table that is too large to hold. It stays on disk, and is read by column or by batch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpuboost.cli.reading.kinds import Kind, kind_of
from gpuboost.cli.reading.parquet import Parquet
from gpuboost.data import parquet, series
from gpuboost.data.frames import Unread
from gpuboost.data.sources import Frame, Stream
from gpuboost.data.spool import Spool, Ticket

_TURN_CELLS = 2**24  # of whole columns that are in memory together, or else one column
_SHARES = 8  # numbers are compact, so a turn may take this share of them; each opens every file


def in_turns(names: Sequence[str], n_rows: int, least: int = 1) -> Iterator[Sequence[str]]:
    step = max(1, least, _TURN_CELLS // max(1, n_rows))
    return (names[start : start + step] for start in range(0, len(names), step))


class Shelf:
    """Columns in a temporary file, each in pieces."""

    def __init__(self) -> None:
        self._spool, self._tickets = Spool(), dict[str, list[Ticket]]()

    def __contains__(self, name: str) -> bool:
        return name in self._tickets

    def add(self, name: str, piece: Any) -> None:
        self._tickets.setdefault(name, []).append(self._spool.put(pa.table([piece], ["piece"])))

    def pieces(self, name: str, places: slice = slice(None)) -> Iterator[Any]:
        return (self._spool.get(ticket)[0] for ticket in self._tickets[name][places])

    def column(self, name: str, places: slice = slice(None)) -> Any:
        return _joined(list(self.pieces(name, places)))


def _joined(columns: Sequence[Any]) -> Any:
    return pa.chunked_array([chunk for each in columns for chunk in each.chunks], columns[0].type)


@dataclass(frozen=True)
class Stored:
    """Has those methods of an Arrow table that `train` needs.

    Parquet's plain numbers stay in their files. All other columns are parsed once, and shelved.
    """

    schema: Any
    n_stored: int
    files: Sequence[Parquet]
    unmarked: Callable[[Any], Any]  # finishes a column from the files
    shelf: Shelf
    rows_each: int  # in a shelved piece
    is_kept: NDArray[np.bool_] | None = None  # for each stored row

    def __len__(self) -> int:
        return self.n_stored if self.is_kept is None else int(np.count_nonzero(self.is_kept))

    @property
    def column_names(self) -> list[str]:
        return list(self.schema.names)

    @property
    def num_columns(self) -> int:
        return len(self.schema)

    def select(self, names: Iterable[str]) -> "Stored":
        return replace(self, schema=pa.schema(map(self.schema.field, names)))

    def drop_columns(self, names: Sequence[str]) -> "Stored":
        return self.select(name for name in self.column_names if name not in names)

    def filter(self, mask: NDArray[np.bool_]) -> "Stored":
        is_kept = np.ones(self.n_stored, bool) if self.is_kept is None else self.is_kept.copy()
        is_kept[is_kept.copy()] = mask
        return replace(self, is_kept=is_kept)

    def __getitem__(self, name: str) -> Any:
        return next(self.select([name]).itercolumns())

    def itercolumns(self) -> Iterator[Any]:
        for names in in_turns(self.column_names, self.n_stored, self.num_columns // _SHARES):
            for column in self._read(names):
                yield column if self.is_kept is None else column.filter(self.is_kept)

    def _read(self, names: Sequence[str]) -> Iterator[Any]:
        plain = [name for name in names if name not in self.shelf]
        parts = [file.plain_table(plain) for file in self.files] if plain else []
        for name in names:
            if name in self.shelf:
                yield self.shelf.column(name)
            else:
                yield self.unmarked(_joined([part[name] for part in parts]))

    def stream(self) -> Stream:
        """For a matrix. Plain numbers are not read for this, and count as filled."""
        columns, is_filled = [], []
        for field in self.schema:
            values = self[field.name] if field.name in self.shelf else pa.chunked_array([[0]])
            if kind_of(field.type) is Kind.CATEGORY:
                values = pa.chunked_array([values.unique()])
            columns.append(replace(series.read(values, field.name, False), values=None))
            is_filled.append(values.null_count < len(values))
        return Stream(self._frames, columns, len(self), np.array(is_filled))

    def _frames(self) -> Iterator[Frame]:
        names, step = self.column_names, self.rows_each
        shelved = {name: self.shelf.pieces(name) for name in names if name in self.shelf}
        plain = [name for name in names if name not in shelved]
        batches = (each for file in self.files for each in file.plain_batches(plain, step))
        parts: Iterator[Any] = parquet.regrouped(batches, step) if plain else repeat(None)
        for start, part in zip(range(0, self.n_stored, step), parts, strict=bool(plain)):
            own = [next(shelved[n]) if n in shelved else self.unmarked(part[n]) for n in names]
            table = pa.table(own, names)
            if self.is_kept is not None:
                table = table.filter(self.is_kept[start : start + step])
            yield Unread(table.columns, len(table)).converted(names, ())
        pa.default_memory_pool().release_unused()  # training follows, and needs the room

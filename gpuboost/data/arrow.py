"""Parquet files and Arrow streams as batches, with some of their columns as labels and weights."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem

from gpuboost.data.iterators import Arguments, Pass
from gpuboost.data.spool import Spool
from gpuboost.params import unknown

HELD_CELLS = 2**23  # a table of no more is read once, and stays in memory
_BATCH_CELLS, _BATCH_ROWS = 2**24, (2**11, 2**17)  # the least rows, however wide, and the most
_READ_BUFFER = 2**16  # for each column; without one, a row group is read whole

Tables = Callable[[], Iterable[Any]]  # each call is a pass
Roles = Mapping[str, Sequence[str]]  # the columns of the label, the weight and so on


def roles_in(fields: Mapping[str, Any]) -> Roles:
    """Those of a matrix's arguments that are names of columns. A list of strings may be a qid."""
    if isinstance(fields.get("group"), str):
        raise ValueError("group lists the queries' sizes. Name the column of queries as qid.")
    return {
        field: [given] if isinstance(given, str) else given
        for field, given in fields.items()
        if isinstance(given, str)
        or (field != "qid" and isinstance(given, list) and given and isinstance(given[0], str))
    }


def with_roles(tables: Tables, roles: Roles) -> Pass:
    named = list(dict.fromkeys(chain(*roles.values())))

    def arguments(table: Any) -> Arguments:
        _require(named, table.column_names)
        fields = {k: np.column_stack([table[name] for name in own]) for k, own in roles.items()}
        return {"data": table.drop_columns(named), **fields}

    return lambda: map(arguments, tables())


def _require(wanted: Iterable[str], names: Sequence[str]) -> None:
    for name in sorted({*wanted} - {*names}):
        raise unknown("column", name, names)


def rows_each(n_columns: int) -> int:
    return int(np.clip(_BATCH_CELLS // max(1, n_columns), *_BATCH_ROWS))


def from_stream(stream: Any) -> Tables:
    """A stream can be read only once, so most of a long one waits on disk."""
    reader = pa.RecordBatchReader.from_stream(stream)
    tables = regrouped(reader, rows_each(len(reader.schema)))
    held, n_cells = [], 0
    for table in tables:
        held.append(_copy(table))
        if (n_cells := n_cells + len(table) * table.num_columns) > HELD_CELLS:
            spool = Spool()
            tickets = [spool.put(each) for each in chain(held, tables)]
            return lambda: map(spool.get, tickets)
    return (held or [reader.schema.empty_table()]).copy


def _copy(table: Any) -> Any:
    """A reader may lend memory that changes later."""
    return pa.table(pa.concat_batches(table.to_batches()))


def regrouped(batches: Iterable[Any], n_rows: int) -> Iterator[Any]:
    """Record batches as tables of that many rows each, and then one of the rest."""
    pieces, room = [], n_rows
    for batch in batches:
        while len(batch):
            piece, batch = batch.slice(0, room), batch.slice(min(room, len(batch)))
            pieces.append(piece)
            if not (room := room - len(piece)):
                yield pa.Table.from_batches(pieces)
                pieces, room = [], n_rows
    if pieces:
        yield pa.Table.from_batches(pieces)


def from_parquet(paths: Any, columns: Sequence[str] | None) -> Tables:
    """Each path is a file, a folder or a glob. `columns` is None for all."""
    listed = paths if isinstance(paths, list | tuple) else [paths]
    files = [file for path in listed for file in _find(os.path.expanduser(path))]
    n_cells = 0
    for path, folders in files:
        with opening(path) as file:
            names = [*file.schema_arrow.names, *folders]
            _require(columns or (), names)
            n_cells += file.metadata.num_rows * len(columns or names)
    tables = partial(_read, files, columns)
    return tables if n_cells > HELD_CELLS else list(tables()).copy


def _find(path: str) -> list[tuple[str, dict[str, Any]]]:
    """The files, each with the columns that folders like year=2024 add."""
    if os.path.isdir(path):
        with _explaining(path):
            folder = ds.dataset(
                os.path.abspath(path), filesystem=LocalFileSystem(), partitioning="hive"
            )
        found, order = {}, folder.schema.names
        for each in folder.get_fragments():
            keys = ds.get_partition_keys(each.partition_expression)
            found[each.path] = {name: keys[name] for name in sorted(keys, key=order.index)}
    else:
        matches = [path] if os.path.exists(path) else glob.glob(path, recursive=True)
        found = {os.path.abspath(each): {} for each in matches if not os.path.isdir(each)}
    if not found:
        raise FileNotFoundError(f"No file matches {path}. Only local files are read.")
    return sorted(found.items())


def _read(files: list[tuple[str, dict[str, Any]]], columns: Sequence[str] | None) -> Iterator[Any]:
    for path, folders in files:
        with opening(path) as file:
            own = columns and [name for name in columns if name in file.schema_arrow.names]
            batches = file.iter_batches(rows_each(len(own or file.schema_arrow)), columns=own)
            for table in map(pa.table, batches) if file.metadata.num_rows else [file.read(own)]:
                for name in (name for name in folders if name not in table.column_names):
                    values = pa.repeat(folders[name], len(table))
                    table = table.append_column(name, values.dictionary_encode())
                yield table.select(columns) if columns else table
    pa.default_memory_pool().release_unused()  # training follows, and needs the room


@contextmanager
def opening(path: str) -> Iterator[Any]:
    options = {"buffer_size": _READ_BUFFER, "pre_buffer": False, "filesystem": LocalFileSystem()}
    with _explaining(path), pq.ParquetFile(path, **options) as file:
        yield file


@contextmanager
def _explaining(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(f"Can't read {path} as Parquet: {cause}.") from None

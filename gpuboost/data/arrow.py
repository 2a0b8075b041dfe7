"""Parquet files and Arrow streams as batches, with some of their columns as labels and weights."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from gpuboost.data import parquet
from gpuboost.data.iterators import Arguments, Pass
from gpuboost.data.spool import Spool, copied
from gpuboost.params import unknown

HELD_CELLS = 2**23  # a table of no more is read once, and stays in memory
_BATCH_CELLS, _BATCH_ROWS = 2**24, (2**11, 2**17)  # the least rows, however wide, and the most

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


def _with_roles(table: Any, roles: Roles) -> Arguments:
    fields = {role: np.column_stack([table[name] for name in own]) for role, own in roles.items()}
    return {"data": table.drop_columns(_named(roles)), **fields}


def _named(roles: Roles) -> list[str]:
    return list(dict.fromkeys(chain(*roles.values())))


def _require(wanted: Iterable[str], names: Sequence[str], where: str) -> None:
    for name in sorted({*wanted} - {*names}):
        raise ValueError(f"In {where}: {unknown('column', name, names)}")


def rows_each(n_columns: int) -> int:
    return int(np.clip(_BATCH_CELLS // max(1, n_columns), *_BATCH_ROWS))


def from_stream(stream: Any, roles: Roles) -> Pass:
    """A stream can be read only once, so a long one waits on disk."""
    reader = pa.RecordBatchReader.from_stream(stream)
    _require(_named(roles), reader.schema.names, "the stream")
    tables = parquet.regrouped(reader, rows_each(len(reader.schema)))
    held, n_cells = [], 0
    for table in tables:
        held.append(copied(table))  # a reader may lend memory that changes later
        if (n_cells := n_cells + len(table) * table.num_columns) > HELD_CELLS:
            spool = Spool()
            tickets = [spool.put(each) for each in chain(held, tables)]
            return lambda: (_with_roles(spool.get(ticket), roles) for ticket in tickets)
    return [_with_roles(table, roles) for table in held or [reader.schema.empty_table()]].copy


def from_parquet(paths: Any, features: Sequence[str] | None, roles: Roles) -> Pass:
    """Each path is a file, a folder or a glob. `features` is None for all that have no role."""
    for name in {*_named(roles)}.intersection(features or ()):
        raise ValueError(f"Column {name!r} is both a feature and a label, weight or the like.")
    listed = paths if isinstance(paths, list | tuple) else [paths]
    files, n_cells = [], 0
    for path, folders in chain.from_iterable(map(parquet.find, listed)):
        with parquet.opening(path) as file:
            present = [*file.schema_arrow.names, *folders]
            columns = list(dict.fromkeys([*(features or present), *_named(roles)]))
            n_cells += file.metadata.num_rows * len(columns)
        _require(columns, present, path)
        files.append((path, folders, columns))
    new_pass = partial(_read, files, roles)
    return new_pass if n_cells > HELD_CELLS else list(new_pass()).copy


def _read(files: list[tuple[str, parquet.Folders, list[str]]], roles: Roles) -> Iterator[Arguments]:
    for path, folders, columns in files:
        with parquet.opening(path) as file:
            stored = set(file.schema_arrow.names)
            own = [name for name in columns if name in stored]
            batches = parquet.batches(file, own, rows_each(len(own)))
            for table in map(pa.table, batches) if file.metadata.num_rows else [file.read(own)]:
                for name in folders.keys() - stored:
                    table = table.append_column(name, pa.repeat(folders[name], len(table)))
                yield _with_roles(table.select(columns), roles) | {"file": path}
    pa.default_memory_pool().release_unused()  # training follows, and needs the room

"""A DuckDB that stays on this machine and writes nothing."""

import functools
import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import duckdb
import pyarrow as pa

_BATCH_CELLS = 2**22


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    closed = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**closed, "temp_directory": ""})


def connect() -> duckdb.DuckDBPyConnection:
    """A connection for one query at a time."""
    connection = _database().cursor()
    return connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")


def literal(value: Any) -> str:
    """The only way by which a user's text enters a query."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{literal(key)}: {literal(value[key])}" for key in value) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    return str(value) if isinstance(value, int) else "'" + value.replace("'", "''") + "'"


def call(function: str, path: str, **options: Any) -> str:
    """A table function on one file. Its absolute path is neither a pattern nor an address."""
    named = "".join(f", {name} = {literal(value)}" for name, value in options.items())
    return f"{function}({literal(glob.escape(os.path.abspath(path)))}{named})"


def tables(scan: str, places: Sequence[int], whole: bool) -> Iterator[Any]:
    """These columns' rows in order, as one Arrow table or as several of bounded size."""
    items = ", ".join(f"#{place + 1} AS p{position}" for position, place in enumerate(places))
    n_rows = max(2048, min(2**18, _BATCH_CELLS // len(places)))
    with connect() as connection:
        rows = connection.sql(f"SELECT {items} FROM {scan}")
        if whole:
            yield rows.to_arrow_table(2**14)  # chunks that fit a cache
            return
        reader = rows.to_arrow_reader(n_rows)
        yield reader.schema.empty_table()
        for batch in reader:
            yield pa.Table.from_batches([batch])

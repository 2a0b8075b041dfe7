"""A Parquet file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from gpuboost.cli.reading import sql
from gpuboost.data import parquet
from gpuboost.data.frames import is_row_label


class Parquet:
    """Has `names`, with None for a column that is left out, and `notes` on its layout."""

    def __init__(self, path: str) -> None:
        self.path, self.notes = path, list[str]()
        # DuckDB renames columns that differ only in case, and takes durations for integers.
        with self._explaining(), open(path, "rb") as file:
            self._stamp, found = self._current_stamp(), pq.ParquetFile(file)
            self._schema, self.n_rows = found.schema_arrow, int(found.metadata.num_rows)
        self.names: list[str | None] = [
            None if is_row_label(name) else name for name in self._schema.names
        ]

    @property
    def n_cells(self) -> int:
        return self.n_rows * len(self.names)

    def tables(self, places: Sequence[int], whole: bool) -> Iterator[Any]:
        scan = sql.call("read_parquet", self.path, hive_partitioning=False)
        types = [self._schema.field(place).type for place in places]
        with self._explaining():
            for table in sql.tables(scan, places, whole):
                pairs = zip(table.columns, types, strict=True)
                columns = [
                    c.cast(dtype) if pa.types.is_duration(dtype) else c for c, dtype in pairs
                ]
                yield pa.table(columns, table.column_names)

    def plain_type(self, name: str) -> Any:
        """The column's type, if that is a number which DuckDB would leave as it is. Else None."""
        if (place := self._schema.get_field_index(name)) < 0:
            return None
        dtype = self._schema.field(place).type
        is_float = pa.types.is_float32(dtype) or pa.types.is_float64(dtype)
        return dtype if is_float or pa.types.is_integer(dtype) else None

    def plain_table(self, names: Sequence[str]) -> Any:
        with self._reopening() as file:
            return file.read(names)

    def plain_batches(self, names: Sequence[str], n_rows: int) -> Iterator[Any]:
        """Arrow's reader takes half the time and memory of DuckDB's."""
        schema = pa.schema({name: self.plain_type(name) for name in names})
        with self._reopening() as file:
            for batch in parquet.batches(file, names, n_rows):
                yield pa.record_batch(batch.select(names).columns, schema=schema)

    @contextmanager
    def _reopening(self) -> Iterator[Any]:
        with parquet.opening(os.path.abspath(self.path)) as file:
            self._require_unchanged()
            yield file
            self._require_unchanged()

    def _require_unchanged(self) -> None:
        if self._current_stamp() != self._stamp:
            raise ValueError(
                f"{self.path} has changed since the command started. A large table is read "
                "several times, so it must stay as it is."
            )

    def _current_stamp(self) -> tuple[int, int]:
        found = os.stat(self.path)
        return found.st_size, found.st_mtime_ns

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(f"Can't read {self.path} as Parquet: {cause}") from None

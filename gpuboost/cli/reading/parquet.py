"""A Parquet file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from gpuboost.cli.reading import sql
from gpuboost.data.frames import is_row_label


class Parquet:
    """Has `names`, with None for a column that is left out, and `notes` on its layout."""

    def __init__(self, path: str) -> None:
        self.path, self.notes = path, list[str]()
        # DuckDB renames columns that differ only in case, and takes durations for integers.
        with self._explaining(), open(path, "rb") as file:
            self._schema = pq.read_schema(file)
        self.names: list[str | None] = [
            None if is_row_label(name) else name for name in self._schema.names
        ]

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

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(f"Can't read {self.path} as Parquet: {cause}") from None

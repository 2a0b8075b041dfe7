"""Writes tables, one after another, as one CSV, TSV or Parquet file."""

import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from gpuboost import files
from gpuboost.cli.output import harmless
from gpuboost.inspection.words import counted

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
_PARQUET = (".parquet", ".pq")
_CODECS = {".gz": "gzip", ".zst": "zstd"}

# A spreadsheet runs what starts with one of these signs. A number or a plain word can do no harm.
_SIGNED = r"^\s*[=+@-]"
_PLAIN = r"^\s*(=|[+@-][\pL\pN_., ]*|[+-][0-9.]+[eE][+-][0-9]+)$"


class Writer:
    """The file's name decides the format. `verbatim` leaves formulas in a text file as they are."""

    def __init__(self, path: str, verbatim: bool = False) -> None:
        name = Path(path.lower())
        self._codec = _CODECS.get(name.suffix)
        self._suffix = Path(name.stem).suffix if self._codec else name.suffix
        if self._suffix not in _SEPARATORS and (self._codec or self._suffix not in _PARQUET):
            raise ValueError(
                f"Can't tell a format from the name {path}. End it in .parquet, "
                "or in .csv or .tsv, which .gz or .zst may follow."
            )
        self._path, self._verbatim, self._n_formulas = path, verbatim, 0

    def write(self, tables: Iterator[pa.Table]) -> None:
        """There is at least one table, and all have the same columns."""
        first = next(tables)
        with files.replacing(self._path) as file:
            if self._suffix in _PARQUET:
                with parquet.ParquetWriter(file, first.schema, use_dictionary=False) as writer:
                    for table in chain([first], tables):
                        _require_types(table, first.schema)
                        writer.write_table(table)
            else:
                header = pa.table({name: [name] for name in first.column_names})
                for table in chain([header, first], tables):
                    self._write_text(file, table)
        if self._n_formulas:
            warnings.warn(
                f"A spreadsheet would run {counted(self._n_formulas, 'cell')} as a formula, so "
                "each got a leading '. To keep them exact, write Parquet or pass --verbatim.",
                stacklevel=1,
            )

    def _write_text(self, file: BinaryIO, table: pa.Table) -> None:
        separator, needs_quotes, columns = _SEPARATORS[self._suffix], False, []
        for name, column in zip(table.column_names, table.columns, strict=True):
            if not pa.types.is_integer(column.type) and not pa.types.is_floating(column.type):
                column = self._as_text(name, column)
                if file.isatty():
                    column = pa.array(
                        [each and harmless(each) for each in column.to_pylist()], "str"
                    )
                needs_quotes |= bool(_count(column, f'^$|[{separator};"\r\n]'))
            columns.append(column)
        # Arrow quotes all text or none.
        quoting = "needed" if needs_quotes else "none"
        options = csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
        text = pa.BufferOutputStream()
        csv.write_csv(pa.table(columns, table.column_names), text, options)
        content = text.getvalue()
        file.write(pa.Codec(self._codec, 1).compress(content) if self._codec else content)

    def _as_text(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        try:
            text = column.cast(pa.string())
        except pa.ArrowException:
            raise ValueError(
                f"Column {name!r} holds {column.type}, which is not text. Write Parquet instead."
            ) from None
        if self._verbatim or not _count(text, _SIGNED):
            return text
        is_formula = pc.and_not(
            *(pc.match_substring_regex(text, each) for each in (_SIGNED, _PLAIN))
        )
        self._n_formulas += pc.sum(is_formula).as_py()
        return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)


def _require_types(table: pa.Table, schema: pa.Schema) -> None:
    for now, then in zip(table.schema, schema, strict=True):
        if now.type != then.type:
            raise ValueError(
                f"Column {now.name!r} holds {then.type} in one file and {now.type} in another, "
                "but in Parquet it can have only one type. Write CSV instead."
            )


def _count(text: pa.ChunkedArray, pattern: str) -> int:
    return int(pc.sum(pc.match_substring_regex(text, pattern), min_count=0).as_py())

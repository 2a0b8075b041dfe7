"""A CSV or TSV file, as DuckDB's sniffer understands it. Every cell comes as text."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from gpuboost.cli.reading import sql
from gpuboost.cli.reading.cells import MISSING
from gpuboost.cli.reading.options import Options
from gpuboost.inspection.words import counted

_LINE_BYTES = 2**24
_CELL_BYTES = 4  # and compressed, about one
_FIXED = {"quote": '"', "comment": "", "max_line_size": _LINE_BYTES, "buffer_size": _LINE_BYTES}
_SNIFFING = {
    "sample_size": 200,
    "auto_type_candidates": ["DOUBLE"],
    "nullstr": MISSING,
    "strict_mode": False,
}
_CODECS = {".gz": "gzip", ".zst": "zstd"}

_UNTIDY = r"invalid state|Original Line: \s*\nExpected"  # mixed line ends, or a line of spaces
_FAULTS = {  # DuckDB's errors give advice about its own options
    r"Uneven: (.{0,80})": "the line {0!r} doesn't have the table's columns. Correct it.",
    "with quoted new lines": "a quote runs past the end of a line. Close it, or else remove lines "
    "of only spaces and save the file with one kind of line end.",
    r"Line: (\d+)\nOriginal Line: \s*(.{0,80})(?s:.*)Columns: (\d+) Found": "line {0} doesn't "
    "have the table's {2} column(s): {1!r}. Correct it, or give --separator or --skip.",
    r"Line: (\d+)(?s:.*)unterminated quote": "line {0} has a quote that doesn't close its cell.",
    r"not ([\w-]+) encoded": "it is not {0} text. Give its --encoding, or save it as UTF-8.",
    "Maximum line size|support a full read": "a line is over 16 MB, or a quote is left open.",
    "invalid state|Error when sniffing": "it can't be split into rows and cells. Check that it is "
    "text with one kind of line end and closed quotes, or give --separator or --encoding.",
}


class Layout(NamedTuple):
    """The sniffer's answer."""

    separator: str
    escape: str
    skip: int  # lines, blank ones included
    has_header: bool
    names: list[str]  # as DuckDB would rename them


class Delimited:
    """Has `names`, with None for a column that is left out, and `notes` on its layout."""

    def __init__(self, path: str, how: Options, expected: Collection[str]) -> None:
        self.path, self.notes = path, list[str]()
        codec = _CODECS.get(os.path.splitext(path)[1].lower(), "none")
        given = {
            "compression": codec,
            "encoding": how.encoding,
            "sep": "\t" if how.separator in ("tab", r"\t") else how.separator,
            "skip": how.skip,
            "header": how.header,
        }
        self._options = _FIXED | {name: each for name, each in given.items() if each is not None}
        with self._explaining():
            if codec == "zstd":  # DuckDB would take a cut-off file for a shorter one
                with pa.input_stream(path, codec) as stream:
                    while stream.read(2**20):
                        pass
            self.layout = layout = self._settle(how, set(expected))
            (head,) = self._rows(range(len(layout.names)), True, "LIMIT 30")
        rows = [[(cell or "").strip() for cell in row.values()] for row in head.to_pylist()]
        if not any(map(any, rows)):
            raise ValueError(f"{path} is empty.")

        header = _find_header(rows, layout.has_header, how, set(expected))
        self._n_above = 0 if header is None else header + 1  # rows of the scan that are no data
        self.names = self._name(rows, header, how.listed_names)
        self._refuse_doubts(rows, header, how, expected)
        if layout.separator != "," and len(self.names) > 1:
            self.notes.append(f"separator {layout.separator!r}")
        if n_skipped := layout.skip + (header or 0):
            self.notes.append(f"skipped {counted(n_skipped, 'line')} at the top")

    @property
    def n_cells(self) -> int:
        """A guess from the file's size."""
        is_packed = self._options["compression"] != "none"
        return os.path.getsize(self.path) // (1 if is_packed else _CELL_BYTES)

    def tables(self, places: Sequence[int], whole: bool) -> Iterator[Any]:
        with self._explaining():
            yield from _after(self._n_above, self._rows(places, whole))

    def _rows(self, places: Sequence[int], whole: bool, limit: str = "") -> Iterator[Any]:
        n_rows, width = 0, len(self.layout.names)
        try:
            for table in sql.tables(f"{self._scan(width)} {limit}", places, whole):
                n_rows += len(table)
                yield table
        except (duckdb.Error, OSError) as error:
            if width == 1 or not re.search(_UNTIDY, str(error)):
                raise
            yield from _after(n_rows, sql.tables(f"{self._lenient(width)} {limit}", places, whole))

    def _settle(self, how: Options, expected: set[str]) -> Layout:
        """Rows of unequal width make the sniffer find one column, or skip to the widest rows.

        Then it is asked again, to ignore such rows. The scan is strict, and names the first.
        """
        start = {}
        with suppress(duckdb.InvalidInputException):
            found = self._sniff()
            if len(found.names) > 1 and (found.has_header or found.skip == (how.skip or 0)):
                return found
            if found.skip and how.skip is None:
                titled = self._sniff(header=True)
                if titled.has_header and expected.intersection(titled.names):
                    return titled  # its names look like values, as years do
                start = {"skip": found.skip - 1}  # the last line skipped may be the header
        found = self._sniff(ignore_errors=True, **start)
        # Only a header shows that the lines above it are no data.
        return found if found.has_header else found._replace(skip=how.skip or 0)

    def _sniff(self, **options: Any) -> Layout:
        sniff = sql.call("sniff_csv", self.path, **(_SNIFFING | options | self._options))
        fields = "Delimiter, Escape, SkipRows, HasHeader, [c.name FOR c IN Columns]"
        return Layout(*sql.connect().sql(f"SELECT {fields} FROM {sniff}").fetchall()[0])

    def _scan(self, width: int, **others: Any) -> str:
        """The header is read as a row, since DuckDB would rename `A` beside `a`."""
        found = {
            "sep": self.layout.separator,
            "escape": "\\" if self.layout.escape == "\\" else '"',
            "skip": self.layout.skip,
            "columns": {f"c{place}": "VARCHAR" for place in range(width)},
        }
        options = self._options | found | {"header": False, "auto_detect": False}
        return sql.call("read_csv", self.path, **options, **others, hive_partitioning=False)

    def _lenient(self, width: int) -> str:
        """Here DuckDB checks no row's width. Nulls show it: only padding is null."""
        scan = self._scan(width + 1, strict_mode=False, null_padding=True, nullstr="\n")
        cells = [sql.literal(self.layout.separator), *(f"c{place}" for place in range(width + 1))]
        return f"""(SELECT nullif(COLUMNS(*), '') FROM {scan} WHERE CASE
            WHEN c{width - 1} IS NOT NULL AND c{width} IS NULL THEN true
            WHEN c1 IS NULL AND regexp_full_match(c0, '\\s*') THEN false
            ELSE error('Uneven: ' || concat_ws({", ".join(cells)})) END)"""

    def _name(
        self, rows: list[list[str]], header: int | None, given: list[str] | None
    ) -> list[str | None]:
        names: list[str | None] = [f"column{place}" for place in range(len(self.layout.names))]
        if given is not None:
            if len(given) != len(names):
                raise ValueError(
                    f"--names has {len(given)} names, but {self.path} has {len(names)} columns."
                )
            return list(given)
        if header is None:
            self.notes.append(f"no header, so the columns are {names[0]} to {names[-1]}")
            return names
        for place, (name, *cells) in enumerate(zip(*rows[header:], strict=True)):
            if name:
                names[place] = name
            elif place == 0 or not any(cells):  # the row labels of pandas and R, or a gap
                names[place] = None
                self.notes.append(f"left out column {place + 1}, which has no name")
        return names

    def _refuse_doubts(
        self, rows: list[list[str]], header: int | None, how: Options, expected: Collection[str]
    ) -> None:
        """Where no expected name bears the sniffer out, its mistakes would go unnoticed."""
        first, separator = rows[0], self.layout.separator
        start = f"{self.path} starts with {separator.join(first)[:80]!r}"
        if (
            how.separator is None
            and separator == ","
            and not set(expected) & set(rows[header or 0])
        ):
            for other in ";\t|":  # decimal commas make more cells than the true separator does
                if all(other in "".join(row) for row in rows if any(row)):
                    raise ValueError(
                        f"{start}, so ',' or {other!r} may divide its cells. Give --separator."
                    )
        if how.header is None and not expected and how.names is None:
            is_numbered = len(first) > 2 and first == list(map(str, range(len(first))))  # by pandas
            has_number = any(re.fullmatch(r"-?\d[\d.,]*", cell) for cell in first)
            if is_numbered or (header is not None and has_number):
                raise ValueError(
                    f"{start}, which may be names or values. Give --header or --no-header."
                )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError, UnicodeDecodeError) as error:
            found = ((re.search(key, str(error)), fault) for key, fault in _FAULTS.items())
            known = (fault.format(*match.groups()) for match, fault in found if match)
            cause = next(known, str(error).partition("\n")[0])
            raise ValueError(f"Can't read {self.path}: {cause}") from None


def _after(n_rows: int, tables: Iterator[Any]) -> Iterator[Any]:
    for table in tables:
        yield table.slice(min(n_rows, len(table)))
        n_rows = max(0, n_rows - len(table))


def _find_header(rows: list[list[str]], sniffed: bool, how: Options, names: set[str]) -> int | None:
    """Which row is the header. It is as sniffed, unless a row has the names that are expected.

    Those may look like numbers, or lie below a title that a spreadsheet padded with separators.
    """
    if how.header is False:
        return None
    if how.header is None and how.names is not None:
        return 0 if rows[0] == how.listed_names else None
    for place, row in enumerate(rows):
        if names.intersection(row) and (any(row[1:]) or len(row) == 1):
            return place
        if not sniffed or how.skip is not None or (all(row) and len(row) > 2):
            break
    return 0 if sniffed else None

"""A CSV or TSV file. DuckDB finds its dialect and splits it into cells."""

import csv
import io
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from gpuboost.cli.reading import numbers, sql
from gpuboost.cli.reading.options import Options

_TITLE_LINES = 50  # the most that are skipped without --skip
_HEAD_ROWS = 200
_LINE_BYTES = 2**24
_CODECS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}

_FAULTS = {  # by a phrase of DuckDB's
    "Expected Number of Columns": "{line} has {found} cells, not {width} like the first row{text}. "
    "Mend that line, or give --separator or --skip if the table was misjudged.",
    "unterminated quote": "{line} has a quote that is left open, or closed within a cell{text}.",
    "not utf-8 encoded": "{line} is not UTF-8 text. If it is a CSV or TSV file, give its "
    "--encoding, such as cp1252 or utf-16.",
    "Maximum line size": f"{{line}} is longer than the limit of {_LINE_BYTES >> 20} MB.",
    "invalid state|Error when sniffing": "it can't be split into rows and cells. Check that its "
    "quotes close and its lines all end the same way, or give --separator or --encoding.",
}


class Delimited:
    """Has `names`, with None for a column that is left out, and `notes` on its layout."""

    def __init__(self, path: str, how: Options, expected: Collection[str]) -> None:
        self.path, self.notes = path, list[str]()
        codec = _CODECS.get(os.path.splitext(path)[1].lower())
        self._file, self._dialect = os.path.abspath(path), dict[str, Any]()
        with self._explaining():
            if how.encoding is not None:
                self._recode(codec, how.encoding)
                codec = None
            elif codec == "zstd":  # DuckDB would take a cut-off file for a shorter one
                with pa.input_stream(path, codec) as stream:
                    while stream.read(2**20):
                        pass
            self._dialect = {"compression": codec or "none", "quote": '"', "comment": ""}
            self._dialect["max_line_size"] = _LINE_BYTES
            self._find_table(how, set(expected))

    @property
    def separator(self) -> str:
        return str(self._dialect["sep"])

    def _recode(self, codec: str | None, encoding: str) -> None:
        """DuckDB reads few encodings, so it gets a copy in UTF-8."""
        self._folder = tempfile.TemporaryDirectory(prefix="gpuboost-")
        self._file = os.path.join(self._folder.name, "table")
        with (
            io.TextIOWrapper(pa.input_stream(self.path, codec), encoding) as text,
            open(self._file, "w", encoding="utf-8") as copy,
        ):
            shutil.copyfileobj(text, copy)

    def _find_table(self, how: Options, expected: set[str]) -> None:
        if how.separator is not None:
            self._dialect["sep"] = "\t" if how.separator in ("tab", r"\t") else how.separator
        # Without padding, one long row makes the sniffer skip all rows above it.
        sniff = sql.call(
            "sniff_csv",
            self._file,
            **self._dialect,
            **({} if how.skip is None else {"skip": how.skip}),
            null_padding=True,
            strict_mode=False,
            sample_size=2048,
            auto_type_candidates=["DOUBLE", "DATE"],
        )
        query = f"SELECT Delimiter, Escape, HasHeader, len(Columns) FROM {sniff}"
        [(separator, escape, sniffed_header, self._width)] = sql.connect().sql(query).fetchall()
        self._dialect |= {"sep": separator, "escape": "\\" if escape == "\\" else '"'}

        skip = how.skip or 0
        rows = self._rows(skip, _TITLE_LINES)
        if not any(map(any, rows)):
            raise ValueError(f"{self.path} is empty.")
        given = None if how.names is None else [n.strip() for n in next(csv.reader([how.names]))]
        titles = 0 if how.skip is not None else _count_titles(rows, expected)
        if (has_header := how.header) is None and given is not None:
            has_header = rows[titles] == given
        elif has_header is None:
            has_header = _names_columns(rows[titles], expected, sniffed_header)
        titles *= has_header  # only a header shows that what is above it is no data
        first, body = rows[titles], rows[titles + has_header :]
        if has_header:
            # DuckDB skips by lines, blank ones included, so it takes a search to pass the header.
            skips = range(skip + titles + 1, skip + 4 * _TITLE_LINES)
            skip = next((n for n in skips if self._rows(n, 3) == body[:3]), -1)
            if skip < 0:
                raise ValueError(f"The rows of {self.path} start too far down. Give --skip.")
        elif how.separator is None and separator == ",":
            self._require_one_separator(body)

        # Columns of nothing at the right come from a separator at the end of each line.
        used = (place + 1 for row in (first, *body) for place, cell in enumerate(row) if cell)
        self._width = len(first)
        if has_header:
            self._width = min(self._width, max(used))
        self._dialect["skip"] = skip
        self.names = self._name(first if has_header else None, given, body)
        if separator != "," and self._width > 1:
            self.notes.append(f"separator {separator!r}")
        if titles:
            self.notes.append(f"skipped the title {' '.join(rows[0]).strip()[:40]!r}")

    def _rows(self, skip: int, count: int) -> list[list[str]]:
        """The first rows, each with just the cells that it has."""
        scan = self._scan(
            skip=skip, null_padding=True, nullstr="\n", parallel=False, strict_mode=False
        )
        rows = sql.connect().sql(f"FROM {scan} LIMIT {count}").fetchall()
        return [[cell.strip() for cell in row if cell is not None] for row in rows]

    def _require_one_separator(self, rows: list[list[str]]) -> None:
        for other in ";\t":
            if len(counts := {"".join(row).count(other) for row in rows}) == 1 and 0 not in counts:
                raise ValueError(
                    f"The cells of {self.path} could be divided by ',' or by {other!r}, as in "
                    f"{','.join(rows[0])[:60]!r}. Say which with --separator."
                )

    def _name(
        self, header: list[str] | None, given: list[str] | None, body: list[list[str]]
    ) -> list[str | None]:
        if given is not None:
            if len(given) != self._width:
                raise ValueError(
                    f"--names has {len(given)} names, but {self.path} has {self._width} columns."
                )
            return list(given)
        names: list[str | None] = [f"column{place}" for place in range(self._width)]
        if header is None:
            self.notes.append(f"no header, so the columns are {names[0]} to {names[-1]}")
            return names
        for place, name in enumerate(header[: self._width]):
            if name:
                names[place] = name
            elif place == 0 or not any(any(row[place : place + 1]) for row in body):
                names[place] = None  # the row labels that pandas and R write, or a gap
                self.notes.append(f"left out column {place + 1}, which has no name")
        return names

    def _scan(self, types: Mapping[str, str] = {}, **options: Any) -> str:
        columns = {f"c{place}": "VARCHAR" for place in range(self._width)} | dict(types)
        options = {"columns": columns, "header": False, **self._dialect, **options}
        return sql.call(
            "read_csv", self._file, auto_detect=False, hive_partitioning=False, **options
        )

    def head(self, places: Sequence[int]) -> Any:
        """The first rows of these columns, as text."""
        with self._explaining():
            [table] = sql.tables(f"{self._select(places, {}, [])} LIMIT {_HEAD_ROWS}", whole=True)
        return table

    def tables(
        self, places: Sequence[int], whole: bool, marks: Mapping[int, str], missing: list[str]
    ) -> Iterator[Any]:
        """These columns as text, but for those that `marks` gives a decimal mark, by position.

        Those are float64, or duckdb.ConversionException is raised.
        """
        with self._explaining():
            yield from sql.tables(self._select(places, marks, missing), whole)

    def _select(self, places: Sequence[int], marks: Mapping[int, str], missing: list[str]) -> str:
        items = []
        for position, place in enumerate(places):
            item = f"c{place}"
            if position in marks:
                digits = item if marks[position] == "." else f"translate({item}, ',.', '.,')"
                item = (
                    f"coalesce(TRY_CAST({digits} AS DOUBLE), CASE WHEN NOT list_contains("
                    f"{sql.literal(missing)}, trim({item})) THEN CAST({digits} AS DOUBLE) END)"
                )
            items.append(f"{item} AS p{position}")
        return f"SELECT {', '.join(items)} FROM {self._scan()}"

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError, UnicodeError) as error:
            text = str(error)
            if text.startswith("Conversion Error"):
                raise duckdb.ConversionException(text) from None
            raise ValueError(f"Can't read {self.path}: {_explain(text)}") from None


def _explain(error: str) -> str:
    """Our words for one of DuckDB's errors, whose advice is about its own options."""

    def find(pattern: str) -> str:
        return match[1] if (match := re.search(pattern, error)) else ""

    line, text = find(r"on Line: (\d+)"), find(r"Original Line: [\r\n]*(.*)").strip()
    facts = {
        "line": f"line {line}" if line else "it",
        "text": f": {text[:80]!r}" if text else "",
        "width": find(r"Columns: (\d+)"),
        "found": find(r"Found: (\d+)"),
    }
    known = (fault.format(**facts) for key, fault in _FAULTS.items() if re.search(key, error))
    return next(known, error.partition("\n")[0])


def _count_titles(rows: list[list[str]], expected: set[str]) -> int:
    """How many rows lie above the header. They are far emptier, or lack the names that it has."""
    filled = [1 + sum(map(bool, row[1:])) for row in rows]  # a header's first cell may be empty
    most = max(filled)
    for place, row in enumerate(rows[: filled.index(most) + 1]):
        if filled[place] > 1 and not expected.isdisjoint(row):
            return place
    return next(p for p, row in enumerate(rows) if any(row) and 2 * filled[p] > most)


def _names_columns(row: list[str], expected: set[str], sniffed: bool) -> bool:
    """Whether a row is the header. The names that the user expects say more than types do."""
    found = expected.intersection(row)
    if len(found) > 1 or any(not re.fullmatch(numbers.PLAIN, name) for name in found):
        return True
    if expected & {f"column{place}" for place in range(len(row))}:
        return False
    return sniffed or not any(re.match(r"\W*\d", cell) for cell in row)

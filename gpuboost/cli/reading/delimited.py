"""A CSV or TSV file. DuckDB finds its dialect and splits it into cells."""

import csv
import io
import os
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from gpuboost.cli.reading import numbers, sql
from gpuboost.cli.reading.cells import markers
from gpuboost.cli.reading.options import Options

_HEAD_ROWS = 200  # among which the header must be, unless --skip says otherwise
_LINE_BYTES = 2**24
_DIALECT = {"quote": '"', "comment": "", "max_line_size": _LINE_BYTES, "buffer_size": _LINE_BYTES}
_CODECS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}

_UNTIDY = r"invalid state|Original Line: \s*\nExpected Number"  # mixed line ends; only spaces
_FAULTS = {  # by a phrase of DuckDB's
    "Expected Number of Columns": "{line} has {found} cell(s), but the table has {width} columns"
    "{text}. Correct that line, or give --separator or --skip.",
    "unterminated quote": "{line} has a quote that is left open, or closed within a cell{text}.",
    "not utf-8 encoded|'utf-8' codec": "{line} is not UTF-8 text. If it is a CSV or TSV file, "
    "give its --encoding, such as cp1252 or utf-16.",
    "Maximum line size": f"{{line}} is longer than the limit of {_LINE_BYTES >> 20} MB.",
    "invalid state|Error when sniffing": "it can't be split into rows and cells. Check that its "
    "quotes close, or give --separator or --encoding.",
}


class Delimited:
    """Has `names`, with None for a column that is left out, and `notes` on its layout."""

    def __init__(self, path: str, how: Options, expected: Collection[str]) -> None:
        self.path, self.notes = path, list[str]()
        self._codec = codec = _CODECS.get(os.path.splitext(path)[1].lower())
        self._file = os.path.abspath(path)
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._dialect: dict[str, Any] = {"compression": codec or "none", **_DIALECT}
        self._missing = markers(how, among_numbers=True)
        with self._explaining():
            if how.encoding is not None:
                self._use_copy(how.encoding)
            elif self._mixes_line_ends((how.skip or 0) + 20 * _HEAD_ROWS):
                self._use_copy("utf-8")
            elif codec == "zstd":  # DuckDB would take a cut-off file for a shorter one
                with pa.input_stream(path, codec) as stream:
                    while stream.read(2**20):
                        pass
            self._find_table(how, set(expected))

    def _open(self, encoding: str) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self.path, self._codec), encoding)

    def _mixes_line_ends(self, n_lines: int) -> bool:
        """The sniffer refuses such lines, and a scan skips too many of them."""
        with self._open("latin-1") as text:
            for _ in range(n_lines):
                if not text.readline(_LINE_BYTES):
                    break
            return isinstance(text.newlines, tuple)

    def _use_copy(self, encoding: str) -> None:
        """Turns to a copy that DuckDB takes: UTF-8, with one line end, and blank lines empty."""
        self._folder = tempfile.TemporaryDirectory(prefix="gpuboost-")
        self._file = os.path.join(self._folder.name, "table")
        self._dialect["compression"] = "none"
        with self._open(encoding) as lines, open(self._file, "w", encoding="utf-8") as copy:
            copy.writelines("\n" if line.strip(" ") in ("\n", "") else line for line in lines)

    def _sniff(self, separator: str | None, skip: int) -> list[list[str]]:
        """Settles the dialect, and gives the first rows."""
        given = {} if separator is None else {"sep": separator}
        sniff = sql.call(
            "sniff_csv",
            self._file,
            **(self._dialect | given),
            **({"skip": skip} if skip else {}),
            null_padding=True,  # or one long row would make it skip all rows above
            sample_size=_HEAD_ROWS,
            all_varchar=True,
        )
        query = f"SELECT Delimiter, Escape, len(Columns) FROM {sniff}"
        [(self.separator, escape, self._width)] = sql.connect().sql(query).fetchall()
        self._escape = "\\" if escape == "\\" else '"'
        return self._rows(skip, _HEAD_ROWS)

    def _find_table(self, how: Options, expected: set[str]) -> None:
        skip, rival = how.skip or 0, None
        separator = "\t" if how.separator in ("tab", r"\t") else how.separator
        rows = self._sniff(separator, skip)
        if not any(map(any, rows)):
            raise ValueError(f"{self.path} is empty.")
        if separator is None and all(map(expected.isdisjoint, rows)):
            # The sniffer takes what gives the most cells, which decimal commas often do.
            rival = _rival_separator(rows, self.separator)
        if rival is not None:
            doubt = f"{self.separator!r} or by {rival!r}"
            rows = self._sniff(rival, skip)

        given = None if how.names is None else [n.strip() for n in next(csv.reader([how.names]))]
        titles = 0 if how.skip is not None else _count_titles(rows, expected)
        if (has_header := how.header) is None and given is not None:
            has_header = rows[titles] == given
        elif has_header is None:
            has_header = _names_columns(rows[titles], expected)
        titles *= has_header  # only a header shows that what is above it is no data
        first, body = rows[titles], rows[titles + has_header :]
        if has_header:
            # DuckDB skips by lines, blank ones included, so it takes a search to pass the header.
            skips = range(skip + titles + 1, skip + 2 * _HEAD_ROWS)
            start = [row[:8] for row in body[:3]]
            skip = next((n for n in skips if self._rows(n, 3, 8) == start), -1)
            if skip < 0:
                raise ValueError(f"The rows of {self.path} start too far down. Give --skip.")
        elif rival is not None:
            raise ValueError(
                f"The cells of {self.path} may be divided by {doubt}. Give --separator."
            )

        # Columns of nothing at the right come from a separator at the end of each line.
        used = (place + 1 for row in (first, *body) for place, cell in enumerate(row) if cell)
        self._width = len(first)
        if has_header:
            self._width = min(self._width, max(used))
        self._dialect["skip"], self._head = skip, body
        self.names = self._name(first if has_header else None, given, body)
        if self.separator != "," and self._width > 1:
            self.notes.append(f"separator {self.separator!r}")
        if titles:
            self.notes.append(f"skipped the title {' '.join(rows[0]).strip()[:40]!r}")

    def _rows(self, skip: int, count: int, width: int | None = None) -> list[list[str]]:
        """The first rows, each with just the cells that it has."""
        scan = self._scan(
            {}, skip=skip, null_padding=True, nullstr="\n", parallel=False, strict_mode=False
        )
        columns = ", ".join(f"c{place}" for place in range(self._width)[:width])
        rows = sql.connect().sql(f"SELECT {columns} FROM {scan} LIMIT {count}").fetchall()
        return [[cell.strip() for cell in row if cell is not None] for row in rows]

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

    def _scan(self, types: dict[str, str], **options: Any) -> str:
        columns = {f"c{place}": "VARCHAR" for place in range(self._width)} | types
        found = {"sep": self.separator, "escape": self._escape, "columns": columns, "header": False}
        options = self._dialect | found | options
        return sql.call(
            "read_csv", self._file, auto_detect=False, hive_partitioning=False, **options
        )

    def head(self, place: int) -> list[str]:
        """The first cells of a column."""
        return [row[place] if place < len(row) else "" for row in self._head]

    def tables(self, places: Sequence[int], whole: bool, marks: Mapping[int, str]) -> Iterator[Any]:
        """These columns as text, or as float64 where `marks` has a decimal mark for the position.

        From a table in which one of those has more than bare numbers, all come as text.
        """
        cells = {cell for position in marks for cell in self.head(places[position])}
        missing = [] if cells.isdisjoint(self._missing[1:]) else self._missing
        n_done = 0
        with self._explaining():
            while True:  # each way of reading is slower than the last, and takes more
                try:
                    n_seen = 0
                    for table in sql.tables(self._select(places, marks, missing), whole):
                        yield table.slice(min(len(table), n_done - n_seen))
                        n_seen += len(table)
                        n_done = max(n_done, n_seen)
                    return
                except (duckdb.Error, OSError) as error:
                    if marks and str(error).startswith("Conversion Error"):
                        marks, missing = {} if missing else marks, self._missing
                    elif self._folder is None and re.search(_UNTIDY, str(error)):
                        self._use_copy("utf-8")
                    else:
                        raise

    def _select(self, places: Sequence[int], marks: Mapping[int, str], missing: list[str]) -> str:
        items, types = [], {}
        for position, place in enumerate(places):
            item = text = f"c{place}"
            if position in marks and not missing and places.count(place) == 1:
                types[text] = "DOUBLE"
            elif position in marks:
                if marks[position] == ",":
                    item = f"replace(replace({text}, '.', '!'), ',', '.')"
                item = f"CAST({item} AS DOUBLE)"
                is_marker = f"list_contains({sql.literal(missing)}, trim({text}))"
                item = f"coalesce(TRY_{item}, CASE WHEN NOT {is_marker} THEN {item} END)"
            items.append(f"{item} AS p{position}")
        mark = {"decimal_separator": ","} if "," in marks.values() else {}
        return f"SELECT {', '.join(items)} FROM {self._scan(types, **mark)}"

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError, UnicodeError) as error:
            raise ValueError(f"Can't read {self.path}: {_explain(str(error))}") from None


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


def _rival_separator(rows: list[list[str]], taken: str) -> str | None:
    """Another separator that is as often in each of the later rows."""
    rows = [row for row in rows[len(rows) // 2 :] if any(row)]
    for other in ";\t" if taken == "," else "," * all(len(row) == 1 for row in rows):
        counts = {"".join(row).count(other) for row in rows}
        if len(counts) == 1 and 0 not in counts:
            return other
    return None


def _count_titles(rows: list[list[str]], expected: set[str]) -> int:
    """How many rows lie above the header. They are far emptier, or lack the names that it has."""
    filled = [1 + sum(map(bool, row[1:])) for row in rows]  # a header's first cell may be empty
    most = max(filled)
    for place, row in enumerate(rows[: filled.index(most) + 1]):
        if filled[place] > 1 and not expected.isdisjoint(row):
            return place
    return next(p for p, row in enumerate(rows) if any(row) and 2 * filled[p] > most)


def _names_columns(row: list[str], expected: set[str]) -> bool:
    """Whether a row is the header. The names that the user expects say more than its looks do."""
    found = expected.intersection(row)
    if len(found) > 1 or any(not re.fullmatch(numbers.PLAIN, name) for name in found):
        return True
    if expected & {f"column{place}" for place in range(len(row))}:
        return False
    if len(row) > 2 and list(filter(None, row)) == list(map(str, range(sum(map(bool, row))))):
        return True  # as pandas names an array's columns
    return not any(re.fullmatch(r"\W*\d[\W\de]*", cell) for cell in row)

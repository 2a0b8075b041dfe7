"""A path or glob as one table."""

import collections
import contextlib
import dataclasses
import difflib
import glob
import itertools
import os
import urllib.parse
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.reading.cells import Cells
from gpuboost.cli.reading.delimited import Delimited
from gpuboost.cli.reading.kinds import Kind, Reading, kind_of
from gpuboost.cli.reading.numbers import without_markers
from gpuboost.cli.reading.options import Options
from gpuboost.cli.reading.parquet import Parquet
from gpuboost.cli.reading.parsing import Parser

Columns = Mapping[str, Reading] | Sequence[tuple[str, Reading]]


class Source:
    """The files that a path or glob matches, in the order of their names."""

    def __init__(self, path: str, how: Options, expected: Collection[str] = ()) -> None:
        """`expected` holds names that must be among the columns. They settle the header."""
        self.paths = _find(path)
        self._files = [_open(each, how, expected) for each in self.paths]
        self._partitions = [_partitions(each, path) for each in self.paths]
        names = [file.names for file in self._files], self._partitions
        found = (name for own in itertools.chain(*names) for name in own if name is not None)
        self.names = list(dict.fromkeys(found))
        self.notes = list(dict.fromkeys(note for file in self._files for note in file.notes))
        self._how = dataclasses.replace(
            how, categorical=self.listed(how.categorical), numeric=self.listed(how.numeric)
        )

    def listed(self, given: Iterable[str] | None) -> list[str]:
        """An option may be repeated, or list columns with commas. A name may have a comma too."""
        lists = ([each] if each in self.names else each.split(",") for each in given or ())
        return list(dict.fromkeys(itertools.chain(*lists)))

    def require(self, names: Iterable[str]) -> None:
        """Raises unless every file has exactly one column of each name."""
        names = list(names)
        for file, partitions in zip(self._files, self._partitions, strict=True):
            counts = collections.Counter(name for name in file.names if name is not None)
            for name in names:
                if counts[name] > 1:
                    raise ValueError(
                        f"{file.path} has {counts[name]} columns named {name!r}. Rename them, "
                        "there or with --header and --names."
                    )
                if not counts[name] and name not in partitions:
                    raise ValueError(_lacks(file, name, [*counts, *partitions]))

    def read(self, columns: Columns) -> Any:
        """These columns as an Arrow table, without the rows in which all of them are empty."""
        names, readings, parser = self._start(columns)
        forced = [*(self._how.categorical or ()), *(self._how.numeric or ())]
        self.require(name for name in forced if name not in self.names)
        marks, whole = self._plain(parser, names, readings)
        indices = range(len(self._files))
        parts = [next(self._scan(index, names, True, marks)) for index in indices]
        if marks and len({part[min(marks)].type for part in parts}) > 1:
            parts = [next(self._scan(index, names, True, {})) for index in indices]

        def locate(row: int) -> str:
            for path, part in zip(self.paths, parts, strict=True):
                if row < len(part[0]):
                    return f"row {row + 1:,} of {path}"
                row -= len(part[0])
            raise IndexError(row)

        joined = [_join(chunks) for chunks in zip(*parts, strict=True)]
        found = self._convert(parser, names, readings, joined, locate)
        for position in (each for each in whole if found[each].type == pa.float64()):
            with contextlib.suppress(pa.ArrowInvalid):
                found[position] = found[position].cast(pa.int64())
        self.notes += [note for note in parser.notes if note not in self.notes]
        return self._without_empty_rows(pa.table(found, names))

    def batches(self, columns: Columns) -> Iterator[Any]:
        """Every row of these columns, in order, as one or more Arrow tables of bounded size."""
        names, readings, parser = self._start(columns)
        marks, _ = self._plain(parser, names, readings)

        def convert(part: list[Any], path: str, start: int) -> Any:
            locate = _locator(path, start)
            return pa.table(self._convert(parser, names, readings, part, locate), names)

        n_batches = 0
        for index, path in enumerate(self.paths):
            start = 0
            for part in self._scan(index, names, False, marks):
                if len(part[0]):
                    yield convert(part, path, start)
                    start, n_batches = start + len(part[0]), n_batches + 1
        if not n_batches:
            yield convert(part, path, 0)

    def _start(self, columns: Columns) -> tuple[list[str], list[Reading], Parser]:
        pairs = list(columns.items() if isinstance(columns, Mapping) else columns)
        forced = dict.fromkeys(self._how.numeric or (), Kind.NUMBER)
        names = [name for name, _ in pairs]
        readings = [forced.get(name) if reading is None else reading for name, reading in pairs]
        self.require(names)
        semicolons = any(isinstance(f, Delimited) and f.separator == ";" for f in self._files)
        return names, readings, Parser(self._how, semicolons)

    def _plain(
        self, parser: Parser, names: list[str], readings: list[Reading]
    ) -> tuple[dict[int, str], list[int]]:
        """The columns that DuckDB can make numbers of as it reads, and those that look whole."""
        file = self._files[0]
        if any(self._partitions) or not all(isinstance(each, Delimited) for each in self._files):
            return {}, []
        assert isinstance(file, Delimited)
        head = [file.head(file.names.index(name)) for name in names]
        plain = parser.plain_columns(head, names, readings)
        return {p: mark for p, (mark, _) in plain.items()}, [p for p in plain if plain[p][1]]

    def _scan(
        self, index: int, names: list[str], whole: bool, marks: Mapping[int, str]
    ) -> Iterator[list[Any]]:
        """One file's columns, as it gives them."""
        file, partitions = self._files[index], self._partitions[index]
        own = {name: place for place, name in enumerate(file.names)}
        places = [own.get(name, 0) for name in names]
        if isinstance(file, Delimited):
            tables = file.tables(places, whole, marks)
        else:
            tables = file.tables(places, whole)
        for table in tables:
            yield [
                column
                if name in own
                else pa.chunked_array([pa.repeat(pa.scalar(partitions[name], "str"), len(table))])
                for name, column in zip(names, table.columns, strict=True)
            ]

    def _convert(
        self,
        parser: Parser,
        names: list[str],
        readings: list[Reading],
        columns: list[Any],
        locate: Callable[[int], str],
    ) -> list[Any]:
        columns, readings = list(columns), list(readings)
        todo = {}
        for position, (name, reading) in enumerate(zip(names, readings, strict=True)):
            is_text = kind_of(columns[position].type) is Kind.CATEGORY
            if reading is None and is_text and self._is_typed(name):
                readings[position] = reading = Kind.CATEGORY
            if not self._is_ready(name, columns[position], reading):
                try:
                    todo[position] = Cells(name, columns[position], self._how, locate)
                except pa.ArrowException:
                    raise ValueError(
                        f"Column {name!r} holds {columns[position].type}, but must hold numbers, "
                        "text, dates or durations."
                    ) from None
        parsed = parser.parse(list(todo.values()), [readings[position] for position in todo])
        for position, column in zip(todo, parsed, strict=True):
            columns[position] = column
        return [
            column if reading is Kind.RAW else without_markers(column, self._how.missing or [])
            for column, reading in zip(columns, readings, strict=True)
        ]

    def _is_ready(self, name: str, column: Any, reading: Reading) -> bool:
        kind = kind_of(column.type)
        if kind is not Kind.CATEGORY:
            is_forced = reading is None and name in (self._how.categorical or ())
            return not is_forced and reading in (None, Kind.RAW, kind)
        return reading is Kind.RAW or (
            reading is kind and self._is_typed(name) and not self._how.missing
        )

    def _is_typed(self, name: str) -> bool:
        """Whether a column's text is known to be text."""
        return all(isinstance(file, Parquet) and name in file.names for file in self._files)

    def _without_empty_rows(self, table: Any) -> Any:
        """Spreadsheets leave rows of nothing but separators."""
        if table.num_columns < 2 or not all(column.null_count for column in table.columns):
            return table
        filled = table.column(0).is_valid()
        for column in table.columns[1:]:
            filled = pc.or_(filled, column.is_valid())
        if not (n_empty := len(table) - pc.sum(filled).as_py()):
            return table
        self.notes.append(f"left out {n_empty:,} empty row{'s' * (n_empty > 1)}")
        return table.filter(filled)


def _find(path: str) -> list[str]:
    if os.path.isdir(path):
        example = os.path.join(path, "**", "*.parquet")
        raise IsADirectoryError(f"{path} is a folder. Give a file, or a glob such as {example!r}.")
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(f"{path} is a pipe or device. Save its content as a file first.")
    found = [path] if os.path.isfile(path) else glob.glob(os.path.expanduser(path), recursive=True)
    if not (files := sorted(set(filter(os.path.isfile, found)))):
        advice = " Only local files are read, so download it first." * ("://" in path)
        raise FileNotFoundError(f"No file matches {path}.{advice}")
    return files


def _open(path: str, how: Options, expected: Collection[str]) -> Delimited | Parquet:
    with open(path, "rb") as file:
        is_parquet = file.read(5) == b"PAR1\x15" or path.lower().endswith(".parquet")
    return Parquet(path) if is_parquet else Delimited(path, how, expected)


def _partitions(path: str, pattern: str) -> dict[str, str | None]:
    """The columns in folder names like year=2024, where a wildcard stands for those."""
    fixed = PurePath(os.path.expanduser(pattern)).parts
    folders = (part for part in PurePath(path).parent.parts if "=" in part and part not in fixed)
    pairs = (map(urllib.parse.unquote, folder.split("=", 1)) for folder in folders)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _locator(path: str, start: int) -> Callable[[int], str]:
    return lambda row: f"row {start + row + 1:,} of {path}"


def _join(parts: Sequence[Any]) -> Any:
    """One column from that of each file. Where their types disagree, it is text."""
    if len({part.type for part in parts}) > 1:
        filled = [part.type for part in parts if part.null_count < len(part)] or [pa.float64()]
        try:
            schemas = [pa.schema({"column": dtype}) for dtype in filled]
            dtype = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            dtype = pa.string()
        parts = [
            part.cast(dtype, safe=False)
            if part.null_count < len(part)
            else pa.chunked_array([pa.nulls(len(part), dtype)])
            for part in parts
        ]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def _lacks(file: Delimited | Parquet, name: str, names: list[str]) -> str:
    lowered = {each.lower(): each for each in names}
    if near := difflib.get_close_matches(name.lower(), lowered, n=1, cutoff=0.75):
        return f"{file.path} has no column {name!r}. Did you mean {lowered[near[0]]!r}?"
    shown = ", ".join(repr(each[:40]) for each in names[:20]) + ", ..." * (len(names) > 20)
    advice = " If those are wrong, give --names, --header, --no-header, --skip or --separator."
    return (
        f"{file.path} has no column {name!r}, only {shown}.{advice * isinstance(file, Delimited)}"
    )

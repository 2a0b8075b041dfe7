"""A path or glob as one table."""

import collections
import dataclasses
import difflib
import functools
import glob
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpuboost.cli.reading.delimited import Delimited
from gpuboost.cli.reading.kinds import Reading
from gpuboost.cli.reading.options import Options
from gpuboost.cli.reading.parquet import Parquet
from gpuboost.cli.reading.parsing import Parser
from gpuboost.cli.reading.stored import Shelf, Stored, in_turns
from gpuboost.data import arrow
from gpuboost.data.parquet import folder_columns
from gpuboost.inspection.words import counted

HELD_CELLS = 2**26  # a table of no more is read into memory, which is quicker

Columns = Mapping[str, Reading] | Sequence[tuple[str, Reading]]


class Source:
    """The files that a path or glob matches, in the order of their names."""

    def __init__(self, path: str, how: Options, expected: Collection[str] = ()) -> None:
        """`expected` holds names that must be among the columns."""
        self.paths = find_files(path)
        self._files = [
            (_open(each, how, expected), folder_columns(each, path)) for each in self.paths
        ]
        found = (name for file, folders in self._files for name in (*file.names, *folders))
        self.names = [name for name in dict.fromkeys(found) if name is not None]
        self.notes = list(dict.fromkeys(note for file, _ in self._files for note in file.notes))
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
        for file, folders in self._files:
            counts = collections.Counter(name for name in file.names if name is not None)
            for name in names:
                if counts[name] > 1:
                    raise ValueError(
                        f"{file.path} has {counts[name]} columns named {name!r}. Rename them, "
                        "there or with --header and --names."
                    )
                if not counts[name] and name not in folders:
                    raise ValueError(_lacks(file, name, [*counts, *folders]))

    def read(self, columns: Columns) -> Any:
        """These columns, without the rows in which all of them are empty.

        The result is an Arrow table, or a `Stored` one if it would be large.
        """
        self.require([*(self._how.categorical or ()), *(self._how.numeric or ())])
        parser = self._parser(columns)
        n_cells = sum(f.n_cells * len(parser.names) // len(f.names) for f, _ in self._files)
        table = self._store(parser) if n_cells > HELD_CELLS else self._hold(parser)
        self.notes += [note for note in parser.notes if note not in self.notes]
        if n_empty := len(table) - int((filled := is_filled(table)).sum()):
            self.notes.append(f"left out {counted(n_empty, 'empty row')}")
            return table.filter(filled)
        return table

    def _hold(self, parser: Parser) -> Any:
        parts = [next(_scan(*each, parser.names, whole=True)) for each in self._files]
        joined = [_join(chunks) for chunks in zip(*parts, strict=True)]
        lengths = {path: len(part[0]) for path, part in zip(self.paths, parts, strict=True)}
        return parser.parse(joined, functools.partial(_locate, lengths, 0))

    def _store(self, parser: Parser) -> Stored:
        """A column's type comes from all its rows, so text is first sorted by column on disk."""
        parquets = [file for file, _ in self._files if isinstance(file, Parquet)]
        types, lengths = {}, {file.path: file.n_rows for file in parquets}
        for name in parser.names if len(parquets) == len(self._files) else ():
            dtype, *others = {file.plain_type(name) for file in parquets}
            if dtype is not None and not others and parser.leaves_alone(name):
                types[name] = dtype
        rest = [name for name in parser.names if name not in types]
        raw, ends, lengths = Shelf(), [0], {path: lengths.get(path, 0) for path in self.paths}
        for file, folders in self._files if rest else ():
            ends.append(ends[-1])
            lengths[file.path] = 0
            for part in _scan(file, folders, rest, whole=False):
                for name, piece in zip(rest, part, strict=True):
                    raw.add(name, piece)
                ends[-1] += 1
                lengths[file.path] += len(part[0])

        def load(name: str) -> Any:
            return _join([raw.column(name, slice(*own)) for own in itertools.pairwise(ends)])

        shelf, n_rows, step = Shelf(), sum(lengths.values()), arrow.rows_each(len(parser.names))
        locate = functools.partial(_locate, lengths, 0)
        for name, column in parser.parse_in_turns(in_turns(rest, n_rows), load, locate):
            types[name] = column.type
            for start in range(0, max(1, n_rows), step):
                shelf.add(name, column.slice(start, step))
        schema = pa.schema({name: types[name] for name in parser.names})
        return Stored(schema, n_rows, parquets, parser.unmarked, shelf, step)

    def batches(self, columns: Columns) -> Iterator[Any]:
        """Every row of these columns, in order, as one or more Arrow tables of bounded size."""
        parser, is_empty = self._parser(columns), True
        for file, folders in self._files:
            start = 0
            for part in _scan(file, folders, parser.names, whole=False):
                if end := len(part[0]) and start + len(part[0]):
                    yield parser.parse(part, functools.partial(_locate, {file.path: end}, start))
                    start, is_empty = end, False
        if is_empty:
            yield parser.parse(part, str)

    def _parser(self, columns: Columns) -> Parser:
        pairs = list(columns.items() if isinstance(columns, Mapping) else columns)
        self.require(name for name, _ in pairs)
        delimited = [file for file, _ in self._files if isinstance(file, Delimited)]
        untyped = self.names if delimited else [name for _, each in self._files for name in each]
        semicolons = any(file.layout.separator == ";" for file in delimited)
        return Parser(pairs, self._how, set(untyped), semicolons)


def is_filled(table: Any) -> NDArray[np.bool_]:
    """False for the rows of bare separators that spreadsheets leave. One column has none."""
    if table.num_columns > 1 and all(column.null_count for column in table.itercolumns()):
        return np.asarray(functools.reduce(pc.or_, map(pc.is_valid, table.itercolumns())), bool)
    return np.ones(len(table), bool)


def find_files(path: str) -> list[str]:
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


def _scan(
    file: Delimited | Parquet, folders: dict[str, str | None], names: list[str], whole: bool
) -> Iterator[list[Any]]:
    """One file's columns, as it gives them."""
    own = {name: place for place, name in enumerate(file.names)}
    for table in file.tables([own.get(name, 0) for name in names], whole):
        yield [
            column
            if name in own
            else pa.chunked_array([pa.repeat(pa.scalar(folders[name], "str"), len(table))])
            for name, column in zip(names, table.columns, strict=True)
        ]


def _locate(lengths: dict[str, int], start: int, row: int) -> str:
    for path, length in lengths.items():
        if start + row < length:
            return f"row {start + row + 1:,} of {path}"
        row -= length
    raise IndexError(row)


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
    if len(names) == 1:
        advice = " If it has more, check that its quotes close, or give --separator."
    return (
        f"{file.path} has no column {name!r}, only {shown}.{advice * isinstance(file, Delimited)}"
    )

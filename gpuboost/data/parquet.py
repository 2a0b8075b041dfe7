"""Finds Parquet files, and reads them in batches with little memory."""

import glob
import os
import re
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import PurePath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem

from gpuboost.data.spool import Spool

_READ_BUFFER = 2**16  # for each column; without one, a row group is read whole
# Arrow holds up to 4 MB of pages for each column that it reads, however short the batches are.
_MOST_COLUMNS, _TURN_COLUMNS = 256, 64

Folders = dict[str, Any]  # the columns that a file's folders add, such as year=2024


def find(given: str | os.PathLike[str]) -> list[tuple[str, Folders]]:
    """The files of a file's name, a folder or a glob, in the order of their names."""
    pattern = os.path.expanduser(given)
    if os.path.isdir(pattern):  # Spark and others leave notes there, like _SUCCESS and .crc
        inside = glob.glob("**", root_dir=pattern, recursive=True)
        found = [os.path.join(pattern, each) for each in inside if "/_" not in f"/{each}"]
    else:
        found = [pattern] if os.path.isfile(pattern) else glob.glob(pattern, recursive=True)
    if not (paths := sorted(set(filter(os.path.isfile, found)))):
        raise FileNotFoundError(f"No file matches {pattern}. Only local files are read.")
    every = [folder_columns(path, pattern) for path in paths]
    names = dict.fromkeys(chain(*every))
    typed = {name: _typed([own.get(name) for own in every]) for name in names}
    return [
        (os.path.abspath(path), {name: typed[name][place] for name in every[place]})
        for place, path in enumerate(paths)
    ]


def folder_columns(path: str, pattern: str) -> dict[str, str | None]:
    """The columns in folder names like year=2024, unless the pattern spells those out."""
    fixed = PurePath(os.path.expanduser(pattern)).parts
    folders = (part for part in PurePath(path).parent.parts if "=" in part and part not in fixed)
    pairs = (map(urllib.parse.unquote, folder.split("=", 1)) for folder in folders)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _typed(texts: list[str | None]) -> Any:
    """Numbers with leading zeros are codes, and stay text."""
    column = pa.array(texts, pa.string())
    if not any(re.match("0[0-9]", text or "") for text in texts):
        for dtype in (pa.float64(), pa.date32()):
            with suppress(pa.ArrowInvalid):
                return column.cast(dtype)
    return column


@contextmanager
def opening(path: str) -> Iterator[Any]:
    options = {"buffer_size": _READ_BUFFER, "pre_buffer": False, "filesystem": LocalFileSystem()}
    with _explaining(path), pq.ParquetFile(path, **options) as file:
        yield file


@contextmanager
def _explaining(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(f"Can't read {path} as Parquet: {cause}.") from None


def batches(file: Any, names: Sequence[str], n_rows: int) -> Iterator[Any]:
    """These columns of an open file, as record batches of up to that many rows."""
    groups = range(file.num_row_groups)
    tallest = max((file.metadata.row_group(group).num_rows for group in groups), default=0)
    if len(names) > _MOST_COLUMNS and tallest > n_rows:
        return chain.from_iterable(_in_turns(file, group, names, n_rows) for group in groups)
    return file.iter_batches(n_rows, columns=names)  # type: ignore[no-any-return]


def _in_turns(file: Any, group: int, names: Sequence[str], n_rows: int) -> Iterator[Any]:
    """Reads a row group a few columns at a time, and lays their pieces side by side on disk."""
    spool, tickets = Spool(), []
    for start in range(0, len(names), _TURN_COLUMNS):
        read = file.iter_batches(n_rows, [group], names[start : start + _TURN_COLUMNS])
        tickets.append(list(map(spool.put, regrouped(read, n_rows))))
    for side_by_side in zip(*tickets, strict=True):
        pieces = list(map(spool.get, side_by_side))
        schema = pa.schema(chain.from_iterable(piece.schema for piece in pieces))
        columns = [column for piece in pieces for column in piece.columns]
        yield from pa.table(columns, schema=schema).to_batches()


def regrouped(batches: Iterable[Any], n_rows: int) -> Iterator[Any]:
    """Record batches as tables of that many rows each, and then one of the rest."""
    pieces, room = [], n_rows
    for batch in batches:
        while len(batch):
            piece, batch = batch.slice(0, room), batch.slice(min(room, len(batch)))
            pieces.append(piece)
            if not (room := room - len(piece)):
                yield pa.Table.from_batches(pieces)
                pieces, room = [], n_rows
    if pieces:
        yield pa.Table.from_batches(pieces)

"""Recognises what a matrix reads in batches: a DataIter, Parquet files or an Arrow stream."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from gpuboost.data.frames import is_iterator
from gpuboost.data.iterators import pass_over, read_batches
from gpuboost.data.schema import Schema
from gpuboost.data.table import Table, read_like

_SUFFIXES = (".parquet", ".parq", ".pq", ".*", "")


def is_stream(data: Any) -> bool:
    return is_iterator(data) or are_paths(data) or _is_arrow_stream(data)


def are_paths(data: Any) -> bool:
    if isinstance(data, list | tuple) and data:
        return all(isinstance(each, str | os.PathLike) and are_paths(each) for each in data)
    return isinstance(data, str | os.PathLike) and _may_be_parquet(data)


def _may_be_parquet(given: str | os.PathLike[str]) -> bool:
    path = os.path.expanduser(given)
    if os.path.splitext(path)[1].lower() in _SUFFIXES or os.path.isdir(path):
        return True
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


def _is_arrow_stream(data: Any) -> bool:
    """Frames and record batches are Arrow streams too, but are in memory already."""
    if not hasattr(type(data), "__arrow_c_stream__") or hasattr(type(data), "__arrow_c_array__"):
        return False
    import narwhals as nw

    return not (nw.dependencies.is_into_dataframe(data) or nw.dependencies.is_into_series(data))


def read_stream(
    data: Any,
    missing: float | None,
    names: Sequence[str] | None,
    types: Sequence[str] | None,
    fields: Mapping[str, Any],
) -> tuple[Table, dict[str, Any]]:
    """Makes the first pass. Returns the table, and `fields` with what its rows hold for them."""
    if is_iterator(data):
        return read_batches(partial(pass_over, data), missing, names, types, fields)
    from gpuboost.data import arrow

    roles = arrow.roles_in(fields)
    if are_paths(data):
        names = None if names is None else list(map(str, names))
        new_pass = arrow.from_parquet(data, names, roles)
    else:
        new_pass = arrow.from_stream(data, roles)
    others = {name: each for name, each in fields.items() if name not in roles}
    return read_batches(new_pass, missing, names, types, others)


def read_or_stream(data: Any, missing: float | None, schema: Schema, what: str = "X") -> Table:
    """As `read_like`, but `data` may be Parquet files, of which only the features are read."""
    if are_paths(data):
        data, _ = read_stream(data, missing, schema.names, None, {})
    return read_like(data, missing, schema, what)

"""XGBoost's DataIter, and the passes over any source of batches with labels."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import arrays
from gpuboost.data.batches import has_rows, streamed
from gpuboost.data.frames import open_table
from gpuboost.data.labels import host_numbers, per_row
from gpuboost.data.row_info import FLOAT_FIELDS
from gpuboost.data.schema import check_types
from gpuboost.data.sources import CHUNK_CELLS, Frame, Sparse
from gpuboost.data.table import Table
from gpuboost.params import CLASS_LIMIT, foreign, unknown

ROW_FIELDS = (*FLOAT_FIELDS, "group", "qid")
_ARGUMENTS = ("data", *ROW_FIELDS, "feature_names", "feature_types", "feature_weights")

Arguments = dict[str, Any]  # those of `input_data` that aren't None, and a Parquet batch's "file"
Checksums = dict[str, Any]  # of one batch, by what each covers
Pass = Callable[[], Iterable[Arguments]]


class DataIter(ABC):
    """Gives a matrix its rows a batch at a time. See docs/streaming.md.

    The matrix goes through the batches several times, and they must be the same each time. The
    arguments are accepted as in XGBoost. No batch is kept, in memory or on disk.
    """

    def __init__(
        self,
        cache_prefix: str | None = None,
        release_data: bool = True,
        *,
        on_host: bool = True,
        min_cache_page_bytes: int | None = None,
    ) -> None:
        self.cache_prefix, self.on_host = cache_prefix, on_host
        self.min_cache_page_bytes = min_cache_page_bytes

    @abstractmethod
    def reset(self) -> None:
        """Goes back to the first batch."""

    @abstractmethod
    def next(self, input_data: Callable[..., None]) -> bool:
        """Calls `input_data(data=..., label=...)` once and returns True, or at the end False.

        `input_data` takes those arguments of `DMatrix` that describe rows and features.
        """


def pass_over(iterator: DataIter) -> Iterator[Arguments]:
    given: list[Arguments] = []

    def input_data(*, data: Any, **others: Any) -> None:
        for name in others.keys() - _ARGUMENTS:
            raise unknown("argument of input_data", name, _ARGUMENTS)
        foreign.refuse("feature_weights", others.get("feature_weights"))
        given.append({"data": data} | {k: each for k, each in others.items() if each is not None})

    iterator.reset()
    while (goes_on := iterator.next(input_data)) or given:
        if not goes_on or len(given) != 1:
            raise ValueError(
                f"{type(iterator).__name__}.next called input_data {len(given)} time(s) and "
                f"returned {goes_on!r}. It must call it once and return True, or else return False."
            )
        yield given.pop()
    iterator.reset()


def read_batches(
    new_pass: Pass,
    missing: float | None,
    names: Sequence[str] | None,
    types: Sequence[str] | None,
    fields: Mapping[str, Any],
) -> tuple[Table, dict[str, Any]]:
    """The streamed table, and `fields` joined by the batches' labels, weights and so on."""
    passes = _Passes(new_pass, missing, types)
    try:
        table = streamed(passes, missing, names)
    except ValueError as error:
        if passes.where is None:
            raise
        raise ValueError(f"In {passes.where}: {error}") from None
    for name in passes.fields:
        if fields.get(name) is not None:
            raise ValueError(f"{name} is given both to the matrix and with its batches.")
    joined = {name: _joined(name, passes.fields.pop(name)) for name in list(passes.fields)}
    return table, {**fields, **joined}


@dataclass
class _Passes:
    """The first pass keeps each batch's fields and checksums. The others must match those."""

    new_pass: Pass
    missing: float | None
    types: Sequence[str] | None

    def __post_init__(self) -> None:
        self.fields: dict[str, list[NDArray[Any]]] = {}
        self.where: str | None = None  # the batch in hand; None while the source is at work
        self._checksums: list[Checksums] | None = None
        self._named_types: dict[str, str] = {}

    def __iter__(self) -> Iterator[Any]:
        expected, found, first_row = self._checksums, list[Checksums](), 0
        for number, batch in enumerate(self.new_pass()):
            if not has_rows(batch["data"]):
                yield batch["data"]
                continue
            self.where = batch.get("file") or f"batch {number} (from row {first_row:,})"
            table = self._table(batch)
            fields = _read_fields(batch, table.n_rows)
            found.append(_checksums(table, fields, "feature_types" in batch))
            if expected is None:
                self._keep(fields, found[-1], found[0])
            elif len(found) > len(expected):
                raise _changed(f"there are now more than {first_row:,} rows")
            else:
                before, now = expected[len(found) - 1], found[-1]
                for name in (name for name in before | now if before.get(name) != now.get(name)):
                    raise _changed(f"{self.where} differs in its {name}")
            yield table
            self.where, first_row = None, first_row + table.n_rows
        if expected is not None and len(found) < len(expected):
            raise _changed(f"they now end after {first_row:,} rows")
        self._checksums = found

    def _table(self, batch: Arguments) -> Table:
        """The matrix's own feature_types go by the first batch's order of columns."""
        source, names = open_table(batch["data"])
        names, types = batch.get("feature_names", names), self.types
        if self._named_types and names is not None:
            types = [self._named_types.get(str(name), "q") for name in names]
        table = Table(source, self.missing, names, batch.get("feature_types", types))
        if types is not None and table.given_types != check_types(types, table.n_features):
            raise ValueError("The matrix is given other feature_types than its batches.")
        if self.types is not None and table.names and not self._named_types:
            self._named_types = dict(zip(table.names, table.given_types or (), strict=True))
        return table

    def _keep(self, fields: dict[str, NDArray[Any]], own: Checksums, first: Checksums) -> None:
        for name in (fields.keys() ^ first.keys()) & {*ROW_FIELDS}:
            raise ValueError(f"Either every batch must have {name}, or none.")
        if own["feature_types"] not in (None, first["feature_types"]):
            raise ValueError("Every batch must have the feature_types of the first.")
        for name, values in fields.items():
            self.fields.setdefault(name, []).append(values.copy())


def _changed(how: str) -> ValueError:
    return ValueError(
        f"The batches are not the same as when the matrix was made: {how}. They are read several "
        "times, so files must stay as they are, and after each reset() an iterator must give the "
        "same batches in the same order. Seed any shuffling or sampling there."
    )


def _read_fields(batch: Arguments, n_rows: int) -> dict[str, NDArray[Any]]:
    """On the host. The matrix checks their values, once it has them all."""
    fields: dict[str, NDArray[Any]] = {}
    if "group" in batch:
        fields["group"] = host_numbers(batch["group"], "group").ravel()
    if "qid" in batch:
        fields["qid"] = arrays.to_host(batch["qid"]).ravel()
        per_row(np.empty(len(fields["qid"]), bool), n_rows, "qid")
    for name in (name for name in FLOAT_FIELDS if name in batch):
        values = host_numbers(batch[name], name)
        if name == "base_margin" and values.ndim == 1 and n_rows and values.size % n_rows == 0:
            values = values.reshape(n_rows, -1)
        if name == "weight" and "qid" in batch and values.shape != (n_rows,):
            queries = np.append(0, fields["qid"][1:] != fields["qid"][:-1]).cumsum()
            values = values[queries] if values.shape == (queries[-1] + 1,) else values
        is_by_group = name == "weight" and "group" in batch and values.ndim == 1
        fields[name] = values if is_by_group else per_row(values, n_rows, name, CLASS_LIMIT)
    return fields


def _joined(name: str, parts: list[NDArray[Any]]) -> NDArray[Any]:
    if len(widths := {part.shape[1] if part.ndim > 1 else 1 for part in parts}) > 1:
        raise ValueError(
            f"{name} has {min(widths)} column(s) in one batch, and {max(widths)} in another."
        )
    is_mixed = name == "qid" and len({part.dtype.kind for part in parts}) > 1
    return np.concatenate(parts, dtype=object if is_mixed else None)  # floats would merge long ids


def _checksums(table: Table, fields: Mapping[str, NDArray[Any]], has_types: bool) -> Checksums:
    """Of all the values: a sample could miss a change. A CRC takes far less time than binning."""
    source = table.source
    if isinstance(source, Frame):
        values: Iterable[Any] = (
            each.floats(slice(None), None)
            if each.levels is None
            else each.spread(_hashes(each.levels), 0)
            for each in source.columns
        )
    elif isinstance(source, Sparse):
        values = source.by_row.data, source.by_row.indices, source.by_row.indptr
    else:
        values = _row_hashes(table.array) if arrays.on_gpu(table.array) else [table.array]
    return {
        "number of rows": table.n_rows,
        "columns": hash((table.n_features, *(table.names or ()))),
        "feature_types": table.categorical if has_types else None,
        "values": _crc(values),
    } | {name: _crc([each]) for name, each in fields.items()}


def _row_hashes(array: Any) -> Iterator[NDArray[np.uint64]]:
    """So that a GPU's values stay there: each row's words times random keys, summed mod 2^64."""
    word, step = min(4, array.itemsize), max(1, CHUNK_CELLS // array.shape[1])
    n_words = array.shape[1] * array.itemsize // word
    keys = arrays.beside(array, np.random.default_rng(0).bit_generator.random_raw(n_words))
    for start in range(0, len(array), step):
        with arrays.near(array):
            words = array[start : start + step].copy(order="C").view(f"u{word}")
            sums = (words * keys).sum(axis=1)
        yield arrays.to_host(sums)


def _hashes(objects: Iterable[Any]) -> NDArray[np.int64]:
    return np.fromiter(map(hash, map(str, objects)), np.int64)


def _crc(parts: Iterable[NDArray[Any]]) -> int:
    crc = 0
    for part in parts:
        plain = _hashes(part) if part.dtype.hasobject else part.ravel("K")
        crc = zlib.crc32(plain.view(np.uint8).data, crc)
    return crc

"""Bins a table on a device."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, Launch, abi
from gpuboost.backend.base import copy_lines
from gpuboost.data.categories import CategoryFinder, numbered, require_kinds
from gpuboost.data.columns import Columns, order_keys
from gpuboost.data.cuts import CutFinder, FeatureCuts
from gpuboost.data.labels import padded
from gpuboost.data.shard import Shard
from gpuboost.data.sparse.spreading import Spreader
from gpuboost.data.table import CHUNK_CELLS, LEAST_CHUNK_ROWS, Table
from gpuboost.forest import Encoding

SPARSE_CELL_LIMIT = 2**33


def copy_launch(backend: Backend, source: Buffer, target: Buffer) -> Launch:
    return copy_lines(backend, source, target, source.size, 1, (0, 0))


def on_some_rows(
    backend: Backend, margins: Buffer, window: Buffer, n_outputs: int, rows: range, launch: Launch
) -> list[Launch]:
    """For a launch that changes `window`, as if that were these rows of `margins`."""
    steps = margins.size // n_outputs, window.size // n_outputs
    return [
        copy_lines(backend, margins[rows.start :], window, len(rows), n_outputs, steps),
        launch,
        copy_lines(backend, window, margins[rows.start :], len(rows), n_outputs, steps[::-1]),
    ]


@dataclass(frozen=True)
class Bins:
    """A binned table in a backend's memory."""

    columns: Columns
    n_rows: int
    by_column: Buffer
    values: Buffer | None = None  # only trees that split between raw values need these
    crowded: frozenset[int] = frozenset()  # the features whose cuts are `is_crowded`

    @classmethod
    def allocate(cls, backend: Backend, columns: Columns, n_rows: int) -> "Bins":
        return cls(columns, n_rows, backend.zeros(len(columns) * padded(n_rows), "u8"))

    @property
    def stride(self) -> int:
        return padded(self.n_rows)

    @property
    def can_be_paged(self) -> bool:
        return self.values is None

    def copied(self, copy: Callable[[Buffer], Buffer]) -> "Bins":
        """With each buffer put through `copy`, which takes it to another backend."""
        values = self.values and copy(self.values)
        return replace(self, by_column=copy(self.by_column), values=values)

    def struct(self) -> dict[str, Any]:
        return {
            "by_column": self.by_column,
            "values": self.values,
            "stride": self.stride,
            "n_rows": self.n_rows,
            "n_columns": len(self.columns),
        }

    def take_codes(self, backend: Backend, source: "Bins", rows: range) -> Iterator[Launch]:
        """Fills the columns of the encodings that both have, from these of the source's rows."""
        own, other = self.columns.encoded_columns(), source.columns.encoded_columns()
        for encoding in own.keys() & other.keys():
            target = self.by_column[int(own[encoding][0]) * self.stride :]
            origin = source.by_column[int(other[encoding][0]) * source.stride + rows.start :]
            steps = source.stride, self.stride
            yield copy_lines(backend, origin, target, len(rows), len(own[encoding]), steps)

    def copy_columns(
        self, backend: Backend, source: "Bins", to: NDArray[np.integer], of: NDArray[np.integer]
    ) -> None:
        """Fills the columns `to` from the columns `of` another binning of the same rows."""
        for target, origin in ((self.by_column, source.by_column), (self.values, source.values)):
            if target is None or origin is None:
                continue
            for i, j in zip(to.tolist(), of.tolist(), strict=True):
                column = origin[j * self.stride :][: self.stride]
                backend.run(copy_launch(backend, column, target[i * self.stride :]))


def _watches(
    columns: Columns, sampled: Sequence[NDArray[np.float64] | None]
) -> tuple[NDArray[np.void], NDArray[np.uint64]]:
    """For each column, the range that it must check, and the one value expected in each bin."""
    watches, known = (
        np.zeros(len(columns), abi.dtype("Watch")),
        np.full(columns.edges.shape, np.nan),
    )
    for feature, values in enumerate(sampled):
        if values is None:
            continue
        own = range(*columns.features.searchsorted([feature, feature + 1]))
        # A feature's columns meet at their last edges.
        meetings = [columns.edges[column, columns.n_bins[column] - 2] for column in own[:-1]]
        limits = order_keys(np.array([-np.inf, *meetings, np.nan]))
        watches["low"][own], watches["high"][own] = limits[:-1], limits[1:]
        for column in own:
            part = values[: columns.n_bins[column] - 1]
            known[column, 1 : len(part) + 1], values = part, values[len(part) - 1 :]
    return watches, order_keys(known)


def row_cells(table: Table, columns: Columns) -> int:
    """How many cells a row takes while it is binned."""
    is_spread = table.is_sparse and not columns.encodings
    return len(columns) if is_spread else table.n_features


class Binner:
    """Fills bins from chunks of raw values. It can watch for values that a sample didn't have."""

    def __init__(
        self, backend: Backend, bins: Bins, table: Table, cuts: Sequence[FeatureCuts] = ()
    ) -> None:
        self._backend, self._bins, self._table = backend, bins, table
        columns, self._spreader = bins.columns, None
        if table.is_sparse and not (columns.encodings or cuts):
            self._spreader = Spreader(backend, columns, table)
            return
        if table.levels or columns.encodings:
            has_cuts = ~columns.is_encoded & (columns.n_bins > 2)  # the others suit any values
            require_kinds(table, columns.features[has_cuts], columns.encodings)
        lookups = columns.lookups(table) if columns.encodings else {}
        self._lookups = {name: backend.upload(array) for name, array in lookups.items()}
        self._arguments: dict[str, Any] = {
            "bins": bins.struct(),
            "features": backend.upload(columns.features),
            "n_bins": backend.upload(columns.edge_bins),
            "heaps": backend.upload(columns.heaps),
            **dict.fromkeys(("watches", "known", "strays")),
        }
        sampled = [each.sampled_values for each in cuts]
        if any(values is not None for values in sampled):
            watches, known = _watches(columns, sampled)
            self._arguments.update(
                watches=backend.upload(watches),
                known=backend.upload(known),
                strays=backend.zeros(len(columns), "u64"),
            )

    def chunks(self, rows_each: int) -> Iterator[tuple[int, Any]]:
        """Yields (first row, what `launches` takes). A chunk's length is that of its rows."""
        if self._spreader is None:
            return self._table.chunks(rows_each)
        rows = range(self._table.n_rows)
        return ((first, rows[first : first + rows_each]) for first in rows[::rows_each])

    def launches(self, chunk: Any, first_row: int) -> Iterator[Launch]:
        if self._spreader is not None:
            yield from self._spreader.launches(chunk, self._bins.struct(), first_row)
            return
        backend = self._backend
        shared = {"table": backend.stage(chunk), "first_row": first_row}
        cells = len(chunk) * len(self._bins.columns)
        yield backend.launch_on_rows("bin_values", cells, **shared, **self._arguments)
        if n_lookups := len(self._bins.columns.encodings):
            yield backend.launch_on_rows(
                "bin_categories",
                len(chunk) * n_lookups,
                bins=self._bins.struct(),
                n_lookups=n_lookups,
                **shared,
                **self._lookups,
            )

    def fill(self) -> list[int]:
        """Bins the whole table. Returns the watched features that had a new value."""
        width = row_cells(self._table, self._bins.columns)
        rows_each = max(LEAST_CHUNK_ROWS, CHUNK_CELLS // width)
        for first_row, chunk in self.chunks(rows_each):
            self._backend.run(*self.launches(chunk, first_row))
        self._backend.wait()
        if self._spreader or (strays := self._arguments["strays"]) is None:
            return []
        return sorted(set(self._bins.columns.features[self._backend.download(strays) > 0].tolist()))


def _fill(backend: Backend, bins: Bins, table: Table, cuts: Sequence[FeatureCuts] = ()) -> set[int]:
    with backend.scratch():
        return set(Binner(backend, bins, table, cuts).fill())


def require_dense_room(table: Table) -> None:
    if table.is_sparse and (cells := table.n_rows * table.n_features) > SPARSE_CELL_LIMIT:
        raise ValueError(
            f"This sparse matrix has {cells:,} cells. Categorical features, candidate_splits and a "
            f'tree_method other than "hist" store the absent ones too, so their limit is '
            f"{SPARSE_CELL_LIMIT:,}. Do without those, or drop rare columns."
        )


def bin_with(backend: Backend, table: Table, columns: Columns) -> Bins:
    """Bins a table with existing cuts."""
    bins = Bins.allocate(backend, columns, table.n_rows)
    _fill(backend, bins, table)
    return bins


def cut_and_bin(
    backend: Backend,
    table: Table,
    weights: NDArray[np.float32] | None,
    max_bin: int,
    threads: int,
    shard: Shard,
) -> Bins:
    """Bins a table with cuts of its own, or with those of all the workers' rows."""
    require_dense_room(table)
    finder = CutFinder(table, weights, max_bin, threads, shard)
    categories = CategoryFinder(table, weights, shard.peers)
    for first, part in table.parts():
        finder.read(first, part)
        categories.read(first, part)
    cuts, found = finder.from_sample(), categories.found()
    bins = Bins.allocate(backend, _columns(cuts, found), table.n_rows)
    if missed := sorted(set().union(*shard.peers.gather(_fill(backend, bins, table, cuts)))):
        for feature, again in zip(missed, finder.from_all_rows(missed), strict=True):
            cuts[feature] = again
        columns = _columns(cuts, found)
        fits = len(columns) == len(bins.columns)
        bins = (
            replace(bins, columns=columns) if fits else Bins.allocate(backend, columns, bins.n_rows)
        )
        _fill(backend, bins, table)
    return replace(bins, crowded=frozenset(i for i, each in enumerate(cuts) if each.is_crowded))


def likely_columns(n_features: int, categorical: Sequence[int], max_bin: int) -> Columns:
    """Before a table is read: a full column for each feature, and a full run for the first."""
    most = abi.constants()["kBins"]
    cuts = np.arange(min(max_bin, abi.constants()["kRunBins"]) - 2.0)
    numeric = sorted(set(range(n_features)).difference(categorical))
    return Columns(
        {feature: cuts[: most - 2] if i else cuts for i, feature in enumerate(numeric)},
        dict.fromkeys(numeric, 0),
        [numbered(feature, list(range(most - 1))) for feature in categorical],
    )


def _columns(cuts: Sequence[FeatureCuts], found: Mapping[int, tuple[Encoding, Any]]) -> Columns:
    numeric = {feature: each for feature, each in enumerate(cuts) if feature not in found}
    return Columns(
        {feature: each.thresholds for feature, each in numeric.items()},
        {feature: each.median for feature, each in numeric.items()}
        | {feature: commonest for feature, (_, commonest) in found.items()},
        [encoding for encoding, _ in found.values()],
    )

"""Bins a table on a device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, abi
from gpuboost.data.cuts import CutFinder, FeatureCuts
from gpuboost.data.labels import padded
from gpuboost.data.table import CHUNK_CELLS, Table


class Columns:
    """The features as byte columns. One with too many thresholds for a byte takes several.

    A value's bin is the number of its column's edges that it reaches. The first edge is -inf, so
    bin 0 is for NaN, and "bin <= b" means "x < edges[b]".
    """

    def __init__(self, cuts: Sequence[FeatureCuts]) -> None:
        n_bins = abi.constants()["kBins"]
        room = n_bins - 2
        parts = [
            (feature, each.thresholds[start : start + room])
            for feature, each in enumerate(cuts)
            for start in range(0, max(1, len(each.thresholds)), room)
        ]
        self.features = np.array([feature for feature, _ in parts], np.int32)
        self.n_bins = np.array([len(thresholds) + 2 for _, thresholds in parts], np.int32)
        self.edges = np.full((len(parts), n_bins), np.nan)
        self.edges[:, 0] = -np.inf
        for edges, (_, thresholds) in zip(self.edges, parts, strict=True):
            edges[1 : len(thresholds) + 1] = thresholds
        medians = np.array([each.median for each in cuts])[self.features]
        self.median_bins = (self.edges <= medians[:, None]).sum(axis=1, dtype=np.uint8)

    def __len__(self) -> int:
        return len(self.features)

    def group_bins(self) -> NDArray[np.int32]:
        return np.maximum.reduceat(self.n_bins, range(0, len(self), abi.constants()["kGroup"]))


@dataclass(frozen=True)
class Bins:
    """A binned table in a backend's memory."""

    columns: Columns
    n_rows: int
    by_column: Buffer
    by_row: Buffer | None = None  # only growing trees needs this copy

    @property
    def stride(self) -> int:
        return padded(self.n_rows)

    @property
    def n_groups(self) -> int:
        return -(-len(self.columns) // abi.constants()["kGroup"])

    def struct(self) -> dict[str, Any]:
        return {
            "by_column": self.by_column,
            "by_row": self.by_row,
            "stride": self.stride,
            "n_rows": self.n_rows,
            "n_columns": len(self.columns),
            "n_groups": self.n_groups,
        }

    def with_rows(self, backend: Backend) -> "Bins":
        n_rows = self.n_groups * self.stride
        bins = replace(self, by_row=backend.empty(n_rows * abi.constants()["kGroup"], "u8"))
        backend.run(backend.launch_on_rows("interleave_bins", n_rows, bins=bins.struct()))
        return bins


def _fill(
    backend: Backend, bins: Bins, table: Table, expected: Sequence[NDArray[np.float64] | None] = ()
) -> list[int]:
    """Bins the table, and returns the features that hold a value other than those expected."""
    columns = bins.columns
    watched, known = np.zeros(len(columns), np.uint8), None
    if any(values is not None for values in expected):
        known = np.full(columns.edges.shape, np.nan)
        for column, feature in enumerate(columns.features):
            if (values := expected[feature]) is not None:
                watched[column], known[column, 1 : len(values) + 1] = 1, values
    strays = backend.zeros(len(columns), "u64")
    arguments = {
        "bins": bins.struct(),
        "features": backend.upload(columns.features),
        "edges": backend.upload(columns.edges),
        "watched": backend.upload(watched),
        "known": None if known is None else backend.upload(known),
        "strays": strays,
    }
    for start, chunk in table.chunks(max(64, CHUNK_CELLS // table.n_features)):
        cells, staged = len(chunk) * len(columns), backend.stage(chunk)
        backend.run(
            backend.launch_on_rows("bin_values", cells, table=staged, first_row=start, **arguments)
        )
    return [int(feature) for feature in columns.features[backend.download(strays) > 0]]


def bin_with(backend: Backend, table: Table, columns: Columns) -> Bins:
    """Bins a table with existing cuts."""
    bins = Bins(columns, table.n_rows, backend.zeros(len(columns) * padded(table.n_rows), "u8"))
    _fill(backend, bins, table)
    return bins


def cut_and_bin(
    backend: Backend, table: Table, weights: NDArray[np.float32] | None, max_bin: int, threads: int
) -> Bins:
    """Bins a table with cuts of its own."""
    finder = CutFinder(table, weights, max_bin, threads)
    cuts = finder.from_sample()
    columns = Columns(cuts)
    bins = Bins(columns, table.n_rows, backend.zeros(len(columns) * padded(table.n_rows), "u8"))
    missed = _fill(backend, bins, table, [each.sampled_values for each in cuts])
    if not missed:
        return bins
    for feature, again in zip(missed, finder.from_all_rows(missed), strict=True):
        cuts[feature] = again
    columns = Columns(cuts)
    if len(columns) > len(bins.columns):
        return bin_with(backend, table, columns)
    bins = replace(bins, columns=columns)
    _fill(backend, bins, table)
    return bins

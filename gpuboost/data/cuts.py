"""Chooses each feature's candidate thresholds.

This runs on the host, on a sample of rows, so that every device gets the same cuts.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.data import rounding
from gpuboost.data.table import Table

SAMPLE_ROWS = 2**16
SAMPLE_ROWS_PER_BIN = 64
_FEATURES_PER_READ = 16  # a cache line of float32
_THREADED_CELLS = 2**16  # fewer are cut sooner than threads start
_WEIGHT_UNITS = 256  # in the median weight


@dataclass(frozen=True)
class FeatureCuts:
    thresholds: NDArray[np.float64]  # ascending
    median: float
    # The sample's distinct values, if they are so few that the other rows may hold no new one.
    # Binning checks that, so that a rare value gets its own bin.
    sampled_values: NDArray[np.float64] | None = None
    is_crowded: bool = False  # as `rounding.is_crowded` says


def sample_rows(n_rows: int, size: int) -> NDArray[np.int64]:
    """One row from each of `size` equal stretches, picked by a hash (SplitMix64's mixer)."""
    bounds = np.arange(size + 1, dtype=np.int64) * n_rows // size
    bits = np.arange(1, size + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    rows: NDArray[np.int64] = bounds[:-1] + (bits >> 32).astype(np.int64) % np.diff(bounds)
    return rows


def _whole_weights(weights: NDArray[np.float32]) -> NDArray[np.int64]:
    """Positive weights as integers, whose sums don't depend on how a sort orders ties."""
    units = weights.astype(np.float64) * (_WEIGHT_UNITS / float(np.median(weights)))
    whole: NDArray[np.int64] = np.rint(units).clip(1, 2**31).astype(np.int64)
    return whole


def _distinct(
    values: NDArray[Any], weights: NDArray[np.int64] | None
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The distinct values other than NaN, and the running weight through each."""
    if weights is None:
        values.sort()
    else:
        order = values.argsort()
        values, weights = values[order], weights[order]
    values = values[: values.searchsorted(values.dtype.type(np.nan))]
    is_last = np.ones(len(values), bool)
    np.not_equal(values[:-1], values[1:], out=is_last[:-1])
    lasts = np.flatnonzero(is_last)
    return values[lasts], lasts + 1 if weights is None else weights.cumsum()[lasts]


def _quantile_gaps(running: NDArray[np.int64], n_bins: int) -> NDArray[np.int64]:
    """After which distinct values to cut, for bins of about equal weight.

    A value heavier than a bin counts as just one bin, so a flood of zeros costs the rest nothing.
    """
    mass = running.copy()
    mass[1:] -= running[:-1]
    cap = -(-int(running[-1]) // n_bins)
    while (heavy := mass > cap).any():
        mass[heavy] = cap
        light = mass[mass < cap]
        bins_left = n_bins - (len(mass) - len(light))
        cap = max(1, -(-int(light.sum()) // max(1, bins_left)))
        running = mass.cumsum()
    ends = running.searchsorted(-(-np.arange(1, n_bins) * running[-1] // n_bins))
    gaps: NDArray[np.int64] = np.minimum(ends, len(running) - 2)
    is_new: NDArray[np.bool_] = np.append(True, gaps[1:] > gaps[:-1])  # sooner than np.unique
    return gaps[is_new]


def _float32_gaps(
    gaps: NDArray[np.int64], rounded: NDArray[np.float32], running: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Moves cuts out from between values that float32 merges, so that XGBoost can hold them.

    If any cut would have to pass more than half of a bin's weight, then the feature needs float64,
    and all stay.
    """
    before = np.concatenate([[0], running])
    first, end = (rounded.searchsorted(rounded[gaps], side) for side in ("left", "right"))
    weights = np.diff(running[gaps], prepend=0, append=running[-1])
    down = (running[gaps] - before[first]) / weights[:-1]
    up = (before[end] - running[gaps]) / weights[1:]
    if np.minimum(down, up).max() > 0.5:
        return gaps
    return np.unique(np.where(down < up, first, end) - 1)


def cut_feature(
    values: NDArray[Any], weights: NDArray[np.int64] | None, max_bin: int, is_sample: bool
) -> FeatureCuts:
    distinct, running = _distinct(values, weights)
    n_bins = max_bin - 1  # one is for missing values
    few = len(distinct) <= n_bins
    gaps = np.arange(len(distinct) - 1) if few else _quantile_gaps(running, n_bins)
    rounded = rounding.to_float32(distinct)
    is_crowded = rounding.is_crowded(distinct, rounded)
    if is_crowded and not few and (rounded[gaps] == rounded[gaps + 1]).any():
        gaps = _float32_gaps(gaps, rounded, running)
    median = distinct[running.searchsorted((running[-1] + 1) // 2)] if len(distinct) else 0
    return FeatureCuts(
        rounding.midway(distinct[gaps], distinct[gaps + 1], keep_round=not is_crowded),
        float(median),
        distinct.astype(np.float64) if is_sample and few else None,
        is_crowded,
    )


class CutFinder:
    """Cuts a table's numeric features. Rows of weight 0 are left out, as if they weren't there."""

    def __init__(
        self, table: Table, weights: NDArray[np.float32] | None, max_bin: int, n_threads: int
    ) -> None:
        self._table, self._max_bin, self._n_threads = table, max_bin, n_threads
        self._weights = None if weights is None or weights.min() == weights.max() else weights
        self._rows = None if self._weights is None else np.flatnonzero(self._weights)

    def from_sample(self) -> list[FeatureCuts]:
        n_rows = self._table.n_rows if self._rows is None else len(self._rows)
        size = max(SAMPLE_ROWS, SAMPLE_ROWS_PER_BIN * self._max_bin)
        starts = range(0, self._table.n_features, _FEATURES_PER_READ)
        reads = [slice(start, start + _FEATURES_PER_READ) for start in starts]
        if n_rows <= size:
            return self._cut(reads, self._rows, is_sample=False)
        sample = sample_rows(n_rows, size)
        return self._cut(reads, sample if self._rows is None else self._rows[sample], True)

    def from_all_rows(self, features: Iterable[int]) -> list[FeatureCuts]:
        reads = [slice(feature, feature + 1) for feature in features]
        return self._cut(reads, self._rows, is_sample=False)

    def _cut(
        self, reads: list[slice], rows: NDArray[np.int64] | None, is_sample: bool
    ) -> list[FeatureCuts]:
        index = slice(None) if rows is None else rows
        weights = None if self._weights is None else _whole_weights(self._weights[index])
        categorical = set(self._table.categorical)

        def cut_some(features: slice) -> list[FeatureCuts]:
            columns = self._table.columns(features, index)
            return [
                FeatureCuts(np.empty(0), 0)
                if feature in categorical
                else cut_feature(values, weights, self._max_bin, is_sample)
                for feature, values in enumerate(columns, features.start)
            ]

        if len(reads) == 1 or self._table.n_rows * self._table.n_features < _THREADED_CELLS:
            return [cuts for some in map(cut_some, reads) for cuts in some]
        with ThreadPoolExecutor(self._n_threads) as pool:
            return [cuts for some in pool.map(cut_some, reads) for cuts in some]

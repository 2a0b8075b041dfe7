"""Lists the splits that each tree_method tries at a node, in the order in which they win ties."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import abi
from gpuboost.data import rounding
from gpuboost.data.columns import order_keys
from gpuboost.forest import Encoding
from gpuboost.growth.regrown import Regrown
from gpuboost.growth.sorted_search import rounded_columns

Floats = NDArray[np.float64]
_LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True)
class Parts:
    """The ways in which one column parts the values that are present."""

    column: int
    missing: Floats  # [g, h]
    left: Floats  # [g, h][part]
    is_last: NDArray[np.bool_]  # no value goes right
    thresholds: Floats  # -inf if no value goes left; NaN for categories
    categories: NDArray[np.object_]  # that go left
    is_too_many: NDArray[np.bool_]  # for max_cat_threshold
    n_levels: int = 0  # that sets are chosen from

    def offers(self) -> tuple[NDArray[np.intp], NDArray[np.bool_], NDArray[np.void]]:
        """Each part with missing values on the right, then on the left; but no side is empty."""
        has_missing = self.missing.any()
        on_right = (self.thresholds != -np.inf) & (has_missing | ~self.is_last)
        tried = np.column_stack([on_right, has_missing & ~self.is_last])
        parts, missing_left = np.nonzero(tried)
        offers = np.zeros(len(parts), abi.dtype("Offer"))
        for name, left, missing in zip("gh", self.left, self.missing, strict=True):
            offers["left"][name] = left[parts] + missing * missing_left
        offers["parts_missing"] = self.thresholds[parts] == -np.inf
        return parts, missing_left == 1, offers


class Lister:
    def __init__(self, regrown: Regrown, rows: NDArray[np.intp], params: Mapping[str, Any]) -> None:
        self._regrown, self._rows, self._params = regrown, rows, params
        self._bins, self._pairs = regrown.bins, (regrown.g[rows], regrown.h[rows])
        self._root_rows = regrown.rows_at(regrown.path_to(0))
        self._is_rounded = rounded_columns(regrown.bins, params)

    def __iter__(self) -> Iterator[Parts]:
        columns, rows, read = self._bins.columns, self._rows, self._regrown.column
        encodings = {int(i): each for each, own in columns.encoded_columns().items() for i in own}
        for column, feature in enumerate(columns.features.tolist()):
            own = range(*columns.features.searchsorted([feature, feature + 1]))
            if encoding := encodings.get(column):
                by = self._by_sets if columns.is_categorical[column] else self._by_statistic
                yield by(column, read(column)[rows], encoding, encoding.codes[column - own[0]])
            elif self._bins.values is not None:
                values = read(column, raw=True).clip(-_LARGEST, _LARGEST)
                thresholds = self._between_values(column, values)
                bins = 1 + thresholds.searchsorted(values[rows], "right")
                yield self._by_order(column, bins * ~np.isnan(values[rows]), thresholds)[0]
            elif column == own[0]:  # a feature's columns each hold a clamped range of its bins
                bins = np.sum([read(each)[rows] for each in own], axis=0, dtype=np.intp)
                bins = (bins - (len(own) - 1)).clip(0)
                yield self._by_order(column, bins, columns.thresholds[feature])[0]

    def _sum_by(self, bins: NDArray[np.integer]) -> tuple[Floats, NDArray[np.intp], Floats]:
        """The sums of the missing values, the other bins that have rows, and their sums."""
        sums = np.array([np.bincount(bins, each, 1) for each in self._pairs], np.float64)
        present = 1 + np.flatnonzero(sums[:, 1:].any(axis=0))
        return sums[:, 0], present, sums[:, present]

    def _by_order(
        self, column: int, bins: NDArray[np.integer], thresholds: Floats
    ) -> tuple[Parts, NDArray[np.intp]]:
        """Also gives the last bin that each part sends left."""
        missing, present, sums = self._sum_by(bins)
        last_left = np.append(0, present)[:-1]
        left, never = sums.cumsum(axis=1) - sums, np.zeros(len(present), bool)
        edges, nothing = np.append(-np.inf, thresholds)[last_left], np.full(len(present), None)
        return Parts(column, missing, left, never, edges, nothing, never), last_left

    def _by_statistic(
        self, column: int, bins: NDArray[np.uint8], encoding: Encoding, codes: NDArray[np.uint8]
    ) -> Parts:
        """The rows have their folds' codes. The categories are listed by the model's."""
        parts, last_left = self._by_order(column, bins, np.full(abi.constants()["kBins"], np.nan))
        ordered = np.array(encoding.categories, object)[codes.argsort(kind="stable")]
        ends = np.bincount(codes, minlength=abi.constants()["kBins"]).cumsum()
        parts.categories[:] = _arrays(ordered[ends[0] : end] for end in ends[last_left])
        return parts

    def _by_sets(
        self, column: int, bins: NDArray[np.uint8], encoding: Encoding, codes: NDArray[np.uint8]
    ) -> Parts:
        """As categories.cuh: each category alone, or the prefixes of their order by weight."""
        missing, present, sums = self._sum_by(bins)
        (g, h), rule = sums, self._regrown.tree["rule"]
        shrunk = np.sign(g) * (np.abs(g) - rule["reg_alpha"]).clip(0)
        weights = np.divide(-shrunk, h + rule["reg_lambda"], np.zeros(len(h)), where=h > 0)
        order = (order_keys(weights) >> 9).argsort(kind="stable")
        ordered = np.array(encoding.categories, object)[codes.searchsorted(present[order])]
        ends, count = 1 + np.arange(len(order)), len(order)
        is_single = self._bins.columns.n_bins[column] - 1 < self._params["max_cat_to_onehot"]
        starts = ends - 1 if is_single else 0 * ends
        return Parts(
            column,
            missing,
            sums[:, order] if is_single else sums[:, order].cumsum(axis=1),
            ends - starts == count,
            np.full(count, np.nan),
            _arrays(ordered[start:end] for start, end in zip(starts, ends, strict=True)),
            (np.minimum(ends, count - ends) > self._params["max_cat_threshold"]) & ~is_single,
            0 if is_single else count,
        )

    def _between_values(self, column: int, values: Floats) -> Floats:
        """As sorted_search/: the thresholds in the node's gaps, or for approx in the root's."""
        method, described = self._params["tree_method"], self._regrown.columns[column]
        rows = self._root_rows if method == "approx" else self._rows
        if method == "approx" and described["has_histogram"]:
            rows = np.arange(len(values))
        keys = rounding.to_float32(values) if self._is_rounded[column] else values
        present = rows[~np.isnan(keys[rows])]
        ordered = present[keys[present].argsort(kind="stable")]
        gaps = 1 + np.flatnonzero(keys[ordered[1:]] != keys[ordered[:-1]])
        n_buckets = min(self._params["max_bin"] - 1, len(values))
        has_buckets = method != "exact" and len(rows) > n_buckets and len(gaps) > 0
        if has_buckets and len(np.unique(keys[~np.isnan(keys)])) > n_buckets:
            h = self._regrown.h
            through, h_missing = h[ordered].cumsum(), h[rows].sum() - h[ordered].sum()
            scale = n_buckets / max(through[-1], 1)
            before = h_missing + np.append(0, through[gaps - 1])
            buckets = np.rint((before - (h_missing - 0.5 + 0.5 / scale)) * scale)
            buckets = buckets.clip(0, n_buckets - 1) if method == "approx" else buckets
            gaps = gaps[np.diff(buckets) != 0]
        below, above = values[ordered[gaps - 1]], values[ordered[gaps]]
        return rounding.midway(below, above, keep_round=not described["is_crowded"])


def _arrays(arrays: Iterator[NDArray[Any]]) -> NDArray[np.object_]:
    """An array of them. They stay views, so many long prefixes take the room of one."""
    return np.fromiter(arrays, object)

"""Each tree's own rows and columns: the host's side of sampling.cu."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, Launch, abi
from gpuboost.data.bins import Bins

State = dict[str, Any]  # the kernels' Grower


def feature_counts(params: Mapping[str, Any], n_features: int) -> dict[str, int]:
    """How many features there are, and how many a tree, a level and a node draw."""
    counts = {"n_features": (count := n_features)}
    for scope in ("tree", "level", "node"):
        share = params[f"colsample_by{scope}"] * (1 + 1e-9)  # or 0.29 of 100 would be 28
        counts[f"per_{scope}"] = count = max(1, min(count, math.floor(share * count)))
    return counts


class RowDraws:
    """Gives each tree of a batch its g and h, which are 0 for the rows that it doesn't draw."""

    def __init__(
        self, backend: Backend, real: Buffer, stride: int, batch: int, params: Mapping[str, Any]
    ) -> None:
        self._backend, self._real, self._stride = backend, real, stride
        self._share = params["subsample"]
        # An output's only tree works in place.
        self._own = (
            backend.empty(batch * stride, "Pair") if params["num_parallel_tree"] > 1 else None
        )
        self._counts = None
        if self._share < 1 and params["sampling_method"] == "gradient_based":
            self._counts = backend.zeros(batch * abi.constants()["kSizeClasses"], "int")

    def pairs(self, first_tree: int) -> Buffer:
        return self._own or self._real[first_tree * self._stride :]

    def launches(self, state: State) -> Iterator[Launch]:
        backend, n_trees, counts = self._backend, state["n_trees"], self._counts
        n_rows, common = n_trees * self._stride, {"s": state, "real": self._real}
        if counts:
            yield backend.launch_on_rows("count_sizes", n_rows, counts=counts, **common)
            yield backend.launch(
                "choose_sure_sizes", n_trees, s=state, share=self._share, counts=counts
            )
        if self._share < 1 or self._own:
            yield backend.launch_on_rows(
                "draw_rows", n_rows, share=self._share, by_size=bool(counts), **common
            )


class ColumnLists:
    """The columns that get histograms, with their bins in rows."""

    def __init__(self, bins: Bins, eligible: NDArray[np.bool_], counts: Mapping[str, int]) -> None:
        self._bins, self._columns = bins, np.flatnonzero(eligible)
        widths = np.sort(np.bincount(bins.columns.features[eligible]))
        self.n_columns = int(widths[-counts["per_tree"] :].sum())  # the most that a tree draws
        self.n_groups = -(-self.n_columns // abi.constants()["kGroup"])
        self.most_bins = int(bins.columns.n_bins.max(initial=1, where=eligible))
        self._is_per_tree = self.n_columns < len(self._columns)
        self.tree_bytes = self._is_per_tree * self.n_columns * bins.stride

    def allocate(self, backend: Backend, batch: int) -> State:
        """The kernels' Listed."""
        bins, group = self._bins, abi.constants()["kGroup"]
        n_groups = self.n_groups * (batch if self._is_per_tree else 1)
        columns = np.full((n_groups, group), -1, np.int32)
        if not self._is_per_tree:
            columns.flat[: self.n_columns] = self._columns
        return {
            "columns": backend.upload(columns),
            "group_bins": backend.upload(
                bins.columns.n_bins[columns].max(axis=1, initial=1, where=columns >= 0)
            ),
            "by_row": backend.empty(n_groups * bins.stride * group, "u8")
            if self.n_columns < len(bins.columns)
            else bins.by_row,
            "n_columns": self.n_columns,
            "n_groups": self.n_groups,
            "is_per_tree": self._is_per_tree,
        }

    def launches(self, backend: Backend, state: State) -> Iterator[Launch]:
        if self._is_per_tree:
            yield backend.launch("draw_columns", state["n_trees"], s=state)
        if 0 < self.n_columns < len(self._bins.columns):
            n_rows = state["n_trees"] * self.n_groups * self._bins.stride
            yield backend.launch_on_rows("gather_columns", n_rows, s=state)

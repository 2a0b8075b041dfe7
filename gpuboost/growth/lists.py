"""The columns that get histograms, with their bins in rows: the kernels' Listed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Launch, abi
from gpuboost.data.bins import Bins
from gpuboost.data.columns import Columns


def _run_bins(columns: Columns) -> NDArray[np.int32]:
    """For each column, the bins of the run that starts there, or 0."""
    constants = abi.constants()
    longest = (constants["kRunBins"] - 2) // (constants["kBins"] - 2)
    within = np.arange(len(columns)) - columns.features.searchsorted(columns.features)
    starts = np.flatnonzero(columns.is_encoded | (within % longest == 0))
    run_bins = np.zeros(len(columns), np.int32)
    run_bins[starts] = np.add.reduceat(columns.n_bins - 2, starts) + 2
    return run_bins


class ColumnLists:
    """One list of the eligible columns, or if trees draw their features, one for each tree.

    `stride` is that of the rows that are at hand at once.
    """

    def __init__(
        self, bins: Bins, eligible: NDArray[np.bool_], counts: Mapping[str, int], stride: int
    ) -> None:
        self._run_bins = _run_bins(bins.columns) * eligible
        self._columns = np.flatnonzero(self._run_bins)
        widths = np.sort(np.bincount(bins.columns.features[self._columns]))
        self._n_columns = int(widths[-counts["per_tree"] :].sum())  # the most that a tree draws
        self._is_per_tree = self._n_columns < len(self._columns)
        self.n_groups = -(-self._n_columns // abi.constants()["kGroup"])
        self.most_bins = int(self._run_bins.max(initial=1))
        self._is_wide = self.most_bins > abi.constants()["kBins"]
        self._list_bytes = self.n_groups * stride * abi.constants()["kGroup"] << self._is_wide
        self.tree_bytes = self._is_per_tree * self._list_bytes

    def listed_bins(self) -> NDArray[np.integer]:
        """The most bins that each place of a list can have."""
        if self._is_per_tree:
            return np.full(self._n_columns, self.most_bins)
        return self._run_bins[self._columns]

    def allocate(self, backend: Backend, batch: int, bins: Bins | None = None) -> dict[str, Any]:
        """Given bins on the device, this gathers the rows of a fixed list."""
        n_lists, group = batch if self._is_per_tree else 1, abi.constants()["kGroup"]
        columns = np.full((n_lists * self.n_groups, group), -1, np.int32)
        if not self._is_per_tree:
            columns.flat[: self._n_columns] = self._columns
        group_bins = self._run_bins[columns].max(axis=1, initial=1, where=columns >= 0)
        made = {} if self._is_per_tree or not bins else backend.shared
        key = bins, columns.tobytes()
        listed: dict[str, Any] = {
            "run_bins": backend.upload(self._run_bins),
            "columns": backend.upload(columns),
            "group_bins": backend.upload(group_bins),
            "by_row": made.get(key) or backend.zeros(n_lists * self._list_bytes, "u8"),
            "n_columns": self._n_columns,
            "n_groups": self.n_groups,
            "is_per_tree": self._is_per_tree,
            "is_wide": self._is_wide,
        }
        if bins and not self._is_per_tree and key not in made:
            backend.run(self.gather(backend, bins.struct(), listed, 1))
            made[key] = listed["by_row"]
        return listed

    def draw(self, backend: Backend, state: dict[str, Any]) -> list[Launch]:
        n_lists = self._is_per_tree * state["n_trees"]
        return [backend.launch("draw_columns", n_lists, s=state)] if n_lists else []

    def gather(
        self, backend: Backend, bins: dict[str, Any], listed: dict[str, Any], n_trees: int
    ) -> Launch:
        n_lists = n_trees if self._is_per_tree else 1
        n_rows = n_lists * self.n_groups * bins["stride"]
        return backend.launch_on_rows(
            "gather_columns", n_rows, bins=bins, listed=listed, n_lists=n_lists
        )

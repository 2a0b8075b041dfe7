"""The search among sorted rows, for exact, approx and local: the host's side of sorted_search/."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, Launch, abi
from gpuboost.data import rounding
from gpuboost.data.bins import Bins
from gpuboost.data.table import CHUNK_CELLS, LEAST_CHUNK_ROWS, Table
from gpuboost.growth.sampling import State
from gpuboost.objectives import Objective, find_objective
from gpuboost.sorting import Sorter

METHODS = {"exact": "kExact", "approx": "kApprox", "local": "kLocal"}
MAX_BIN = 256  # for the bins beside the values, which serve features with few of them
ROWS_PER_VALUE = 8  # with fewer, sorted rows are quicker to search than a histogram
LEAST_FEW = 5  # a histogram costs as much for one column as for a whole group
_SORTED_AT_ONCE = 2**22  # values, or one column
_SORTER_BYTES = 24  # for each value


def is_needed(params: Mapping[str, Any], objective: Objective | None) -> bool:
    """Squared error's h never changes, so its approx needs only one set of quantiles: hist's."""
    if params["tree_method"] == "approx" and objective is find_objective("reg:squarederror"):
        return False
    return params["tree_method"] in METHODS


def with_values(backend: Backend, bins: Bins, table: Table) -> Bins:
    """The bins of a table, joined by its raw values."""
    n_columns = len(bins.columns)
    values = backend.zeros(n_columns * bins.stride, "double")
    features = backend.upload(bins.columns.features)
    for first_row, chunk in table.chunks(max(LEAST_CHUNK_ROWS, CHUNK_CELLS // table.n_features)):
        backend.run(
            backend.launch_on_rows(
                "copy_values",
                len(chunk) * n_columns,
                table=backend.stage(chunk),
                first_row=first_row,
                features=features,
                n_columns=n_columns,
                stride=bins.stride,
                values=values,
            )
        )
    backend.wait()
    return replace(bins, values=values)


def choose_columns(
    backend: Backend, bins: Bins, params: Mapping[str, Any]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """A value from each bin, and which columns to sort: those whose bins aren't the candidates."""
    values = backend.empty(len(bins.columns) * MAX_BIN, "double")
    backend.copy_in(values, np.full(values.size, np.nan))
    is_mixed = backend.zeros(len(bins.columns), "int")
    common = {"bins": bins.struct(), "bin_values": values}
    for flags in (None, is_mixed):
        backend.run(
            backend.launch_on_rows("note_bin_values", bins.by_column.size, is_mixed=flags, **common)
        )
    most = bins.n_rows // ROWS_PER_VALUE
    if params["tree_method"] != "exact":
        most = min(most, params["max_bin"] - 1)
    columns, numeric = bins.columns, ~bins.columns.is_encoded
    has_few = numeric & (backend.download(is_mixed) == 0) & (columns.n_bins - 1 <= most)
    has_few &= columns.edges[:, 1] != np.finfo(np.float64).min  # which must tie with -inf
    is_worth_it = has_few.sum() >= min(LEAST_FEW, numeric.sum())
    return backend.download(values), numeric & ~(has_few & is_worth_it)


def rounded_columns(bins: Bins, params: Mapping[str, Any]) -> NDArray[np.uint8]:
    """Where hist's quantiles need no float64, approx's do without it too, and so they export."""
    edges = bins.columns.edges[:, 1:]
    fits = (np.isnan(edges) | rounding.are_boundaries(edges)).all(axis=1)
    is_like_hist = params["tree_method"] == "approx" and params["max_bin"] <= MAX_BIN
    return np.asarray(fits & is_like_hist, np.uint8)


def _sort_columns(
    backend: Backend, bins: Bins, which: NDArray[np.integer], params: Mapping[str, Any]
) -> dict[str, Buffer]:
    """These columns' rows in order of value, and their numbers of distinct values."""
    numeric = backend.upload(which.astype(np.int32))
    is_rounded = backend.upload(rounded_columns(bins, params))
    results = {
        "order": backend.empty(len(bins.columns) * bins.stride, "Entry"),
        "n_distinct": backend.zeros(len(bins.columns), "int"),
    }
    room = max(1, min(_SORTED_AT_ONCE, backend.batch_bytes // _SORTER_BYTES) // bins.stride)
    n_batches = -(-numeric.size // room)
    batch = -(-numeric.size // n_batches)
    sorter = Sorter(backend, bins.n_rows, batch, bins.stride)
    sort, common = sorter.sort(), {"bins": bins.struct(), "keys": sorter.keys}
    for first in range(0, numeric.size, batch):
        columns = numeric[first : first + batch]
        size = columns.size * bins.stride
        some = common | {"columns": columns, "count": columns.size, "rows": sorter.payloads}
        backend.run(
            backend.launch_on_rows("key_values", size, is_rounded=is_rounded, **some),
            *sort,
            backend.launch_on_rows("rank_values", size, **some, **results),
        )
    return results


def tree_bytes(bins: Bins, n_slots: int) -> int:
    """What each tree of a batch needs: two lists for each slot, and as much again by place."""
    return 2 * abi.dtype("Entry").itemsize * (n_slots + 1) * bins.stride if n_slots else 0


class SortedSearch:
    """Sorts the table once. Its launches then leave each branch's best split in `best`."""

    def __init__(
        self,
        backend: Backend,
        bins: Bins,
        params: Mapping[str, Any],
        columns: NDArray[np.integer],
        n_slots: int,
        batch_trees: int,
        max_branches: int,
    ) -> None:
        self._backend, self._stride, self._n_slots = backend, bins.stride, n_slots
        self._is_approx = params["tree_method"] == "approx"
        n_buckets = min(params["max_bin"] - 1, bins.n_rows)  # one more is for missing values
        n_places, n_lists = batch_trees * bins.stride, batch_trees * n_slots
        blocks = max(
            backend.resident_blocks(abi.kernels()[name])
            for name in ("divide_lists", "search_lists")
        )
        self.best = backend.empty(max_branches, "Candidate")
        self._struct = {
            **_sort_columns(backend, bins, columns, params),
            "columns": backend.empty(n_lists, "int"),
            "lists": backend.empty(2 * n_slots * n_places, "Entry"),
            "places": backend.empty(n_places, "int"),
            "moved": backend.empty(n_places, "int"),
            "gh": backend.empty(n_places, "Pair"),
            "parent_starts": backend.zeros(max_branches + 1, "i64"),
            "branch_starts": backend.zeros(max_branches + 1, "i64"),
            "tail_lefts": backend.empty(blocks, "int"),
            "tails": backend.empty(blocks, "Passed"),
            "cuts": backend.empty(n_lists * n_buckets, "double") if self._is_approx else None,
            "found": backend.empty(max_branches + blocks, "Candidate"),
            "n_slots": n_slots,
            "n_buckets": n_buckets,
        }

    def level(self, state: State, depth: int) -> Iterator[Launch]:
        """Goes between plan_level and choose_splits."""
        backend, both = self._backend, {"s": state, "t": self._struct}
        n_places = state["n_trees"] * self._stride
        n_entries, side = n_places * self._n_slots, depth % 2
        search = backend.launch_on_rows("search_lists", n_entries, side=side, **both)

        def like_search(name: str, **arguments: int) -> Launch:
            return replace(backend.launch(name, 1, **both, **arguments), blocks=search.blocks)

        merges = self._is_approx and depth == 0
        if depth == 0:
            yield backend.launch_on_rows("start_lists", n_places, **both)
        yield backend.launch("plan_lists", 1, level=depth, **both)
        yield backend.launch_on_rows("follow_rows", n_places, level=depth, **both)
        divide = both | {"level": depth, "side": 1 if merges else side}
        for tails_only in (True, False):
            yield backend.launch_on_rows("divide_lists", n_entries, tails_only=tails_only, **divide)
        if merges:
            yield like_search("sum_list_tails", side=1)
            yield like_search("merge_into_buckets")
        yield like_search("sum_list_tails", side=side)
        yield search
        n_branches = min(state["n_trees"] << depth, self.best.size)
        yield backend.launch(
            "finish_lists", n_branches, level=depth, n_blocks=search.blocks, **both
        )

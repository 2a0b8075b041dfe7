"""The launches that turn one round's gradients into trees."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, Step, abi
from gpuboost.data.bins import Bins, copy_launch
from gpuboost.data.labels import row_numbers
from gpuboost.data.pages import IN_MEMORY, Layout
from gpuboost.data.shard import Shard
from gpuboost.data.sparse.bins import SparseBins
from gpuboost.growth import constraints, sorted_search
from gpuboost.growth.budget import Budget
from gpuboost.growth.bundles import Bundles
from gpuboost.growth.lists import ColumnLists
from gpuboost.growth.regrown import Regrown
from gpuboost.growth.rows import Paged, Resident, count_passes
from gpuboost.growth.sampling import RowDraws, State, feature_counts
from gpuboost.growth.sparse import SparseRows
from gpuboost.growth.store import NodeStore

_MOST_FIXED_PASSES = 32  # if a level could have more, the host waits to learn how many it has
_RULES = (
    "reg_lambda",
    "reg_alpha",
    "gamma",
    "min_child_weight",
    "max_delta_step",
    "reg_rows",
    "noise_penalty",
)


def _describe_trees(
    n_outputs: int, depth: int, models: Sequence[Mapping[str, Any]]
) -> NDArray[np.void]:
    n_parallel = models[0]["num_parallel_tree"]
    trees = np.zeros((len(models), n_outputs * n_parallel), abi.dtype("Tree"))
    trees["place"], trees["max_depth"] = np.arange(trees.size).reshape(trees.shape), depth
    for model, (own, params) in enumerate(zip(trees, models, strict=True)):
        own["index"] = range(len(own))
        own["output"] = model * n_outputs + own["index"] % n_outputs
        own["eta"] = params["learning_rate"] / n_parallel
        for name in _RULES:
            own[name] = params[name]
    return trees.ravel()


class Grower:
    """Owns the buffers of growth. Its launches read `gh`, and write trees to `store`.

    `models` has the parameters of each model that grows on the bins. They may differ only in what
    the kernels' Tree holds. In a round, one model's trees follow another's. Each has
    `num_parallel_tree` trees for each output, and its tree t is for output t % n_outputs.
    """

    def __init__(
        self,
        backend: Backend,
        bins: Bins,
        n_outputs: int,
        models: Sequence[Mapping[str, Any]],
        shard: Shard,
        layout: Layout = IN_MEMORY,
    ) -> None:
        self._peers, params = shard.peers, models[0]
        self._backend, self._n_outputs, self._layout = backend, n_outputs, layout
        self._n_parallel: int = params["num_parallel_tree"]
        n_trees = len(models) * n_outputs * self._n_parallel
        bin_values, is_sorted, method = None, None, "kHist"
        if has_values := bins.values is not None:
            found, is_sorted = sorted_search.choose_columns(layout.host or backend, bins, params)
            bin_values = backend.upload(found)
            method = sorted_search.METHODS[params["tree_method"]]
        self._bins = bins = layout.placed(backend, bins)
        columns = constraints.describe_columns(bins, params, is_sorted)
        has_sets = bool(columns["is_categorical"].any())
        counts = feature_counts(params, int(bins.columns.features[-1]) + 1)
        is_paged, stride = layout.page_rows > 0, layout.page_rows or bins.stride
        lists: ColumnLists | Bundles
        if isinstance(bins, SparseBins):
            lists = Bundles(backend, bins, shard.peers)
            self._rows: Resident | SparseRows = SparseRows(backend, bins, lists)
        else:
            lists = ColumnLists(bins, columns["has_histogram"] > 0, counts, stride)
            self._rows = (
                Paged(backend, bins, lists, layout) if is_paged else Resident(backend, bins, lists)
            )
        sorted_columns = np.flatnonzero(columns["has_histogram"] == 0)
        n_slots = min(counts["per_tree"], len(sorted_columns))
        tree_bytes = lists.tree_bytes + sorted_search.tree_bytes(bins, n_slots)
        budget = Budget(backend, bins, lists, n_trees, tree_bytes, params, shard, layout.page_rows)
        self._budget, batch = budget, budget.batch_trees
        self.store = NodeStore(
            backend,
            bins.columns,
            n_trees,
            budget.tree_nodes,
            budget.store_nodes * len(models),
            has_sets,
            has_values,
        )
        self.gh = backend.empty(len(models) * n_outputs * bins.stride, "Pair")  # [model][output]
        self._draws = RowDraws(backend, self.gh, bins.stride, batch, params)
        self._exponents = backend.zeros(batch * 2 * abi.constants()["kExponents"], "int")

        self._trees = backend.upload(_describe_trees(n_outputs, len(budget.levels), models))
        self._roots = backend.empty(n_trees, "Root")

        branches = batch * budget.levels[-1].branches
        jobs = batch * max(level.built_alone for level in budget.levels)
        candidates = 2 * budget.pool_pieces + lists.n_groups + branches
        set_words, queued = abi.constants()["kSetWords"], 3 * budget.max_splits + 2
        self._sorted = None
        self._exchange = None if shard.is_whole else self._rows.exchange(shard, budget.pool_pieces)
        if n_slots:
            self._sorted = sorted_search.SortedSearch(
                backend, bins, params, sorted_columns, n_slots, batch, branches
            )
        self._state = {
            "sorted_candidates": self._sorted.best if self._sorted else None,
            **self._rows.allocate(batch, branches),
            "gh_stride": bins.stride,
            "columns": backend.upload(columns),
            "bin_values": bin_values,
            "limits": constraints.limits(backend, params, counts, budget.max_splits),
            "branches": backend.empty(branches, "Branch"),
            "jobs": backend.empty(jobs, "Job"),
            "small": backend.empty(branches, "int"),
            "forks": backend.empty(branches if budget.limits_leaves else branches // 2, "Fork"),
            "starts": backend.zeros(max(jobs, branches // 2) + 1, "i64"),
            "candidates": backend.empty(candidates, "Candidate"),
            "candidate_sets": backend.empty(candidates * set_words, "u32") if has_sets else None,
            "queues": backend.empty(batch * queued, "int") if budget.limits_leaves else None,
            "pool": backend.empty(budget.pool_pieces * budget.piece_cells, "i64"),
            "nodes": self.store.nodes,
            "forest": self.store.forest,
            "counters": self.store.counters,
            "row_numbers": row_numbers(backend, shard),
            "n_all_rows": shard.n_all_rows,
            "is_partial": budget.is_partial,
            "method": abi.constants()[method],
            "pool_pieces": budget.pool_pieces,
            "piece_bins": budget.piece_bins,
        }

    def set_learning_rate(self, eta: float) -> None:
        """For the rounds that are queued from now on."""
        trees, each = self._trees, eta / self._n_parallel
        self._backend.run(self._backend.launch("set_eta", 1, trees=trees, n=trees.size, eta=each))

    def grow(self) -> Iterator[Step]:
        backend, size = self._backend, self._budget.batch_trees
        n_trees, made = self._trees.size, {}
        # There may be thousands of parallel trees. So that their batches can share one list of
        # launches, they take turns in the same place.
        if takes_turns := self._n_parallel > 1 and n_trees > size:
            own_trees, own_roots = backend.empty(size, "Tree"), backend.empty(size, "Root")
        for first in range(0, n_trees, size):
            trees, roots = self._trees[first : first + size], self._roots[first : first + size]
            gh, count = self._draws.pairs(first), trees.size
            if not takes_turns:
                yield from self._batch(self._state_of(gh, trees, roots))
                continue
            if count not in made:
                made[count] = list(self._batch(self._state_of(gh, own_trees[:count], own_roots)))
            yield copy_launch(backend, trees, own_trees)
            yield from made[count]
            yield copy_launch(backend, own_roots[:count], roots)

    def regrow(self, tree: int) -> Regrown:
        """Grows just this tree of the round, with eta = 1. It is the same as among the others."""
        self.set_learning_rate(self._n_parallel)
        state = self._state_of(self._draws.pairs(tree), self._trees[tree:][:1], self._roots)
        self._backend.run_steps(list(self._batch(state)))
        return Regrown(self._backend, self._bins, state, self.store)

    def _state_of(self, gh: Buffer, trees: Buffer, roots: Buffer) -> State:
        own = {"gh": gh, "trees": trees, "roots": roots, "n_trees": trees.size}
        return abi.Packed("Grower", self._state | own)

    def _batch(self, state: State) -> Iterator[Step]:
        yield from self._draws.steps(state, self._peers)
        yield from self._quantise(state, state["n_trees"])
        yield from self._rows.start(state)
        for depth in range(len(self._budget.levels)):
            yield from self._level(state, state["n_trees"], depth)
        yield from self._rows.finish(state)

    def _quantise(self, state: State, n_trees: int) -> Iterator[Step]:
        backend, stride, exponents = self._backend, self._bins.stride, self._exponents
        yield backend.launch_on_rows(
            "count_exponents",
            n_trees * stride,
            gh=state["gh"],
            stride=stride,
            n_trees=n_trees,
            exponents=exponents,
        )
        yield from self._peers.reducing(backend, exponents)
        yield backend.launch("choose_scales", n_trees, s=state, exponents=exponents)
        yield backend.launch_on_rows("quantise", n_trees * stride, s=state)
        yield from self._peers.reducing(backend, state["trees"], ("g", "h", "squares"))

    def _level(self, state: State, n_trees: int, depth: int) -> Iterator[Step]:
        backend, budget = self._backend, self._budget
        level, pieces = budget.levels[depth], budget.pieces(depth, n_trees)
        yield from self._rows.partition(state, depth)
        yield backend.launch("plan_level", 1, s=state, level=depth, small_rows=level.small_rows)
        yield from self._rows.open(state, depth)
        if (n_passes := -(-pieces // budget.pool_pieces)) > _MOST_FIXED_PASSES:
            yield partial(self._run_passes, state, depth, pieces)
        else:
            for index in range(n_passes):
                yield from self._pass(state, depth, pieces, index)
        if level.small_rows and state["listed"]["n_groups"]:
            yield backend.launch("evaluate_rows", n_trees * level.branches, s=state, level=depth)
        if self._sorted:
            yield from self._sorted.level(state, depth)
        yield backend.launch("choose_splits", 1, s=state, level=depth)

    def _run_passes(self, state: State, depth: int, pieces: int) -> None:
        for index in range(count_passes(self._backend, state)):
            self._backend.run_steps(list(self._pass(state, depth, pieces, index)))

    def _pass(self, state: State, depth: int, pieces: int, index: int) -> Iterator[Step]:
        """One poolful of a level that has up to so many pieces."""
        yield from self._rows.build(state, depth, index)
        if self._exchange:
            yield self._exchange.step(state, index)
        yield from self._rows.evaluate(state, pieces, index)
        if pieces > self._budget.pool_pieces:
            yield self._backend.launch("keep_best", 1, s=state, **{"pass": index})

    def add_to_margins(self, bins: Bins, margins: Buffer, model: int = 0) -> Iterable[Step]:
        """Adds one model's new trees to the margins of any rows binned like the training data.

        Call this before `grow`, and run its steps after those.
        """
        n_trees = self._n_outputs * self._n_parallel
        return self._rows.add_forest(
            self._layout.placed(self._backend, bins),
            margins,
            n_outputs=self._n_outputs,
            roots=self._roots[model * n_trees :],
            n_trees=n_trees,
            forest=self.store.forest,
        )

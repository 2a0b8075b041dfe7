"""The launches that turn one round's gradients into one tree for each output."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.backend import Backend, Buffer, Launch, abi
from gpuboost.data.bins import Bins
from gpuboost.growth.budget import Budget
from gpuboost.growth.store import NodeStore
from gpuboost.params import DEPTH_LIMIT


class Grower:
    """Owns the buffers of growth. Its launches read `gh`, and write trees to `store`."""

    def __init__(
        self, backend: Backend, bins: Bins, n_outputs: int, params: Mapping[str, Any]
    ) -> None:
        self._backend, self._bins = backend, bins
        max_depth = params["max_depth"] or DEPTH_LIMIT
        budget = self._budget = Budget(backend, bins, n_outputs, max_depth)
        self.store = NodeStore(backend, bins.columns, n_outputs, budget.tree_nodes)
        self.gh = backend.empty(n_outputs * bins.stride, "Pair")
        self._exponents = backend.zeros(n_outputs * 2 * abi.constants()["kExponents"], "int")

        trees = np.zeros(n_outputs, abi.dtype("Tree"))
        trees["output"], trees["max_depth"] = range(n_outputs), len(budget.levels)
        trees["eta"] = params["learning_rate"]
        for name in ("reg_lambda", "reg_alpha", "gamma", "min_child_weight"):
            trees[name] = params[name]
        self._trees = backend.upload(trees)
        self._roots = backend.empty(n_outputs, "Root")

        branches = budget.batch_trees * budget.levels[-1].branches
        jobs = budget.batch_trees * max(level.built_alone for level in budget.levels)
        self._state = {
            "bins": bins.struct(),
            "group_bins": backend.upload(bins.columns.group_bins()),
            "median_bins": backend.upload(bins.columns.median_bins),
            "gh": self.gh,
            "rows": backend.empty(2 * budget.batch_trees * bins.stride, "int"),
            "branches": backend.empty(branches, "Branch"),
            "jobs": backend.empty(jobs, "Job"),
            "small": backend.empty(branches, "int"),
            "forks": backend.empty(branches // 2, "Fork"),
            "starts": backend.zeros(max(jobs, branches // 2) + 1, "i64"),
            "candidates": backend.empty(branches + 2 * jobs * bins.n_groups, "Candidate"),
            "pool": backend.empty(budget.pool_pieces * budget.piece_cells, "i64"),
            "nodes": self.store.nodes,
            "routes": self.store.routes,
            "values": self.store.values,
            "counters": self.store.counters,
            "pool_pieces": budget.pool_pieces,
            "piece_bins": budget.piece_bins,
        }

    def set_learning_rate(self, eta: float) -> None:
        """For the rounds that are queued from now on."""
        trees = self._backend.download(self._trees)
        trees["eta"] = eta
        self._backend.copy_in(self._trees, trees)

    def grow(self) -> Iterator[Launch]:
        backend, stride, n_outputs = self._backend, self._bins.stride, self._trees.size
        yield backend.launch_on_rows(
            "count_exponents",
            n_outputs * stride,
            gh=self.gh,
            stride=stride,
            n_outputs=n_outputs,
            exponents=self._exponents,
        )
        yield backend.launch(
            "choose_scales",
            n_outputs,
            trees=self._trees,
            n_trees=n_outputs,
            exponents=self._exponents,
            counters=self.store.counters,
        )
        for first in range(0, n_outputs, self._budget.batch_trees):
            batch = slice(first, first + self._budget.batch_trees)
            trees, roots = self._trees[batch], self._roots[batch]
            state = self._state | {"trees": trees, "roots": roots, "n_trees": trees.size}
            yield backend.launch_on_rows("quantise", trees.size * stride, s=state)
            for depth in range(len(self._budget.levels)):
                yield from self._level(state, trees.size, depth)

    def _level(self, state: dict[str, Any], n_trees: int, depth: int) -> Iterator[Launch]:
        backend, budget = self._backend, self._budget
        level, n_rows = budget.levels[depth], n_trees * self._bins.n_rows
        if depth:
            yield backend.launch_on_rows("partition_rows", n_rows, s=state, level=depth - 1)
        yield backend.launch("plan_level", 1, s=state, level=depth, small_rows=level.small_rows)
        pieces = budget.pieces(depth, n_trees)
        for index in range(-(-pieces // budget.pool_pieces)):
            this_pass = {"s": state, "pass": index}
            build = backend.launch_on_rows(
                "build_histograms", n_rows * self._bins.n_groups, level=depth, **this_pass
            )
            yield replace(backend.launch("clear_histograms", 1, **this_pass), blocks=build.blocks)
            yield build
            yield backend.launch("evaluate_histograms", 2 * pieces, **this_pass)
        if level.small_rows:
            yield backend.launch("evaluate_rows", n_trees * level.branches, s=state, level=depth)
        yield backend.launch("choose_splits", 1, s=state, level=depth)

    def add_to_margins(self, bins: Bins, margins: Buffer) -> Launch:
        """Adds the round's trees to the margins of any rows binned like the training data."""
        return self._backend.launch_on_rows(
            "add_trees",
            margins.size,
            bins=bins.struct(),
            margins=margins,
            n_outputs=self._roots.size,
            roots=self._roots,
            n_trees=self._roots.size,
            routes=self.store.routes,
            values=self.store.values,
        )

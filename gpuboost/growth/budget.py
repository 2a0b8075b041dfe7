"""Worst-case sizes for growing trees.

The host never learns how many nodes a level has, so buffers and launches must cover any tree.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gpuboost.backend import Backend, abi
from gpuboost.data.bins import Bins
from gpuboost.data.shard import Shard
from gpuboost.growth.bundles import Bundles
from gpuboost.growth.lists import ColumnLists
from gpuboost.params import DEPTH_LIMIT

_BATCH_ROWS = 2**25  # rows at hand times trees; the row lists take 8 bytes for each
_BATCH_CELLS = 2**31  # keeps one launch short enough for Ctrl-C
_SMALL_NODES_FROM = 32  # look for small nodes once the mean node is within this factor of one


@dataclass(frozen=True)
class Level:
    """The most that one level of one tree can hold."""

    branches: int
    small_rows: int  # branches with no more rows than this need no histogram
    built_alone: int  # histograms built from rows, when no parent is in the pool
    built: int  # the same, with sibling subtraction


def _level(depth: int, n_rows: int, max_splits: int, allows_small: bool) -> Level:
    small_node = abi.constants()["kSmallNode"]
    has_small = allows_small and n_rows >> depth <= _SMALL_NODES_FROM * small_node
    small_rows = small_node if has_small else 0
    branches = min(2**depth, n_rows, max_splits + 1)
    large = min(branches, n_rows // (small_rows + 1))
    return Level(branches, small_rows, large, min(large, max(1, branches // 2)))


class Budget:
    """How many trees grow at once, and how their histograms share the pool.

    `tree_bytes` is what each tree of a batch needs for anything else that grows with the table.
    """

    def __init__(
        self,
        backend: Backend,
        bins: Bins,
        lists: ColumnLists | Bundles,
        n_trees: int,
        tree_bytes: int,
        params: Mapping[str, Any],
        shard: Shard,
        page_rows: int,
    ) -> None:
        is_paged, stride = page_rows > 0, page_rows or bins.stride
        n_rows, self.is_partial = shard.n_all_rows, is_paged or not shard.is_whole
        self.max_splits: int = min(params["max_leaves"] or n_rows, n_rows) - 1
        depth = max(1, min(params["max_depth"] or DEPTH_LIMIT, self.max_splits))
        is_sparse = isinstance(lists, Bundles)
        self._has_one_pass = isinstance(lists, Bundles) and not lists.has_long_columns  # or scans
        allows_small = not (self.is_partial or is_sparse)
        self.levels = [_level(i, n_rows, self.max_splits, allows_small) for i in range(depth)]
        splits = sum(level.branches for level in self.levels)  # with those that max_leaves cuts
        self.limits_leaves = 0 < params["max_leaves"] <= min(2**depth, n_rows) - 1
        self.tree_nodes = 1 + 2 * (splits if self.limits_leaves else min(splits, self.max_splits))
        self.piece_bins = lists.most_bins
        self.piece_cells = self.piece_bins * 2 * abi.constants()["kGroup"]
        self._n_groups = lists.n_groups

        piece_bytes = self.piece_cells * abi.dtype("i64").itemsize
        tree_pieces = max(1, self._pieces_through(depth - 1))
        batch_bytes = backend.pool_bytes if is_paged else backend.batch_bytes  # batches take passes
        room = (
            batch_bytes // (tree_pieces * piece_bytes + tree_bytes),
            _BATCH_ROWS // stride,
            _BATCH_CELLS // (stride * len(bins.columns)),
        )
        own = (
            1 if is_sparse else min(n_trees, *room),
            max(backend.pool_bytes // piece_bytes, is_paged * lists.n_groups),  # a node in a pass
            backend.store_nodes,
        )
        most_trees, most_pieces, most_nodes = map(min, zip(*shard.peers.gather(own), strict=True))
        if is_sparse and lists.n_groups:  # its passes take whole histograms
            most_pieces = max(1, most_pieces // lists.n_groups) * lists.n_groups
        self.batch_trees: int = max(1, most_trees)
        self.pool_pieces: int = max(1, min(self.batch_trees * tree_pieces, most_pieces))
        self.store_nodes: int = most_nodes

    def _pieces_through(self, depth: int) -> int:
        return self._n_groups * sum(level.built for level in self.levels[: depth + 1])

    def pieces(self, depth: int, n_trees: int) -> int:
        """The most pieces that a level builds from rows."""
        level = self.levels[depth]
        always_subtracts = n_trees * self._pieces_through(depth) <= self.pool_pieces
        most = n_trees * self._n_groups * (level.built if always_subtracts else level.built_alone)
        return min(most, self.pool_pieces) if self._has_one_pass else most

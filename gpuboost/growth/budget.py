"""Worst-case sizes for growing trees.

The host never learns how many nodes a level has, so buffers and launches must cover any tree.
"""

from dataclasses import dataclass

from gpuboost.backend import Backend, abi
from gpuboost.data.bins import Bins

_BATCH_ROWS = 2**25  # rows times trees; the row lists take 8 bytes for each
_BATCH_CELLS = 2**31  # keeps one launch short enough for Ctrl-C
_SMALL_NODES_FROM = 32  # look for small nodes once the mean node is within this factor of one


@dataclass(frozen=True)
class Level:
    """The most that one level of one tree can hold."""

    branches: int
    small_rows: int  # branches with no more rows than this need no histogram
    built_alone: int  # histograms built from rows, when no parent is in the pool
    built: int  # the same, with sibling subtraction


def _level(depth: int, n_rows: int) -> Level:
    small_node = abi.constants()["kSmallNode"]
    small_rows = small_node if n_rows >> depth <= _SMALL_NODES_FROM * small_node else 0
    branches = min(2**depth, n_rows)
    large = min(branches, n_rows // (small_rows + 1))
    return Level(branches, small_rows, large, min(large, max(1, 2**depth // 2)))


class Budget:
    """How many trees grow at once, and how their histograms share the pool."""

    def __init__(self, backend: Backend, bins: Bins, n_outputs: int, max_depth: int) -> None:
        depth = max(1, min(max_depth, bins.n_rows - 1))
        self.levels = [_level(level, bins.n_rows) for level in range(depth)]
        self.tree_nodes: int = min(2 ** (depth + 1), 2 * bins.n_rows) - 1
        self.piece_bins = int(bins.columns.n_bins.max())
        self.piece_cells = self.piece_bins * 2 * abi.constants()["kGroup"]
        self._n_groups = bins.n_groups

        piece_bytes = self.piece_cells * abi.dtype("i64").itemsize
        tree_pieces = max(1, self._pieces_through(depth - 1))
        room = (
            backend.batch_bytes // (tree_pieces * piece_bytes),
            _BATCH_ROWS // bins.stride,
            _BATCH_CELLS // (bins.stride * len(bins.columns)),
        )
        self.batch_trees = max(1, min(n_outputs, *room))
        wanted = self.batch_trees * tree_pieces
        self.pool_pieces = max(1, min(wanted, backend.pool_bytes // piece_bytes))

    def _pieces_through(self, depth: int) -> int:
        return self._n_groups * sum(level.built for level in self.levels[: depth + 1])

    def pieces(self, depth: int, n_trees: int) -> int:
        """The most pieces that a level builds from rows."""
        level = self.levels[depth]
        always_subtracts = n_trees * self._pieces_through(depth) <= self.pool_pieces
        return n_trees * self._n_groups * (level.built if always_subtracts else level.built_alone)

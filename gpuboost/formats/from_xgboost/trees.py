"""XGBoost's nodes, put in level order. Every step takes all the trees at once."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.data.rounding import boundaries
from gpuboost.forest import DEEPEST, NODE, Forest
from gpuboost.formats.checks import TOO_DEEP, expect


def _joined(parts: Sequence[Any], dtype: type[np.generic]) -> NDArray[Any]:
    """JSON has lists, and UBJSON mostly arrays."""
    with np.errstate(over="ignore", invalid="ignore"):
        if set(map(type, parts)) == {np.ndarray}:
            return np.concatenate(parts, dtype=dtype)
        return np.fromiter(chain.from_iterable(parts), dtype, sum(map(len, parts)))


def whole_numbers(parts: Sequence[Any]) -> NDArray[np.int64]:
    return _joined(parts, np.int64)


def _thresholds(stored: NDArray[np.float32]) -> NDArray[np.float64]:
    """XGBoost rounds x to float32 before it compares, and gpuboost does not."""
    return np.where(stored == -np.inf, -np.inf, boundaries(stored))


class Trees:
    """A file's trees. "Stored" nodes are counted through them all, and include deleted ones."""

    def __init__(self, stored: list[dict[str, Any]]) -> None:
        self._stored = stored
        self.sizes = self.lengths("left_children")
        expect((self.sizes > 0).all(), "a tree has no nodes")
        self.roots = np.cumsum(self.sizes) - self.sizes
        tree_of = np.repeat(np.arange(len(stored)), self.sizes)
        levels = self._levels(tree_of)
        reached = np.concatenate(levels)
        self._kept = kept = reached[tree_of[reached].argsort(kind="stable")]
        self.places = np.full(len(tree_of), -1)  # of the stored nodes in the forest
        self.places[kept] = np.arange(len(kept))
        expect(np.count_nonzero(self.places >= 0) == len(kept), "a node has two parents")
        self.forest = self._forest(levels, tree_of[kept])

    def lengths(self, name: str) -> NDArray[np.int64]:
        return np.fromiter(map(len, self._parts(name)), np.int64)

    def joined(self, name: str, dtype: type[np.generic] = np.int64) -> NDArray[Any]:
        return _joined(self._parts(name), dtype)

    def _parts(self, name: str) -> list[Any]:
        return [tree.get(name, ()) for tree in self._stored]

    def _by_node(self, name: str, dtype: type[np.generic] = np.int64) -> NDArray[Any]:
        expect((self.lengths(name) == self.sizes).all(), f"{name} needs a value for each node")
        return self.joined(name, dtype)

    def _levels(self, tree_of: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        """The stored nodes at each depth. Siblings are neighbours, in their parents' order."""
        left, right = self._by_node("left_children"), self._by_node("right_children")
        self._is_split = left != -1
        levels, room = [self.roots], len(left) - len(self.roots)
        while len(parents := levels[-1][self._is_split[levels[-1]]]):
            trees, children = tree_of[parents], np.array([left[parents], right[parents]])
            expect(
                ((children > 0) & (children < self.sizes[trees])).all(), "a child is out of range"
            )
            expect((room := room - children.size) >= 0, "a node has two parents")
            expect(len(levels) <= DEEPEST, TOO_DEEP)
            levels.append((children + self.roots[trees]).T.ravel())
        return levels

    def _forest(self, levels: list[NDArray[np.int64]], trees: NDArray[np.int64]) -> Forest:
        """It lacks the sets, but its thresholds are NaN where they belong."""
        kept, sizes = self._kept, np.bincount(trees, minlength=len(self.sizes))
        is_split = self._is_split[kept]
        splits, at = np.flatnonzero(is_split), kept[is_split]
        conditions = self._by_node("split_conditions", np.float32)  # a leaf's is its value
        covers = self._by_node("sum_hessian", np.float32)
        gains, features = self._by_node("loss_changes", np.float32), self._by_node("split_indices")
        has_set = np.zeros(len(at), bool)
        if self.lengths("split_type").any():  # from version 1.3
            has_set = self._by_node("split_type")[at] != 0
        expect(not np.isnan(conditions[at[~has_set]]).any(), "a threshold is NaN")
        expect(np.isfinite(conditions[kept[~is_split]]).all(), "a leaf is not finite")
        expect(((features[at] >= 0) & (features[at] < 2**31)).all(), "a feature is out of range")

        nodes = np.zeros(len(kept), NODE)
        nodes["feature"] = np.where(is_split, features[kept], -1)
        nodes["missing_left"][splits] = self._by_node("default_left")[at] != 0
        before = np.cumsum(is_split) - is_split
        nodes["left"] = is_split * (1 + 2 * (before - before[np.cumsum(sizes) - sizes][trees]))
        with np.errstate(invalid="ignore"):  # even converting some NaNs warns
            nodes["threshold"][splits] = np.where(has_set, np.nan, _thresholds(conditions[at]))
            nodes["gain"][splits], nodes["cover"] = gains[at], covers[kept]
            nodes["value"] = self._values(levels, conditions, covers)[kept]
        numbers = (kept - self.roots[trees]).astype(np.int32)
        is_renumbered = (kept != np.arange(len(kept))).any() and (
            numbers != Forest(nodes, sizes).places
        ).any()
        return Forest(nodes, sizes, numbers=numbers if is_renumbered else None)

    def _values(
        self,
        levels: list[NDArray[np.int64]],
        leaves: NDArray[np.float32],
        covers: NDArray[np.float32],
    ) -> NDArray[np.float64]:
        """A split's value is its children's mean by cover, as in XGBoost's own explanations.

        The file's `base_weights` lack the learning rate, which the file does not hold.
        """
        values = leaves.astype(np.float64)
        weights = np.where((covers > 0) & (covers < np.inf), covers.astype(np.float64), 1e-60)
        for level, children in zip(levels[-2::-1], levels[:0:-1], strict=True):
            weight = weights[children]
            part = values[children] * weight
            mean = (part[::2] + part[1::2]) / (weight[::2] + weight[1::2])
            values[level[self._is_split[level]]] = mean
        return values

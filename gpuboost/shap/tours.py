"""What TreeSHAP can know of a forest before it sees a row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import abi
from gpuboost.forest import Forest

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Tours:
    """The arrays that kernels/types/shap.cuh describes, and some facts about each tree."""

    junctions: NDArray[np.void]
    steps: NDArray[np.int32]
    used: NDArray[np.int32]  # the features that some split tests
    n_splits: Indices
    n_features: Indices  # the most on one path
    means: NDArray[np.float64]  # of the leaves, weighted by cover

    @classmethod
    def of(cls, forest: Forest) -> "Tours":
        splits = _Splits(forest)
        junctions = np.zeros(len(splits.nodes), abi.dtype("Junction"))
        used, features = np.unique(forest.nodes["feature"][splits.nodes], return_inverse=True)
        shares = _shares(forest.nodes["cover"][splits.children])
        values = np.where(splits.below < 0, forest.nodes["value"][splits.children], 1)
        junctions["left_share"], junctions["right_share"] = shares
        junctions["left_value"], junctions["right_value"] = values
        junctions["node"], junctions["feature"] = splits.nodes, features
        junctions["parent"], junctions["side"] = splits.parents, splits.sides
        junctions["left_is_split"] = splits.below[0] >= 0

        earlier, earlier_sides = splits.nearest_above_with_same(features)
        before, distinct = np.ones(len(junctions)), np.zeros(len(junctions) + 1, np.intp)
        for depth, level in enumerate(splits.levels, 1):
            again = level[earlier[level] >= 0]
            before[again] = before[earlier[again]] * shares[earlier_sides[again], earlier[again]]
            distinct[level] = distinct[splits.parents[level]] + (earlier[level] < 0)
            junctions["level"][level] = depth
        junctions["before"], junctions["earlier_side"] = before, earlier_sides
        junctions["earlier_level"] = np.where(earlier < 0, 0, junctions["level"][earlier])

        n_features = np.zeros(len(forest), np.intp)
        np.maximum.at(n_features, splits.trees, distinct[:-1])
        means = forest.nodes["value"][forest.roots]
        means[splits.n_splits > 0] = splits.means(shares, values)[splits.roots]
        return cls(junctions, splits.steps(), used, splits.n_splits, n_features, means)


def _shares(covers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Siblings' parts of their joint cover. Where they have none, each gets half."""
    halves = np.nan_to_num(covers.clip(0)) / 2
    joint = halves.sum(axis=0)
    return np.divide(halves, joint, out=np.full(covers.shape, 0.5), where=joint > 0)


class _Splits:
    """A forest's splits as a family. -1 stands for a leaf, or for no split.

    Arrays by split that another's `below` or `parents` index have a spare last value for that.
    """

    def __init__(self, forest: Forest) -> None:
        is_split = forest.nodes["feature"] >= 0
        self.nodes, self.n_splits = np.flatnonzero(is_split), forest.sizes // 2
        self.trees = np.repeat(np.arange(len(forest)), self.n_splits)
        left = forest.nodes["left"][self.nodes] + forest.roots[self.trees]
        self.children: Indices = np.stack([left, left + 1])  # [side][split], as nodes
        numbers: Indices = np.where(is_split, np.cumsum(is_split) - 1, -1)
        self.below: Indices = numbers[self.children]  # likewise, as splits
        self.roots: Indices = numbers[forest.roots[self.n_splits > 0]]

        parents, sides = np.full(len(left) + 1, -1), np.ones(len(left) + 1, np.intp)
        parents[self.below], sides[self.below[0]] = np.arange(len(left)), 0
        self.parents, self.sides = parents[:-1], sides[:-1]
        self.levels: list[Indices] = []
        level = self.roots
        while len(level):
            self.levels.append(level)
            below = self.below.take(level, axis=1).T
            level = below[below >= 0]

    def nearest_above_with_same(self, features: Indices) -> tuple[Indices, Indices]:
        """For each split, that ancestor, and the side of it that leads down to the split."""
        found, sides = np.full(len(features), -1), np.zeros(len(features), np.intp)
        seekers = reached = np.flatnonzero(self.parents >= 0)
        while len(seekers):
            above = self.parents[reached]
            is_same = features[above] == features[seekers]
            hits = np.flatnonzero(is_same)
            found[seekers[hits]], sides[seekers[hits]] = above[hits], self.sides[reached[hits]]
            goes_on = np.flatnonzero(~is_same & (self.parents[above] >= 0))
            seekers, reached = seekers[goes_on], above[goes_on]
        return found, sides

    def means(self, shares: NDArray[Any], values: NDArray[Any]) -> NDArray[np.float64]:
        """Of the leaves below each split. `values` is 1 for a child that is no leaf."""
        weights, means = shares * values, np.ones(len(self.nodes) + 1)
        for level in reversed(self.levels):
            below = means[self.below.take(level, axis=1)]
            means[level] = (weights.take(level, axis=1) * below).sum(axis=0)
        return means

    def steps(self) -> NDArray[np.int32]:
        """Each tree's depth-first tour: 2 * split to enter it, and 1 more to leave."""
        left, right = self.below
        lengths, starts = np.zeros((2, len(left) + 1), np.intp)
        for level in reversed(self.levels):
            lengths[level] = 2 + lengths[left[level]] + lengths[right[level]]
        starts[self.roots] = 2 * self.roots
        for level in self.levels:
            starts[left[level]] = starts[level] + 1
            starts[right[level]] = starts[level] + 1 + lengths[left[level]]
        steps, entries = np.empty(2 * len(left), np.int32), np.arange(0, 2 * len(left), 2)
        steps[starts[:-1]], steps[(starts + lengths - 1)[:-1]] = entries, entries + 1
        return steps

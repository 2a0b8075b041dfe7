"""A forest's splits as parents and children, a level at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.forest import Forest

Indices = NDArray[np.intp]


class Family:
    """Splits are numbered in the forest's order, and -1 stands for a leaf or for no split.

    So an array that such numbers index has a spare value at its end.
    """

    def __init__(self, forest: Forest) -> None:
        is_split = forest.nodes["feature"] >= 0
        self.nodes, self.n_splits = np.flatnonzero(is_split), forest.sizes // 2
        left = forest.nodes["left"][self.nodes] + forest.roots.repeat(self.n_splits)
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

    def most_on_a_path(self, counts: NDArray[np.bool_]) -> Indices:
        """For each tree, the most splits that count between its root and a leaf."""
        totals, most = np.zeros(len(counts) + 1, np.intp), np.zeros(len(self.n_splits), np.intp)
        for level in self.levels:
            totals[level] = totals[self.parents[level]] + counts[level]
        most[self.n_splits > 0] = np.maximum.reduceat(totals, self.roots)
        return most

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

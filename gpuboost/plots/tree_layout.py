"""Where a tree's boxes and edges go. The unit is a point."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Children = dict[int, tuple[int, int]]  # by parent, of boxes that are numbered in level order

_GAP, _EDGE = 7.0, 28.0  # beside a box, and between levels


class Layout:
    """`sizes` is [box][width, height]. The tree grows down, or else to the right."""

    def __init__(self, sizes: NDArray[Any], children: Children, is_down: bool) -> None:
        self._is_down = is_down
        breadths, lengths = sizes.T if is_down else sizes.T[::-1]
        self._across = _spread(breadths + _GAP, children)
        self._along, self._forks = _stack(lengths, children)
        self.centres = self._on_page(self._across, self._along)
        reach = (sizes + _GAP) / 2
        low, high = (self.centres - reach).min(axis=0), (self.centres + reach).max(axis=0)
        self.bounds: list[float] = [*low, *high]  # left, bottom, right, top

    def edge(self, parent: int, child: int) -> NDArray[np.float64]:
        """Four points: the parent's centre, the fork, the corner and the child's centre."""
        across, fork = self._across[[parent, parent, child, child]], self._forks[parent]
        return self._on_page(across, [self._along[parent], fork, fork, self._along[child]])

    def beside_fork(self, child: int, distance: float) -> NDArray[np.float64]:
        """A place outside the corner of the edge from the root."""
        outside = self._across[child] + np.sign(self._across[child]) * distance
        return self._on_page(outside, self._forks[0]).ravel()

    def _on_page(self, across: Any, along: Any) -> NDArray[np.float64]:
        x, y = (across, along) if self._is_down else (along, across)
        points: NDArray[np.float64] = np.column_stack([x, y])
        return points * (1, -1)


def _spread(breadths: NDArray[Any], children: Children) -> NDArray[np.float64]:
    """Each box's middle. Siblings' subtrees stand as close as their outlines allow.

    An outline holds, for each level of a subtree, how far it reaches on both sides of its root.
    """
    outlines = [np.array([[-each / 2, each / 2]]) for each in breadths]
    middles, half_gaps = np.zeros(len(breadths)), {}
    for parent, (first, second) in reversed(children.items()):
        one, other = outlines[first], outlines[second]
        shared = min(len(one), len(other))
        half = half_gaps[parent] = (one[:shared, 1] - other[:shared, 0]).max() / 2
        one, other = one - half, other + half
        both = np.column_stack([one[:shared, 0], other[:shared, 1]])
        outlines[parent] = np.vstack([outlines[parent], both, one[shared:], other[shared:]])
    for parent, pair in children.items():
        middles[list(pair)] = middles[parent] + half_gaps[parent] * np.array([-1, 1])
    return middles


def _stack(lengths: NDArray[Any], children: Children) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each box's middle along the tree's growth, and where its edges part."""
    levels = [0] * len(lengths)
    for parent, (first, second) in children.items():
        levels[first] = levels[second] = levels[parent] + 1
    longest = np.zeros(max(levels) + 1)
    np.maximum.at(longest, levels, lengths)
    ends = np.cumsum(longest + _EDGE)
    return (ends - longest - _EDGE)[levels] + lengths / 2, (ends - _EDGE / 2)[levels]

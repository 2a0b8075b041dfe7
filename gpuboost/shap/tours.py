"""What TreeSHAP can know of a forest before it sees a row."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, abi
from gpuboost.forest import Forest
from gpuboost.shap.family import Family, Indices
from gpuboost.shap.quadrature import gauss_legendre


class Tours:
    """The arrays that kernels/types/shap.cuh describes."""

    def __init__(self, forest: Forest, n_outputs: int) -> None:
        family, nodes = Family(forest), forest.nodes
        features = nodes["feature"][family.nodes]
        is_used = np.bincount(features) > 0
        self.used = np.flatnonzero(is_used).astype(np.int32)  # the features that some split tests
        shares = _shares(nodes["cover"][family.children])
        values = np.where(family.below < 0, nodes["value"][family.children], 1)
        self._splits = _junctions(family, (np.cumsum(is_used) - 1)[features], shares, values)
        self._steps, self.n_levels = family.steps(), 1 + len(family.levels)

        means = nodes["value"][forest.roots]
        means[family.n_splits > 0] = family.means(shares, values)[family.roots]
        self.means = np.array([math.fsum(means[k::n_outputs]) for k in range(n_outputs)])
        self.units = _units(forest, n_outputs, self.n_levels)

        most_features = family.most_on_a_path(self._splits["earlier_level"] == 0)
        n_points = -(-most_features // (2 * abi.constants()["kPoints"]))
        self.trees, ends = np.empty(len(forest), abi.dtype("Tour")), 2 * np.cumsum(family.n_splits)
        self.trees["begin"], self.trees["end"] = ends - 2 * family.n_splits, ends
        self._points, self.trees["points"] = _points(n_points)
        self.trees["n_points"] = n_points
        self.steps_per_row = 1 + 2 * int(n_points @ family.n_splits)

    def upload(self, backend: Backend, rungs: Buffer) -> dict[str, Any]:
        """As a kernel's `Tours`."""
        return {
            "splits": backend.upload(self._splits),
            "trees": backend.upload(self.trees),
            "steps": backend.upload(self._steps),
            "points": backend.upload(self._points),
            "rungs": rungs,
            "n_trees": len(self.trees),
            "n_levels": self.n_levels,
        }


def _shares(covers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Siblings' parts of their joint cover. Where they have none, each gets half."""
    halves = np.where((covers > 0) & (covers < np.inf), covers / 2, 0)
    joint, shares = halves[0] + halves[1], np.full(covers.shape, 0.5)
    np.divide(halves, joint, out=shares, where=joint > 0)
    return shares


def _units(forest: Forest, n_outputs: int, n_levels: int) -> NDArray[np.float64]:
    """For each output, a power of two in which a term stays below 2^51, and a sum below 2^63.

    The leaves' chances add up to 1, so a term is at most a few times the largest value.
    """
    largest = forest.largest_leaves().reshape(-1, n_outputs)
    bits = min(47, 58 - (len(largest) * n_levels).bit_length())
    exponents = np.frexp(largest.max(axis=0, initial=0))[1] - bits
    units: NDArray[np.float64] = np.ldexp(1.0, np.maximum(-1000, exponents))
    return units


def _junctions(
    family: Family, features: Indices, shares: NDArray[Any], values: NDArray[Any]
) -> NDArray[np.void]:
    earlier, earlier_sides = family.nearest_above_with_same(features)
    before, levels = np.ones(len(features)), np.zeros(len(features) + 1, np.intp)
    for number, level in enumerate(family.levels, 1):
        again, levels[level] = level[earlier[level] >= 0], number
        before[again] = before[earlier[again]] * shares[earlier_sides[again], earlier[again]]
    splits = np.empty(len(features), abi.dtype("Junction"))
    splits["left_share"], splits["right_share"] = shares
    splits["left_value"], splits["right_value"] = values
    splits["node"], splits["feature"], splits["level"] = family.nodes, features, levels[:-1]
    splits["parent"], splits["side"] = family.parents, family.sides
    splits["earlier_level"], splits["earlier_side"] = levels[earlier], earlier_sides
    splits["before"], splits["left_is_split"] = before, family.below[0] >= 0
    return splits


def _points(counts: Indices) -> tuple[NDArray[np.float64], Indices]:
    """The kernels' `Points` for trees that need these numbers of them, and each tree's first."""
    size = abi.constants()["kPoints"]
    distinct, places = np.unique(counts, return_inverse=True)
    rows = [
        [t, t, np.zeros(size), np.ones(size), weights]
        for count in distinct[distinct > 0].tolist()
        for t, weights in np.reshape(gauss_legendre(count * size), (2, count, size)).swapaxes(0, 1)
    ]
    return np.array(rows, np.float64).ravel(), (np.cumsum(distinct) - distinct)[places]

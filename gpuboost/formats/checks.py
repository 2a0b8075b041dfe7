"""Checks on trees from outside. Kernels index with their numbers and check nothing."""

import numpy as np
from numpy.typing import NDArray

from gpuboost.forest import Forest
from gpuboost.params import DEPTH_LIMIT


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def check_forest(forest: Forest, n_features: int, n_outputs: int) -> None:
    nodes, sizes = forest.nodes, forest.sizes
    expect(
        ((sizes >= 1) & (sizes <= len(nodes))).all() and sizes.sum() == len(nodes) < 2**31,
        f"the trees' sizes do not add up to their {len(nodes)} nodes",
    )
    expect(len(forest) % n_outputs == 0, f"{len(forest)} trees cannot serve {n_outputs} outputs")
    trees = np.repeat(np.arange(len(forest)), sizes)
    roots = forest.roots[trees]
    places = np.arange(len(nodes)) - roots

    def every_node(good: NDArray[np.bool_], problem: str) -> None:
        if not good.all():
            first = good.argmin()
            raise ValueError(f"node {places[first]} of tree {trees[first]} {problem}")

    feature = nodes["feature"]
    every_node((feature >= -1) & (feature < n_features), "splits on a feature out of range")
    every_node(nodes["threshold"] < np.inf, "has a threshold that is NaN or +inf")
    every_node(nodes["missing_left"] <= 1, "has a missing_left other than 0 or 1")
    parts_rows = (nodes["threshold"] > -np.inf) | (nodes["missing_left"] == 1)
    every_node(parts_rows, "sends every row right")
    every_node(np.isfinite(nodes["value"]), "has a value that is not finite")

    # In level order, a tree's k-th split has children 2k + 1 and 2k + 2. So if each node comes
    # after its parent and all children exist, there is no cycle and no orphan.
    splits = feature >= 0
    before: NDArray[np.int64] = np.cumsum(splits) - splits
    next_child = 1 + 2 * (before - before[roots])
    every_node(places < next_child, "has no parent")
    every_node(nodes["left"] == np.where(splits, next_child, 0), "has a child out of order")
    every_node(~splits | (next_child + 1 < sizes[trees]), "has a child out of range")
    deepest = forest.depths(DEPTH_LIMIT + 1).max(initial=0)
    expect(deepest <= DEPTH_LIMIT, f"a tree is deeper than the limit, {DEPTH_LIMIT}")

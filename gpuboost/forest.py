"""A model as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

NODE = np.dtype(
    [
        ("feature", "<i4"),  # -1 for a leaf
        ("threshold", "<f8"),  # x < threshold goes left
        ("missing_left", "u1"),
        ("left", "<i4"),  # within the tree; the right child follows it; 0 for a leaf
        ("value", "<f8"),  # what the node adds to the margin as a leaf, eta included
        ("gain", "<f8"),
        ("cover", "<f8"),  # the sum of h
    ]
)


@dataclass(frozen=True)
class Forest:
    """Trees one after another, each in level order. Tree t adds to output t % n_outputs."""

    nodes: NDArray[np.void]
    sizes: NDArray[np.int64]  # the number of nodes in each tree

    @classmethod
    def join(cls, parts: Sequence["Forest"]) -> "Forest":
        nodes = np.concatenate([np.empty(0, NODE), *(part.nodes for part in parts)])
        return cls(nodes, np.concatenate([np.empty(0, np.int64), *(part.sizes for part in parts)]))

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def roots(self) -> NDArray[np.int64]:
        return np.cumsum(self.sizes) - self.sizes

    def first(self, n_trees: int) -> "Forest":
        sizes = self.sizes[:n_trees]
        return Forest(self.nodes[: sizes.sum()], sizes)

    def depths(self, limit: int) -> NDArray[np.int32]:
        """The depth of each tree, counted no further than `limit`."""
        # In level order, the first n nodes and their children are the first 1 + 2 * splits(n).
        splits = np.concatenate([[0], np.cumsum(self.nodes["feature"] >= 0)])
        roots, reached = self.roots, np.ones(len(self), np.int64)
        depths = np.zeros(len(self), np.int32)
        while (deeper := reached < self.sizes).any() and depths.max() < limit:
            depths += deeper
            reached = 1 + 2 * (splits[roots + reached] - splits[roots])
        return depths


@dataclass(frozen=True)
class Model:
    """All that a saved model holds. Nothing in it depends on the device or on threads."""

    params: dict[str, Any]
    n_features: int
    feature_names: list[str] | None
    base_margins: NDArray[np.float64]  # one for each output
    forest: Forest
    best_score: float | None = None  # set by early stopping
    classes: NDArray[Any] | None = None  # a classifier's original labels
    missing: float | None = None  # the training data's marker for missing values, besides NaN

    @property
    def n_outputs(self) -> int:
        return len(self.base_margins)

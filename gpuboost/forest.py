"""A model as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

NODE = np.dtype(
    [
        ("feature", "<i4"),  # -1 for a leaf
        ("threshold", "<f8"),  # x < threshold goes left; NaN for a split on categories
        ("missing_left", "u1"),
        ("left", "<i4"),  # within the tree; the right child follows it; 0 for a leaf
        ("value", "<f8"),  # what the node adds to the margin as a leaf, eta included
        ("gain", "<f8"),
        ("cover", "<f8"),  # the sum of h
    ]
)

SET = np.dtype(
    [
        ("encoding", "<i4"),
        ("column", "<i4"),  # a row of that encoding's codes
        ("right", "u1", 32),  # code c goes right if bit c % 8 of byte c // 8 is set
    ]
)

ENCODING_COLUMNS = 16  # the most that training gives one encoding
DEEPEST = 1024  # of any tree; XGBoost's can be deeper than those that training grows

# What a feature's column may hold. Only XGBoost's models have any but the first, for XGBoost reads
# a number as a category's place in a list. "levels" are the values of a categorical column.
READS = ("values", "codes", "levels", "codes or levels")
UNNAMED = 1  # the code for each of XGBoost's codes that no split names

AUTO_NOTE = "gpuboost_auto"  # the attribute that says what n_estimators="auto" chose

Category = str | int | float


@dataclass(frozen=True, eq=False)
class Encoding:
    """Turns a categorical feature into columns of one-byte codes. Code 0 stands for missing."""

    feature: int
    categories: list[Category]  # ascending, numbers before strings
    codes: NDArray[np.uint8]  # [column][category]
    reads: str = "values"  # one of READS

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Encoding)
            and (self.feature, self.reads) == (other.feature, other.reads)
            and np.array_equal(self.codes, other.codes)
            and self.categories == other.categories
        )

    def __hash__(self) -> int:
        return self.feature

    @property
    def takes_codes(self) -> bool:
        """If so, numbers are cut to whole ones, and those not listed are UNNAMED, not missing."""
        return self.reads.startswith("codes")

    @cached_property
    def places(self) -> dict[Category, int]:
        return {category: place for place, category in enumerate(self.categories)}


@dataclass(frozen=True)
class Forest:
    """Trees one after another, each in level order. Tree t adds to output t % n_outputs.

    Trees keep the encodings of the data that they grew on, so a feature may have several.
    """

    nodes: NDArray[np.void]
    sizes: NDArray[np.int64]  # the number of nodes in each tree
    sets: NDArray[np.void] = field(default_factory=lambda: np.empty(0, SET))  # in node order
    encodings: tuple[Encoding, ...] = ()
    numbers: NDArray[np.int32] | None = None  # what pred_leaf calls the nodes, if not their places

    @classmethod
    def join(cls, parts: Sequence["Forest"]) -> "Forest":
        nodes = np.concatenate([np.empty(0, NODE), *(part.nodes for part in parts)])
        sizes = np.concatenate([np.empty(0, np.int64), *(part.sizes for part in parts)])
        places: dict[Encoding, int] = {}
        sets = [np.empty(0, SET)]
        for part in (each for each in parts if each.encodings):
            moved = [places.setdefault(each, len(places)) for each in part.encodings]
            sets.append(part.sets.copy())
            sets[-1]["encoding"] = np.array(moved, np.int32)[part.sets["encoding"]]
        numbers = None
        if any(part.numbers is not None for part in parts):
            each = [part.places if part.numbers is None else part.numbers for part in parts]
            numbers = np.concatenate(each)
        return cls(nodes, sizes, np.concatenate(sets), tuple(places), numbers)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def roots(self) -> NDArray[np.int64]:
        return np.cumsum(self.sizes) - self.sizes

    @property
    def places(self) -> NDArray[np.int32]:
        """Each node's place within its tree."""
        return (np.arange(len(self.nodes)) - np.repeat(self.roots, self.sizes)).astype(np.int32)

    @property
    def has_set(self) -> NDArray[np.bool_]:
        """Which nodes split on categories."""
        found: NDArray[np.bool_] = np.isnan(self.nodes["threshold"])
        return found

    def largest_leaves(self) -> NDArray[np.float64]:
        """The most that each tree can add to a margin, or take from it."""
        sizes: NDArray[np.float64] = np.abs(self.nodes["value"])
        sizes[self.nodes["feature"] >= 0] = 0
        return np.maximum.reduceat(sizes, self.roots)

    def take(self, trees: NDArray[np.int64]) -> "Forest":
        """The trees with these numbers."""
        sizes, has_set = self.sizes[trees], self.has_set
        moves = self.roots[trees] - (np.cumsum(sizes) - sizes)
        nodes = np.arange(sizes.sum()) + np.repeat(moves, sizes)
        is_kept: NDArray[np.bool_] = has_set[nodes]  # nested deeper, this takes mypy minutes
        counts: NDArray[np.int64] = np.cumsum(has_set)[nodes[is_kept]]
        sets = self.sets[counts - 1]
        numbers = None if self.numbers is None else self.numbers[nodes]
        return Forest(self.nodes[nodes], sizes, sets, self.encodings, numbers)

    def first(self, n_trees: int) -> "Forest":
        return self.take(np.arange(min(n_trees, len(self))))

    def depths(self, limit: int = DEEPEST) -> NDArray[np.int32]:
        """The depth of each tree, counted no further than `limit`."""
        # In level order, the first n nodes and their children are the first 1 + 2 * splits(n).
        splits = np.concatenate([[0], np.cumsum(self.nodes["feature"] >= 0)])
        trees, roots, reached = np.arange(len(self)), self.roots, np.ones(len(self), np.int64)
        depths = np.zeros(len(self), np.int32)
        for depth in range(1, limit + 1):
            if not (deeper := reached < self.sizes[trees]).any():
                break
            trees, roots = trees[deeper], roots[deeper]
            depths[trees] = depth
            reached = 1 + 2 * (splits[roots + reached[deeper]] - splits[roots])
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
    attributes: dict[str, str] = field(default_factory=dict)  # the user's own notes
    needs_base_margin: bool = False  # because the training data had one
    training_state: dict[str, Any] | None = None  # JSON data, which only a checkpoint has
    times: dict[int, str] = field(default_factory=dict)  # by feature: "datetime" or "duration"
    absent_is_missing: bool = False  # XGBoost's reading of a sparse matrix, where ours is 0
    crowded: frozenset[int] = frozenset()  # features with training values that float32 merges
    # Features whose absent entries training read as 0. Not saved: a dense copy gives the same file.
    sparse: frozenset[int] = frozenset()

    @property
    def n_outputs(self) -> int:
        return len(self.base_margins)

    @property
    def trees_per_round(self) -> int:
        return self.n_outputs * int(self.params.get("num_parallel_tree", 1))

    @property
    def n_rounds(self) -> int:
        return len(self.forest) // self.trees_per_round

    @property
    def tree_order(self) -> NDArray[np.int64]:
        """The trees as users and XGBoost number them, with an output's parallel trees together."""
        shape = -1, self.trees_per_round // self.n_outputs, self.n_outputs
        return np.arange(len(self.forest)).reshape(shape).swapaxes(1, 2).ravel()

    @property
    def categorical(self) -> list[int]:
        """The positions of the categorical features."""
        return sorted({encoding.feature for encoding in self.forest.encodings})

    def rounds(self, wanted: slice) -> "Model":
        """The model of just these rounds, without what training knew of the whole."""
        trees = np.arange(len(self.forest)).reshape(-1, self.trees_per_round)[wanted]
        forest = self.forest.take(trees.ravel())
        attributes = {
            name: value
            for name, value in self.attributes.items()
            if name not in ("best_iteration", "best_score", AUTO_NOTE)
        }
        return replace(
            self, forest=forest, best_score=None, attributes=attributes, training_state=None
        )

    def up_to_best(self) -> "Model":
        """Without any rounds after the one that early stopping chose."""
        best = self.attributes.get("best_iteration", "")
        if not best.isdecimal() or int(best) + 1 >= self.n_rounds:
            return self
        return replace(self, forest=self.forest.first((int(best) + 1) * self.trees_per_round))

"""Each node as a question, with the child that "yes", "no" and a missing value lead to."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.forest import Category, Forest, Model
from gpuboost.inspection.words import feature_names, set_text, threshold_text

LISTED_LIMIT = 2**28  # categories, in all the questions that are asked for at once


class Questions:
    """A forest's nodes as columns, in its order. A child is given by its place in them.

    A question on a number is "x < threshold?". One on categories is "is x listed?", and lists the
    side that missing values don't take, so "no" is also right for a category that is new.
    XGBoost's trees keep their own lists.

    With `shortest`, the side with fewer categories is listed instead.
    """

    def __init__(self, forest: Forest, shortest: bool = False) -> None:
        nodes = self.nodes = forest.nodes
        self._roots = forest.roots
        self.trees = np.repeat(np.arange(len(forest)), forest.sizes)
        self.numbers = forest.places if forest.numbers is None else forest.numbers  # pred_leaf's
        self.is_split = nodes["feature"] >= 0
        self.left = nodes["left"] + self._roots[self.trees]  # a leaf's is its root
        at = np.flatnonzero(forest.has_set)
        is_yes_right = np.zeros(len(nodes), bool)
        is_yes_right[at], listed = _listed(forest, nodes["missing_left"][at], shortest)
        self.categories = dict(zip(at.tolist(), listed, strict=True))
        self.yes, self.no = self.left + is_yes_right, self.left + (self.is_split & ~is_yes_right)
        self.missing = self.left + (self.is_split & (nodes["missing_left"] == 0))

    @cached_property
    def _levels(self) -> list[NDArray[np.int64]]:
        """The splits at each depth."""
        levels, reached = [], self._roots
        while len(splits := reached[self.is_split[reached]]):
            levels.append(splits)
            reached = np.append(self.left[splits], self.left[splits] + 1)
        return levels

    def depths(self) -> NDArray[np.int64]:
        depths = np.zeros(len(self.nodes), np.int64)
        for depth, splits in enumerate(self._levels, 1):
            depths[self.left[splits]] = depths[self.left[splits] + 1] = depth
        return depths

    def depth_first(self) -> NDArray[np.int64]:
        """The nodes in the order in which each is followed by its left subtree, then its right."""
        sizes, turns = np.ones(len(self.nodes), np.int64), np.arange(len(self.nodes))
        for splits in reversed(self._levels):
            sizes[splits] += sizes[self.left[splits]] + sizes[self.left[splits] + 1]
        for splits in self._levels:
            left = self.left[splits]
            turns[left], turns[left + 1] = turns[splits] + 1, turns[splits] + 1 + sizes[left]
        order = np.empty_like(turns)
        order[turns] = np.arange(len(turns))
        return order


def _listed(
    forest: Forest, missing_left: NDArray[np.uint8], shortest: bool
) -> tuple[list[bool], list[list[Category]]]:
    """For each set, whether its right side is listed, and that side's categories."""

    @cache
    def column_of(encoding: int, column: int) -> tuple[NDArray[Any], ...]:
        own = forest.encodings[encoding]
        codes = own.codes[column].astype(np.intp)
        return np.array(own.categories, object), codes, np.bincount(codes, minlength=256)

    goes_right = np.unpackbits(forest.sets["right"], axis=1, bitorder="little").view(bool)
    goes_right[:, 0] = missing_left == 0
    places = forest.sets[["encoding", "column"]].tolist()
    counts = np.array([column_of(*each)[2] for each in places]).reshape(goes_right.shape)
    n_right, n_left = (counts.sum(axis=1, where=side) for side in (goes_right, ~goes_right))
    reads = np.array([each.reads for each in forest.encodings], str)[forest.sets["encoding"]]
    lists_right = n_right < n_left if shortest else (missing_left == 1) | (reads != "values")
    lists_right |= np.isin(reads, ["codes", "codes or levels"])  # whose left sides have no end
    if (total := np.where(lists_right, n_right, n_left).sum()) > LISTED_LIMIT:
        raise ValueError(
            f"These trees' splits list {total:,} categories, and the limit is {LISTED_LIMIT:,}. "
            "Take fewer rounds at a time, as booster[:n]."
        )
    listed = []
    for place, is_listed in zip(places, goes_right == lists_right[:, None], strict=True):
        categories, codes, _ = column_of(*place)
        listed.append(categories[is_listed[codes]].tolist())
    return lists_right.tolist(), listed


@dataclass(frozen=True)
class Node:
    """`left`, `yes`, `no` and `missing` are places in the tree's list, and 0 for a leaf."""

    number: int  # as pred_leaf gives it
    depth: int
    feature: str | None  # None for a leaf
    condition: str  # follows the feature's name: "< 4.5", "in {Lima, Oslo}" or "is missing"
    left: int  # the right child follows it
    yes: int
    no: int
    missing: int
    value: float
    gain: float
    cover: float

    @property
    def question(self) -> str:
        return "" if self.feature is None else f"{self.feature} {self.condition}"


def all_trees(model: Model) -> Forest:
    is_in_order = model.n_outputs in (1, model.trees_per_round)
    return model.forest if is_in_order else model.forest.take(model.tree_order)


def place_of_tree(model: Model, tree: int) -> int:
    if not len(model.forest):
        raise ValueError("This model has no trees.")
    tree = parameters.check("The tree's number", tree, parameters.whole(0, len(model.forest) - 1))
    return int(model.tree_order[tree])


def one_tree(model: Model, tree: int) -> Forest:
    return model.forest.take(np.array([place_of_tree(model, tree)]))


def describe(model: Model, tree: int, brief: bool = True, most_categories: int = 4) -> list[Node]:
    """One tree's nodes in level order, worded for a picture. `brief` rounds the thresholds."""
    asked, names = Questions(one_tree(model, tree), shortest=True), feature_names(model)

    def condition(place: int, feature: int, threshold: float) -> str:
        if threshold == -math.inf or asked.categories.get(place) == []:
            return "is missing" if asked.yes[place] == asked.missing[place] else "in {}"
        if place in asked.categories:
            return f"in {set_text(asked.categories[place], most_categories)}"
        return f"< {threshold_text(threshold, model.times.get(feature), brief)}"

    columns = [asked.nodes["feature"], asked.nodes["threshold"], asked.numbers, asked.depths()]
    columns += [asked.left, asked.yes, asked.no, asked.missing]
    columns += [asked.nodes[name] for name in ("value", "gain", "cover")]
    rows = zip(*(each.tolist() for each in columns), strict=True)
    return [
        Node(number, depth, None, "", *rest)
        if feature < 0
        else Node(number, depth, names[feature], condition(place, feature, threshold), *rest)
        for place, (feature, threshold, number, depth, *rest) in enumerate(rows)
    ]

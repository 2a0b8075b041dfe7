"""Each node as a question, with the child that "yes", "no" and a missing value lead to."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.forest import Category, Encoding, Forest, Model
from gpuboost.inspection.words import category_text, feature_names, set_text, threshold_text

LISTED_LIMIT = 2**28  # categories, in all the questions that are asked for at once
_MOST_IN_A_PICTURE = 4  # categories of one set
_BATCH_CELLS = 2**22  # sets times categories


@dataclass(frozen=True)
class Wording:
    """Makes text of a list of categories: first of each, then of them together."""

    each: Callable[[Category], str]
    together: Callable[[list[str]], str]


class Questions:
    """A forest's nodes as columns, in its order. A child is given by its place in them.

    A question on a number is "x < threshold?". One on categories is "is x listed?", and lists the
    side that missing values don't take, so "no" is also right for a category that is new.
    XGBoost's trees keep their own lists.

    With `shortest`, the side with fewer categories is listed instead.
    """

    def __init__(
        self, forest: Forest, shortest: bool = False, wording: Wording | None = None
    ) -> None:
        nodes = self.nodes = forest.nodes
        self._roots = forest.roots
        self.trees = np.repeat(np.arange(len(forest)), forest.sizes)
        self.numbers = forest.places if forest.numbers is None else forest.numbers  # pred_leaf's
        self.is_split = nodes["feature"] >= 0
        self.left = nodes["left"] + self._roots[self.trees]  # a leaf's is its root
        at = np.flatnonzero(forest.has_set)
        is_yes_right = np.zeros(len(nodes), bool)
        self.categories = np.full(len(nodes), None)  # of each question on them: a list, or its text
        is_yes_right[at], self.categories[at] = _listed(
            forest, nodes["missing_left"][at], shortest, wording
        )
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

    def turns(self) -> NDArray[np.int64]:
        """When each node comes, if each is followed by its left subtree and then by its right."""
        sizes, turns = np.ones(len(self.nodes), np.int64), np.arange(len(self.nodes))
        for splits in reversed(self._levels):
            sizes[splits] += sizes[self.left[splits]] + sizes[self.left[splits] + 1]
        for splits in self._levels:
            left = self.left[splits]
            turns[left], turns[left + 1] = turns[splits] + 1, turns[splits] + 1 + sizes[left]
        return turns


def _listed(
    forest: Forest, missing_left: NDArray[np.uint8], shortest: bool, wording: Wording | None
) -> tuple[NDArray[np.bool_], NDArray[np.object_]]:
    """For each set, whether its right side is listed, and the list of that side's categories."""
    lists_right, listed = np.empty(len(forest.sets), bool), np.empty(len(forest.sets), object)
    room = LISTED_LIMIT
    for encoding, codes, batches in _by_column(forest):
        own = encoding.categories
        categories = np.fromiter(map(wording.each, own) if wording else own, object)
        for sets in batches:
            bits = forest.sets["right"][sets]
            by_code = np.unpackbits(bits, 1, int(codes.max(initial=0)) + 1, "little").view(bool)
            by_code[:, 0] = missing_left[sets] == 0
            is_right = by_code.take(codes, axis=1)
            if shortest and not encoding.takes_codes:  # whose left sides have no end
                lists_right[sets] = 2 * is_right.sum(axis=1) < len(codes)
            else:
                lists_right[sets] = (missing_left[sets] == 1) | (encoding.reads != "values")
            is_listed = is_right == lists_right[sets, None]
            ends = is_listed.sum(axis=1).cumsum().tolist()
            if (room := room - ends[-1]) < 0:
                raise ValueError(
                    f"These trees' splits list more categories than the limit, {LISTED_LIMIT:,}. "
                    "Take fewer rounds at a time, as booster[:n]."
                )
            flat = np.broadcast_to(categories, is_listed.shape)[is_listed].tolist()
            lists = (flat[start:end] for start, end in pairwise([0, *ends]))
            listed[sets] = np.fromiter(map(wording.together, lists) if wording else lists, object)
    return lists_right, listed


def _by_column(forest: Forest) -> Iterator[tuple[Encoding, NDArray[np.uint8], list[Any]]]:
    """Each column of codes that is split on, with its sets in batches."""
    keys = forest.sets["encoding"].astype(np.int64) << 32 | forest.sets["column"]
    order = keys.argsort()
    for sets in np.split(order, np.unique(keys[order], return_index=True)[1])[1:]:
        first = forest.sets[sets[0]]
        encoding = forest.encodings[first["encoding"]]
        size = 1 + _BATCH_CELLS // (1 + len(encoding.categories))
        yield (
            encoding,
            encoding.codes[first["column"]],
            np.split(sets, range(size, len(sets), size)),
        )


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


def describe(model: Model, tree: int) -> list[Node]:
    """One tree's nodes in level order, worded for a picture: thresholds rounded, long sets cut."""
    wording = Wording(category_text, partial(set_text, most=_MOST_IN_A_PICTURE))
    asked, names = Questions(one_tree(model, tree), True, wording), feature_names(model)

    def condition(place: int, feature: int, threshold: float) -> str:
        if threshold == -math.inf or asked.categories[place] == "{}":
            return "is missing" if asked.yes[place] == asked.missing[place] else "in {}"
        if math.isnan(threshold):
            return f"in {asked.categories[place]}"
        return f"< {threshold_text(threshold, model.times.get(feature), brief=True)}"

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

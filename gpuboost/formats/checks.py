"""Checks on models from outside. Kernels index with their numbers and check nothing."""

import sys
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.forest import DEEPEST, ENCODING_COLUMNS, READS, Encoding, Forest

FILE_LIMIT = 2**34  # bytes
NESTING_LIMIT = 32  # of lists and objects within each other
CODES_LIMIT = 2**28  # bytes for all the encodings of a model from XGBoost
CODE_END = 2**24  # XGBoost's codes are float32
TOO_DEEP = f"a tree is deeper than the limit, {DEEPEST:,}"


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def check_size(n_bytes: int) -> None:
    expect(n_bytes <= FILE_LIMIT, f"it has {n_bytes:,} bytes, and the limit is {FILE_LIMIT:,}")


def check_nesting(depth: int) -> None:
    if depth > NESTING_LIMIT:
        raise ValueError(f"it is nested deeper than the limit, {NESTING_LIMIT}")


def is_list(value: Any, *kinds: type) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= set(kinds)


def _check_encoding(encoding: Encoding, n_features: int) -> None:
    expect(0 <= encoding.feature < n_features, "an encoding is for a feature out of range")
    expect(encoding.reads in READS, f"an encoding must read one of {READS}")
    n_columns = len(encoding.codes)  # each takes kilobytes to predict with, however short it is
    expect(
        n_columns >= 1 and (n_columns <= ENCODING_COLUMNS or len(encoding.categories) >= 255),
        f"an encoding of few categories must have 1 to {ENCODING_COLUMNS} columns",
    )
    expect(
        not encoding.takes_codes
        or all(type(each) is int and 0 <= each < CODE_END for each in encoding.categories),
        "a category's code is out of range",
    )
    keys = [(isinstance(each, str), each) for each in encoding.categories]
    expect(
        all(isinstance(each, str) or abs(each) <= sys.float_info.max for _, each in keys)
        and all(a < b for a, b in pairwise(keys)),
        f"the categories of feature {encoding.feature} are not finite, distinct and ascending",
    )


def _check_sets(forest: Forest, features: NDArray[np.int32], n_features: int) -> None:
    """`features` are those of the nodes that split on categories."""
    for encoding in forest.encodings:
        _check_encoding(encoding, n_features)
    expect(len(forest.sets) == len(features), "a set of categories belongs to no node")
    place, column = forest.sets["encoding"], forest.sets["column"]
    expect(((place >= 0) & (place < len(forest.encodings))).all(), "a set has no encoding")
    widths = np.array([len(each.codes) for each in forest.encodings])
    expect(((column >= 0) & (column < widths[place])).all(), "a set's column is out of range")
    encoded = np.array([each.feature for each in forest.encodings])
    expect((encoded[place] == features).all(), "a set has the encoding of another feature")


def check_forest(forest: Forest, n_features: int, trees_per_round: int) -> None:
    nodes, sizes = forest.nodes, forest.sizes
    expect(
        ((sizes >= 1) & (sizes <= len(nodes))).all() and sizes.sum() == len(nodes) < 2**31,
        f"the trees' sizes do not add up to their {len(nodes)} nodes",
    )
    expect(
        len(forest) % trees_per_round == 0,
        f"{len(forest)} trees are not whole rounds of {trees_per_round}",
    )
    trees = np.repeat(np.arange(len(forest)), sizes)
    roots = forest.roots[trees]
    places = np.arange(len(nodes)) - roots

    def every_node(good: NDArray[np.bool_], problem: str) -> None:
        if not good.all():
            first = good.argmin()
            raise ValueError(f"node {places[first]} of tree {trees[first]} {problem}")

    feature = nodes["feature"]
    every_node((feature >= -1) & (feature < n_features), "splits on a feature out of range")
    every_node(nodes["threshold"] != np.inf, "has a threshold that is +inf")
    has_set = forest.has_set
    is_served = (feature >= 0) & (np.cumsum(has_set) <= len(forest.sets))
    every_node(~has_set | is_served, "has a threshold that is NaN, and no set of categories")
    _check_sets(forest, feature[has_set], n_features)
    every_node(nodes["missing_left"] <= 1, "has a missing_left other than 0 or 1")
    parts_rows = (nodes["threshold"] != -np.inf) | (nodes["missing_left"] == 1)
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
    deepest = forest.depths(DEEPEST + 1).max(initial=0)
    expect(deepest <= DEEPEST, TOO_DEEP)
    expect(forest.numbers is None or len(forest.numbers) == len(nodes), "each node needs a number")

"""Shapley values from their definition: a sum over all coalitions of features."""

from itertools import combinations
from math import factorial

import numpy as np

from tests.reference.trees import goes_left


def expected_value(tree, X, known, at=0):
    """Follows each row at splits on known features, and averages the others by cover."""
    node = tree[at]
    if node["feature"] < 0:
        return np.full(len(X), node["value"])
    left, right = (expected_value(tree, X, known, node["left"] + side) for side in (0, 1))
    if node["feature"] in known:
        return np.where(goes_left(node, X), left, right)
    covers = tree["cover"][node["left"] :][:2]
    return (covers[0] * left + covers[1] * right) / covers.sum()


def coalitions(features):
    return (frozenset(c) for size in range(len(features) + 1) for c in combinations(features, size))


def shapley(trees, X):
    """Values [row][feature] and interactions [row][feature][feature], with the base value last."""
    n = X.shape[1]
    everyone = set(range(n))
    worth = {S: sum(expected_value(tree, X, S) for tree in trees) for S in coalitions(everyone)}
    values, pairs = np.zeros((len(X), n + 1)), np.zeros((len(X), n + 1, n + 1))
    values[:, n] = worth[frozenset()]
    for i in everyone:
        for S in coalitions(everyone - {i}):
            weight = factorial(len(S)) * factorial(n - len(S) - 1) / factorial(n)
            values[:, i] += weight * (worth[S | {i}] - worth[S])
    for i, j in combinations(everyone, 2):
        for S in coalitions(everyone - {i, j}):
            weight = factorial(len(S)) * factorial(n - len(S) - 2) / (2 * factorial(n - 1))
            both = worth[S | {i, j}] - worth[S | {i}] - worth[S | {j}] + worth[S]
            pairs[:, [i, j], [j, i]] += weight * both[:, None]
    pairs[:, range(n + 1), range(n + 1)] = values - pairs.sum(axis=2)
    return values, pairs

"""Walks rows down trees. A tree is an array of nodes with the fields of the model file."""

import numpy as np


def each_tree(forest):
    return np.split(forest.nodes, np.cumsum(forest.sizes))[:-1]


def goes_left(node, X):
    x = X[:, node["feature"]].astype(np.float64)
    return np.where(np.isnan(x), node["missing_left"] == 1, x < node["threshold"])


def visit(tree, X):
    """Yields (node, depth, the rows that reach it) for every node."""
    waiting = [(0, 0, np.arange(len(X)))]
    while waiting:
        index, depth, rows = waiting.pop()
        node = tree[index]
        yield node, depth, rows
        if node["feature"] >= 0:
            left = goes_left(node, X[rows])
            waiting.append((node["left"], depth + 1, rows[left]))
            waiting.append((node["left"] + 1, depth + 1, rows[~left]))


def leaf_values(tree, X):
    values = np.full(len(X), np.nan)
    for node, _, rows in visit(tree, X):
        if node["feature"] < 0:
            values[rows] = node["value"]
    return values


def margins(forest, base, X):
    """Rows by outputs."""
    z = np.tile(base, (len(X), 1))
    for t, tree in enumerate(each_tree(forest)):
        z[:, t % len(base)] += leaf_values(tree, X)
    return z

"""Categorical splits, read from a model as docs/model-format.md describes them."""

from itertools import product

import numpy as np

from tests.reference import trees


def sides(forest, test):
    """The categories that one of the forest's sets sends left and right. Others are missing."""
    encoding, bits = forest.encodings[test["encoding"]], test["right"].tolist()
    parts = set(), set()
    codes = encoding.codes[test["column"]].tolist()
    for category, code in zip(encoding.categories, codes, strict=True):
        if code:
            parts[bits[code // 8] >> code % 8 & 1].add(category)
    return parts


def leaves(forest, X):
    """Rows by trees. X may hold objects."""
    tests, found = iter(forest.sets), np.zeros((len(X), len(forest)), int)
    for at, tree in zip(found.T, trees.each_tree(forest), strict=True):
        for index, node in enumerate(tree):
            if node["feature"] < 0:
                continue
            rows = np.flatnonzero(at == index)
            values, unknown = X[rows, node["feature"]], not node["missing_left"]
            if np.isnan(node["threshold"]):
                left, right = sides(forest, next(tests))
                goes_right = [x in right or (unknown and x not in left) for x in values.tolist()]
            else:
                values = values.astype(float)
                goes_right = np.where(np.isnan(values), unknown, values >= node["threshold"])
            at[rows] = node["left"] + np.array(goes_right, int)
    return found


def margins(forest, base, X):
    z = np.tile(base, (len(X), 1))
    for t, (tree, at) in enumerate(zip(trees.each_tree(forest), leaves(forest, X).T, strict=True)):
        z[:, t % len(base)] += tree["value"][at]
    return z


def best_gain(x, g, h, one_at_a_time=False):
    """Over every way to part the levels and the missing values, with no regularisation."""
    masks = [np.isnan(x), *(x == level for level in np.unique(x[~np.isnan(x)]))]
    sides = np.array(list(product([0, 1], repeat=len(masks))))
    if one_at_a_time:
        sides = sides[sides[:, 1:].sum(axis=1) == 1]
    g_left, h_left = (sides @ [each[mask].sum() for mask in masks] for each in (g, h))
    parts = (h_left > 1e-9) & (h_left < h.sum() - 1e-9)
    g_left, h_left = g_left[parts], h_left[parts]
    scores = g_left**2 / h_left + (g.sum() - g_left) ** 2 / (h.sum() - h_left)
    return scores.max(initial=g.sum() ** 2 / h.sum()) - g.sum() ** 2 / h.sum()

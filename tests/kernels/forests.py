"""Forests made without training."""

import numpy as np

from gpuboost.forest import NODE, Forest


def _forest(trees):
    nodes = np.array([node for tree in trees for node in tree], NODE)
    return Forest(nodes, np.array([len(tree) for tree in trees], np.int64))


def _leaf(value):
    return -1, 0, 0, 0, value, 0, 1


def random_forest(rng, X, n_trees, most_splits):
    """Ragged trees. Their thresholds are values of X or the next float64, where slips show."""
    trees = []
    for _ in range(n_trees):
        tree, size = [], 1
        while len(tree) < size:
            if size // 2 >= most_splits or rng.random() < 0.25:
                tree.append(_leaf(rng.normal()))
                continue
            feature = rng.integers(X.shape[1])
            x = float(rng.choice(X[:, feature]))
            threshold = rng.choice([x, np.nextafter(x, np.inf)]) if np.isfinite(x) else -np.inf
            missing_left = rng.integers(2) or threshold == -np.inf
            tree.append((feature, threshold, missing_left, size, 0, 1, 1))
            size += 2
        trees.append(tree)
    return _forest(trees)


def lookup_forest(z):
    """(forest, X), such that the forest gives X the margins z. len(z) is a power of two."""
    n_rows = len(z)
    splits = []
    for depth in range(n_rows.bit_length() - 1):
        width = n_rows >> depth
        for start in range(0, n_rows, width):
            splits.append((0, start + width / 2, 0, 2 * len(splits) + 1, 0, 1, 1))
    trees = [splits + [_leaf(value) for value in column] for column in z.T]
    return _forest(trees), np.arange(n_rows, dtype=np.float64)[:, None]

"""Checks a whole model by following its own splits, since near-ties may fall either way.

The product sums rounded g and h. So each row carries a bound on its rounding, which is summed
beside it, and every quantity below is a range that the product's value must lie in.
"""

import numpy as np

from tests.reference import binning, losses, splits, trees
from tests.reference.compare import assert_close

DEFAULTS = {
    "objective": "reg:squarederror",
    "base_score": None,
    "num_class": 1,
    "eta": 0.3,
    "lambda": 1.0,
    "alpha": 0.0,
    "gamma": 0.0,
    "min_child_weight": 1.0,
    "max_depth": 6,
}
G, H, G_ERROR, H_ERROR = range(4)


def rounding(values, bits=24):
    """The most that each value may move: to that many bits, and then by one step of fixed point.

    The step leaves 18 bits for the mean size (more with few rows), and 30 for the largest.
    """
    sizes = np.abs(values)
    mean = sizes.sum() / max(np.count_nonzero(sizes), 4096)
    return sizes * 2.0 ** (1 - bits) + (sizes > 0) * max(mean * 2.0**-18, sizes.max() * 2.0**-30)


def audit_model(model, X, y, weights, params, thresholds):
    """Returns the margins after each round.

    `thresholds` lists each feature's candidates, or is a function of (X, h, rows) that does.
    """
    params = DEFAULTS | params
    objective, n_outputs = params["objective"], params["num_class"]
    base = losses.base_margins(objective, y, weights, n_outputs, params["base_score"])
    assert_close(model.base_margins, base, rtol=1e-9, atol=1e-12)

    propose = thresholds if callable(thresholds) else lambda *_: thresholds
    z, history = np.tile(model.base_margins, (len(X), 1)), []
    for t, tree in enumerate(trees.each_tree(model.forest)):
        k = t % n_outputs
        if k == 0:
            g, h = losses.derivatives(objective, y, z, weights)
        _TreeAudit(X, propose, g[:, k], h[:, k], params).check(tree)
        z[:, k] += trees.leaf_values(tree, X)
        if k == n_outputs - 1:
            history.append(z.copy())
    return history


class _TreeAudit:
    def __init__(self, X, propose, g, h, params):
        self.X, self.params = X, params
        self.thresholds = lambda rows: propose(X, h, rows)
        bits = losses.bits_kept(params["objective"])
        self.values = np.column_stack([g, h, rounding(g, bits), rounding(h, bits)])
        # The product takes a gain this far below a typical row's g^2 / h for noise.
        typical_g = np.abs(g).sum() / max(np.count_nonzero(g), 1)
        self.least_gain = max(params["gamma"], 1e-5 * typical_g**2 / np.median(h[h > 0]))

    def check(self, tree):
        n_visited = 0
        for node, depth, rows in trees.visit(tree, self.X):
            n_visited += 1
            total = self.values[rows].sum(axis=0)
            assert abs(node["cover"] - total[H]) <= total[H_ERROR], "wrong cover"
            self.check_value(node, total)
            if node["feature"] >= 0:
                assert depth < self.params["max_depth"], "too deep"
                self.check_split(node, rows, total)
            elif depth < self.params["max_depth"]:
                assert self.surest_gain(rows, total) <= self.least_gain, "a leaf should have split"
        assert n_visited == len(tree), "a node has no parent"

    def check_value(self, node, total):
        corners = [
            splits.weight(total[G] + g, max(total[H] + h, 1e-300), *self.penalties)
            for g in (-total[G_ERROR], total[G_ERROR])
            for h in (-total[H_ERROR], total[H_ERROR])
        ]
        eta = self.params["eta"]
        assert eta * min(corners) <= node["value"] <= eta * max(corners), "wrong value"

    def check_split(self, node, rows, total):
        known = self.thresholds(rows)[node["feature"]]
        assert node["threshold"] == -np.inf or node["threshold"] in known, "not a candidate"
        goes_left = trees.goes_left(node, self.X[rows])
        sides = [self.values[part].sum(axis=0) for part in (rows[goes_left], rows[~goes_left])]
        for side in sides:
            assert side[H] > 0, "an empty child"
            assert side[H] + side[H_ERROR] >= self.params["min_child_weight"], "a light child"
        low = sum(map(self.least_score, sides)) - self.most_score(total)
        high = sum(map(self.most_score, sides)) - self.least_score(total)
        assert low <= node["gain"] <= high, "wrong gain"
        assert node["gain"] > 0 and node["gain"] >= self.params["gamma"], "too little gain"
        assert node["gain"] >= self.surest_gain(rows, total), "not the best split"

    def surest_gain(self, rows, total):
        """A gain that some split of these rows brings however they are rounded."""
        bins = binning.bin_table(self.X[rows], self.thresholds(rows))
        hist = splits.histogram(bins, self.values[rows], bins.max() + 1)
        left = splits.left_sums(hist).reshape(-1, 4)
        right = total - left
        lightest = np.minimum(left[:, H], right[:, H]) - total[H_ERROR]
        allowed = lightest > self.params["min_child_weight"]
        scores = self.least_score(left[allowed].T) + self.least_score(right[allowed].T)
        return scores.max(initial=0) - self.most_score(total)

    @property
    def penalties(self):
        return self.params["lambda"], self.params["alpha"]

    def least_score(self, sums):
        size = np.maximum(np.abs(sums[G]) - sums[G_ERROR], 0)
        return splits.score(size, sums[H] + sums[H_ERROR], *self.penalties)

    def most_score(self, sums):
        least_h = max(sums[H] - sums[H_ERROR], 1e-200)
        return splits.score(abs(sums[G]) + sums[G_ERROR], least_h, *self.penalties)

"""The thresholds that each sorted method offers a node. Rows with h = 0 are not in the tree."""

import numpy as np

from tests.reference.binning import LARGEST, between, merges


def cuts(x, h, n_buckets, column):
    """A midpoint wherever the bucket changes, where a value's bucket is that of its first row."""
    x = x.astype(np.float64).clip(-LARGEST, LARGEST)
    present = (h > 0) & ~np.isnan(x)
    values, inverse = np.unique(x[present], return_inverse=True)
    middle = between(values[:-1], values[1:], keep_round=not merges(column))
    n_distinct = len(np.unique(column[~np.isnan(column)]))
    if len(middle) == 0 or min(np.count_nonzero(h), n_distinct) <= n_buckets:
        return middle
    mass = np.bincount(inverse, h[present])
    buckets = np.floor(n_buckets * (mass.cumsum() - mass) / mass.sum() + 1e-9)
    return middle[np.diff(buckets) > 0]


def proposer(method, max_bin=256):
    """For `audit_model`."""
    n_buckets = np.inf if method == "exact" else max_bin - 1

    def propose(X, h, rows):
        rows = slice(None) if method == "approx" else rows
        return [cuts(x[rows], h[rows], n_buckets, x) for x in X.T]

    return propose

"""Histograms, and what nodes and splits are worth."""

import numpy as np


def histogram(bins, values, n_bins):
    """[column][bin][k] = the sum of values[row][k] over the rows in that bin."""
    sums = np.zeros((bins.shape[1], n_bins, values.shape[1]))
    np.add.at(sums, (np.arange(bins.shape[1]), bins), values[:, None, :])
    return sums


def left_sums(hist):
    """[column][b][missing_left][k]: what goes left when bins 1 to b do. Bin 0 is for missing."""
    missing = hist[:, :1]
    present = np.concatenate([np.zeros_like(missing), hist[:, 1:].cumsum(axis=1)], axis=1)
    return np.stack([present, present + missing], axis=2)


def shrink(G, alpha):
    return np.sign(G) * np.maximum(np.abs(G) - alpha, 0)


def weight(G, H, reg_lambda, alpha):
    return -shrink(G, alpha) / (H + reg_lambda)


def score(G, H, reg_lambda, alpha):
    return shrink(G, alpha) ** 2 / (H + reg_lambda)


def split_scores(left, total, reg_lambda, alpha, min_h):
    """score(left) + score(right) for (G, H) pairs, or -1 where a child is lighter than min_h."""
    right = total - left
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = sum(score(side[..., 0], side[..., 1], reg_lambda, alpha) for side in (left, right))
    return np.where(np.minimum(left[..., 1], right[..., 1]) >= min_h, scores, -1)

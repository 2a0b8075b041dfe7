"""Ranking and survival losses and metrics, by their definitions: slow, and one query at a time."""

from itertools import combinations

import numpy as np
from scipy.special import expit, logsumexp


def by_rank(z):
    return np.argsort(-z, kind="stable")


def dcg(ranked, k=None, exp_gain=True):
    gains = (2**ranked - 1 if exp_gain else ranked)[:k]
    return np.sum(gains / np.log2(2 + np.arange(len(gains))))


def average_precision(ranked):
    return np.sum(ranked * np.cumsum(ranked) / (1 + np.arange(len(ranked)))) / ranked.sum()


def concordance(y, z):
    """Of the pairs with different labels, the share in the right order. None without any."""
    better = y[:, None] > y
    return (np.sign(z[:, None] - z)[better].mean() + 1) / 2 if better.any() else None


def pair_weights(objective, y, z, top=None, exp_gain=True, by_gap=True):
    """(better row, worse row, weight) for each pair with a row among the top."""
    order = by_rank(z)
    ideal = dcg(np.sort(y)[::-1], top, exp_gain)
    measure = {
        "rank:ndcg": lambda ranked: dcg(ranked, None, exp_gain) / ideal,
        "rank:map": average_precision,
    }.get(objective)
    pairs = []
    for i, j in combinations(range(len(y)), 2):
        a, b = order[i], order[j]
        if y[a] != y[b] and i < (top or len(y)):
            swapped = y[order]
            swapped[[i, j]] = y[b], y[a]
            weight = abs(measure(swapped) - measure(y[order])) if measure else 1
            weight /= abs(z[a] - z[b]) + 0.01 if by_gap and np.ptp(z) else 1
            pairs.append((a, b, weight) if y[a] > y[b] else (b, a, weight))
    return pairs


def pair_loss(pairs):
    """LambdaMART's surrogate: the logistic loss of each pair, with the weights held fixed."""
    return lambda z: sum(weight * np.logaddexp(0, z[b] - z[a]) for a, b, weight in pairs)


def pair_gradient(pairs, z):
    g = np.zeros(len(z))
    for better, worse, weight in pairs:
        g[[better, worse]] += np.array([-weight, weight]) * expit(z[worse] - z[better])
    return g


def damping(pairs, z):
    total = 2 * sum(weight * expit(z[worse] - z[better]) for better, worse, weight in pairs)
    return np.log2(1 + total) / total if total > 1e-12 else 1 / np.log(2)


def cox_loss(y, z, w):
    """The negative log of Breslow's partial likelihood."""
    total = 0.0
    for row in np.flatnonzero((y > 0) & (w > 0)):
        at_risk = (abs(y) >= y[row]) & (w > 0)
        total += w[row] * (logsumexp(z[at_risk], b=w[at_risk]) - z[row])
    return total


def derivatives(loss, z, step=1e-3):
    """The gradient and the Hessian's diagonal, by central differences."""
    up, down = (np.array([loss(z + each) for each in np.eye(len(z)) * s]) for s in (step, -step))
    return (up - down) / (2 * step), (up + down - 2 * loss(z)) / step**2

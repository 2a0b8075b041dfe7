"""Links, derivatives, starting points and metrics. Margins `z` are rows by outputs."""

import numpy as np

FLOOR = 1e-16  # of a hessian, and of a probability inside a logarithm


def sigmoid(z):
    small = np.exp(-np.abs(z))
    return np.where(z >= 0, 1, small) / (1 + small)


def softmax(z):
    powers = np.exp(z - z.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def link(objective, z):
    if objective == "multi:softprob":
        return softmax(z)
    if objective == "multi:softmax":
        return z.argmax(axis=1)
    return z[:, 0] if objective == "reg:squarederror" else sigmoid(z[:, 0])


def derivatives(objective, y, z, weights):
    """g and h, each shaped like z."""
    if objective == "reg:squarederror":
        g, h = z - y[:, None], np.ones_like(z)
    elif objective.endswith("logistic"):
        p = sigmoid(z)
        g, h = p - y[:, None], p * (1 - p)
    else:
        p = softmax(z)
        g, h = p - np.eye(z.shape[1])[y.astype(int)], 2 * p * (1 - p)
    return weights[:, None] * g, weights[:, None] * np.maximum(h, FLOOR)


def base_margins(objective, y, weights, n_outputs, base_score=None):
    if objective.startswith("multi"):
        if base_score is not None:
            return np.full(n_outputs, base_score)
        logs = np.log(np.bincount(y.astype(int), weights, n_outputs) / weights.sum() + 1e-6)
        return logs - logs.mean()
    mean = np.average(y, weights=weights) if base_score is None else base_score
    if objective == "reg:squarederror":
        return np.array([mean])
    p = np.clip(mean, 1e-6, 1 - 1e-6)
    return np.log([p / (1 - p)])


def metric(name, objective, y, z, weights):
    def mean(terms):
        return np.average(terms, weights=weights)

    def surprise(p):
        return -np.log(np.maximum(p, FLOOR))

    if name == "mlogloss":
        return mean(surprise(softmax(z)[np.arange(len(y)), y.astype(int)]))
    if name == "merror":
        return mean(z.argmax(axis=1) != y)
    p = link(objective, z)
    return {
        "rmse": np.sqrt(mean((p - y) ** 2)),
        "mae": mean(np.abs(p - y)),
        "logloss": mean(y * surprise(p) + (1 - y) * surprise(1 - p)),
        "error": mean(np.where(p > 0.5, 1 - y, y)),
    }[name]


def bits_kept(objective):
    """Of a row's g and h: those of float32, or with softmax fewer, to leave room for a weight."""
    return 20 if objective.startswith("multi:") else 24

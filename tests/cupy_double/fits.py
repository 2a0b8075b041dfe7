"""Small tables and fits, shared by the tests of the CUDA backend."""

import numpy as np

import gpuboost as gb


def table(n_rows=400, n_features=5, dtype=np.float32):
    """Features with some missing values, and a label that depends on them."""
    random = np.random.default_rng(n_rows)
    X = random.normal(size=(n_rows, n_features)).astype(dtype)
    y = X[:, 0] * X[:, 1] + X[:, -1] + random.normal(size=n_rows)
    X[random.random(n_rows) < 0.1, 1] = np.nan
    return X, y


def train(device, X, y, rounds=2, missing=None, **params):
    params = {"device": device, "max_depth": 3} | params
    return gb.train(params, gb.DMatrix(X, y, missing=missing), rounds)


def model_bytes(device, X, y, rounds=2, **params):
    return train(device, X, y, rounds, **params).save_raw()

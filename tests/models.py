"""Short ways to train and compare models through the public interface."""

import numpy as np

import gpuboost as gb


def fit(X, y, params=None, rounds=5, **matrix_arguments):
    return gb.train(params, gb.DMatrix(X, y, **matrix_arguments), rounds)


def assert_same_model(a, b):
    assert a.model.forest.sizes.max() > 1, "models with no split prove nothing"
    assert bytes(a.save_raw()) == bytes(b.save_raw())


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))

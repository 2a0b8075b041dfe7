"""reg_rows, noise_penalty, feature_trust and split_jitter, against brute force and each other."""

import numpy as np
import pytest
from scipy import sparse

import gpuboost as gb
from tests.lockstep.fits import BY_MERIT
from tests.reference.compare import assert_close

RNG = np.random.default_rng(0)
X = RNG.integers(-6, 7, (600, 4)).astype(float)
Y = X[:, 0] + 0.8 * X[:, 1] + RNG.normal(0, 3, 600)
HOLED = np.where(RNG.random(X.shape) < 0.3, np.nan, X)
HOLED_Y = np.where(np.isnan(HOLED[:, 2]), Y + 9, Y)


def root(params, data=X, y=Y, **matrix):
    booster = gb.train({"max_depth": 1, "eta": 1} | params, gb.DMatrix(data, y, **matrix), 1)
    return booster.model.forest.nodes


def best_gain(x, y, reg_lambda=1):
    g = y.mean() - y
    sides = [(x < each, x >= each) for each in np.unique(x)[1:]]
    return max(sum(g[s].sum() ** 2 / (s.sum() + reg_lambda) for s in pair) for pair in sides)


@pytest.mark.parametrize("weight", [1, 7])
def test_reg_rows_adds_that_many_mean_rows_to_lambda(weight):
    weights = {"weight": np.full(600, weight)}
    found = root({"reg_rows": 50, "reg_lambda": 2}, **weights)
    assert_close(found["value"], root({"reg_lambda": 2 + 50 * weight}, **weights)["value"])


def test_trust_scales_gains_only_while_they_compete():
    first, second = (best_gain(X[:, i], Y) for i in (0, 1))
    for factor, feature, gain in ((1.01, 0, first), (0.99, 1, second)):
        node = root({"feature_trust": {0: factor * np.sqrt(second / first)}})[0]
        assert (node["feature"], node["gain"]) == (feature, pytest.approx(gain, rel=1e-5))


def test_a_threshold_must_gain_the_penalty_times_the_variance():
    limit = best_gain(X[:, 0], Y) / Y.var()
    assert [len(root({"noise_penalty": each * limit})) for each in (0.99, 1.01)] == [3, 1]


def test_only_the_trusted_share_of_the_gain_pays_the_penalty():
    params = {"feature_trust": [0.25], "noise_penalty": best_gain(X[:, 0], Y) / Y.var() / 4 * 1.01}
    assert (
        len(root(params, X[:, :1])) == 1 < len(root(params | {"feature_trust": [0.26]}, X[:, :1]))
    )


def test_a_set_pays_for_each_of_its_levels():
    kind = {"data": X[:, :1], "feature_types": ["c"]}
    limit = root({}, **kind)[0]["gain"] / Y.var() / (1 + 0.4 * (13 - 2))
    assert [len(root({"noise_penalty": each * limit}, **kind)) for each in (0.99, 1.01)] == [3, 1]


def test_jitter_spreads_the_thresholds_of_a_slope_evenly_about_its_middle():
    x = np.linspace(0, 1, 200)
    params = {"max_depth": 1, "num_parallel_tree": 400}

    def thresholds(jitter):
        booster = gb.train(params | {"split_jitter": jitter}, gb.DMatrix(x[:, None], x), 1)
        return booster.model.forest.nodes["threshold"][::3]

    assert thresholds(0).std() < 1e-9 < thresholds(0.2).std() < 0.2 < thresholds(1).std()
    assert thresholds(1).mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("method", ["hist", "exact", "approx"])
def test_candidates_and_predictions_follow_splits_on_missing_values(method):
    data, scores = gb.DMatrix(HOLED, HOLED_Y), {}
    params = BY_MERIT | {"tree_method": method, "feature_trust": [0.5, 1, 1, 0.1]}
    booster = gb.train(params, data, 10, [(data, "all")], evals_result=scores)
    error = np.sqrt(np.mean((booster.predict(data) - HOLED_Y) ** 2))
    assert error == pytest.approx(scores["all"]["rmse"][-1])
    reasons = set()
    for tree in (0, 9):
        for node in range(3):
            reasons |= set(booster.candidate_splits(data, tree, node)["reason"])
    assert {"best", "lower merit", "no merit"} <= reasons


def test_sparse_bins_give_the_same_model():
    values = np.where(RNG.random(X.shape) < [0.1, 0.5, 0.9, 0.97], 0, HOLED)
    dense, thin = (
        gb.train(BY_MERIT, gb.DMatrix(each, HOLED_Y), 5).save_raw()
        for each in (values, sparse.csr_array(values))
    )
    assert dense == thin


def test_trust_is_checked_against_the_features():
    with pytest.raises(ValueError, match="feature_trust has 2 values for 4 features"):
        root({"feature_trust": [1, 1]})
    with pytest.raises(ValueError, match=r"feature_trust must be a number from 0\.01 to 1"):
        root({"feature_trust": [1, 0, 1, 1]})

"""Rows and features are drawn in the promised numbers, evenly, and anew for each tree."""

import numpy as np
import pytest
from scipy import stats

import gpuboost as gb
from gpuboost.backend.cpu import CpuBackend
from tests.kernels import harness
from tests.lockstep import fits
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import Problem

UNRESTRAINED = {"min_child_weight": 0, "lambda": 0}


def noise(n_rows, n_features):
    random = np.random.default_rng(0)
    return random.normal(size=(n_rows, n_features)), random.normal(size=n_rows)


def trees(params, X, y, rounds):
    """With eta 0, every tree sees the same gradients, and differs only by its draws."""
    forest = gb.train(UNRESTRAINED | {"eta": 0} | params, gb.DMatrix(X, y), rounds).model.forest
    return np.split(forest.nodes, forest.roots[1:])


def features_by_level(nodes):
    level = np.array([0])
    while len(level := level[nodes["feature"][level] >= 0]):
        yield set(nodes["feature"][level].tolist())
        level = np.r_[nodes["left"][level], nodes["left"][level] + 1]


def grown(backend, params, problem):
    growth = harness.Growth(backend, problem, params, problem.margins())
    return growth, growth.fixed / [growth.trees[0]["g_scale"], growth.trees[0]["h_scale"]]


def test_uniform_rows_keep_their_gradients_and_the_rest_cost_nothing(new_backend):
    problem = Problem(n_rows=9000, n_features=2)
    with new_backend() as backend:
        growth, used = grown(backend, {"subsample": 0.3, "max_depth": 2}, problem)
    drawn = growth.branches[0].rows
    assert stats.binomtest(len(drawn), 9000, 0.3).pvalue > 0.001
    assert stats.kstest(drawn / 9000, "uniform").pvalue > 0.001
    assert np.abs(used[drawn] - growth.real[drawn]).max() < 1e-4
    assert not np.delete(used, drawn, axis=0).any()


def test_gradient_based_rows_are_drawn_by_size_and_weighted_back(new_backend):
    problem = Problem(n_rows=9000, n_features=2)
    problem.y *= np.random.default_rng(0).lognormal(sigma=1.5, size=9000)
    params = {"subsample": 0.2, "sampling_method": "gradient_based", "max_depth": 2}
    with new_backend() as backend:
        growth, used = grown(backend, params, problem)
    real, drawn = growth.real[:, 0].astype(float), growth.branches[0].rows
    p = np.minimum(np.sqrt(real**2 @ [1, 0.1]) / growth.trees[0]["sure_size"], 1)
    assert_close(p.mean(), 0.2, rtol=0.01)
    assert abs(len(drawn) - p.sum()) < 4 * np.sqrt((p * (1 - p)).sum())
    assert set(np.flatnonzero(p == 1)) < set(drawn)
    assert np.abs(used[drawn, 0] - real[drawn] / p[drawn, None]).max() < 1e-2


def test_a_subsampled_tree_is_the_tree_of_its_rows(new_backend):
    problem = Problem(n_rows=900, n_features=3, levels=6)
    with new_backend() as backend:
        sampled, _ = grown(backend, {"subsample": 0.5, "max_depth": 3}, problem)
        problem.weights = np.isin(np.arange(900), sampled.branches[0].rows) * 1.0
        weighted, _ = grown(backend, {"max_depth": 3}, problem)
        for field in ("column", "bin", "gain", "cover"):
            assert_equal(sampled.nodes()[field], weighted.nodes()[field])


def test_each_round_parallel_tree_and_seed_draws_its_own_rows():
    params = {"subsample": 0.5, "num_parallel_tree": 3, "max_depth": 1}
    found = [trees(params | {"seed": seed}, *noise(500, 2), 4) for seed in (0, 1, -1, 0)]
    gains = [[tree["gain"][0] for tree in each] for each in found]
    assert len(set(np.ravel(gains))) == 3 * 12
    assert gains[0] == gains[3]


@pytest.mark.parametrize("batch_bytes", [1, 2**19])
def test_parallel_trees_are_the_same_in_any_batches(new_backend, batch_bytes):
    params = {"num_parallel_tree": 7, "subsample": 0.6, "colsample_bytree": 0.6, "max_depth": 2}
    forests = fits.Fit(*noise(300, 5), params, rounds=2)
    backend = new_backend()
    backend.batch_bytes = batch_bytes
    assert forests.train(backend).save_raw() == forests.train(CpuBackend(1)).save_raw()


@pytest.mark.parametrize("max_bin", [16, 600], ids=["narrow", "wide"])
def test_a_tree_on_drawn_features_is_the_tree_of_those_features(max_bin):
    X, y = noise(1500, 70)
    X[:, ::3] = X[:, ::3].round()  # so that features differ in their number of columns
    params = {"max_depth": 12, "max_bin": max_bin}
    for tree in trees(params | {"colsample_bytree": 0.1}, X, y, 3):
        drawn = np.unique(tree["feature"])[1:]
        assert len(drawn) == 7
        (alone,) = trees(params, X[:, drawn], y, 1)
        assert_equal(tree["threshold"], alone["threshold"])
        assert_equal(tree["gain"], alone["gain"])


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_levels_draw_from_their_tree_and_nodes_from_their_level(tree_method):
    params = {"colsample_bytree": 0.5, "colsample_bylevel": 0.5, "colsample_bynode": 0.5}
    params |= {"max_depth": 16, "tree_method": tree_method}
    for tree in trees(params, *noise(1500, 17), 4):
        levels = list(features_by_level(tree))
        assert len(set().union(*levels)) == 8
        assert max(map(len, levels)) == 4


@pytest.mark.parametrize("scope", ["tree", "level", "node"])
@pytest.mark.parametrize("n_features", [2, 5, 16])
def test_every_subset_of_features_is_about_as_likely(scope, n_features):
    """Copies of one feature tie, so a stump takes the lowest that was drawn."""
    X, y = noise(40, 1)
    count, rounds = n_features // 2, 2000
    params = {f"colsample_by{scope}": 0.5, "max_depth": 1}
    lowest = [tree["feature"][0] for tree in trees(params, X.repeat(n_features, 1), y, rounds)]
    possible = np.arange(n_features - count + 1)
    expected = stats.nhypergeom(n_features, n_features - count, 1).pmf(possible)
    assert np.abs(np.bincount(lowest, minlength=len(possible)) / rounds - expected).max() < 0.04


@pytest.mark.parametrize("method", ["uniform", "gradient_based"])
def test_a_tree_that_draws_no_row_adds_nothing(method):
    X, y = noise(20, 2)
    params = UNRESTRAINED | {"subsample": 1e-12, "sampling_method": method}
    assert_close(gb.train(params, gb.DMatrix(X, y), 3).predict(X), np.full(20, y.mean()), rtol=1e-9)

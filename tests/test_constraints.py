"""Limits on what a tree may do: max_leaves, max_delta_step, and both kinds of constraint."""

import heapq
from itertools import product

import numpy as np
import pytest

import gpuboost as gb
from tests.reference.compare import assert_close, assert_equal

GRID = np.linspace(-3, 3, 25)


def table(seed=0, n_rows=3000, n_features=5):
    """Few enough values that XGBoost has the same candidates. No effect is monotone."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_features)).round(1)
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, :3]).sum(axis=1) + X[:, 2] * X[:, -1]
    X[random.random(X.shape) < 0.1] = np.nan
    return X, y + random.normal(size=n_rows) / 3


def fit(params, X, y, rounds=5, **matrix):
    return gb.train(params, gb.DMatrix(X, y, **matrix), rounds)


def around(feature, others):
    """[other row][grid value][feature]: each of the other rows, with the feature along the grid."""
    rows = np.repeat(others[:, None], len(GRID), axis=1)
    rows[:, :, feature] = GRID
    return rows


def margins(booster, rows):
    flat = booster.predict(rows.reshape(-1, rows.shape[-1]), output_margin=True)
    return flat.reshape(*rows.shape[:-1], -1)


@pytest.mark.parametrize(
    "params",
    [
        {"grow_policy": "lossguide", "max_leaves": 20, "max_depth": 0},
        {"grow_policy": "lossguide", "max_leaves": 20, "max_depth": 5},
        {"max_leaves": 21},
        {"max_delta_step": 0.3},
        {"max_delta_step": 0.3, "alpha": 2},
        {"monotone_constraints": "(1,0,-1,0,0)"},
        {"interaction_constraints": "[[0, 1], [1, 2, 4]]"},
        {"num_parallel_tree": 3},
    ],
    ids=str,
)
def test_the_trees_are_xgboosts(params):
    xgb = pytest.importorskip("xgboost")
    if "alpha" in params:  # earlier versions score a clipped weight differently
        pytest.importorskip("xgboost", minversion="3.4")
    X, y = table(n_features=5)
    params = params | {"min_child_weight": 20, "max_depth": params.get("max_depth", 5)}
    if "monotone_constraints" in params:  # XGBoost also orders missing values against the rest
        X = np.nan_to_num(X)
    theirs = xgb.train(params, xgb.DMatrix(X, y), 5).predict(xgb.DMatrix(X))
    assert np.abs(fit(params, X, y).predict(X) - theirs).max() < 1e-5


def best_first(nodes, n_splits):
    """The first splits that a search of one node at a time takes from a whole tree."""
    taken, queue = [], [(-nodes["gain"][0], 0)]
    while queue and len(taken) < n_splits:
        taken.append(heapq.heappop(queue)[1])
        for child in nodes["left"][taken[-1]] + np.arange(2):
            if nodes["feature"][child] >= 0:
                heapq.heappush(queue, (-nodes["gain"][child], child))
    return nodes[sorted(taken)]


@pytest.mark.parametrize("max_leaves", [1, 2, 3, 8, 50, 400, 10**6])
@pytest.mark.parametrize("parity", [False, True], ids=["smooth", "parity"])
def test_lossguide_keeps_the_best_first_splits_of_the_whole_tree(max_leaves, parity):
    """With parity, the first splits gain less than those below them."""
    X, y = table(1, n_rows=1000)
    y = np.prod(np.sign(np.nan_to_num(X[:, :3], nan=1) + 0.01), axis=1) + y / 20 if parity else y
    params = {"grow_policy": "lossguide", "max_depth": 0}
    whole = fit(params, X, y, 1).model.forest.nodes
    found = fit(params | {"max_leaves": max_leaves}, X, y, 1).model.forest.nodes
    expected, splits = best_first(whole, max_leaves - 1), found[found["feature"] >= 0]
    for field in ("feature", "threshold", "gain", "cover", "value"):
        assert_equal(splits[field], expected[field])


def test_max_delta_step_bounds_every_leaf():
    values = fit({"max_delta_step": 0.5, "eta": 0.2}, *table()).model.forest.nodes["value"]
    assert_close(np.abs(values).max(), 0.1, rtol=1e-15)


METHODS = [{}, {"max_bin": 1000}, {"grow_policy": "lossguide", "max_leaves": 30}]
METHODS += [{"tree_method": name, "max_bin": 16} for name in ("exact", "approx", "local")]


@pytest.mark.parametrize("method", METHODS, ids=str)
@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic", "multi:softprob"])
def test_predictions_are_monotone_whatever_else_is_missing(method, objective):
    X, y = table(2)
    X += np.random.default_rng(0).uniform(-0.05, 0.05, X.shape)
    y = y if objective == "reg:squarederror" else y > 0
    params = method | {"objective": objective, "max_depth": 8, "subsample": 0.8}
    free, bound = (
        fit(params | {"monotone_constraints": each}, X, y, 8) for each in (None, {0: 1, 2: -1})
    )
    for feature, direction in ((0, 1), (2, -1)):
        rows = around(feature, X[:200])
        assert (direction * np.diff(margins(free, rows), axis=1)).min() < 0
        steps = direction * np.diff(margins(bound, rows), axis=1)
        assert steps.min() == 0 < steps.max()


@pytest.mark.parametrize("sign", [1, -1])
def test_missing_values_of_a_monotone_feature_may_differ_either_way(sign):
    X = np.r_[np.arange(50.0), np.full(50, np.nan)][:, None]
    y = sign * np.isnan(X[:, 0])
    booster = fit({"monotone_constraints": [1], "eta": 1, "lambda": 0}, X, y, 1)
    assert_close(booster.predict(X), y, rtol=1e-12)


@pytest.mark.parametrize("method", METHODS, ids=str)
@pytest.mark.parametrize("padding", [0, 70], ids=["one word", "two words"])
def test_features_interact_only_within_a_list(method, padding):
    """A sum of one function for each list has no mixed difference across lists."""
    X, y = table(3)
    groups = [[3]] * padding + [[0, 1], [1, 2]]
    booster = fit(method | {"interaction_constraints": groups}, X, y, 8)
    values = np.r_[GRID[::4], np.nan]
    for a, b in product(range(5), repeat=2):
        if a < b:
            rows = np.tile(X[:30, None, None], (1, len(values), len(values), 1))
            rows[..., a], rows[..., b] = values[:, None], values
            mixed = np.abs(np.diff(np.diff(margins(booster, rows), axis=1), axis=2)).max()
            assert (mixed > 1e-12) == ([a, b] in groups), (a, b)


def test_constraints_by_name_and_by_position_give_one_model():
    X, y = table()
    by_name = {"monotone_constraints": {"c": -1}, "interaction_constraints": [("b", "a"), ["e"]]}
    by_position = {
        "monotone_constraints": np.array([0, 0, -1, 0, 0]),
        "interaction_constraints": "[[0, 1], [4]]",
    }
    a, b = (fit(each, X, y, feature_names=list("abcde")) for each in (by_name, by_position))
    assert a.save_raw() == b.save_raw()
    assert gb.Booster(model_file=a.save_raw()).save_raw() == a.save_raw()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_constraints": (1, 0)}, "2 values for 5 features"),
        ({"monotone_constraints": (2, 0, 0, 0, 0)}, "-1, 0 or 1"),
        ({"monotone_constraints": {"hight": 1}}, "'hight'. Did you mean 'height'"),
        ({"monotone_constraints": {"kind": 1}}, "'kind' is categorical"),
        ({"interaction_constraints": [[0, 5]]}, "feature 5.*0 to 4"),
        ({"interaction_constraints": [0, 1]}, "lists of features"),
        ({"interaction_constraints": ["ab"]}, "lists of features"),
        ({"interaction_constraints": [[0]] * 5000}, "limit is 4,096"),
        ({"subsample": 0}, r"subsample must be a number in \(0, 1\]"),
        ({"booster": "dart"}, "DART.*scope"),
        ({"booster": "gblinear"}, "gblinear.*scope"),
        ({"multi_strategy": "multi_output_tree"}, "vector leaves.*scope"),
    ],
    ids=lambda each: str(each)[:40],
)
def test_bad_settings_are_refused(params, message):
    X, y = table(n_rows=50)
    X[:, 4] = np.arange(50) % 3
    names = ["a", "b", "c", "height", "kind"]
    with pytest.raises(ValueError, match=message):
        fit(params, X, y, feature_names=names, feature_types=list("qqqqc"))

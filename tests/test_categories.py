"""Categorical features in arrays of codes: set splits, and target statistics past 255 levels."""

import pickle
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import xgboost

import gpuboost as gb
from gpuboost import target_statistics
from gpuboost.backend.cpu import CpuBackend
from gpuboost.data import categories as finding
from gpuboost.data.table import Table
from gpuboost.forest import Forest
from gpuboost.growth.grower import Grower
from gpuboost.inference import Predictor
from tests import cupy_double, lockstep
from tests.models import assert_same_model, rmse
from tests.reference import categories
from tests.reference.compare import assert_close, assert_equal

TYPES = ["c", "q", "c"]
UNRESTRAINED = {"lambda": 0, "min_child_weight": 0, "base_score": 0}


def table(n_rows, levels, seed=0, missing=0.05):
    """Two categorical features around a numeric one. Every seed has the same effects."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(99)
    a, b = (rng.integers(each, size=n_rows) for each in levels)
    x = rng.normal(size=n_rows)
    y = effects.normal(size=levels[0])[a] + effects.normal(size=levels[1])[b] + x
    X = np.column_stack([a, x, b])
    X[rng.random(X.shape) < missing] = np.nan
    return X, y + 0.3 * rng.normal(size=n_rows)


def matrix(X, y, **arguments):
    return gb.DMatrix(X, y, feature_types=TYPES, **arguments)


def train_on(backend, *arguments, **named):
    with mock.patch("gpuboost.training.loop.open_backend", return_value=backend):
        return gb.train(*arguments, **named)


@pytest.mark.parametrize("n_levels", [2, 3, 4, 9])
@pytest.mark.parametrize("n_rows", [25, 300])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_each_split_is_the_best_of_all_sets(new_backend, n_levels, n_rows, missing):
    X, y = table(n_rows, (n_levels, 1), n_levels, missing)
    X, w = X[:, :1], np.random.default_rng(0).uniform(0.5, 2, n_rows)
    data = gb.DMatrix(X, y, weight=w, feature_types=["c"])
    forest = train_on(new_backend(), UNRESTRAINED | {"max_depth": 2}, data, 1).model.forest
    tests, rows = iter(forest.sets), [np.arange(n_rows)]
    for node, own in zip(forest.nodes[:3], rows, strict=False):
        x, g, h = X[own, 0], -(y * w)[own], w[own]
        best = categories.best_gain(x, g, h, one_at_a_time=n_levels < 4)
        assert node["gain"] == pytest.approx(best, rel=1e-4, abs=1e-4)
        assert node["value"] == pytest.approx(-0.3 * g.sum() / h.sum(), abs=1e-5)
        if node["feature"] >= 0:
            right = np.isin(x, list(categories.sides(forest, next(tests))[1]))
            right |= np.isnan(x) & (node["missing_left"] == 0)
            rows += [own[~right], own[right]]


@pytest.mark.parametrize("n_levels", [70, 255])
@pytest.mark.parametrize("most", [3, 1000])
def test_many_levels_part_at_the_best_place_in_their_order(new_backend, n_levels, most):
    X, y = table(3000, (n_levels, 1), missing=0)
    params = UNRESTRAINED | {"max_depth": 1, "max_cat_threshold": most}
    data = gb.DMatrix(X[:, :1], y, feature_types=["c"])
    forest = train_on(new_backend(), params, data, 1).model.forest
    g, h = (np.bincount(X[:, 0].astype(int), each) for each in (y, None))
    order, sizes = np.argsort(g / h), np.arange(1, n_levels)
    g, h = g[order].cumsum(), h[order].cumsum()
    scores = g[:-1] ** 2 / h[:-1] + (g[-1] - g[:-1]) ** 2 / (h[-1] - h[:-1])
    size = sizes[np.argmax(scores * (np.minimum(sizes, n_levels - sizes) <= most))]
    assert categories.sides(forest, forest.sets[0]) == (set(order[:size]), set(order[size:]))


@pytest.mark.parametrize("levels", [(2, 3), (8, 40)])
@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic"])
def test_the_trees_are_xgboosts(levels, objective):
    X, y = table(4000, levels, missing=0)
    X[:, 1], y = X[:, 1].round(), y if objective.startswith("reg") else y > 0
    params = {"objective": objective, "max_depth": 3, "base_score": 0.5, "nthread": 1}
    params["min_child_weight"] = 0  # XGBoost 3.2 orders a lighter category as if its weight were 0
    data = xgboost.DMatrix(X, y, feature_types=TYPES, enable_categorical=True, nthread=1)
    expected = xgboost.train(params, data, 5).predict(data)
    assert_close(gb.train(params, matrix(X, y), 5).predict(X), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("levels", [(3, 255), (256, 20), (700, 300)])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"objective": "multi:softprob", "subsample": 0.7, "colsample_bynode": 0.7},
        {"tree_method": "exact"},
        {"grow_policy": "lossguide", "max_leaves": 9, "monotone_constraints": [0, 1, 0]},
    ],
    ids=["plain", "classes", "exact", "lossguide"],
)
def test_every_build_gives_the_same_bytes_and_walks_as_the_file_says(new_backend, levels, params):
    (X, y), (new_X, new_y) = table(1500, levels), table(200, np.add(levels, 5), seed=1)
    if "objective" in params:
        y, new_y = (np.digitize(each, [-1, 1]) for each in (y, new_y))
    data, scores = matrix(X, y, weight=np.arange(1500) % 4), {}
    params, evals = params | {"max_depth": 4}, [(gb.DMatrix(new_X, new_y), "new")]
    booster = train_on(new_backend(), params, data, 2, evals, evals_result=scores)
    assert_same_model(booster, train_on(CpuBackend(1), params, data, 2))
    model = booster.model
    assert len(model.forest.sets)

    expected = categories.margins(model.forest, model.base_margins, new_X)
    with new_backend() as backend:
        found = Predictor(model).predict(backend, Table(new_X), output_margin=True)
    assert_equal(found.reshape(200, -1), expected)
    if "objective" not in params:
        assert scores["new"]["rmse"][-1] == pytest.approx(rmse(found, new_y), rel=1e-9)
    for again in (gb.Booster(model_file=booster.save_raw()), pickle.loads(pickle.dumps(booster))):
        assert_same_model(again, booster)
        assert_equal(again.predict(new_X, output_margin=True), found)


def test_codes_on_a_gpu(tmp_path):
    X, y = table(600, (6, 400))
    expected = gb.train({"device": "cpu"}, matrix(X, y), 2)
    with cupy_double.installed(lockstep.library(), tmp_path):
        import cupy

        booster = gb.train({"device": "cuda"}, matrix(cupy.asarray(X), y), 2)
        assert_same_model(booster, expected)
        assert_equal(booster.predict(cupy.asarray(X)).get(), expected.predict(X))


@pytest.mark.parametrize(("step", "start"), [(3, 7), (1, -20), (10**12, -(10**13))])
def test_codes_may_be_any_whole_numbers(step, start):
    X, y = table(3000, (40, 400))
    spread = X * [step, 1, step] + [start, 0, start]
    booster, expected = gb.train({}, matrix(spread, y)), gb.train({}, matrix(X, y))
    assert_equal(booster.predict(spread), expected.predict(X))
    odd = [np.nan, start - 1, start + 0.5, start + 999 * step, 1e300, np.inf, -np.inf]
    predicted = booster.predict(np.column_stack([odd, np.zeros(len(odd)), odd]))
    assert_equal(predicted, np.full(len(odd), predicted[0]))


def test_an_unseen_level_follows_the_missing_values_or_else_the_most_rows():
    x = np.repeat([0.0, 1, 2, 3, 4], [10, 10, 10, 10, 100])[:, None]
    y, params = np.isin(x[:, 0], [1, 4]), UNRESTRAINED | {"eta": 1, "max_depth": 1}
    for missing, expected in ((None, 1), (2, 0)):
        booster = gb.train(params, gb.DMatrix(x, y, missing=missing, feature_types=["c"]), 1)
        assert booster.predict([[9], [np.nan]]).tolist() == pytest.approx([expected] * 2)


def test_100_000_levels_are_learnt():
    (X, y), (new_X, new_y) = (table(n, (100_000, 3), n, missing=0) for n in (600_000, 20_000))
    booster = gb.train({"max_depth": 4}, matrix(X, y), 20)
    assert len(booster.model.forest.encodings[0].categories) > 99_000
    assert rmse(booster.predict(new_X), new_y) < 0.8  # 1.04 at best without them


def test_statistics_order_the_levels_by_their_weighted_residuals():
    rng = np.random.default_rng(0)
    x = rng.permutation(np.arange(3000) % 300)
    effects, offsets = rng.normal(size=300), rng.normal(size=3000)
    y, weights = offsets + effects[x], np.ones(3000)
    y[:30], weights[:30] = 1e6, 0
    data = gb.DMatrix(x[:, None], y, weight=weights, base_margin=offsets, feature_types=["c"])
    ((codes,),) = (each.codes for each in gb.train({}, data, 1).model.forest.encodings)
    whole = np.setdiff1d(x, x[:30])  # these have equal weight, and so are shrunk alike
    assert (np.diff(codes[whole[np.argsort(effects[whole])]].astype(int)) >= 0).all()
    assert len(np.unique(codes)) > 100


def test_histograms_have_room_for_every_out_of_fold_code(monkeypatch):
    def grower(backend, bins, *arguments):
        highest = backend.download(bins.by_column).reshape(-1, bins.stride).max(axis=1)
        assert highest[0] > bins.columns.encodings[0].codes.max()
        assert (highest < bins.columns.n_bins).all()
        return Grower(backend, bins, *arguments)

    monkeypatch.setattr("gpuboost.boosting.Grower", grower)
    x = np.arange(6000) % 300
    y = np.where(x == 0, 10.0, 0.0)
    y[0] = -500  # so the category is the highest for that row's fold, and otherwise the lowest
    gb.train({}, gb.DMatrix(x[:, None], y, feature_types=["c"]), 1)


def test_an_id_costs_nothing():
    (X, y), (new_X, new_y) = table(5000, (5, 1)), table(5000, (5, 1), seed=1)
    without = gb.train({}, matrix(X, y), 30)
    for rows_each, margin in ((1, 1e-12), (2, 0.03), (5, 0.03)):
        X[:, 2] = new_X[:, 2] = np.arange(5000) // rows_each
        booster = gb.train({}, matrix(X, y), 30)
        loss, least = (rmse(each.predict(new_X), new_y) for each in (booster, without))
        assert loss < least * (1 + margin)
        assert (booster.model.forest.encodings[1].categories == []) == (rows_each == 1)


def test_held_out_labels_do_not_reach_a_folds_model():
    X, y = table(3000, (5, 500))
    held = np.arange(3000) % 3 == 0
    models = [gb.train({}, matrix(X, each, weight=~held)) for each in (y, y + 50 * held)]
    assert_same_model(*models)
    folds = [(np.flatnonzero(~held), np.flatnonzero(held))]
    found = gb.cv({}, matrix(X, y), 10, folds=folds, as_pandas=False)["test-rmse-mean"][-1]
    assert found == pytest.approx(rmse(models[0].predict(X[held]), y[held]), rel=0.03)


def test_only_the_commonest_classes_get_a_statistic(monkeypatch):
    monkeypatch.setattr(target_statistics, "ENCODING_COLUMNS", 2)
    x = np.arange(3000) % 300
    y = np.digitize(x, [20, 150, 170])
    data = gb.DMatrix(x[:, None], y, feature_types=["c"])
    (encoding,) = gb.train({"objective": "multi:softmax"}, data, 1).model.forest.encodings
    assert y[encoding.codes.argmax(axis=1)].tolist() == [1, 3]


@pytest.mark.parametrize("params", [{"subsample": 0.8}, {"tree_method": "local"}])
def test_resuming_gives_the_bytes_of_an_unbroken_fit(params):
    data = matrix(*table(3000, (30, 600)))
    whole, half = gb.train(params, data, 6), gb.train(params, data, 3)
    assert_same_model(gb.train(params, data, 3, xgb_model=half.save_raw()), whole)
    whole.model = whole.model.rounds(slice(3))
    assert_same_model(whole, half)


@pytest.mark.parametrize("levels", [(20, 200), (300, 600)])
def test_continuing_on_new_categories(levels):
    (X, y), (new_X, new_y) = table(6000, levels), table(6000, levels, seed=1)
    new_X += np.array([levels[0] // 2, 0, levels[1] // 2])
    first, scores = gb.train({}, matrix(X, y), 3), {}
    evals = [(gb.DMatrix(new_X, new_y), "new")]
    both = gb.train({}, matrix(new_X, new_y), 9, evals, xgb_model=first, evals_result=scores)
    model = gb.Booster(model_file=both.save_raw()).model
    predicted = both.predict(new_X)
    assert_equal(predicted, categories.margins(model.forest, model.base_margins, new_X)[:, 0])
    assert scores["new"]["rmse"][-1] == pytest.approx(rmse(predicted, new_y), rel=1e-9)
    assert rmse(predicted, new_y) < 0.6 * rmse(first.predict(new_X), new_y)
    both.model = model.rounds(slice(3))
    assert_equal(both.predict(new_X), first.predict(new_X))


def test_slices_of_rounds_keep_their_sets():
    X, y = table(500, (12, 7))
    booster = gb.train({"num_parallel_tree": 2}, matrix(X, y), 4)
    model, leaves = booster.model, categories.leaves(booster.model.forest, X)
    parts = [model.rounds(slice(start, None, 2)).forest for start in (1, 0)]
    joined = replace(model, forest=Forest.join(parts))
    assert joined.forest.encodings == model.forest.encodings
    found = Predictor(joined).leaves(CpuBackend(2), Table(X))
    assert_equal(found, leaves[:, [2, 3, 6, 7, 0, 1, 4, 5]])


@pytest.mark.parametrize(
    ("value", "types", "message"),
    [
        (0.5, TYPES, "Feature 0 is categorical.*row 3 has 0.5"),
        (np.inf, TYPES, "row 3 has inf"),
        (2.0**53, TYPES, r"below 2\^53"),
        (0, ["c", "q"], "2 feature_types for 3 features"),
        (0, ["c", "q", "cat"], r"feature_types\[2\] is 'cat'"),
    ],
)
def test_bad_codes_and_types(value, types, message):
    X, y = table(50, (3, 3))
    X[3, 0] = value
    with pytest.raises(ValueError, match=message):
        gb.train({}, gb.DMatrix(X, y, feature_types=types))


def test_too_many_categories(monkeypatch):
    monkeypatch.setattr(finding, "CATEGORY_LIMIT", 9)
    with pytest.raises(ValueError, match="Feature 2 has 10 categories, and the limit is 9"):
        gb.train({}, matrix(*table(500, (9, 10))))

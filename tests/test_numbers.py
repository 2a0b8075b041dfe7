"""Numbers of awkward sizes give the model that their tame equivalents give."""

import numpy as np
import pytest

import gpuboost as gb
from gpuboost.backend.cpu import CpuBackend
from gpuboost.data import cuts
from tests.models import assert_same_model, fit, rmse
from tests.reference import binning, losses, splits, trees
from tests.reference.audit import audit_model
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import OBJECTIVES, Problem

EXACT_STEP = {"eta": 1, "lambda": 0, "min_child_weight": 0}


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
@pytest.mark.parametrize("first", [20240103, 1_704_240_000_000], ids=["date", "milliseconds"])
def test_neighbouring_large_values_are_separated(first, dtype):
    y = np.arange(200) % 2
    X = (first + y[:, None]).astype(dtype)
    assert_close(fit(X, y, EXACT_STEP, 1).predict(X), y, atol=1e-9)


def test_many_consecutive_timestamps_are_separated():
    X = 1_704_240_000_000 + np.arange(200)[:, None]
    y = np.arange(200) >= 77
    assert_close(fit(X, y, EXACT_STEP, 1).predict(X), y * 1.0, atol=1e-7)


@pytest.mark.parametrize(("scale", "shift"), [(1e-5, 0), (1e20, 0), (1e-25, 0), (1, 1e9)])
def test_predictions_scale_and_shift_with_the_label(scale, shift):
    p = Problem(n_rows=2000, levels=8)
    moved = fit(p.X, p.y * scale + shift, rounds=10).predict(p.X)
    assert_close((moved - shift) / scale, fit(p.X, p.y, rounds=10).predict(p.X), atol=1e-5)


@pytest.mark.parametrize("outlier", ["label", "weight"])
def test_one_huge_row_does_not_blur_the_rest(outlier):
    p = Problem(n_rows=20_000, levels=8)
    (p.y if outlier == "label" else p.weights)[123] = 1e6
    params = {"base_score": 0.0, "max_depth": 5}
    model = fit(p.X, p.y, params, 1, weight=p.weights).model
    audit_model(model, p.X, p.y, p.weights, params, [binning.midpoints(x) for x in p.X.T])

    g, h = losses.derivatives(p.objective, p.y, np.zeros((p.n_rows, 1)), p.weights)
    for node, _, rows in trees.visit(model.forest.nodes, p.X):
        expected = 0.3 * splits.weight(g[rows].sum(), h[rows].sum(), 1, 0)
        assert_close(node["value"], expected, rtol=1e-6, atol=1e-4)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_weights_that_sum_to_one(objective):
    p = Problem(objective, 1024, levels=8)
    small = fit(p.X, p.y, p.params, weight=p.weights / 1024)
    assert_close(small.predict(p.X), fit(p.X, p.y, p.params).predict(p.X), atol=1e-9)


def test_only_defaults_scale_and_only_with_small_positive_weights():
    p = Problem()

    def penalties(params, weight):
        chosen = fit(p.X, p.y, params, 1, weight=weight).model.params
        return chosen["min_child_weight"], chosen["reg_lambda"]

    assert penalties({}, p.weights / 16) == (1 / 16, 1 / 16)
    assert penalties({}, p.weights / 8) == (1, 1)
    assert penalties({}, np.arange(p.n_rows) < 5) == (1, 1)
    assert penalties({"lambda": 2, "min_child_weight": 1}, p.weights / 16) == (1, 2)


@pytest.mark.parametrize("objective", ["binary:logistic", "multi:softprob"])
@pytest.mark.parametrize("reg_lambda", [0, 1])
def test_near_certain_rows_among_ordinary_ones(objective, reg_lambda):
    p = Problem(objective, 6000, levels=4)
    certain = p.X[:, 0] == 0
    p.y[certain] = 1
    params = p.params | EXACT_STEP | {"lambda": reg_lambda}
    booster = fit(p.X, p.y, params, 80)
    nodes, predicted = booster.model.forest.nodes, booster.predict(p.X[certain])
    assert (nodes["cover"] > 0).all()
    assert np.isfinite(nodes["value"]).all() and np.isfinite(nodes["gain"]).all()
    assert ((predicted if predicted.ndim == 1 else predicted[:, 1]) > 0.99).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_infinity_is_an_extreme_value(dtype):
    X = np.repeat([-np.inf, -1, 1, np.inf, np.nan], 10).astype(dtype)[:, None]
    y = np.repeat(np.arange(5.0), 10)
    assert_close(fit(X, y, EXACT_STEP, 1).predict(X), y, atol=1e-7)
    finite = fit(X[10:30], y[10:30], EXACT_STEP, 1)
    assert_close(finite.predict(X[[0, 30]]), [1, 2], atol=1e-7)


@pytest.mark.parametrize("label", [0, 0.1, -3e17])
def test_a_constant_label_is_met_exactly(label):
    p = Problem(weighted=True)
    booster = fit(p.X, np.full(p.n_rows, label), weight=p.weights)
    assert_equal(booster.predict(p.X), np.full(p.n_rows, label))
    assert booster.model.forest.sizes.max() == 1


@pytest.mark.parametrize("objective", ["binary:logistic", "multi:softmax"])
@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("n_rows", [1, 300])
def test_one_class_gives_a_constant_model(objective, label, n_rows):
    X = Problem().X
    predicted = fit(X[:n_rows], np.full(n_rows, label), {"objective": objective}).predict(X)
    assert_close(predicted, np.full(len(X), label), atol=1e-5)
    assert np.ptp(predicted) == 0


@pytest.mark.parametrize("objective", [*OBJECTIVES, "multi:softmax"])
@pytest.mark.parametrize("n_rows", [0, 1])
def test_shapes_for_no_rows_and_one_row(objective, n_rows):
    p = Problem(objective)
    booster, X = fit(p.X, p.y, p.params), p.X[:n_rows]
    matrix, vector = (n_rows, 3), (n_rows,)
    assert booster.predict(gb.DMatrix(X)).shape == (matrix if "softprob" in objective else vector)
    margins = booster.predict(X, output_margin=True)
    assert margins.shape == (matrix if "multi" in objective else vector)


@pytest.mark.parametrize("n_rows", [500, 90_000])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_rows_of_weight_zero_equal_dropped_rows(objective, n_rows):
    p = Problem(objective, n_rows, missing=0.1, weighted=True)
    kept = p.weights > 0
    p.X[~kept] = np.where(np.isnan(p.X[~kept]), 1e9, np.nan)
    assert_same_model(
        fit(p.X, p.y, p.params, 3, weight=p.weights),
        fit(p.X[kept], p.y[kept], p.params, 3, weight=p.weights[kept]),
    )


@pytest.mark.parametrize("max_bin", [256, 1024])
@pytest.mark.parametrize("common", [[0.0], [0.0, 100.0], [np.nan], np.arange(240.0) * 100])
def test_rare_values_get_their_own_bins(common, max_bin):
    """Cuts start from a sample, which cannot hold all these single rows."""
    rng = np.random.default_rng(0)
    x, y = rng.choice(common, 300_000), np.zeros(300_000)
    rare = rng.choice(len(x), 12, replace=False)
    x[rare], y[rare] = np.arange(-2, 10) + 0.5, np.arange(12) + 10
    params = EXACT_STEP | {"max_bin": max_bin, "max_depth": 10, "base_score": 0}
    assert rmse(fit(x[:, None], y, params, 1).predict(x[rare, None]), y[rare]) < 1e-6


@pytest.mark.parametrize("value", [-1, 5, 2535, 2536, 2541, 5075, 5081, 9000])
def test_a_rare_value_is_found_in_any_column_of_a_wide_feature(value):
    x = np.resize(np.arange(600.0) * 10, 100_000)
    row = np.setdiff1d(np.arange(len(x)), cuts.sample_rows(len(x), cuts.SAMPLE_ROWS))[0]
    x[row] = value
    bins = gb.DMatrix(x[:, None]).own_bins(CpuBackend(1), 1024, 1)
    assert np.isfinite(bins.columns.edges).sum() == 600


def test_a_complete_sample_is_not_cut_again(monkeypatch):
    monkeypatch.delattr(cuts.CutFinder, "from_all_rows")
    x = np.random.default_rng(0).integers([2, 255, 256, 509, 600], size=(100_000, 5))
    bins = gb.DMatrix(x).own_bins(CpuBackend(1), 1024, 1)
    assert np.bincount(bins.columns.features).tolist() == [1, 1, 2, 2, 3]


@pytest.mark.parametrize("threshold", [20, 49, 50, 80])
def test_unseen_missing_values_follow_the_median(threshold):
    X = np.arange(101.0)[:, None]
    booster = fit(X, X[:, 0] > threshold)
    assert_equal(booster.predict([[np.nan]]), booster.predict([[50.0]]))


def test_divergence_is_an_error_and_not_nan():
    p = Problem()
    with pytest.raises(ValueError, match="lower learning_rate"):
        fit(p.X, p.y, {"eta": 1e6}, 30)


@pytest.mark.parametrize(("gamma", "n_nodes"), [(2, 3), (2.000001, 1)])
def test_a_gain_equal_to_gamma_is_enough(gamma, n_nodes):
    booster = fit([[0], [1]], [-1, 1], EXACT_STEP | {"gamma": gamma}, 1)
    assert len(booster.model.forest.nodes) == n_nodes


@pytest.mark.parametrize("size", [1e-10, 1, 1e10])
def test_rounding_noise_makes_no_split(size):
    p = Problem(n_rows=1000, weighted=True)
    booster = fit(p.X, size * np.where(p.X[:, 1] > 0, 0.7, 0.1), EXACT_STEP, 1, weight=p.weights)
    assert len(booster.model.forest.nodes) == 3

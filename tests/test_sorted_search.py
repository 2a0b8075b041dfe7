"""tree_method "exact", "approx" and "local"."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss

import gpuboost as gb
from gpuboost.backend.cpu import BUILDS, CpuBackend, load_build, widest_build
from gpuboost.growth import sorted_search
from tests import test_worked_example as example
from tests.lockstep import fits
from tests.reference import trees
from tests.reference.audit import audit_model
from tests.reference.candidates import proposer
from tests.reference.compare import assert_close
from tests.reference.problems import PENALTIES, Problem, problems

METHODS = ["exact", "approx", "local"]
LOGISTIC = {"objective": "binary:logistic"}


def train(problem, params, rounds=3, backend=None):
    fit = fits.Fit(problem.X, problem.y, problem.params | params, problem.weights, rounds)
    return fit.train(backend or CpuBackend(3))


def audit(booster, problem, params, method=None):
    propose = proposer(method or params["tree_method"], params.get("max_bin", 256))
    arguments = problem.X, problem.y, problem.weights, problem.params | params
    audit_model(booster.model, *arguments, propose)


def nodes_of(booster):
    return booster.model.forest.nodes


def sort_every_column(monkeypatch):
    monkeypatch.setattr(sorted_search, "ROWS_PER_VALUE", 2**31)


@pytest.fixture(params=[True, False], ids=["sorted", "by histogram"])
def always_sorted(request, monkeypatch):
    """Features with few values are searched in each of the two ways."""
    monkeypatch.setattr(sorted_search, "LEAST_FEW", 1)
    if request.param:
        sort_every_column(monkeypatch)


# ---- Each method against its definition ----


def test_exact_gives_the_worked_example(new_backend):
    fit = fits.Fit(example.X, example.Y, example.PARAMS | {"tree_method": "exact"}, rounds=2)
    booster = fit.train(new_backend())
    grown = trees.each_tree(booster.model.forest)
    for tree, expected in zip(grown, example.EXAMPLE["trees"], strict=True):
        example.check_node(tree, 0, expected)
    assert_close(booster.predict(example.X), example.EXAMPLE["probabilities"], atol=1e-8)


@settings(max_examples=30)
@given(
    problem=problems((300, 1, 2, 65, 700), (4, 1, 6)),
    depth=st.sampled_from([3, 1, 8]),
    penalties=PENALTIES,
)
def test_exact_finds_the_best_gap(problem, depth, penalties):
    params = {"tree_method": "exact", "max_depth": depth} | penalties
    audit(train(problem, params, rounds=2), problem, params)


def test_exact_parts_neighbouring_doubles_and_infinities(new_backend, always_sorted):
    tiny, huge = np.finfo(np.float64).smallest_subnormal, np.finfo(np.float64).max
    values = [-np.inf, -1e308, -tiny, 0.0, tiny, 1, np.nextafter(1, 2), 2**53, 2**53 + 2, np.inf]
    same = {3: -0.0, 0: -huge, 9: huge}
    problem = Problem(n_rows=200, n_features=1)
    rank = np.arange(200) % 11
    problem.X, problem.y = np.array([*values, np.nan])[rank, None], rank * 7.0 % 11
    problem.X[list(same), 0] = list(same.values())
    params = {"tree_method": "exact", "max_depth": 12, "eta": 1, "lambda": 0}
    booster = train(problem, params, 1, new_backend())
    audit(booster, problem, params)
    assert_close(booster.predict(problem.X), problem.y, atol=1e-4)


@pytest.mark.parametrize("is_crowded", [False, True])
def test_exact_places_each_threshold_where_hist_does(new_backend, always_sorted, is_crowded):
    """Kernels place the one's, and the host the other's."""
    rng = np.random.default_rng(0)
    starts = np.float32([-3.4028235e38, -2.0000005, -1e-44, 0.9999997, 2**23 - 1, 2**24 - 3, 3e38])
    singles = (starts.view(np.int32)[:, None] - [0, 1, 2, 4, 7]).astype(np.int32).view(np.float32)
    values = np.concatenate([singles.ravel(), rng.normal(size=20), range(4, 9), [0, 1e-45, 1e39]])
    if is_crowded:
        ties = (singles[:, 0] / np.float64(2) + singles[:, 1] / np.float64(2)).ravel()
        values = np.concatenate([values, ties, np.nextafter(ties, 0), [-1e300, 1e-60, 1e40]])
    values = np.unique(values)
    rank = np.tile(np.arange(len(values)), 8)
    params = fits.UNRESTRAINED | {"max_depth": 8}
    exact, hist = (
        fits.Fit(values[rank, None], rank, params | {"tree_method": method}, rounds=1)
        .train(new_backend())
        .model
        for method in ("exact", "hist")
    )
    assert exact.crowded == hist.crowded == ({0} if is_crowded else set())
    nodes = exact.forest.nodes
    assert nodes["threshold"].tolist() == hist.forest.nodes["threshold"].tolist()
    thresholds = np.sort(nodes["threshold"][nodes["feature"] == 0])
    assert ((values[:-1] < thresholds) & (thresholds <= values[1:])).all()


def test_exact_predicts_new_rows_as_xgboosts_does():
    problem = Problem("binary:logistic", 6000, 4)
    X, y, new = problem.X[:3000].astype(np.float32), problem.y[:3000], problem.X[3000:]
    params = LOGISTIC | {"tree_method": "exact", "base_score": 0.5, "min_child_weight": 10}
    ours, theirs = (
        each.train(params | {"max_depth": 4}, each.DMatrix(X, y), 3).predict(each.DMatrix(new))
        for each in (gb, xgboost)
    )
    assert_close(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("method", ["approx", "local"])
@pytest.mark.parametrize(
    "objective, max_bin, missing, weighted",
    [
        ("binary:logistic", 5, 0.0, False),
        ("reg:logistic", 3, 0.2, True),
        ("multi:softprob", 12, 0.2, True),
        ("binary:logistic", 100, 0.6, True),
    ],
)
def test_candidates_are_hessian_weighted_quantiles(method, objective, max_bin, missing, weighted):
    problem = Problem(objective, 1300, 4, missing, weighted)
    problem.X[:, 2] = np.maximum(problem.X[:, 2], 0).round(2)  # one heavy value, and many ties
    params = {"tree_method": method, "max_bin": max_bin, "max_depth": 4, "eta": 1.0}
    booster = train(problem, params)
    audit(booster, problem, params)
    for other in set(METHODS) - {method}:
        with pytest.raises(AssertionError, match=r"not a candidate|not the best"):
            audit(booster, problem, params, other)


def test_approx_is_hist_where_h_never_changes():
    problem = Problem(n_rows=1000)
    approx, hist = (train(problem, {"tree_method": each}) for each in ("approx", "hist"))
    assert nodes_of(approx).tobytes() == nodes_of(hist).tobytes()


def test_buckets_reach_exacts_loss_and_local_needs_fewer():
    """The label depends on where a value lies within a narrow band."""
    random = np.random.default_rng(0)
    X = random.random((8000, 3))
    y = random.random(8000) < np.where(abs(X[:, 0] - 0.52) < 0.023, 0.9, 0.1 + X[:, 1] / 5)

    def loss(method, max_bin=256):
        params = LOGISTIC | {"tree_method": method, "max_bin": max_bin, "max_depth": 4}
        booster = gb.train(params | {"min_child_weight": 5}, gb.DMatrix(X[:4000], y[:4000]), 10)
        return log_loss(y[4000:], booster.predict(X[4000:]))

    bound = 1.01 * loss("exact")
    assert loss("approx", 256) < bound and loss("local", 8) < bound < loss("approx", 8)


# ---- The methods against each other ----

OPTIONS = {
    "plain": {},
    "classes": {"objective": "multi:softprob", "num_class": 3, "colsample_bytree": 0.6},
    "lossguide": {"grow_policy": "lossguide", "max_leaves": 11, "max_depth": 0},
    "columns": {"colsample_bytree": 0.8, "colsample_bylevel": 0.8, "colsample_bynode": 0.7},
    "monotone": {"monotone_constraints": (1, -1, 0, 0, 1, 0), "max_delta_step": 0.7},
    "interaction": {"interaction_constraints": [[0, 5], [1, 2, 3]], "alpha": 0.3},
    "subsample": {"subsample": 0.6, "num_parallel_tree": 3},
    "gradient_based": {"subsample": 0.4, "sampling_method": "gradient_based"},
}


def problem_for(options, n_rows, levels=None):
    return Problem(options.get("objective", "binary:logistic"), n_rows, 6, 0.15, True, levels)


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_with_few_values_all_four_agree(options, always_sorted):
    """Where a node lacks some values, exact and local put the threshold midway across the gap."""
    problem = problem_for(options, 1500, levels=7)
    rounds = 1 if "subsample" in options else 3  # the rows left out may fall in such a gap
    hist, exact, approx, local = (
        nodes_of(train(problem, options | {"tree_method": each, "max_bin": 8}, rounds))
        for each in ("hist", *METHODS)
    )
    assert len(hist) > 30
    assert approx.tobytes() == hist.tobytes()
    assert local.tobytes() == exact.tobytes()
    for name in ("feature", "left", "gain", "cover", "value"):
        assert exact[name].tolist() == hist[name].tolist()


@pytest.mark.parametrize("method", ["exact", "local"])
@pytest.mark.parametrize("name", ["plain", "classes", "monotone", "subsample"])
def test_a_histogram_of_few_values_gives_the_sorted_splits(new_backend, monkeypatch, method, name):
    problem = problem_for(OPTIONS[name], 600, levels=40)
    problem.X[:, 2] += np.random.default_rng(0).random(600)  # too many values
    problem.X[problem.weights == 0, 4] += 0.25  # values that share a bin
    problem.X[:, 5] = np.where(problem.y > 0, -np.inf, np.finfo(np.float64).min)
    params = OPTIONS[name] | {"tree_method": method, "max_depth": 7, "min_child_weight": 0.2}
    monkeypatch.setattr(sorted_search, "LEAST_FEW", 1)
    found = train(problem, params, 1, new_backend()).save_raw()
    sort_every_column(monkeypatch)
    assert found == train(problem, params, 1).save_raw()


# ---- Devices ----


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["plain", "classes", "monotone", "subsample"])
def test_same_bytes_on_each_build(new_backend, method, name):
    problem = problem_for(OPTIONS[name], 900)
    params = OPTIONS[name] | {"tree_method": method, "max_bin": 9, "max_depth": 4}
    expected = train(problem, params, 2, CpuBackend(1)).save_raw()
    assert train(problem, params, 2, new_backend()).save_raw() == expected


@pytest.mark.parametrize("method", METHODS)
def test_same_bytes_however_the_lists_are_shared_out(method):
    """With two features and many blocks, blocks start among missing values and within ties."""
    problem = Problem("multi:softprob", 12_000, 2, missing=0.4)
    params = {"tree_method": method, "max_bin": 6, "max_depth": 5}
    backends = [
        *map(CpuBackend, (1, 2, 7, 61)),
        fits.squeezed(CpuBackend(5), pool_bytes=1, batch_bytes=1),
        *(CpuBackend(2, load_build(each)) for each in BUILDS[: BUILDS.index(widest_build())]),
    ]
    assert len({bytes(train(problem, params, 2, each).save_raw()) for each in backends}) == 1


@pytest.mark.parametrize("method", ["approx", "local"])
def test_one_long_list_spans_many_blocks(new_backend, method):
    problem = Problem("binary:logistic", 5000, 1, missing=0.5)
    params = {"tree_method": method, "max_bin": 20, "max_depth": 2}
    audit(train(problem, params, 1, new_backend()), problem, params)


@pytest.mark.parametrize("method", METHODS)
def test_columns_that_are_constant_in_a_node(new_backend, method, always_sorted):
    problem = Problem("binary:logistic", 900, 5, levels=2)
    problem.X[:, 1], problem.X[:, 2] = 7, np.where(problem.X[:, 0], np.nan, problem.X[:, 2])
    params = {"tree_method": method, "max_depth": 5}
    audit(train(problem, params, 2, new_backend()), problem, params)


@pytest.mark.parametrize("method", METHODS)
def test_extreme_shapes_grow_as_with_hist(method):
    for name, fit in fits.extreme_fits().items():
        if len(fit.y) > 300 or "num_class" in fit.params:
            continue
        params = {"objective": "reg:pseudohubererror", "huber_slope": 1e3} | fit.params
        params["max_bin"] = 512
        ours, hist = (
            fits.Fit(fit.X, fit.y, params | {"tree_method": each}, fit.weight, 1).train(
                CpuBackend(3)
            )
            for each in (method, "hist")
        )
        assert nodes_of(ours)["value"].tolist() == nodes_of(hist)["value"].tolist(), name


# ---- With the rest of the library ----


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("colsample", [1, 0.5])
@pytest.mark.parametrize("numeric", [["a", "b"], []])
def test_categorical_features_beside_numeric_ones(method, colsample, numeric):
    random = np.random.default_rng(0)
    a, b, few, many = (random.integers(n, size=3000) for n in (9, 5, 12, 400))
    y = random.random(3000) < (a / 9 + b % 2 + few % 3 + many % 2) / 5
    frame = pd.DataFrame({"many": many.astype(str), "a": a, "few": few.astype(str), "b": b})
    data = gb.DMatrix(frame[["many", *numeric, "few"]], y, enable_categorical=True)
    params = LOGISTIC | {"colsample_bytree": colsample, "max_depth": 4}
    ours, hist = (
        nodes_of(gb.train(params | {"tree_method": m}, data, 6)) for m in (method, "hist")
    )
    assert len(set(ours["feature"])) == 3 + len(numeric)
    assert ours[["feature", "value"]].tolist() == hist[["feature", "value"]].tolist()


@pytest.mark.parametrize("method", METHODS)
def test_every_way_in_gives_one_model(method):
    problem = Problem("binary:logistic", 1500, 4, missing=0.1)
    X, y = problem.X, problem.y
    settings = {"tree_method": method, "max_bin": 600, "subsample": 0.8}
    params, data = LOGISTIC | settings, gb.DMatrix(X, y)
    boosters = [
        gb.train(params, data, 4),
        gb.train(params, gb.QuantileDMatrix(X, y, max_bin=600), 4),
        gb.train(params, gb.DMatrix(np.asfortranarray(np.nan_to_num(X, nan=-9)), y, missing=-9), 4),
        gb.train(params, data, 2, xgb_model=gb.train(params, data, 2).save_raw()),
        gb.GPUBoostClassifier(n_estimators=4, **settings).fit(X, y).get_booster(),
    ]
    assert len({nodes_of(booster).tobytes() for booster in boosters}) == 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("matrix", [gb.DMatrix, gb.QuantileDMatrix])
def test_evaluation_sets_are_scored_by_their_raw_values(method, matrix):
    problem = Problem("binary:logistic", 3000, 4)
    X, y, scores = problem.X, problem.y, {}
    X[2000::7, 0], X[2001::7, 3] = np.nan, np.inf
    evals = [(matrix(X[2000:], y[2000:]), "new")]
    params, data = LOGISTIC | {"tree_method": method}, matrix(X[:2000], y[:2000])
    booster = gb.train(params, data, 4, evals, evals_result=scores, verbose_eval=False)
    expected = log_loss(y[2000:], booster.predict(X[2000:]))
    assert_close(scores["new"]["logloss"][-1], expected, rtol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_a_fold_is_a_fit_on_its_own_rows(method):
    problem = Problem("binary:logistic", 1200, 4)
    X, y, params = problem.X, problem.y, LOGISTIC | {"tree_method": method, "max_bin": 20}
    scores = gb.cv(params, gb.DMatrix(X, y), 3, folds=[(range(800), range(800, 1200))] * 2)
    alone = gb.train(params, gb.DMatrix(X[:800], y[:800]), 3).predict(X[800:])
    assert_close(list(scores["test-logloss-mean"])[-1], log_loss(y[800:], alone), rtol=1e-5)

"""SHAP values as users ask for them, against XGBoost and the `shap` package."""

import datetime
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import gpuboost as gb
from gpuboost.backend import memory
from gpuboost.shap.explanation import Explanation

KINDS = ("pred_contribs", "pred_interactions")


def data(n_rows=600, n_levels=6, n_features=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    X[:, 0] = rng.integers(n_levels, size=n_rows)
    y = X[:, 0] % 3 * X[:, 1] + X[:, 2] + rng.normal(size=n_rows)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y


def frame():
    X, y = data()
    city = pd.Series(X[:, 0]).map(dict(enumerate(["f", "e", "a<b", "$x$", "b", "a"])))
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta((9 * X[:, 2]).round(), "D")
    return pd.DataFrame({"city": city, "size": X[:, 1], "day": day}), y


THEIRS = {
    "regression": ({}, lambda y: y),
    "logistic": ({"objective": "binary:logistic", "base_score": 0.3}, lambda y: y > 0),
    "poisson": ({"objective": "count:poisson"}, lambda y: np.abs(y).round()),
    "classes": ({"objective": "multi:softmax", "num_class": 3}, lambda y: np.digitize(y, [-1, 1])),
    "outputs": ({"num_parallel_tree": 2, "subsample": 0.8}, lambda y: np.c_[y, y * y]),
    "pruned": ({"tree_method": "exact", "gamma": 8}, lambda y: y),
    "depth 20": ({"max_depth": 20, "min_child_weight": 0}, lambda y: y),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("name", "n_levels"), [*((name, 0) for name in THEIRS), ("classes", 6), ("regression", 700)]
)
def test_an_imported_model_has_the_values_of_xgboost(name, n_levels, kind):
    xgboost = pytest.importorskip("xgboost")
    (params, label), (X, y) = THEIRS[name], data(1500, n_levels or 6)
    typed = {"feature_types": list("cqqqq"), "enable_categorical": True} if n_levels else {}
    theirs = xgboost.train(params, xgboost.DMatrix(X, label(y), **typed), 4)
    ours = gb.Booster(model_file=theirs)
    for options in ({}, {"strict_shape": True, "iteration_range": (0, 2)}):
        expected = theirs.predict(xgboost.DMatrix(X[:60], **typed), **{kind: True}, **options)
        found = ours.predict(X[:60], **{kind: True}, **options)
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, atol=5e-5)


@pytest.mark.parametrize(
    ("params", "n_levels"),
    [({"max_depth": 20, "min_child_weight": 0}, 6), ({"max_bin": 1000}, 400), ({"gamma": 1e9}, 6)],
)
def test_values_sum_to_the_margin_and_interactions_to_the_values(params, n_levels):
    X, y = data(4000, n_levels, 24)
    booster = gb.train(params, gb.DMatrix(X, y, feature_types=list("c" + "q" * 23)), 3)
    assert booster.model.forest.depths().max() == params.get("max_depth", 6 * ("max_bin" in params))
    values, pairs = (booster.predict(X[:300], **{kind: True}) for kind in KINDS)
    np.testing.assert_allclose(values.sum(axis=1), booster.predict(X[:300], True), atol=1e-10)
    np.testing.assert_allclose(pairs.sum(axis=2), values, atol=1e-10)
    np.testing.assert_array_equal(pairs, pairs.swapaxes(1, 2))


def test_a_base_margin_moves_only_the_base_value():
    X, y = data()
    booster = gb.train({}, gb.DMatrix(X, y, base_margin=y / 2), 3)
    with pytest.raises(ValueError, match="needs one too"):
        booster.explain(X)
    moved = booster.predict(gb.DMatrix(X, base_margin=y), pred_contribs=True)
    plain = booster.predict(X, pred_contribs=True, base_margin=0 * y)
    np.testing.assert_allclose(moved - plain, np.c_[np.zeros(X.shape), y], atol=1e-12)


def test_no_rows_and_no_trees():
    X, y = data()
    booster = gb.train({}, gb.DMatrix(X, y), 2)
    assert booster.predict(X[:0], pred_interactions=True).shape == (0, 6, 6)
    assert booster.explain(X[:0], plain=True).values.shape == (0, 5)
    values = booster.predict(X[:2], pred_contribs=True, iteration_range=(1, 1))
    np.testing.assert_allclose(values, [[0, 0, 0, 0, 0, y.mean()]] * 2, atol=1e-6)


@pytest.mark.parametrize("other", ["pred_leaf", "pred_interactions", "approx_contribs"])
def test_requests_that_conflict(other):
    X, y = data()
    with pytest.raises(ValueError, match=other):
        gb.train({}, gb.DMatrix(X, y), 1).predict(X, pred_contribs=True, **{other: True})


def test_an_output_too_large_is_refused_with_its_size():
    X = np.broadcast_to(np.float32(0), (1_000_000, 999))
    booster = gb.train({}, gb.DMatrix(X[:9], np.arange(9)), 1)
    size = r"7,450\.6 GiB \(1,000,000 x 1 x 1,000 x 1,000 numbers\).*rows at a time"
    with pytest.raises(MemoryError, match=size):
        booster.predict(X, pred_interactions=True)
    with pytest.raises(MemoryError, match=r"explanation would take 14,886\.3 GiB"):
        booster.explain(np.broadcast_to(X[0], (10**9, 999)))


def test_the_advised_number_of_rows_fits_and_little_else_is_held(monkeypatch):
    X, y = data(40_000, n_features=24)
    booster = gb.train({"max_depth": 3}, gb.DMatrix(X[:500], y[:500]), 3)
    monkeypatch.setattr(memory, "free_bytes", lambda: 200 << 20)
    with pytest.raises(MemoryError) as refusal:
        booster.predict(X, pred_interactions=True)
    n_rows = int(str(refusal.value).split("up to ")[1].split()[0].replace(",", ""))
    tracemalloc.start()
    result = booster.predict(X[:n_rows], pred_interactions=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 140 << 20 < result.nbytes < peak < 200 << 20


def test_an_explanation_shows_categories_and_dates_as_they_were_given():
    X, y = frame()
    booster = gb.train({}, gb.DMatrix(X, y), 5)
    rows = pd.DataFrame(
        {"day": pd.to_datetime(["2020-01-03", None, "2019-12-30"]), "size": [1.5, 2, np.nan]}
    ).assign(city=["b", None, "new"])
    found = booster.explain(rows, plain=True)
    assert (found.feature_names, found.output_names) == (["city", "size", "day"], None)
    assert found.display_data[0].tolist() == ["b", 1.5, datetime.datetime(2020, 1, 3)]
    assert found.display_data[:, 0].tolist() == ["b", "missing", "new"]
    np.testing.assert_array_equal(found.data[:, 0], [3, np.nan, np.nan])
    np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), booster.predict(rows))


@pytest.mark.parametrize("kind", ["datetime64[s]", "timedelta64[s]"])
def test_times_beyond_pythons_are_still_shown_as_times(kind):
    times = np.array([2**38, -(2**38), 2**50, 86_400]).view(kind)
    X = pd.DataFrame({"time": times})
    shown = gb.train({}, gb.DMatrix(X, np.arange(4)), 1).explain(X, plain=True).display_data[:, 0]
    assert [type(each) for each in shown] == [*3 * [times.dtype.type], type(times[3].item())]
    np.testing.assert_array_equal(shown.astype(kind), times)


def test_an_explanation_has_classes_last_and_needs_no_shap(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    X, y = data()
    labels = np.array(["low", "mid", "top"])[np.digitize(y, [-1, 1])]
    booster = gb.GPUBoostClassifier(n_estimators=3).fit(X, labels).get_booster()
    found = booster.explain(X)
    assert isinstance(found, Explanation) and found.display_data is None
    assert found.output_names == ["low", "mid", "top"] and found.feature_names[4] == "f4"
    margins = found.base_values + found.values.sum(axis=1)
    np.testing.assert_allclose(margins, booster.predict(X, output_margin=True), atol=1e-12)
    np.testing.assert_array_equal(found.data, X)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_plots_of_shap_take_an_explanation(n_classes):
    shap, pyplot = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    X, y = frame()
    model = gb.GPUBoostClassifier(n_estimators=3).fit(X, np.digitize(y, [0, 1][: n_classes - 1]))
    found = model.get_booster().explain(X[:60])
    assert isinstance(found, shap.Explanation)
    found = found[..., 1] if n_classes > 2 else found
    for plot, part, text in [
        (shap.plots.beeswarm, found, "city"),
        (shap.plots.bar, found, "day"),
        (shap.plots.waterfall, found[0], X["city"][0]),
        (shap.plots.scatter, found[:, "city"], "a<b"),
        (shap.plots.scatter, found[:, "size"], "size"),
        (shap.plots.scatter, found[:, "day"], "day"),
    ]:
        plot(part, show=False)
        texts = pyplot.gcf().findobj(pyplot.Text)
        pyplot.close("all")
        assert any(text in each.get_text() for each in texts)

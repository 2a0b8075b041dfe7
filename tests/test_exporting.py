"""Exported models predict in XGBoost and ONNX Runtime what they predict here, or are refused."""

import sys

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import gpuboost as gb
from gpuboost.data import rounding
from gpuboost.formats import to_onnx, xgboost_sets
from gpuboost.objectives import OBJECTIVES
from tests.exported import for_xgboost, in_onnx, in_xgboost, run_onnx

METHODS = ["hist", "approx", "local", "exact"]
IS_RECENT = tuple(map(int, xgboost.__version__.split(".")[:2])) >= (3, 4)


def fit(X, y, rounds=6, earlier=None, data=None, **params):
    matrix = gb.DMatrix(X, y, **(data or {}))
    return gb.train({"verbosity": 0, "n_jobs": 1} | params, matrix, rounds, xgb_model=earlier)


def numbers(n_rows=600, seed=0):
    """Dense, decimal, scaled, whole and float32 columns, and one whose absence tells."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    y = X[:, :5].sum(axis=1) + 2 * (X[:, 5] > 1)
    X[:, 1], X[:, 2] = X[:, 1].round(1), (X[:, 2] * 9).round() / 7 - 0.1
    X[:, 3], X[:, 4] = (X[:, 3] * 5).round(), X[:, 4].astype(np.float32)
    X[(rng.random(X.shape) < 0.05) | ((X > 1) & (np.arange(6) == 5))] = np.nan
    return X, y


def frame(n_rows=3000, seed=0, levels=(3, 40, 400), first=0):
    rng = np.random.default_rng(seed)
    table, y = pd.DataFrame({"x": rng.normal(size=n_rows)}), rng.normal(size=n_rows)
    for count in levels:
        codes = first + rng.integers(count, size=n_rows)
        names = np.array([f"c{code}" for code in codes], object)
        names[rng.random(n_rows) < 0.05] = None
        table[f"of {count}"], y = names, y + np.sin(codes * 7.0) * (1 + (table["x"] > 0))
    return table, y.to_numpy()


def assert_agree(booster, X, folder, types=None):
    """Also after a round trip through XGBoost's format."""
    wanted, theirs = booster.predict(X), in_xgboost(booster, folder)
    matrix = for_xgboost(theirs, X, feature_types=types)
    found = theirs.predict(matrix).reshape(wanted.shape)
    if booster.model.params["objective"] == "reg:quantileerror" and not IS_RECENT:
        found = np.sort(found)  # which 3.2 doesn't do for crossed quantiles
    assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)
    back = gb.Booster(model_file=folder / "exported.json")
    assert_allclose(back.predict(X), wanted, rtol=1e-5, atol=1e-5)
    margins = booster.predict(X, output_margin=True)
    found = theirs.predict(matrix, output_margin=True).reshape(margins.shape)
    assert_allclose(found, margins, rtol=1e-5, atol=1e-5)
    assert_onnx_agrees(booster, X, folder)
    return theirs


def assert_onnx_agrees(booster, X, folder):
    (found,) = run_onnx(in_onnx(booster, folder), X)
    assert_allclose(found, booster.predict(X), rtol=1e-10, atol=1e-10, strict=True)


def task(objective, y):
    """Labels, row information and parameters that suit the objective."""
    if objective.startswith("multi"):
        return np.digitize(y, [-1, 1]), {}, {}
    if objective.startswith("rank"):
        return y > 0, {"qid": np.arange(len(y)) // 20}, {}
    if objective.startswith("binary") or objective == "reg:logistic":
        return y > 1, {}, {}
    times = np.exp(y / 3)
    if objective == "survival:aft":
        return None, {"label_lower_bound": times, "label_upper_bound": times * 2}, {}
    return times, {}, {"quantile_alpha": [0.45, 0.5, 0.55]} if "quantile" in objective else {}


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective_agrees_and_trains_on_in_xgboost(objective, tmp_path):
    X, y = numbers()
    labels, data, params = task(objective, y)
    booster = fit(X, labels, data=data, objective=objective, **params)
    theirs = assert_agree(booster, np.vstack([X, numbers(seed=1)[0]]), tmp_path)
    matrix = xgboost.DMatrix(X, labels, **data)
    longer = xgboost.train({"nthread": 1}, matrix, 2, xgb_model=theirs)
    assert longer.num_boosted_rounds() == 8
    margins = longer.predict(matrix, output_margin=True, iteration_range=(0, 6))
    assert_allclose(margins, booster.predict(X, output_margin=True), atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_rows_on_either_side_of_each_threshold_agree(method, tmp_path):
    X, y = numbers()
    booster = fit(X, y, tree_method=method, objective="reg:pseudohubererror", subsample=0.7)
    nodes = booster.model.forest.nodes
    nodes = nodes[(nodes["feature"] >= 0) & np.isfinite(nodes["threshold"])]
    nodes = nodes[nodes["threshold"] != nodes["threshold"].astype(np.float32)]
    mixed = np.random.default_rng(0).permuted(np.tile(X, (8, 1)), axis=0)
    for start, values in [(0, nodes["threshold"]), (999, np.nextafter(nodes["threshold"], -9e9))]:
        mixed[start + np.arange(len(nodes)), nodes["feature"]] = values
    assert_agree(booster, np.vstack([X, mixed, mixed.astype(np.float32)]), tmp_path)


@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic", "multi:softprob"])
def test_outputs_and_parallel_trees_keep_their_places(objective, tmp_path):
    X, y = numbers()
    labels = np.digitize(y, [-1, 1]) if "multi" in objective else np.stack([y > 0, y < -1], axis=1)
    booster = fit(X, labels, 3, objective=objective, num_parallel_tree=3, subsample=0.6)
    theirs = assert_agree(booster, X, tmp_path)
    assert_allclose(theirs[1:2].inplace_predict(X), booster[1:2].predict(X), atol=1e-5)


@pytest.mark.parametrize(
    ("make", "rounds", "gamma"),
    [(numbers, 0, 0), (numbers, 3, 1e9), (frame, 1, 1e9), (frame, 12, 150)],
)
def test_no_trees_and_lone_leaves(make, rounds, gamma, tmp_path):
    X, y = make()
    booster = fit(X, np.stack([y, y / 9], axis=1), rounds, gamma=gamma, base_score=3)
    assert not rounds or 1 in booster.model.forest.sizes
    assert_agree(booster, X, tmp_path)


def test_infinities_and_the_ends_of_float32(tmp_path):
    largest = float(np.finfo(np.float32).max)
    values = [-np.inf, -largest, -1, -1.5e-45, 0, 1.5e-45, 1, largest, np.inf, np.nan]
    for method in ("hist", "exact"):
        for kept in (values, values[::2], [-np.inf, np.inf], [1, np.nan]):
            X = np.repeat(kept, 3)[:, None]
            booster = fit(X, np.arange(len(X)) // 3 % 4, tree_method=method)
            rows = np.array([*values, 1e300, -1e300])[:, None]
            with np.errstate(over="ignore"):
                found = in_xgboost(booster, tmp_path).inplace_predict(rows)
            assert_allclose(found, booster.predict(rows), atol=1e-5)
            assert_onnx_agrees(booster, rows, tmp_path)


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("start", [-2.0000005, 0.1, 0.9999997, 2.0**24 - 4, 1e30])
def test_adjacent_float32_values_stay_apart(method, start, tmp_path):
    values = (np.float32(start).view(np.int32) + np.arange(10, dtype=np.int32)).view(np.float32)
    X = np.repeat(values, 5)[:, None]
    booster = fit(X, np.arange(50) // 5 % 2, 10, tree_method=method)
    assert_array_equal(booster.predict(X) > 0.5, np.arange(50) // 5 % 2)
    assert_agree(booster, X, tmp_path)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "pair",
    [
        (20240103, 20240104),
        (20240103, 20240105),
        (1.7e12, 1.7e12 + 1),
        (0.3, 0.1 + 0.2),
        (1 - 2**-53, 1),
        (1 - 2**-40, 1 + 2**-40),
        (1e39, 1e40),
        (0, 1e-50),
    ],
)
def test_a_split_that_needs_float64_is_refused_by_name(method, pair, tmp_path):
    X = pd.DataFrame({"other": 1.0, "day": np.tile(pair, 20)})
    booster = fit(X, np.tile([0, 1], 20), tree_method=method, objective="binary:logistic")
    with pytest.raises(ValueError, match="splits on feature 'day', such as"):
        booster.to_xgboost(tmp_path / "refused.json")
    assert not list(tmp_path.iterdir())
    assert_onnx_agrees(booster, X, tmp_path)
    with pytest.warns(UserWarning, match="'day'"):
        theirs = in_xgboost(booster, tmp_path, strict=False)
    rounded = rounding.to_float32(X.to_numpy())
    found = theirs.inplace_predict(rounded, validate_features=False)
    assert_allclose(found, booster.predict(rounded, validate_features=False), atol=1e-5)


@pytest.mark.parametrize(
    ("method", "n_rows"), [("hist", 5000), ("hist", 150_000), ("approx", 20_000)]
)
def test_dense_float64_columns_route_every_training_row_alike(method, n_rows, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 3))
    y = np.sin(X * 60).sum(axis=1)
    X = X * [1, 1, 30 * 86400] + [0, 1000, 1.7e9]  # the last is a month of timestamps
    booster = fit(X, y > 0, 8, max_depth=8, tree_method=method, objective="binary:logistic")
    assert {1, 2} <= booster.model.crowded
    leaves = in_xgboost(booster, tmp_path).predict(xgboost.DMatrix(X), pred_leaf=True)
    assert_array_equal(leaves, booster.predict(X, pred_leaf=True))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_rows", [40, 400])  # sorted, and by histogram
def test_noise_that_no_tree_splits_is_no_reason_to_refuse(method, n_rows, tmp_path):
    X = np.resize([0.3, 0.1 + 0.2, *range(1, 9)], (n_rows, 1))
    booster = fit(X, X[:, 0] > 2, tree_method=method, objective="binary:logistic")
    assert_agree(booster, np.vstack([X, [[2.5], [2.5 - 1e-9]]]), tmp_path)


def test_common_values_stay_apart_among_dense_ones():
    rng = np.random.default_rng(0)
    x = np.concatenate([np.tile([20240103, 20240104], 400), rng.random(1000) * 4e7])[:, None]
    assert_array_equal(fit(x, x == 20240104).predict(x[:2]) > 0.5, [False, True])


def test_boundaries_are_where_rounding_changes():
    bits = np.random.default_rng(0).integers(2**32, size=10_000, dtype=np.uint32).view(np.float32)
    singles = np.append(bits[~np.isnan(bits)], np.float32([0, 1, -1, 1e-45, np.inf, -3.4028235e38]))
    found = rounding.boundaries(singles)
    assert_array_equal(rounding.to_float32(found), singles)
    assert (rounding.to_float32(np.nextafter(found, -np.inf)) < singles).all()
    assert_array_equal(rounding.ceilings(found), singles)


@pytest.mark.parametrize("params", [{}, {"tree_method": "exact"}, {"max_delta_step": 0.01}])
def test_categories_agree_when_seen_unseen_or_missing(params, tmp_path):
    X, y = frame()
    rows = pd.concat([X, frame(seed=1, first=2)[0]])
    booster = fit(X, np.digitize(y, [-1, 1]), objective="multi:softprob", max_depth=8, **params)
    theirs = assert_agree(booster, rows, tmp_path)
    shares = theirs.predict(for_xgboost(theirs, X[:50]), pred_contribs=True)
    assert_allclose(shares.sum(axis=2), booster.predict(X[:50], output_margin=True), atol=1e-4)
    assert len(theirs.get_dump()) == 18


def test_a_continued_model_has_several_encodings_of_a_feature(tmp_path):
    (X, y), (later, z) = frame(), frame(seed=1, first=2)
    booster = fit(later, z, earlier=fit(X, y))
    assert len(booster.model.forest.encodings) == 6
    assert_agree(booster, pd.concat([X, later, frame(seed=2, first=4)[0]]), tmp_path)


def test_xgboost_takes_the_original_frame_explains_it_and_trains_on(tmp_path):
    X, y = frame()
    X["whole"] = pd.Categorical(np.random.default_rng(0).choice([-7, 3, 2**40], len(X)))
    X["small"] = pd.Categorical(np.random.default_rng(1).choice([2, 30, 500], len(X)))
    y = y + (X["whole"] == 3) + (X["small"] == 30)
    booster = fit(X, y)
    theirs = assert_agree(booster, X, tmp_path)
    for name in X.columns[1:]:  # with codes in another order than the model's
        X[name] = pd.Categorical(X[name], X[name].dropna().unique().tolist())
    matrix = xgboost.DMatrix(X, y, enable_categorical=True)
    shares = theirs.predict(matrix, pred_contribs=True)
    assert_allclose(shares.sum(axis=1), booster.predict(X), atol=1e-4)
    assert shares[0, -1] == pytest.approx(y.mean(), abs=0.02)
    matrix = xgboost.DMatrix(X, y, enable_categorical=True, feature_types=theirs.get_categories())
    longer = xgboost.train({"nthread": 1}, matrix, 3, xgb_model=theirs)
    assert np.std(longer.predict(matrix) - y) < np.std(booster.predict(X) - y)


def test_any_text_is_a_category_or_a_name(tmp_path):
    words = ["", "?", "None", "nan", 'a"\\b', "z", "é", "日本", "Z\n"]
    X = pd.DataFrame({"prediction": np.tile([*words, None], 30), 'größe "x"\t/': 1.0})
    booster = fit(X, np.arange(300) % 10, 20)
    assert_onnx_agrees(booster, X, tmp_path)
    theirs = in_xgboost(booster, tmp_path)
    assert theirs.feature_names == list(X)
    if IS_RECENT:  # older versions cut up pandas' names that are not ASCII
        assert_agree(booster, X, tmp_path)


def test_whole_numbers_in_an_array_are_their_own_codes(tmp_path):
    rng = np.random.default_rng(0)
    X = np.stack([rng.integers(30, size=3000) * 3, rng.integers(500, size=3000) * 400], 1) * 1.0
    booster = fit(X, np.sin(X).sum(axis=1), data={"feature_types": ["c", "c"]})
    rows = np.vstack([X, X + 1, X + 1e6, -1 - X, X * [np.nan, 1]])
    assert assert_agree(booster, rows, tmp_path, ["c", "c"]).get_categories().empty()


def test_ids_are_ignored(tmp_path):
    X = pd.DataFrame({"id": [f"row {i}" for i in range(400)]})
    assert_onnx_agrees(fit(X, np.arange(400), base_score=0), X, tmp_path)
    X["x"] = np.arange(400)
    booster = fit(X, X["x"])
    found = in_xgboost(booster, tmp_path).inplace_predict(X.assign(id=np.nan))
    assert_allclose(found, booster.predict(X), rtol=1e-5)


@pytest.mark.parametrize("kind", ["numbers", "codes", "strings", "integers"])
def test_imported_models_export_again(kind, tmp_path):
    X, y = numbers() if kind == "numbers" else frame()
    types = ["q", "c", "c", "c"] if kind == "codes" else None
    if kind != "numbers":
        X = X.astype(dict.fromkeys(X.columns[1:], "category"))
    if kind in ("codes", "integers"):
        X = X.assign(**{name: X[name].cat.codes.astype(int) + 1 for name in X.columns[1:]})
        X = X.to_numpy() if types else X.astype(dict.fromkeys(X.columns[1:], "category"))
    matrix = xgboost.DMatrix(X, y, enable_categorical=True, feature_types=types)
    params = {"nthread": 1, "grow_policy": "lossguide", "max_leaves": 30}
    original = xgboost.train(params, matrix, 6)
    booster = gb.Booster(model_file=original.save_raw())
    rows = np.vstack([X, X + 0.5, X - 2, X + 300, X * [1, np.nan, 1, np.nan]]) if types else X
    theirs = assert_agree(booster, rows, tmp_path, types)
    assert_array_equal(theirs.inplace_predict(rows), original.inplace_predict(rows))
    longer = fit(X, y, earlier=booster, data={"feature_types": types})
    assert_agree(longer, np.vstack([X, X + 300]) if types else X, tmp_path, types)


@pytest.mark.parametrize(
    ("classes", "objective"),
    [
        (["no", "yes"], "binary:logistic"),
        ([False, True], "binary:hinge"),
        ([-1.0, 4.0], "binary:logitraw"),
        (["é", "b", "c"], "multi:softmax"),
        ([3, 10, 2**40], "multi:softprob"),
        (["only"], "binary:logistic"),
    ],
)
def test_classifiers_give_labels_and_probabilities(classes, objective, tmp_path):
    X, y = numbers()
    labels = np.array(classes)[np.digitize(y, [0, 1][: len(classes) - 1])]
    model = gb.GPUBoostClassifier(n_estimators=5, objective=objective).fit(X, labels)
    session = in_onnx(model, tmp_path)
    assert [each.name for each in session.get_outputs()] == ["label", "probabilities"]
    found, shares = run_onnx(session, X)
    assert found.tolist() == model.predict(X).tolist()
    assert_allclose(shares, model.predict_proba(X), atol=1e-12, strict=True)
    assert [each.shape for each in run_onnx(session, X[:0])] == [(0,), (0, len(classes))]

    model.to_xgboost(tmp_path / "model.json")
    theirs, back = xgboost.XGBClassifier(), gb.GPUBoostClassifier()
    for each in (theirs, back):
        each.load_model(tmp_path / "model.json")
    assert_array_equal(back.predict(X), found)
    if objective != "binary:logitraw":  # for which XGBClassifier takes margins for probabilities
        assert_array_equal(model.classes_[theirs.predict(X)], found)


@pytest.mark.parametrize("score", [1e-9, 0.9999, 1 - 1e-9])
def test_base_scores_that_float32_blurs_keep_their_margins(score, tmp_path):
    X, y = numbers()
    params = {"base_score": score, "max_delta_step": 5, "min_child_weight": 0, "reg_lambda": 0}
    assert_agree(fit(X, y > 0, 10, objective="binary:logistic", **params), X, tmp_path)


def test_a_base_margin_is_an_input(tmp_path):
    X, y = numbers()
    start = np.linspace(-1, 1, len(X))
    booster = fit(X, np.exp(y / 3), data={"base_margin": start}, objective="count:poisson")
    wanted = booster.predict(X, base_margin=start)
    (found,) = run_onnx(in_onnx(booster, tmp_path), X, base_margin=start[:, None])
    assert_allclose(found, wanted, rtol=1e-10)
    with pytest.warns(UserWarning, match="needs a base_margin"):
        theirs = in_xgboost(booster, tmp_path)
    assert_allclose(theirs.inplace_predict(X, base_margin=start), wanted, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_missing_marker_is_in_the_graph(dtype, tmp_path):
    X, y = numbers()
    X = np.nan_to_num(X, nan=-99.9).astype(dtype)
    booster = fit(X, y, data={"missing": -99.9})
    assert_onnx_agrees(booster, X, tmp_path)
    with pytest.raises(ValueError, match=r"missing=-99\.9"):
        in_xgboost(booster, tmp_path)
    with pytest.warns(UserWarning, match=r"missing=-99\.9"):
        theirs = in_xgboost(booster, tmp_path, strict=False)
    assert_allclose(theirs.inplace_predict(X, missing=-99.9), booster.predict(X), atol=1e-5)


def test_dates_go_in_as_seconds(tmp_path):
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=400, freq="D", unit="s")})
    booster, seconds = fit(days, np.sin(np.arange(400) / 9)), days.astype("int64")
    wanted = booster.predict(days)
    assert_allclose(in_xgboost(booster, tmp_path).inplace_predict(seconds), wanted, atol=1e-5)
    assert_allclose(run_onnx(in_onnx(booster, tmp_path), seconds)[0], wanted, atol=1e-12)


def test_a_missing_marker_leaves_times_alone(tmp_path):
    days = np.arange(400) % 5
    X = pd.DataFrame({"wait": pd.to_timedelta(np.where(days == 4, np.nan, days), unit="D")})
    X["count"] = np.arange(400) % 3
    booster = fit(X, (days == 0) + (X["count"] == 1), data={"missing": 0})
    (found,) = run_onnx(in_onnx(booster, tmp_path), X.assign(wait=X["wait"].dt.total_seconds()))
    assert_allclose(found, booster.predict(X), atol=1e-12)


def test_notes_survive_a_round_trip(tmp_path):
    X, y = numbers()
    booster = gb.GPUBoostClassifier(n_estimators=2).fit(X, y > 0).get_booster()
    booster.set_attr(gpuboost="0.1.0", owner="Zoë")
    assert in_xgboost(booster, tmp_path).attr("gpuboost") == "0.1.0"
    assert gb.Booster(model_file=tmp_path / "exported.json").attributes() == booster.attributes()


def test_a_refused_export_keeps_the_previous_file(tmp_path):
    plain, mixed = fit(*numbers()), pd.DataFrame({"a": pd.Categorical([1, "b"] * 20)})
    refused = fit(mixed, [0, 1] * 20)
    for export, name, cause in [
        (refused.to_onnx, "model.onnx", "both numbers and strings"),
        (refused.to_xgboost, "model.json", "both numbers and strings"),
        (plain.to_xgboost, "model.ubj", "UBJSON, but this is JSON"),
    ]:
        (tmp_path / name).write_text("old")
        with pytest.raises(ValueError, match=cause):
            export(tmp_path / name)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"] * 3


def test_labels_of_any_size_agree_or_are_refused(tmp_path):
    X, y = numbers()
    for scale in (1e-20, 1e20):
        booster = fit(X, y * scale)
        found = in_xgboost(booster, tmp_path).inplace_predict(X)
        assert_allclose(found / scale, booster.predict(X) / scale, atol=1e-5)
    booster = fit(X, y + 1e9)
    with pytest.raises(ValueError, match=r"steps are 64 at the base score of 1e\+09"):
        in_xgboost(booster, tmp_path)
    assert_allclose(run_onnx(in_onnx(booster, tmp_path), X)[0], booster.predict(X), 0, 1e-6)


@pytest.mark.parametrize(
    ("name", "levels", "message", "in_graph"),
    [
        ("a[0]", [1, 2], r"refuses the \[, \] or < in feature 'a\[0\]'", True),
        ("a\x01", [1, 2], r"control character in 'a\\x01'", True),
        ("a", [0.5, 2.0], "feature 'a' are neither strings nor 64-bit integers", True),
        (None, [-1, 2], "read feature 0 as codes, .* the categories are -1 to 2", True),
        ("a", [1, "b"], "feature 'a' are both numbers and strings", False),
        ("a", [1, 2**63 + 1], "categories of feature 'a' are", False),
    ],
)
def test_what_a_format_lacks_is_named(name, levels, message, in_graph, tmp_path):
    column = levels * 20
    X = pd.DataFrame({name: pd.Categorical(column)}) if name else np.array(column)[:, None]
    booster = fit(X, [0, 1] * 20, data={"feature_types": ["c"]})
    with pytest.raises(ValueError, match=message):
        in_xgboost(booster, tmp_path)
    if in_graph:
        assert_onnx_agrees(booster, X, tmp_path)
    else:
        with pytest.raises(ValueError, match=message):
            in_onnx(booster, tmp_path)


def test_many_categories_keep_a_graph_small_and_have_limits(tmp_path, monkeypatch):
    X, y = frame(40_000, levels=[5000])
    booster = fit(X, y, 20)
    assert_onnx_agrees(booster, X, tmp_path)
    assert (tmp_path / "exported.onnx").stat().st_size < 2 * len(booster.save_raw())
    monkeypatch.setattr(xgboost_sets, "MEMBER_LIMIT", 10_000)
    with pytest.raises(ValueError, match="most of them of feature 'of 5000'"):
        in_xgboost(booster, tmp_path)
    monkeypatch.setattr(to_onnx, "SPLIT_LIMIT", 100)
    with pytest.raises(ValueError, match="and 100 fit in a file"):
        in_onnx(booster, tmp_path)


def test_without_onnx_the_error_gives_the_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="pip install onnx"):
        fit(*numbers()).to_onnx(tmp_path / "model.onnx")

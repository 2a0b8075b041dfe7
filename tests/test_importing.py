"""XGBoost's models give here what they give there."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpuboost as gb
from gpuboost import formats
from gpuboost.data.table import Table
from gpuboost.formats.from_xgboost import categories
from gpuboost.inference import Predictor
from gpuboost.objectives import OBJECTIVES
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import Problem

xgboost = pytest.importorskip("xgboost")

SORTS_QUANTILES = tuple(map(int, xgboost.__version__.split(".")[:2])) >= (3, 4)
P = Problem(n_rows=600, n_features=5, missing=0.2)
X, Y = P.X.round(1), P.y
CLASSES = np.digitize(Y, [-0.5, 0.8])
NEAR = X.astype(np.float32).astype(np.float64)
ROWS = np.vstack(
    [X, P.X, NEAR, np.nextafter(NEAR, -np.inf), X * (1 - 4e-8), np.full_like(X[:1], np.nan)]
)


def theirs(params=None, rounds=4, data=X, label=Y, model=None, **arguments):
    matrix = xgboost.DMatrix(data, label, nthread=1, enable_categorical=True, **arguments)
    return xgboost.train({"nthread": 1} | (params or {}), matrix, rounds, xgb_model=model)


def opened(reference):
    """From JSON and from UBJSON, which must be one model, and then through our own format."""
    saved = [gb.Booster(model_file=reference.save_raw(kind)).save_raw() for kind in ("json", "ubj")]
    assert saved[0] == saved[1]
    return gb.Booster(model_file=saved[0])


def edited(reference, edit):
    document = json.loads(reference.save_raw("json"))
    edit(document["learner"])
    return bytearray(json.dumps(document).encode())


def assert_agree(reference, rows=ROWS, values=True, **arguments):
    booster = opened(reference)
    matrix = xgboost.DMatrix(rows, nthread=1, enable_categorical=True, **arguments)
    for options in [{"output_margin": True}, {}][: 1 + values]:
        expected = reference.predict(matrix, **options)
        assert_close(booster.predict(rows, **options), expected, rtol=1e-5, atol=1e-5)
    if reference.num_boosted_rounds():
        options = {"pred_leaf": True, "strict_shape": True}
        assert_equal(booster.predict(rows, **options), reference.predict(matrix, **options))
    return booster


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("rounds", [0, 4])
def test_every_objective(objective, rounds):
    params, label, arguments = {"objective": objective}, np.exp(Y / 4), {}
    if objective.startswith(("binary", "rank", "reg:logistic")):
        label = Y > 0.5
        arguments = {"group": [20] * 30} if objective.startswith("rank") else {}
    elif objective.startswith("multi"):
        params["num_class"], label = 3, CLASSES
    elif objective == "survival:aft":
        arguments = {"label_lower_bound": label, "label_upper_bound": 2 * label}
    elif objective == "reg:quantileerror":
        params["quantile_alpha"] = 0.7
    saved = theirs(params, rounds, label=label, **arguments).save_raw()
    booster = assert_agree(xgboost.Booster({"nthread": 1}, model_file=saved))
    assert booster.model.params["objective"] == objective
    more = gb.train(params, gb.DMatrix(X, label, **arguments), 1, xgb_model=booster)
    assert more.num_boosted_rounds() == rounds + 1


FOREST = {"num_parallel_tree": 3, "subsample": 0.7}
SOFTMAX = {"objective": "multi:softprob", "num_class": 3}


@pytest.mark.parametrize(
    ("params", "label"),
    [
        ({"tree_method": "exact"}, Y),
        ({"tree_method": "approx"}, Y),
        ({"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 60}, Y),
        ({"gamma": 1e9}, Y),
        (FOREST, Y),
        (FOREST | SOFTMAX, CLASSES),
        ({}, np.column_stack([Y, -Y, Y**2])),
        ({"objective": "binary:logistic"}, np.column_stack([Y > 0, Y > 1])),
        ({"objective": "binary:logistic", "base_score": 0.99997}, Y > 0),
        ({"objective": "binary:logistic"}, np.ones(len(Y))),
        ({"objective": "binary:logistic"}, np.zeros(len(Y))),
    ],
)
def test_shapes_of_model(params, label):
    reference = theirs(params, label=label)
    booster = assert_agree(reference)
    expected = reference.inplace_predict(X, iteration_range=(1, 3))
    assert_close(booster.predict(X, iteration_range=(1, 3)), expected, rtol=1e-5, atol=1e-5)


def test_several_quantiles():
    reference = theirs({"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]})
    booster = assert_agree(reference, values=SORTS_QUANTILES)
    assert booster.model.params["quantile_alpha"] == [0.45, 0.5, 0.55]


def test_pruned_trees_lose_their_deleted_nodes():
    reference = theirs({"tree_method": "exact", "gamma": 4})
    trees = json.loads(reference.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    stored, deleted = (
        np.array([int(tree["tree_param"][name]) for tree in trees])
        for name in ("num_nodes", "num_deleted")
    )
    assert deleted.any()
    assert_equal(assert_agree(reference).model.forest.sizes, stored - deleted)


def test_a_tree_deeper_than_training_grows():
    rows = np.arange(200.0)[:, None]
    params = {"grow_policy": "lossguide", "max_depth": 0, "lambda": 0}
    booster = assert_agree(theirs(params, 1, rows, rows % 2), rows)
    assert booster.model.forest.depths()[0] > 64


def test_one_base_score_serves_all_classes():
    content = edited(
        theirs(SOFTMAX, label=CLASSES),
        lambda learner: learner["learner_model_param"].update(base_score="5E-1"),
    )
    expected = xgboost.Booster(model_file=content).inplace_predict(X, predict_type="margin")
    assert_close(gb.Booster(model_file=content).predict(X, True), expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_other_dtypes(dtype):
    rows = (np.nan_to_num(X) * 20 + 2**24).astype(dtype)
    assert_agree(theirs(data=rows), rows)


def test_absent_entries_stay_missing():
    rows = sparse.csr_matrix(np.nan_to_num(X))
    reference = theirs(data=rows)
    booster = assert_agree(reference, rows)
    assert not np.allclose(booster.predict(rows.toarray()), booster.predict(rows))
    more = gb.train({}, gb.DMatrix(rows, Y), 2, xgb_model=booster)
    dense = np.where(rows.toarray() == 0, np.nan, rows.toarray())
    assert more.save_raw() == gb.train({}, gb.DMatrix(dense, Y), 2, xgb_model=booster).save_raw()
    assert_equal(more.predict(rows), more.predict(dense))


@pytest.mark.parametrize("params", [{}, {"tree_method": "exact", "gamma": 2}])
def test_covers_gains_and_inner_values(params):
    reference = theirs(params)
    model, dump = opened(reference).model, reference.trees_to_dataframe()
    forest, nodes = model.forest, model.forest.nodes
    numbers = forest.places if forest.numbers is None else forest.numbers
    keys = zip(np.repeat(np.arange(len(forest)), forest.sizes), numbers, strict=True)
    dump = dump.set_index(["Tree", "Node"]).loc[list(keys)]
    assert_close(nodes["cover"], dump["Cover"], rtol=1e-6)
    assert_close(np.where(nodes["feature"] < 0, nodes["value"], nodes["gain"]), dump["Gain"], 1e-6)
    bias = reference.predict(xgboost.DMatrix(X[:1]), pred_contribs=True)[0, -1]
    assert_close(model.base_margins[0] + nodes["value"][forest.roots].sum(), bias, atol=1e-5)


def test_training_goes_on_as_in_xgboost():
    """With few distinct values both libraries grow the same trees."""
    p, params = Problem(levels=6), {"eta": 0.1, "max_depth": 3, "lambda": 5, "base_score": 0.3}
    first = theirs(params, 3, p.X, p.y)
    expected = theirs({}, 3, p.X, p.y, first).inplace_predict(p.X)
    for given, source in (({}, first), (params, first.save_raw())):  # a file lacks parameters
        more = gb.train(given, gb.DMatrix(p.X, p.y), 3, xgb_model=source)
        assert_close(more.predict(p.X), expected, atol=1e-4)


def test_leaves_keep_their_numbers_in_slices_and_longer_models():
    booster = opened(theirs({"grow_policy": "lossguide", "max_leaves": 20}))
    leaves, more = (
        booster.predict(X, pred_leaf=True),
        gb.train({}, gb.DMatrix(X, Y), 2, xgb_model=booster),
    )
    assert_equal(more.predict(X, pred_leaf=True)[:, :4], leaves)
    assert_equal(booster[1:3].predict(X, pred_leaf=True), leaves[:, 1:3])


def test_flat_leaves_come_in_xgboosts_order():
    reference = theirs(FOREST | SOFTMAX, label=CLASSES)
    expected = reference.predict(xgboost.DMatrix(X), pred_leaf=True)
    assert_equal(opened(reference).predict(X, pred_leaf=True), expected)


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
def test_early_stopping_means_what_it_does_there(name, tmp_path):
    reference = xgboost.XGBClassifier(early_stopping_rounds=3, n_jobs=1)
    reference.fit(X[:400], CLASSES[:400], eval_set=[(X[400:], CLASSES[400:])], verbose=False)
    reference.save_model(tmp_path / name)
    booster, estimator = gb.Booster(model_file=tmp_path / name), gb.GPUBoostClassifier()
    assert booster.best_iteration == reference.best_iteration < booster.num_boosted_rounds() - 1
    assert booster.best_score == reference.best_score
    assert_close(booster.predict(X), reference.get_booster().inplace_predict(X), atol=1e-5)
    estimator.load_model(tmp_path / name)
    assert_close(estimator.predict_proba(X), reference.predict_proba(X), atol=1e-5)
    assert_equal(estimator.predict(X), reference.predict(X))


def test_live_boosters_and_estimators():
    reference = xgboost.XGBRegressor(n_estimators=3, learning_rate=0.1, n_jobs=1).fit(X, Y)
    booster = pickle.loads(pickle.dumps(gb.Booster(model_file=reference.get_booster())))
    assert_close(booster.predict(X), reference.predict(X), atol=1e-5)
    more = gb.GPUBoostRegressor(n_estimators=2).fit(X, Y, xgb_model=reference).get_booster()
    assert (more.num_boosted_rounds(), more.model.params["learning_rate"]) == (5, 0.1)


def coded(n_levels, n_rows=3000):
    rng = np.random.default_rng(n_levels)
    codes = rng.integers(n_levels, size=(n_rows, 2))
    label = rng.normal(size=n_levels)[codes].sum(axis=1) + (x := rng.random(n_rows))
    rows = np.column_stack([codes, x])
    rows[rng.random(rows.shape) < 0.1] = np.nan
    return rows, label + np.isnan(rows[:, 0])


def named(rows, *levels):
    codes = np.nan_to_num(rows, nan=-1).astype(int)
    columns = {
        f"c{i}": pd.Categorical.from_codes(codes[:, i], each) for i, each in enumerate(levels)
    }
    return pd.DataFrame(columns | {"x": rows[:, 2]})


TYPES = {"feature_types": ["c", "c", "q"]}
ODD_CODES = [-1, -0.5, -1e-60, 0.5, 1.9, 2 - 1e-9, 255, 256, 5000, 2**24, 1e30]
KINDS = [(3, {}), (40, {}), (40, {"max_cat_to_onehot": 99}), (256, {}), (700, {})]


@pytest.mark.parametrize(("n_levels", "params"), KINDS)
@pytest.mark.parametrize("step", [1, 300])
def test_codes(n_levels, params, step):
    rows, label = coded(n_levels, 1500)
    rows[:, 1] = rows[:, 1] % 7 * step
    odd = np.array([[a, b, 0.5] for a in ODD_CODES for b in [*ODD_CODES, step, np.nan]])
    reference = theirs(params, 4, rows, label, **TYPES)
    booster = assert_agree(reference, np.vstack([rows, odd]), **TYPES)
    assert booster.feature_types == TYPES["feature_types"]


def test_codes_on_every_build(new_backend):
    rows, label = coded(700)
    reference = theirs({}, 8, rows, label, **TYPES)
    model = formats.load(reference)
    assert len(model.forest.encodings[0].codes) > 16
    rows[: len(ODD_CODES), 0] = ODD_CODES
    with new_backend() as backend:
        margins = Predictor(model).predict(backend, Table(rows[:300]), True)
    assert_close(margins, reference.inplace_predict(rows[:300]), atol=1e-5)


@pytest.mark.parametrize(("n_levels", "params"), KINDS)
def test_named_categories_are_matched_by_value(n_levels, params):
    (rows, label), order = coded(n_levels), np.random.default_rng(0).permutation(n_levels)
    frame = named(rows, [f"n{i}" for i in order], 7 * order - 20)
    booster = assert_agree(theirs(params, 4, frame, label), frame)
    other = frame.assign(
        c0=frame["c0"].astype(object),
        c1=frame["c1"].cat.reorder_categories(7 * np.arange(n_levels) - 20),
    )
    assert_equal(booster.predict(other), booster.predict(frame))
    unseen, absent = frame.assign(c0="new"), frame.assign(c0=frame["c0"].where(frame["x"] > 9))
    assert_equal(booster.predict(unseen), booster.predict(absent))
    more = gb.train({}, gb.DMatrix(frame, label), 3, xgb_model=booster)
    assert_equal(more[:4].predict(frame), booster.predict(frame))
    assert np.std(more.predict(frame) - label) < np.std(booster.predict(frame) - label)


def test_codes_and_values_are_never_taken_for_each_other():
    rows, label = coded(5)
    frame = named(rows, [4, 3, 2, 1, 0], [1, 2, 3, 4, 5])
    with pytest.raises(ValueError, match=r"'c0' holds categories.*code"):
        opened(theirs({}, 2, rows, label, **TYPES)).predict(frame)
    booster = opened(theirs({}, 2, frame, label))
    for numbers in (rows, frame.astype(float)):
        with pytest.raises(ValueError, match="XGBoost would read as codes"):
            booster.predict(numbers)
        with pytest.raises(ValueError, match="XGBoost would read as codes"):
            gb.train({}, gb.DMatrix(numbers, label), 1, xgb_model=booster)

    frame = named(rows, range(5), range(5))  # here they are the same
    reference, rows[:50, 0] = theirs({}, 2, frame, label), 9
    assert_close(
        assert_agree(reference, frame).predict(rows), reference.inplace_predict(rows), atol=1e-5
    )


def test_names_beyond_ascii_are_whole_or_unused():
    rows, label = coded(4)
    frame = named(rows, ["größe", "éa", "b", "東京"], list("abcd"))
    reference = theirs({}, 2, frame, label)
    if SORTS_QUANTILES:  # the same release keeps names whole
        assert_agree(reference, frame)
    document = json.loads(reference.save_raw("json")) | {"version": [3, 2, 0]}
    booster = gb.Booster(model_file=json.dumps(document).encode())
    with pytest.raises(ValueError, match="did not save whole"):
        booster.predict(frame)
    assert_close(
        booster.predict(frame.assign(c0=rows[:, 0])), reference.inplace_predict(frame), atol=1e-5
    )


@pytest.mark.skipif(not SORTS_QUANTILES, reason="earlier versions can't save these")
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_unsigned_categories(dtype):
    rows, label = coded(3)
    levels = np.array([1, 2, np.iinfo(dtype).max], dtype)
    frame = named(rows, levels, levels)
    assert_agree(theirs({}, 2, frame, label), frame)


def test_too_many_categories_in_too_many_splits(monkeypatch):
    monkeypatch.setattr(categories, "CODES_LIMIT", 1000)
    with pytest.raises(ValueError, match=r"feature 0 has \d+ categories in \d+ splits.*limit"):
        opened(theirs({}, 4, *coded(700), **TYPES))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"booster": "dart", "rate_drop": 0.9}, "DART"),
        ({"booster": "gblinear"}, "gblinear"),
        ({"multi_strategy": "multi_output_tree"}, "vector leaves"),
    ],
)
def test_what_cannot_be_held_is_refused_by_name(params, name):
    reference = theirs(params, label=np.column_stack([Y, -Y]))
    for source in (reference, reference.save_raw("json"), reference.save_raw("ubj")):
        with pytest.raises(ValueError, match=name):
            formats.load(source)


def test_unknown_objectives_and_uneven_rounds_are_refused():
    with pytest.raises(ValueError, match='"reg:expectileerror"'):
        formats.load(
            edited(theirs(), lambda each: each["objective"].update(name="reg:expectileerror"))
        )
    uneven = edited(
        theirs(),
        lambda each: each["gradient_booster"]["model"].update(iteration_indptr=[0, 1, 2, 4]),
    )
    with pytest.raises(ValueError, match="its rounds do not all have"):
        formats.load(uneven)

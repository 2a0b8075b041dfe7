"""Wherever a table meets a model or another table, columns are matched by name."""

import numpy as np
import pandas as pd
import pytest

import gpuboost as gb
from tests.models import assert_same_model, fit, rmse
from tests.reference.compare import assert_equal

NAMES = ["a[0] <b>", "x, y", "価格", 7, ("p", 1)]


def table(seed, with_text=True):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(dict(zip(NAMES, rng.normal(size=(5, 200)), strict=True)))
    y = data.to_numpy() @ np.arange(1, 6)
    if with_text:
        data["shop"], data["day"] = rng.choice(list("abc"), 200), pd.to_datetime(y, unit="D")
    return data, y


def shuffled(data):
    return data.iloc[:, ::-1].assign(extra=1.0)


@pytest.mark.parametrize("with_text", [False, True])
def test_prediction(with_text):
    data, y = table(0, with_text)
    booster, other = fit(data, y), shuffled(data)
    assert booster.feature_names[:5] == list(map(str, NAMES))
    for each in (other, gb.DMatrix(other), other.assign(unreadable=[[1]] * 200)):
        assert_equal(booster.predict(each), booster.predict(data))
    assert_equal(booster.inplace_predict(other[:1], missing=9), booster.predict(data)[:1])
    assert booster.eval(gb.DMatrix(other, y)) == booster.eval(gb.DMatrix(data, y))


def test_without_names_on_both_sides_it_is_by_position():
    data, y = table(0, with_text=False)
    named, plain, turned = fit(data, y), fit(data.to_numpy(), y), data.iloc[:, ::-1]
    expected = named.predict(turned.to_numpy())
    assert_equal(plain.predict(turned), expected)
    assert_equal(named.predict(turned, validate_features=False), expected)
    assert_equal(
        named.predict(gb.DMatrix(turned.to_numpy(), feature_names=turned.columns)),
        named.predict(data),
    )


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("matrix", [gb.DMatrix, gb.QuantileDMatrix])
def test_evaluation_sets_and_continued_fits(matrix, method):
    (data, y), (valid, y_valid) = table(0), table(1)
    params = {"tree_method": method, "monotone_constraints": {"x, y": 1}}

    def run(change):
        train, scores = matrix(data, y), {}
        evals = [(matrix(change(valid), y_valid), "own cuts")]
        evals += [(gb.QuantileDMatrix(change(valid), y_valid, ref=train), "shared cuts")]
        first = gb.train(params, train, 3, evals)
        more = matrix(change(data), y)
        evals += [(more, "train")]
        return gb.train(params, more, 3, evals, xgb_model=first, evals_result=scores), scores

    (expected, expected_scores), (booster, scores) = run(lambda same: same), run(shuffled)
    assert_same_model(booster, expected)
    assert scores == expected_scores
    assert booster.model.times == {6: "datetime"}


def test_an_absent_column_is_named():
    data, y = table(0)
    booster = fit(data, y)
    with pytest.raises(ValueError, match=r"X lacks the training data's 'shop'. Is 'Shop' meant\?"):
        booster.predict(data.rename(columns={"shop": "Shop"}))
    with pytest.raises(ValueError, match=r"set 'v' lacks .*'a\[0\] <b>', 'x, y', .* and 1 more"):
        gb.train({}, gb.DMatrix(data, y), 1, [(gb.DMatrix(data[["day"]], y), "v")])


@pytest.mark.parametrize(
    ("day", "now"),
    [(1.7e18, "numbers"), ("2024-01-03", "categories"), (pd.Timedelta(1), "durations")],
)
def test_a_time_is_never_confused_with_another_type(day, now):
    data, y = table(0)
    booster = fit(data, y)
    with pytest.raises(ValueError, match=f"'day' holds {now}, but in training it held datetimes"):
        booster.predict(data.assign(day=day))
    assert_equal(booster.predict(data.assign(day=None)), booster.predict(data.assign(day=pd.NaT)))


@pytest.mark.parametrize("name", ["shop", "day"])
@pytest.mark.parametrize("null", [np.nan, None])
def test_a_column_that_was_all_null_in_training_may_hold_anything(name, null):
    (data, y), (valid, y_valid) = table(0), table(1)
    model = gb.GPUBoostRegressor(n_estimators=3)
    model.fit(data.assign(**{name: null}), y, X_val=valid, y_val=y_valid)
    predicted = fit(data.drop(columns=name), y, rounds=3).predict(valid)
    assert_equal(model.predict(valid), predicted)
    scores = model.evals_result()["validation_0"]["rmse"]
    assert scores[-1] == pytest.approx(rmse(predicted, y_valid))


def test_a_continued_fit_keeps_each_features_kind():
    codes = np.random.default_rng(0).integers(5, size=200)
    numbers, y = pd.DataFrame({"shop": codes, "x": np.arange(200)}), codes % 2 + np.arange(200) / 99
    categories, nulls = numbers.astype({"shop": "category"}), numbers.assign(shop=np.nan)

    def continued(first, second):
        return gb.train({}, gb.DMatrix(second, y), 3, xgb_model=fit(first, y, rounds=3))

    assert_same_model(continued(categories, numbers), fit(categories, y, rounds=6))
    assert_same_model(
        continued(numbers, nulls.astype({"shop": "string"})), continued(numbers, nulls)
    )
    assert continued(nulls, categories).feature_types == ["c", "q"]
    with pytest.raises(
        ValueError, match=r"'shop' holds categories, but in training it held numbers"
    ):
        continued(numbers, categories)

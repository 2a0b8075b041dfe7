"""from_loss: derivatives by SymPy, and the models that they train."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone

import gpuboost as gb
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import Problem
from tests.test_custom import matrix, smooth_table

sympy = pytest.importorskip("sympy")
from sympy import Abs, Max, Min, Piecewise, cosh, exp, log  # noqa: E402


def cross_entropy(y, z):
    p = 1 / (1 + exp(-z))
    return -y * log(p) - (1 - y) * log(1 - p)


OF_RESIDUALS = {
    "log cosh": lambda y, z: log(cosh(z - y)),
    "log of exponentials": lambda y, z: log(exp(z - y) + exp(y - z)),
    "absolute": lambda y, z: Abs(z - y),
    "pinball": lambda y, z: Max(0.6 * (y - z), 0.4 * (z - y)),
    "huber": lambda y, z: Piecewise(((z - y) ** 2 / 2, Abs(z - y) < 1), (Abs(z - y) - 0.5, True)),
    "pseudo-huber": lambda y, z: sympy.sqrt(1 + (z - y) ** 2),
    "power": lambda y, z: Abs(z - y) ** 1.5,
    "relative": lambda y, z: (z - y) ** 2 / (1 + y**2),
    "squared": lambda y, z: (z - y) ** 2,
    "squared, scaled": lambda y, z: ((z - y) / 1000) ** 2,
}
OTHERS = {
    "logistic": lambda y, z: log(1 + exp(z)) - y * z,
    "cross-entropy": cross_entropy,
    "focal": lambda y, z: -y * (1 - 1 / (1 + exp(-z))) ** 2 * log(1 / (1 + exp(-z))),
    "cauchy": lambda y, z: log(1 + (z - y) ** 2),
    "squared hinge": lambda y, z: Max(0, 1 - y * z) ** 2,
    "clipped": lambda y, z: Min((z - y) ** 2, 1, Abs(z)),
    "band": lambda y, z: Piecewise((z**2, (z > 0) & (y < 1)), (-z, (z < -1) | (y > 2)), (0, True)),
    "wavy": lambda y, z: sympy.atan(z - y) ** 2 + sympy.sin(3 * z),
    "probit": lambda y, z: -y * log(1 + sympy.erf(z / 2)),
    "poisson": lambda y, z: exp(z) - y * z + log(sympy.factorial(y)),
    "negative binomial": lambda y, z: sympy.loggamma(exp(z)) - sympy.loggamma(exp(z) + y),
}


@pytest.mark.parametrize("name", [*OF_RESIDUALS, *OTHERS])
def test_derivatives_match_differences_of_the_written_loss(name):
    function, symbols = (OF_RESIDUALS | OTHERS)[name], sympy.symbols("y z", real=True)
    random, step = np.random.default_rng(0), 1e-4
    y, z = random.uniform(0, 3, 50), random.uniform(-3, 3, 50)
    written = np.vectorize(
        sympy.lambdify(
            symbols, function(*symbols), ["scipy", "numpy"] if name == "poisson" else "math"
        ),
        otypes=[float],
    )
    below, at, above = (written(y, z + each) for each in (-step, 0, step))
    loss = gb.from_loss(function)
    g, h = loss(y, z)
    assert_close(loss.value(y, z)[0], at, atol=1e-12)
    assert_close(g, (above - below) / (2 * step), atol=1e-6)
    assert_close(h, (above - 2 * at + below) / step**2, atol=1e-4)


@pytest.mark.parametrize("name", ["log cosh", "log of exponentials", "logistic", "cross-entropy"])
def test_nothing_overflows(name):
    loss = gb.from_loss((OF_RESIDUALS | OTHERS)[name])
    y, z = np.array([1.0, 0.0]), np.array([-1e6, 1e6])
    assert_close(loss.value(y, z)[0], np.abs(z), atol=2)
    assert [each.tolist() for each in loss(y, z)] == [[-1, 1], [0, 0]]


@pytest.mark.parametrize("scale", [1e-4, 1, 30, 1e5])
@pytest.mark.parametrize("name", OF_RESIDUALS)
def test_a_loss_of_residuals_trains_at_any_scale(name, scale):
    X, y = smooth_table(1000, scale)
    booster = gb.train({"max_depth": 4}, gb.DMatrix(X, y), 40, obj=gb.from_loss(OF_RESIDUALS[name]))
    assert np.median(np.abs(booster.predict(X) - y)) < 0.12 * scale


@pytest.mark.parametrize("name", ["log cosh", "absolute", "pinball"])
def test_one_huge_weight_does_not_hold_back_the_rest(name):
    X, y = smooth_table(1000, 1)
    data = gb.DMatrix(X, y, weight=np.append(np.ones(999), 1e6))
    booster = gb.train({"max_depth": 4}, data, 40, obj=gb.from_loss(OF_RESIDUALS[name]))
    assert np.median(np.abs(booster.predict(X) - y)) < 0.15


def test_rows_that_already_fit_do_not_hold_back_the_rest():
    X, y = smooth_table(1000, 1e5)
    y = np.maximum(y - 8e5, 0)
    booster = gb.train({}, gb.DMatrix(X, y), 60, obj=gb.from_loss(OF_RESIDUALS["log cosh"]))
    assert np.mean(y == 0) > 0.8 and np.abs(booster.predict(X) - y).mean() < y.mean() / 2


@pytest.mark.parametrize("loss", [lambda y, z: Abs(exp(z) - y), lambda y, z: Abs(z - log(y))])
def test_a_flat_loss_with_a_link_of_its_own_trains(loss):
    X, y = smooth_table(1000, 0.1)
    y = np.exp(y + 11)
    booster = gb.train({}, gb.DMatrix(X, y), 40, obj=gb.from_loss(loss))
    assert np.median(np.abs(booster.predict(X) - np.log(y))) < 0.05


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_squared_error_gives_the_built_in_bytes(n_outputs):
    p, loss = Problem(weighted=True), gb.from_loss(lambda y, z: (z - y) ** 2 / 2)
    data = gb.DMatrix(p.X, np.column_stack([p.y, -(p.y**2)][:n_outputs]), weight=p.weights)
    assert gb.train({}, data, 5, obj=loss).save_raw() == gb.train({}, data, 5).save_raw()


def test_a_classifier_gets_the_built_in_logistic_model():
    p = Problem("binary:logistic", weighted=True)
    derived, plain = (
        gb.GPUBoostClassifier(n_estimators=5, objective=each).fit(p.X, p.y, p.weights)
        for each in (gb.from_loss(cross_entropy), None)
    )
    assert_close(derived.predict_proba(p.X), plain.predict_proba(p.X), atol=1e-5)


def test_the_loss_is_the_default_metric_and_survives_pickling():
    p, valid = Problem(), Problem(seed=1, weighted=True)
    loss = gb.from_loss(lambda y, z: log(cosh(z - y)))
    model = gb.GPUBoostRegressor(objective=loss, n_estimators=100, early_stopping_rounds=3)
    model = clone(pickle.loads(pickle.dumps(model)))
    model.fit(p.X, p.y, eval_set=[(valid.X, valid.y)], sample_weight_eval_set=[valid.weights])
    predictions = pickle.loads(pickle.dumps(model)).predict(valid.X)
    expected = np.average(np.log(np.cosh(predictions - valid.y)), weights=valid.weights)
    assert list(model.evals_result()["validation_0"]) == ["loss"]
    assert model.best_score == pytest.approx(expected)
    native = gb.train({}, matrix(p), model.best_iteration + 1, obj=loss)
    assert_equal(native.predict(valid.X), predictions)


def test_in_cv_it_scores_each_fold():
    data, loss = matrix(Problem(weighted=True)), gb.from_loss(lambda y, z: Abs(z - y))
    found = gb.cv({"eval_metric": "mae"}, data, 3, obj=loss, custom_metric=loss)
    assert list(found["test-loss-mean"]) == pytest.approx(list(found["test-mae-mean"]))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda y, z: np.log(np.cosh(z - y)), TypeError, "sympy.log for np.log"),
        (lambda y, z: max(z - y, 0), TypeError, "sympy.Max for max"),
        (lambda z: z, TypeError, r"function of \(y, z\)"),
        (lambda y, z: y**2, ValueError, "must depend on z"),
        (lambda y, z: sympy.Symbol("a") * z, ValueError, "no symbol but y"),
        (lambda y, z: (z - y) ** 2 * (5 if y == 1 else 1), ValueError, r"sympy.Eq\(y, 1\)"),
        (lambda y, z: (z - y) ** 2 * (1 + (y != 0)), ValueError, "for y = 0"),
        (lambda y, z: sympy.besselj(0, z), ValueError, "can't evaluate besselj"),
    ],
)
def test_what_cannot_be_derived_is_refused(function, error, message):
    with pytest.raises(error, match=message):
        gb.from_loss(function)


def test_classes_are_refused():
    p = Problem("multi:softprob")
    with pytest.raises(ValueError, match="several margins for a label"):
        gb.train(p.params, matrix(p), obj=gb.from_loss(cross_entropy))


def test_sympy_is_optional():
    code = "import sys; sys.modules['sympy'] = None; import gpuboost; gpuboost.from_loss(max)"
    assert (
        "pip install sympy"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )

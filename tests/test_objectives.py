"""Whole fits with each row-wise objective."""

from unittest import mock

import numpy as np
import pytest

import gpuboost as gb
from gpuboost.backend.cpu import CpuBackend
from gpuboost.data.table import Table
from gpuboost.inference import Predictor
from gpuboost.objectives import pointwise
from tests.kernels.row_wise import censored
from tests.models import assert_same_model, fit
from tests.reference import losses
from tests.reference.compare import assert_close

RNG = np.random.default_rng(0)
X = RNG.integers(8, size=(700, 3)).astype(float)  # so few values that all libraries bin alike
SIGNAL = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 30
Y = SIGNAL + RNG.normal(size=len(X)) / 2
PAIR = np.column_stack([Y, X[:, 2] / 4 - Y])
WEIGHTS = RNG.uniform(0.5, 2, len(X))
COUNTS, TIMES = RNG.poisson(np.exp(SIGNAL)), censored(RNG, np.exp(Y))
QUANTILES = {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.52, 0.9]}


def case(objective, label, **params):
    fields = label if isinstance(label, dict) else {"label": label}
    return {"objective": objective, "max_depth": 3} | params, fields | {"weight": WEIGHTS}


CASES = {
    "two outputs": case("reg:squarederror", PAIR),
    "squared log": case("reg:squaredlogerror", 1 + losses.sigmoid(Y)),
    "huber": case("reg:pseudohubererror", Y, huber_slope=3),
    "absolute": case("reg:absoluteerror", PAIR),
    "quantiles": case(label=Y, **QUANTILES),
    "poisson": case("count:poisson", COUNTS),
    "gamma": case("reg:gamma", np.exp(Y)),
    "tweedie": case("reg:tweedie", COUNTS * np.exp(Y / 4), tweedie_variance_power=1.3),
    "fractions": case("reg:logistic", losses.sigmoid(Y)),
    "two labels": case("binary:logistic", PAIR > 0.5, scale_pos_weight=3),
    "raw": case("binary:logitraw", Y > 0.5),
    "hinge": case("binary:hinge", Y > 0.5, eta=1),
    "classes": case("multi:softmax", np.digitize(Y, [0, 1]), num_class=3),
    "soft classes": case("multi:softprob", losses.softmax(np.column_stack([PAIR, SIGNAL]))),
    "normal": case("survival:aft", TIMES),
    "logistic": case("survival:aft", TIMES, aft_loss_distribution="logistic"),
    "extreme": case("survival:aft", TIMES, aft_loss_distribution="extreme"),
}


def test_every_objective_has_a_case():
    covered = {params["objective"] for params, _ in CASES.values()}
    assert covered == {objective.name for objective in pointwise.OBJECTIVES}


def results(new_backend, params, fields):
    data, scores = gb.DMatrix(X, **fields), {}
    with mock.patch("gpuboost.training.loop.open_backend", return_value=new_backend()):
        booster = gb.train(params, data, 3, [(data, "a")], evals_result=scores, verbose_eval=False)
    with new_backend() as backend:
        predictions = Predictor(booster.model).predict(backend, Table(X), False)
    (history,) = scores["a"].values()
    return booster.save_raw(), predictions.tobytes(), history


@pytest.mark.parametrize("name", CASES)
def test_the_loss_falls_with_the_same_bytes_on_every_build(new_backend, name):
    *_, history = found = results(new_backend, *CASES[name])
    assert found == results(lambda: CpuBackend(1), *CASES[name])
    assert history[-1] < history[0]


@pytest.mark.parametrize("name", CASES)
def test_a_saved_model_continues_to_the_same_bytes(name):
    params, fields = CASES[name]
    data = gb.DMatrix(X, **fields)
    saved = gb.Booster(model_file=gb.train(params, data, 2).save_raw())
    assert_same_model(gb.train(params, data, 2, xgb_model=saved), gb.train(params, data, 4))


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"absolute", "quantiles", "soft classes"}))
def test_from_the_same_margins_xgboost_predicts_the_same(name):
    xgboost = pytest.importorskip("xgboost")
    params, fields = CASES[name]
    shape = (len(X), params["num_class"]) if name == "classes" else np.shape(fields.get("label", Y))
    margins = np.random.default_rng(1).uniform(0.2, 0.6, shape)
    predictions = []
    for library in (gb, xgboost):
        data = library.DMatrix(X, base_margin=margins, **fields)
        predictions.append(library.train(params | {"nthread": 1}, data, 3).predict(data))
    assert_close(*predictions, rtol=1e-4, atol=1e-4)


def test_quantiles_never_cross_and_cover_their_share():
    booster = fit(X, Y, QUANTILES | {"max_depth": 3}, 60)
    margins, predictions = booster.predict(X, output_margin=True), booster.predict(X)
    assert (np.diff(margins) < 0).any()
    assert np.array_equal(predictions, np.sort(margins))
    assert_close((Y[:, None] < predictions).mean(axis=0), QUANTILES["quantile_alpha"], atol=0.03)


@pytest.mark.parametrize("params", [{"objective": "reg:absoluteerror"}, QUANTILES])
class TestLossesWithACorner:
    @pytest.mark.parametrize(("scale", "shift"), [(1e-5, 0), (1e20, 0), (1, 1e6)])
    def test_predictions_scale_and_shift_with_the_label(self, params, scale, shift):
        params = params | {"max_depth": 2}
        found = fit(X, Y * scale + shift, params).predict(X)
        assert_close((found - shift) / scale, fit(X, Y, params).predict(X), atol=1e-4)

    def test_a_constant_label_is_met(self, params):
        assert (fit(X, 0 * Y - 0.3, params).predict(X) == -0.3).all()

    def test_an_outlier_costs_little(self, params):
        clean, spoiled = (fit(X, y, params, 30).predict(X) for y in (Y, np.append(Y[:-1], 1e4)))
        assert np.median(abs(spoiled - clean)) < 0.15

    def test_a_huge_weight_costs_little(self, params):
        weights = np.append(np.ones(len(Y) - 1), 1e6)
        clean, spoiled = (fit(X, Y, params, 40, weight=w).predict(X) for w in (None, weights))
        assert np.median(abs(spoiled - clean)) < 0.15


@pytest.mark.parametrize(
    ("objective", "scale"),
    [
        ("reg:pseudohubererror", 1e5),
        ("reg:pseudohubererror", 1e20),
        ("reg:squaredlogerror", 1e3),
        ("reg:squaredlogerror", 1e20),
        ("count:poisson", 1e-5),
        ("count:poisson", 1e-50),
        ("reg:tweedie", 1e-10),
    ],
)
def test_each_output_is_learnt_in_any_units(objective, scale):
    y = np.exp(SIGNAL)[:, None] * [1, scale]
    assert np.median(abs(fit(X, y, {"objective": objective}, 40).predict(X) / y - 1), 0).max() < 0.1


def test_rates_weighted_by_exposure_give_the_model_of_their_counts():
    params, exposure = {"objective": "count:poisson"}, 2.0**20
    rates = fit(X, COUNTS / exposure, params, weight=np.full(len(X), exposure)).predict(X)
    assert_close(rates * exposure, fit(X, COUNTS, params).predict(X), rtol=1e-6)


def test_far_rows_do_not_throw_pseudo_huber_off():
    y = np.where(X[:, 0] == 0, 1e4, Y)
    params = {"objective": "reg:pseudohubererror", "min_child_weight": 0, "lambda": 0}
    assert np.median(abs(fit(X, y, params, 60).predict(X) - y)[X[:, 0] == 0]) < 1e3


@pytest.mark.parametrize("name", ["two outputs", "absolute"])
def test_outputs_are_fitted_as_if_alone(name):
    params, _ = CASES[name]
    apart = np.column_stack([fit(X, y, params).predict(X) for y in PAIR.T])
    assert np.array_equal(fit(X, PAIR, params).predict(X), apart)


def test_certain_class_probabilities_are_class_numbers():
    params, fields = CASES["classes"]
    assert_same_model(fit(X, np.eye(3)[fields["label"]], params), fit(X, fields["label"], params))


def test_the_old_name_of_squared_error():
    assert_same_model(fit(X, Y, {"objective": "reg:linear"}), fit(X, Y))


def test_labels_are_exact_survival_times():
    params, times = {"objective": "survival:aft"}, np.exp(Y)
    bounds = {"label_lower_bound": times, "label_upper_bound": times}
    assert_same_model(fit(X, times, params), fit(X, None, params, **bounds))


@pytest.mark.parametrize("noise", ["logistic", "extreme"])
def test_survival_times_converge_with_little_noise(noise):
    params = {"aft_loss_distribution": noise, "aft_loss_distribution_scale": 0.05}
    booster = fit(
        X, np.exp(SIGNAL), {"objective": "survival:aft", "min_child_weight": 0} | params, 40
    )
    assert_close(booster.predict(X, output_margin=True), SIGNAL, atol=0.15)


@pytest.mark.parametrize("name", ["huber", "poisson", "fractions", "raw", "normal"])
def test_base_score_is_the_prediction_before_any_tree(name):
    params, fields = CASES[name]
    booster = gb.train(params | {"base_score": 0.3}, gb.DMatrix(X, **fields), 0)
    assert_close(booster.predict(X[:1]), [0.3], rtol=1e-13)


@pytest.mark.parametrize(
    ("params", "names"),
    [
        ({"objective": "reg:tweedie"}, ["tweedie-nloglik@1.5"]),
        ({"eval_metric": ["error@0.7", "error"]}, ["error@0.7", "error"]),
        ({"disable_default_eval_metric": 1, "eval_metric": "mae"}, ["mae"]),
        ({"disable_default_eval_metric": 1}, []),
    ],
)
def test_names_of_the_scores(params, names):
    data, scores = gb.DMatrix(X, Y > 0), {}
    gb.train(params, data, 1, [(data, "a")], evals_result=scores, verbose_eval=False)
    assert list(scores.get("a", ())) == names

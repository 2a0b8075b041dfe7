import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from tests.kernels.row_wise import Scene, censored
from tests.reference import losses
from tests.reference.compare import assert_close
from tests.reference.problems import SEEDS, problems

N_ROWS = 333
RNG = np.random.default_rng(0)
WEIGHTS = (RNG.lognormal(size=N_ROWS) * (RNG.random(N_ROWS) > 0.2)).astype(np.float32)
W = WEIGHTS.astype(float)
COUNTS = RNG.poisson(4, (N_ROWS, 3)) + 1.0
Z = RNG.integers(-4, 9, (N_ROWS, 3)) / 4  # with many ties


def scene_of(backend, problem, z):
    params = {"objective": problem.objective}
    return Scene(backend, params, z, label=problem.y, weight=problem.weights)


@given(problem=problems(features=[1]), spread=st.sampled_from([1, 0, 3]))
def test_metrics(new_backend, problem, spread):
    z, is_multiclass = problem.margins(spread), problem.objective.startswith("multi")
    with new_backend() as backend:
        scene = scene_of(backend, problem, z)
        for name in (
            ("mlogloss", "merror") if is_multiclass else ("rmse", "mae", "logloss", "error")
        ):
            expected = losses.metric(name, problem.objective, problem.y, z, problem.weights)
            assert_close(scene.score(name), expected, rtol=1e-11, atol=1e-15)


def mean_of(terms):
    return lambda y, p, sample_weight: np.average(terms(y, p), weights=sample_weight)


def tweedie_loss(y, p, sample_weight):
    """Half of scikit-learn's deviance, less its part that depends on the labels alone."""
    deviance = metrics.mean_tweedie_deviance(y, p, sample_weight=sample_weight, power=1.2)
    return deviance / 2 + np.average(y**0.8 / (0.2 * 0.8), weights=sample_weight)


ON_COUNTS = {
    "mae": metrics.mean_absolute_error,
    "mape": metrics.mean_absolute_percentage_error,
    "gamma-deviance": metrics.mean_gamma_deviance,
    "tweedie-nloglik@1.2": tweedie_loss,
    "tweedie-nloglik@1": mean_of(lambda y, p: p - y * np.log(p)),
    "poisson-nloglik": mean_of(lambda y, p: -stats.poisson.logpmf(y, p)),
    "gamma-nloglik": mean_of(lambda y, p: -stats.expon.logpdf(y, scale=p)),
    "mphe": mean_of(lambda y, p: 4 * (np.hypot(1, (p - y) / 2) - 1)),
    "quantile": lambda *pair, **weights: metrics.mean_pinball_loss(*pair, **weights, alpha=0.3),
    "rmse": metrics.root_mean_squared_error,
    "rmsle": metrics.root_mean_squared_log_error,
}


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_regression_metrics_against_scikit_learn_and_scipy(new_backend, n_outputs):
    y, z = COUNTS[:, :n_outputs], Z[:, :n_outputs]
    params = {"objective": "count:poisson", "huber_slope": 2, "quantile_alpha": 0.3}
    with new_backend() as backend:
        scene = Scene(backend, params, z, label=y, weight=WEIGHTS)
        for name, reference in ON_COUNTS.items():
            expected = reference(y.ravel(), np.exp(z).ravel(), sample_weight=W.repeat(n_outputs))
            assert_close(scene.score(name), expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("objective", "link"),
    [
        ("binary:logistic", losses.sigmoid),
        ("binary:logitraw", np.asarray),
        ("binary:hinge", lambda z: z > 0),
    ],
)
def test_multi_label_metrics_against_scikit_learn(new_backend, objective, link):
    y = COUNTS > 4
    with new_backend() as backend:
        scene = Scene(backend, {"objective": objective}, Z, label=y, weight=WEIGHTS)
        for name, threshold in {"error": 0.5, "error@0.75": 0.75, "error@0": 0}.items():
            expected = metrics.hamming_loss(y, link(Z) > threshold, sample_weight=W)
            assert_close(scene.score(name), expected, rtol=1e-12)
        if objective != "binary:hinge":
            p = losses.sigmoid(Z).ravel()
            expected = metrics.log_loss(y.ravel(), p, sample_weight=W.repeat(3))
            assert_close(scene.score("logloss"), expected, rtol=1e-12)


def test_class_probabilities_score_as_a_weighted_row_for_each_class(new_backend):
    shares, p = COUNTS / COUNTS.sum(axis=1, keepdims=True), losses.softmax(Z).repeat(3, axis=0)
    y, weights = np.tile(range(3), N_ROWS), {"sample_weight": (W[:, None] * shares).ravel()}
    with new_backend() as backend:
        scene = Scene(backend, {"objective": "multi:softmax"}, Z, label=shares, weight=WEIGHTS)
        found = [scene.score("mlogloss"), scene.score("merror")]
    expected = metrics.log_loss(y, p, **weights), metrics.zero_one_loss(y, p.argmax(1), **weights)
    assert_close(found, expected, rtol=1e-12)


def test_crossed_quantiles_are_scored_in_order(new_backend):
    quantiles, y, ordered = [0.1, 0.5, 0.7], np.log(COUNTS[:, 0]), np.sort(Z)
    params = {"objective": "reg:quantileerror", "quantile_alpha": quantiles}
    with new_backend() as backend:
        found = Scene(backend, params, Z, label=y, weight=WEIGHTS).score("quantile")
    each = [
        metrics.mean_pinball_loss(y, ordered[:, k], sample_weight=W, alpha=quantile)
        for k, quantile in enumerate(quantiles)
    ]
    assert_close(found, np.mean(each), rtol=1e-12)


def test_survival_metrics_against_xgboost(new_backend):
    """With the default noise, which is the only one that XGBoost 3.4's metric uses."""
    xgboost = pytest.importorskip("xgboost")
    names = ["aft-nloglik", "interval-regression-accuracy"]
    params = {"objective": "survival:aft"}
    fields = censored(np.random.default_rng(1), COUNTS[:, 0]) | {"weight": WEIGHTS}
    with new_backend() as backend:
        scene = Scene(backend, params, Z[:, :1] + 0.5, **fields)
        found = [scene.score(name) for name in names]
    data = xgboost.DMatrix(Z, base_margin=Z[:, 0] + 0.5, **fields)
    cells = xgboost.train(params | {"eval_metric": names}, data, 0).eval(data).split()[1:]
    assert_close(found, [float(cell.split(":")[1]) for cell in cells], rtol=1e-5)


@given(problem=problems(features=[1]))
def test_base_margins(new_backend, problem):
    with new_backend() as backend:
        found = scene_of(backend, problem, problem.margins()).start()
    expected = losses.base_margins(problem.objective, problem.y, problem.weights, problem.n_outputs)
    assert_close(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("params", "y"),
    [
        ({"objective": "reg:squaredlogerror"}, COUNTS),
        ({"objective": "count:poisson"}, COUNTS),
        ({"objective": "reg:gamma"}, COUNTS),
        ({"objective": "reg:tweedie"}, COUNTS),
        ({"objective": "binary:logitraw", "scale_pos_weight": 7}, COUNTS > 6),
        ({"objective": "multi:softprob"}, COUNTS / COUNTS.sum(axis=1, keepdims=True)),
    ],
)
def test_gradients_cancel_at_the_start(new_backend, params, y):
    with new_backend() as backend:
        start = Scene(backend, params, Z, label=y, weight=WEIGHTS).start()
        g, _ = Scene(backend, params, 0 * Z + start, label=y, weight=WEIGHTS).gradients()
    assert (abs(g.sum(axis=0)) < 1e-4 * abs(g).sum(axis=0)).all()


@pytest.mark.parametrize("y", [COUNTS[:, 0] - 5, RNG.standard_cauchy(N_ROWS) * 1e20])
def test_quantiles_start_at_those_of_the_labels(new_backend, y):
    quantiles, weights = [0.001, 0.4321, 0.9001], RNG.integers(4, size=N_ROWS)
    params = {"objective": "reg:quantileerror", "quantile_alpha": quantiles}
    with new_backend() as backend:
        found = Scene(backend, params, Z, label=y, weight=weights).start()
    assert np.array_equal(found, np.quantile(y.repeat(weights), quantiles, method="inverted_cdf"))


def label_mean(backend, y):
    return Scene(backend, {}, np.zeros((len(y), 1)), label=y).targets.means("kLabel")[0]


@given(seed=SEEDS, size=st.sampled_from([1, 1e-200, 1e20]), n_rows=st.sampled_from([3000, 1, 65]))
def test_a_tally_is_accurate_and_ignores_order(new_backend, seed, size, n_rows):
    rng = np.random.default_rng(seed)
    y = size * rng.normal(size=n_rows) * rng.lognormal(sigma=3, size=n_rows)
    with new_backend() as backend:
        found = label_mean(backend, y)
        assert label_mean(backend, rng.permutation(y)) == found
    assert_close(found, math.fsum(y) / n_rows, rtol=2.0**-51, atol=np.abs(y).max() * 2.0**-61)


@pytest.mark.parametrize(
    ("objective", "metric", "z"),
    [("binary:logistic", "logloss", [-5000.0]), ("multi:softprob", "mlogloss", [5000.0, -5000.0])],
)
def test_a_sure_mistake_has_a_finite_loss(new_backend, objective, metric, z):
    with new_backend() as backend:
        found = Scene(backend, {"objective": objective}, np.array([z]), label=[1]).score(metric)
    assert_close(found, -math.log(losses.FLOOR), rtol=1e-14)

from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kernels import harness
from tests.kernels.row_wise import Scene
from tests.reference import likelihoods, losses
from tests.reference.compare import assert_close
from tests.reference.problems import problems

N_ROWS = 37
RNG = np.random.default_rng(0)
WEIGHTS = (RNG.lognormal(size=N_ROWS) * (RNG.random(N_ROWS) > 0.2)).astype(np.float32)
Y, Z = RNG.uniform(0.01, 1, (N_ROWS, 2)), RNG.uniform(-0.9, 4, (N_ROWS, 2))


@given(problem=problems(features=[1]), spread=st.sampled_from([1, 0, 8, 1000]))
def test_gradients(new_backend, problem, spread):
    z, weights = problem.margins(spread), problem.weights
    with new_backend() as backend:
        found = harness.gradients(backend, problem.objective, problem.y, weights, z)
    expected = np.stack(losses.derivatives(problem.objective, problem.y, z, weights), axis=2)
    rtol = 2.0 ** (1 - losses.bits_kept(problem.objective))
    assert_close(found, expected, rtol=rtol, atol=2e-14 * weights[:, None, None])
    assert (found[weights > 0, :, 1] > 0).all()


@pytest.mark.parametrize(
    ("objective", "z", "g", "h"),
    [("reg:squarederror", 0.4, -0.6, 1), ("binary:logistic", np.log(0.2 / 0.8), -0.8, 0.16)],
)
def test_textbook_gradients_for_label_one(new_backend, objective, z, g, h):
    with new_backend() as backend:
        found = harness.gradients(backend, objective, np.ones(1), None, np.array([[z]]))
    assert_close(found[0, 0], [g, h], rtol=1e-7)


def differentiate(loss, z, *constants):
    """The loss, g and h at every z."""
    return np.vectorize(partial(likelihoods.expansion, loss))(z, *constants)


def assert_gradients(found, g, h, weights=WEIGHTS[:, None], atol=1e-13, rtol=2e-7):
    assert_close(found[0], weights * g, rtol=rtol, atol=atol * weights)
    assert_close(found[1], weights * h, rtol=rtol, atol=atol * weights)
    assert ((found[1] > 0) == (weights > 0)).all()


@pytest.mark.parametrize("objective", likelihoods.SMOOTH)
def test_smooth_losses_against_numerical_derivatives(new_backend, objective):
    own = {
        "reg:pseudohubererror": {"huber_slope": 1.7},
        "reg:tweedie": {"tweedie_variance_power": 1.3},
    }.get(objective, {})
    with new_backend() as backend:
        scene = Scene(backend, {"objective": objective} | own, Z, label=Y, weight=WEIGHTS)
        found = scene.gradients()
    _, g, h = differentiate(likelihoods.SMOOTH[objective], Z, Y, *own.values())
    floors = {"reg:pseudohubererror": g / (Z - Y) / 2, "reg:squaredlogerror": 2 * g / (1 + Z)}
    assert_gradients(found, g, np.maximum(h, floors.get(objective, 0)))


def test_pseudo_huber_takes_h_from_the_spread_if_its_slope_is_less(new_backend):
    params = {"objective": "reg:pseudohubererror", "huber_slope": 0.01}
    with new_backend() as backend:
        found = Scene(backend, params, Z, label=Y, weight=WEIGHTS).gradients()
    _, g, _ = differentiate(likelihoods.pseudo_huber, Z, Y, 0.01)
    _, wide_g, wide_h = differentiate(likelihoods.pseudo_huber, Z, Y, spreads(Z - Y))
    assert_gradients(found, g * spreads(Z - Y) / 0.01, np.maximum(wide_h, wide_g / (Z - Y) / 2))


def test_poisson_takes_h_one_step_further(new_backend):
    params = {"objective": "count:poisson", "max_delta_step": 0.4}
    with new_backend() as backend:
        found = Scene(backend, params, Z, label=Y, weight=WEIGHTS).gradients()
    loss = likelihoods.SMOOTH["count:poisson"]
    assert_gradients(found, differentiate(loss, Z, Y)[1], differentiate(loss, Z + 0.4, Y)[2])


def spreads(residuals):
    return np.average(np.sqrt(abs(residuals)), axis=0, weights=WEIGHTS) ** 2


def test_absolute_error_has_the_parabola_above_its_rounded_loss(new_backend):
    with new_backend() as backend:
        scene = Scene(backend, {"objective": "reg:absoluteerror"}, Z, label=Y, weight=WEIGHTS)
        found = scene.gradients()
    _, g, _ = differentiate(likelihoods.pseudo_huber, Z, Y, spreads(Z - Y))
    assert_gradients(found, g, g / (Z - Y))


def test_quantile_error_has_the_parabola_above_its_rounded_loss(new_backend):
    quantiles, y = np.array([0.1, 0.75]), Y[:, :1]
    z = y + (Z - 1) * np.geomspace(1e-8, 1e4, N_ROWS)[:, None]
    params = {"objective": "reg:quantileerror", "quantile_alpha": quantiles}
    with new_backend() as backend:
        found = Scene(backend, params, z, label=y, weight=WEIGHTS).gradients()
    _, g, _ = differentiate(likelihoods.rounded_pinball, z, y, quantiles, spreads(z - y))
    _, untilted, _ = differentiate(likelihoods.rounded_pinball, z, y, 0.5, spreads(z - y))
    assert_gradients(found, g, np.maximum(untilted / (z - y), 3e-4 / 0.08))


def test_hinge_with_scaled_positives(new_backend):
    params, y = {"objective": "binary:hinge", "scale_pos_weight": 3}, Y.round()
    with new_backend() as backend:
        found = Scene(backend, params, Z - 1, label=y, weight=WEIGHTS).gradients()
    _, g, _ = differentiate(likelihoods.hinge, Z - 1, y)
    assert_gradients(found, g, abs(g), WEIGHTS[:, None] * (1 + 2 * y))


def test_softmax_with_class_probabilities(new_backend):
    shares, z = RNG.dirichlet([1, 1, 1], N_ROWS), RNG.normal(size=(N_ROWS, 3))
    with new_backend() as backend:
        scene = Scene(backend, {"objective": "multi:softprob"}, z, label=shares, weight=WEIGHTS)
        found = scene.gradients()
    _, g, h = np.transpose(
        [
            [likelihoods.expansion(likelihoods.cross_entropy, row[k], k, row, y) for k in range(3)]
            for row, y in zip(z, shares, strict=True)
        ],
        (2, 0, 1),
    )
    assert_gradients(found, g, 2 * h, rtol=2.0**-19)


@cache
def failure_times(noise, scale):
    """Every kind of censoring, from the middle of the noise to far in both of its tails."""
    highest = 12 if noise == "extreme" else 3000
    places = [-3000, -800, -45, -9.3, -9, -2, -0.1, 0, 0.4, 3, 8, highest]
    bounds = [(2, 2), (2, np.inf), (0, 2), (-np.inf, 2), (0, np.inf), (1, 4), (2, 2.01)]
    bounds += [(2, 2 + 1e-9), (2, 2 + 1e-4)]
    z, lower, upper = np.array([(np.log(2) - u * scale, *b) for u in places for b in bounds]).T
    return z, lower, upper, differentiate(likelihoods.failure_time, z, lower, upper, noise, scale)


@pytest.mark.parametrize("noise", likelihoods.NOISES)
@pytest.mark.parametrize("scale", [1.0, 0.3])
def test_failure_times_far_into_the_tails(new_backend, noise, scale):
    z, lower, upper, (loss, g, h) = failure_times(noise, scale)
    params = {"aft_loss_distribution": noise, "aft_loss_distribution_scale": scale}
    with new_backend() as backend:
        bounds = {"label_lower_bound": lower, "label_upper_bound": upper}
        scene = Scene(backend, {"objective": "survival:aft"} | params, z[:, None], **bounds)
        found, score = scene.gradients()[..., 0], scene.score("aft-nloglik")
    slack = np.where(upper - lower < 1e-3, 2e-4, 1e-9)  # close bounds cancel some digits
    assert_close(found[0], g, rtol=2e-7, atol=slack)
    assert_close(found[1], h, rtol=2e-7, atol=slack * (1 + h))
    assert (found[1] > 0).all()
    assert_close(score, np.minimum(loss, -np.log(1e-12)).mean(), rtol=1e-9)


@pytest.mark.parametrize("objective", ["reg:gamma", "reg:absoluteerror", "survival:aft"])
def test_a_row_of_weight_0_is_absent(new_backend, objective):
    kept, y = WEIGHTS > 0, Y[:, 0]
    z = np.where(kept[:, None], Z[:, :1], -1e300)
    with new_backend() as backend:
        params = {"objective": objective}
        whole = Scene(backend, params, z, label=np.where(kept, y, 1e30), weight=WEIGHTS)
        part = Scene(backend, params, z[kept], label=y[kept], weight=WEIGHTS[kept])
        assert np.array_equal(whole.gradients()[:, kept], part.gradients())
        assert not whole.gradients()[:, ~kept].any()
        assert (whole.start(), whole.score("rmse")) == (part.start(), part.score("rmse"))

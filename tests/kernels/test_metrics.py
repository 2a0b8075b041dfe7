import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuboost.metrics import METRICS
from gpuboost.objectives import find_objective
from gpuboost.tallies import Term
from tests.kernels import harness
from tests.reference import losses
from tests.reference.compare import assert_close
from tests.reference.problems import SEEDS, problems


def label_sum(backend, y):
    return harness.targets_at(backend, y, None, np.zeros((len(y), 1))).sums([Term("kLabel")])[0]


@given(problem=problems(features=[1]), spread=st.sampled_from([1, 0, 3]))
def test_metrics(new_backend, problem, spread):
    z, objective = problem.margins(spread), find_objective(problem.objective)
    with new_backend() as backend:
        targets = harness.targets_at(backend, problem.y, problem.weights, z)
        for name, metric in METRICS.items():
            if metric.is_multiclass == objective.is_multiclass:
                found = metric.from_mean(targets.means([metric.term(objective)])[0])
                expected = losses.metric(name, problem.objective, problem.y, z, problem.weights)
                assert_close(found, expected, rtol=1e-11, atol=1e-15)


@given(problem=problems(features=[1]))
def test_base_margins(new_backend, problem):
    with new_backend() as backend:
        targets = harness.targets_at(backend, problem.y, problem.weights, problem.margins())
        found = find_objective(problem.objective).base_margins(targets, {"base_score": None})
    expected = losses.base_margins(problem.objective, problem.y, problem.weights, problem.n_outputs)
    assert_close(found, expected, rtol=1e-9, atol=1e-12)


@given(seed=SEEDS, size=st.sampled_from([1, 1e-200, 1e20]), n_rows=st.sampled_from([3000, 1, 65]))
def test_a_tally_is_accurate_and_ignores_order(new_backend, seed, size, n_rows):
    rng = np.random.default_rng(seed)
    y = size * rng.normal(size=n_rows) * rng.lognormal(sigma=3, size=n_rows)
    with new_backend() as backend:
        found = label_sum(backend, y)
        assert label_sum(backend, rng.permutation(y)) == found
    assert_close(found, math.fsum(y), rtol=2.0**-52, atol=n_rows * np.abs(y).max() * 2.0**-61)


@pytest.mark.parametrize(
    ("term", "z"),
    [(Term("kLogLoss", "kSigmoid"), [[-5000.0]]), (Term("kClassLogLoss"), [[5000.0, -5000.0]])],
)
def test_a_sure_mistake_has_a_finite_loss(new_backend, term, z):
    with new_backend() as backend:
        found = harness.targets_at(backend, np.ones(1), None, np.array(z)).sums([term])
    assert_close(found, [-math.log(losses.FLOOR)], rtol=1e-14)

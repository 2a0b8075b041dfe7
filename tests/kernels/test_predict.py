import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.kernels import harness
from tests.kernels.forests import lookup_forest, random_forest
from tests.reference import losses, trees
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import OBJECTIVES, Problem, problems


@given(
    problem=problems(),
    n_rounds=st.sampled_from([3, 0, 1, 20]),
    most_splits=st.sampled_from([10, 0, 1, 60]),
    dtype=st.sampled_from([np.float32, np.float64]),
    order=st.sampled_from("CF"),
)
@example(  # with more thresholds for a feature than one byte can number
    problem=Problem(n_rows=1500, n_features=2, missing=0.2),
    n_rounds=60,
    most_splits=60,
    dtype=np.float32,
    order="C",
)
def test_margins(new_backend, problem, n_rounds, most_splits, dtype, order):
    rng = np.random.default_rng(problem.seed)
    X = problem.X.astype(dtype, order=order)
    X[1::7, 0], X[2::7, 0] = np.inf, -np.inf
    forest = random_forest(rng, X, n_rounds * problem.n_outputs, most_splits)
    base = rng.normal(size=problem.n_outputs)
    with new_backend() as backend:
        found = harness.predict(backend, problem.objective, base, forest, X, output_margin=True)
    assert_equal(found.reshape(len(X), -1), trees.margins(forest, base, X))


@pytest.mark.parametrize("objective", [*OBJECTIVES, "multi:softmax"])
@pytest.mark.parametrize("spread", [1, 2000])
def test_links(new_backend, objective, spread):
    n_outputs = 5 if objective.startswith("multi") else 1
    z = spread * np.random.default_rng(0).normal(size=(256, n_outputs)).round(1)  # with ties
    with new_backend() as backend:
        found = harness.predict(backend, objective, np.zeros(n_outputs), *lookup_forest(z))
    assert_close(found, losses.link(objective, z), rtol=1e-13, atol=1e-300)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kernels import harness
from tests.reference import losses
from tests.reference.compare import assert_close
from tests.reference.problems import problems


@given(problem=problems(features=[1]), spread=st.sampled_from([1, 0, 8, 1000]))
def test_gradients(new_backend, problem, spread):
    z, weights = problem.margins(spread), problem.weights
    with new_backend() as backend:
        found = harness.gradients(backend, problem.objective, problem.y, weights, z)
    expected = np.stack(losses.derivatives(problem.objective, problem.y, z, weights), axis=2)
    assert_close(found, expected, rtol=2.0**-23, atol=2e-14 * weights[:, None, None])
    assert (found[weights > 0, :, 1] > 0).all()


@pytest.mark.parametrize(
    ("objective", "z", "g", "h"),
    [("reg:squarederror", 0.4, -0.6, 1), ("binary:logistic", np.log(0.2 / 0.8), -0.8, 0.16)],
)
def test_textbook_gradients_for_label_one(new_backend, objective, z, g, h):
    with new_backend() as backend:
        found = harness.gradients(backend, objective, np.ones(1), None, np.array([[z]]))
    assert_close(found[0, 0], [g, h], rtol=1e-7)

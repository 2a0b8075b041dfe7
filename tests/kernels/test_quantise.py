import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kernels.harness import Growth
from tests.reference.audit import rounding
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import Problem, problems


def quantise(new_backend, problem, z):
    with new_backend() as backend:
        return Growth(backend, problem, {"max_depth": 1, "max_bin": 4}, z)


def scales_of(growth):
    return np.column_stack([growth.trees["g_scale"], growth.trees["h_scale"]])


@given(
    problem=problems(rows=(300, 1, 65, 6000), features=[1]),
    spread=st.sampled_from([1, 0, 30, 1e12]),
)
def test_fixed_point_is_the_nearest_at_a_fine_scale(new_backend, problem, spread):
    growth = quantise(new_backend, problem, problem.margins(spread))
    scales, real = scales_of(growth), growth.real.astype(np.float64)
    assert (np.frexp(scales)[0] == 0.5).all(), "scales are powers of two"

    expected = np.rint(real * scales)
    expected[..., 1] = np.maximum(expected[..., 1], real[..., 1] > 0)
    assert_equal(growth.fixed, expected)
    assert_equal(np.column_stack([growth.trees["g"], growth.trees["h"]]), expected.sum(axis=0))
    allowed = np.apply_along_axis(rounding, 0, real)
    assert_close(growth.fixed / scales, real, atol=allowed + 1e-37)


@pytest.mark.parametrize("size", [1e-20, 1, 1e20])
def test_an_outlier_leaves_the_other_rows_ten_bits(new_backend, size):
    problem = Problem(n_rows=5000, n_features=1)
    problem.y = size * np.random.default_rng(0).uniform(1, 2, 5000)
    problem.y[77] = 1e6 * size
    growth = quantise(new_backend, problem, problem.margins(0))
    assert_close((growth.fixed / scales_of(growth))[:, 0, 0], -problem.y, rtol=2.0**-10)


def test_a_tiny_hessian_stays_positive(new_backend):
    problem = Problem("binary:logistic", n_features=1)
    z = problem.margins()
    z[::3] = 60
    assert (quantise(new_backend, problem, z).fixed[:, 0, 1] > 0).all()

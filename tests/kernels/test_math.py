"""The kernels' own maths, seen through the simplest stages that use them."""

import math

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from tests.kernels import harness
from tests.kernels.forests import lookup_forest
from tests.kernels.row_wise import Scene
from tests.reference import losses
from tests.reference.compare import assert_close


@given(low=st.floats(-700, 690))
@example(low=-700)
@example(low=-5)
def test_exponential(new_backend, low):
    """Well below 0, sigmoid(z) is e^z to its last digits."""
    z = np.linspace(low, low + 10, 256)
    with new_backend() as backend:
        found = harness.predict(backend, "binary:logistic", [0], *lookup_forest(z[:, None]))
    assert_close(found, losses.sigmoid(z), rtol=2e-14)


@given(power=st.integers(-52, 100), fraction=st.floats(1, 2))
@example(power=0, fraction=1)
@example(power=0, fraction=1 + 2.0**-52)
@example(power=0, fraction=2**0.5)
@example(power=-1, fraction=2**0.5)
def test_logarithm(new_backend, power, fraction):
    """With label 1 and no link, one row's log loss is -ln(x)."""
    x = fraction * 2.0**power
    with new_backend() as backend:
        found = Scene(backend, {}, np.array([[x]]), label=[1]).score("logloss")
    assert_close(found, -np.log(x), rtol=1e-14)


@given(y=st.floats(0, 30) | st.floats(0, 1e30))
def test_log_factorial(new_backend, y):
    """With a prediction of 1, one row's Poisson loss is 1 + ln(y!)."""
    with new_backend() as backend:
        found = Scene(backend, {}, np.ones((1, 1)), label=[y]).score("poisson-nloglik")
    assert_close(found, 1 + math.lgamma(y + 1), rtol=1e-12)

"""The kernels' own exp and log, seen through the simplest stages that use them."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from gpuboost.tallies import Term
from tests.kernels import harness
from tests.kernels.forests import lookup_forest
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
        targets = harness.targets_at(backend, np.ones(1), None, np.array([[x]]))
        assert_close(targets.sums([Term("kLogLoss")]), [-np.log(x)], rtol=1e-14)

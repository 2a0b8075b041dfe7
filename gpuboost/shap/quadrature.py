"""Gauss-Legendre rules on [0, 1]. n points integrate any polynomial of degree below 2n."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

_NEWTON_STEPS = 5


@cache
def gauss_legendre(n: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The points and their weights. Unlike NumPy's, they don't depend on the machine's LAPACK."""
    x = np.cos(np.pi * (np.arange(n) + 0.75) / (n + 0.5)).round(8)  # near the roots of P_n
    for _ in range(_NEWTON_STEPS):
        lower, value = np.ones(n), x
        for k in range(2, n + 1):
            lower, value = value, ((2 * k - 1) * x * value - (k - 1) * lower) / k
        slope = n * (lower - x * value) / (1 - x * x)
        x = x - value / slope
    return (1 - x) / 2, 1 / ((1 - x * x) * slope * slope)

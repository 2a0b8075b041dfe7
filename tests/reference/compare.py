"""Comparisons that fail on NaN and on differing shapes. NumPy's own let NaN equal NaN."""

import numpy as np


def assert_close(actual, expected, rtol=0.0, atol=0.0):
    """Either tolerance may be an array."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, f"shape {actual.shape}, expected {expected.shape}"
    _require(np.abs(actual - expected) <= atol + rtol * np.abs(expected), actual, expected)


def assert_equal(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, f"shape {actual.shape}, expected {expected.shape}"
    _require(actual == expected, actual, expected)


def _require(good, actual, expected):
    if not good.all():
        at = tuple(np.argwhere(~good)[0].tolist())
        raise AssertionError(
            f"{(~good).sum()} of {good.size} values differ. "
            f"At {at}: {actual[at]!r}, expected {expected[at]!r}"
        )

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.kernels import harness
from tests.reference import binning
from tests.reference.compare import assert_equal
from tests.reference.problems import Problem, problems


def expected_bins(X, bins):
    return binning.bin_table(X[:, bins.columns.features], harness.column_thresholds(bins))


@given(
    problem=problems(),
    max_bin=st.sampled_from([256, 3, 17, 257, 1000]),
    dtype=st.sampled_from([np.float32, np.float64]),
    order=st.sampled_from("CF"),
)
def test_bins_by_column_and_by_row(new_backend, problem, max_bin, dtype, order):
    X = problem.X.astype(dtype, order=order)
    with new_backend() as backend:
        bins = harness.binned(backend, X, max_bin=max_bin)
        expected = expected_bins(X, bins)
        assert_equal(harness.by_column(backend, bins), expected)
        whole = binning.bin_table(X, harness.feature_thresholds(bins))
        assert_equal(harness.by_row(backend, bins), binning.interleave(whole, harness.GROUP))


@pytest.mark.parametrize("max_bin", [257, 2048])
def test_rows_hold_a_wide_features_bin_in_two_bytes(new_backend, max_bin):
    X = Problem(n_rows=2500, n_features=35, missing=0.1).X
    with new_backend() as backend:
        bins = harness.binned(backend, X, max_bin=max_bin)
        expected = binning.bin_table(X, harness.feature_thresholds(bins))
        assert expected.max() > max(255, max_bin / 2)
        assert_equal(harness.by_row(backend, bins), binning.interleave(expected, harness.GROUP))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(data=st.data())
def test_any_distinct_floats_get_distinct_bins(new_backend, dtype, data):
    edge_cases = [
        0.0,
        -0.0,
        1.0,
        np.nextafter(dtype(1), dtype(2)),
        np.finfo(dtype).smallest_subnormal,
    ]
    edge_cases += [np.inf, -np.inf, np.nan]
    drawn = data.draw(arrays(dtype, 40, elements={"allow_nan": False}))
    # No finite threshold lies beyond the largest float64, so that shares infinity's bin.
    x = np.concatenate([np.array(edge_cases, dtype), drawn[np.abs(drawn) < np.finfo(dtype).max]])
    with new_backend() as backend:
        found = harness.by_column(backend, harness.binned(backend, x[:, None]))[:, 0]
    assert_equal(found, np.where(np.isnan(x), 0, 1 + np.unique(x, return_inverse=True)[1]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_new_values_on_and_beside_a_threshold(new_backend, dtype):
    with new_backend() as backend:
        bins = harness.binned(backend, Problem(n_rows=1000, n_features=1).X)
        on = harness.feature_thresholds(bins)[0].astype(dtype)
        beside = [np.nextafter(on, dtype(side)) for side in (-np.inf, np.inf)]
        X = np.concatenate([on, *beside, np.array([np.nan, np.inf, -np.inf], dtype)])[:, None]
        found = harness.by_column(backend, harness.binned_like(backend, X, bins))
    assert_equal(found, expected_bins(X, bins))


@given(problem=problems(features=(1, 5)), max_bin=st.sampled_from([256, 3, 17, 2048]))
def test_thresholds_are_midpoints_and_few_values_get_all(new_backend, problem, max_bin):
    with new_backend() as backend:
        found = harness.feature_thresholds(
            harness.binned(backend, problem.X, problem.weights, max_bin)
        )
    for x, thresholds in zip(problem.X[problem.weights > 0].T, found, strict=True):
        every = binning.midpoints(x)
        if len(every) <= max_bin - 2:
            assert_equal(thresholds, every)
        else:
            assert 1 <= len(thresholds) <= max_bin - 2
            assert_equal(thresholds, np.intersect1d(thresholds, every))


@pytest.mark.parametrize("n_rows", [20_000, 80_000])
def test_bins_hold_about_equal_weight(new_backend, n_rows):
    x = np.random.default_rng(0).lognormal(size=n_rows)
    weights = np.where(x > 1, 5.0, 1.0)
    with new_backend() as backend:
        found = harness.by_column(backend, harness.binned(backend, x[:, None], weights, 17))
    shares = np.bincount(found[:, 0], weights)[1:] / weights.sum()
    assert shares == pytest.approx(np.full(16, 1 / 16), rel=0.05)

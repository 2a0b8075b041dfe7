"""A sparse matrix is its dense copy: an absent entry is 0."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import gpuboost as gb
from gpuboost.backend.cpu import CpuBackend
from gpuboost.data.sparse.bins import SparseBins
from tests.models import assert_same_model, fit
from tests.reference.compare import assert_close, assert_equal


def rows(n_rows=300, n_features=20):
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 9, (n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.3) / 2
    y, X[::7, 1] = X[:, :4].sum(axis=1), np.nan
    return X, y


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("family", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_every_layout(layout, family):
    X, y = rows()
    data, expected = getattr(sparse, f"{layout}_{family}")(X), fit(X, y)
    for matrix in (gb.DMatrix, gb.QuantileDMatrix):
        assert_same_model(gb.train({}, matrix(data, y), 5), expected)
    assert_equal(expected.predict(data), expected.predict(X))


@pytest.mark.parametrize(
    ("share", "are_ones", "stays_sparse"),
    [(0.01, False, True), (0.05, False, False), (0.05, True, True), (0.2, True, False)],
)
def test_the_form_of_the_bins_follows_their_cost(share, are_ones, stays_sparse):
    drawn = np.random.default_rng(0).random((40_000, 5))
    X = sparse.csr_array((drawn < share) * (1 if are_ones else drawn))
    assert isinstance(gb.DMatrix(X).own_bins(CpuBackend(1), 256, 1), SparseBins) == stays_sparse


def test_samples_weights_slices_and_exact_search():
    X, y = rows(70_000, 5)
    weights, data = np.arange(len(y)) % 50, sparse.csr_array(X.astype(np.float32))
    for params in ({}, {"tree_method": "exact"}):
        booster = fit(data, y, params, weight=weights)
        assert_same_model(booster, fit(X, y, params, weight=weights))
    matrix = gb.DMatrix(data)
    data.data[:] = 0
    assert_equal(booster.predict(matrix.slice([5, 0, 5])), booster.predict(X[[5, 0, 5]]))
    assert booster.predict(data[:0]).shape == (0,)


def test_repeated_entries_add_up_and_the_matrix_is_left_alone():
    X, y = rows()
    booster = fit(X, y)
    data = sparse.csr_array(([1, 2, 0], [3, 3, 0], [0, 3]), shape=(1, 20))
    assert_equal(booster.predict(data), booster.predict(3 * np.eye(20)[[3]]))
    assert data.indices.tolist() == [3, 3, 0]


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("index", [2, -1])
def test_an_index_outside_the_shape_is_refused(layout, index):
    with pytest.raises(ValueError, match=rf"indices run from .*{index}.*\(2, 2\)"):
        gb.DMatrix(layout(([1.0, 1.0], [0, index], [0, 1, 2]), shape=(2, 2)))


def test_a_model_may_take_absent_entries_for_missing():
    X, y = rows()
    data, holes = sparse.csr_array(X), np.where(X == 0, np.nan, X)
    data.data[0] = holes[tuple(np.argwhere(X)[0])] = 0  # a stored zero stays one
    booster = fit(holes, y)
    booster.model = replace(booster.model, absent_is_missing=True)
    assert_equal(booster.predict(data), booster.predict(holes))
    more, expected = (
        gb.train({}, gb.DMatrix(each, y), 3, xgb_model=booster) for each in (data, holes)
    )
    assert_same_model(more, expected)
    assert more.model.absent_is_missing


def test_an_export_is_refused_only_if_xgboost_would_misread_absent_entries(tmp_path):
    xgboost, path = pytest.importorskip("xgboost"), tmp_path / "model.json"
    X, y = rows()
    data = sparse.csr_matrix(np.nan_to_num(X))  # mostly 0, so missing values go the way of 0
    booster = fit(data, y)
    booster.to_xgboost(path)
    theirs = xgboost.Booster(model_file=path).inplace_predict(data)
    assert_close(theirs, booster.predict(data), atol=1e-5)

    data, y = sparse.csr_array(np.arange(9.0)[:, None]), np.arange(9) == 0
    booster = gb.train({}, gb.DMatrix(data.toarray(), y), 1, xgb_model=fit(data, y))
    with pytest.raises(ValueError, match="training read those of feature 0 as 0"):
        booster.to_xgboost(path)


def test_only_what_needs_dense_bins_refuses_a_vast_matrix():
    n_rows, n_features = 10**5, 10**6
    some = np.arange(0, n_rows, 10)
    columns = n_features - 1 - some % 3
    data = sparse.csr_array((np.ones(len(some)), (some, columns)), (n_rows, n_features))
    y = data[:, -1:].toarray()[:, 0]
    booster = fit(data, y, {"eta": 1, "lambda": 0}, 1)
    assert_close(booster.predict(data), y, atol=1e-5)
    assert_close(booster.predict(data[:1]), [1], atol=1e-5)
    with pytest.raises(ValueError, match=r"100,000,000,000 cells.*limit"):
        fit(data, y, {"tree_method": "exact"})

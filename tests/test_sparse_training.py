"""Sparse bins give the bytes of dense ones."""

from functools import cache, partial
from unittest import mock

import numpy as np
import pytest
from scipy import sparse

import gpuboost as gb
from gpuboost.backend.cpu import CpuBackend, load_build
from gpuboost.data import cuts
from gpuboost.devices import open_backend
from gpuboost.growth import bundles
from tests import lockstep
from tests.lockstep.fits import squeezed
from tests.lockstep.memory import ExactBackend
from tests.models import assert_same_model, fit
from tests.reference.compare import assert_equal
from tests.workers import on_workers, share

N_FEATURES = 90
SETTINGS = {
    "plain": {},
    "deep": {"max_depth": 0, "min_child_weight": 0, "lambda": 0},
    "few bins": {"max_bin": 5, "alpha": 0.5, "min_child_weight": 6},
    "many bins": {"max_bin": 700},
    "best first": {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0},
    "drawn": {"subsample": 0.6, "colsample_bytree": 0.7, "colsample_bynode": 0.5},
    "forest": {"num_parallel_tree": 3, "colsample_bylevel": 0.5, "max_depth": 3},
    "monotone": {"monotone_constraints": [1, -1, 0] * (N_FEATURES // 3), "max_delta_step": 1},
    "partners": {"interaction_constraints": [list(range(0, N_FEATURES, 2)), [1, 3]]},
    "classes": {"objective": "multi:softprob", "num_class": 3, "max_depth": 4},
}


@pytest.fixture(autouse=True)
def always_sparse(monkeypatch):
    """Dense bins would suit some of these small cases better, and then they would prove nothing."""
    monkeypatch.setattr("gpuboost.data.sparse.bins._are_faster_dense", lambda *_: False)


@cache
def table(n_rows=2500):
    """Ones, counts and real numbers of either sign, from nearly full columns to empty ones."""
    rng = np.random.default_rng(0)
    X = 2 * rng.normal(size=(n_rows, N_FEATURES))
    X[:, 0::5], X[:, 1::5], X[:, 2::5] = 1, X[:, 1::5].round(), -abs(X[:, 2::5]).round(1)
    X[:, 3] = 1000 + X[:, 3] * 1e-5  # which float32 merges
    X[:, 4::7][rng.random(X[:, 4::7].shape) < 0.2] = np.nan
    X[rng.random(n_rows) < 0.05, 8] = -np.inf
    X[rng.random(X.shape) > 0.9 * np.geomspace(1, 1e-4, N_FEATURES)] = 0
    signal = np.nan_to_num(X, nan=3).clip(-3, 3) @ rng.normal(size=N_FEATURES)
    return X, np.digitize(signal + rng.normal(size=n_rows), np.quantile(signal, [0.3, 0.7]))


def results(form, params, backend=None, **arguments):
    X, y = table()
    data, scores = gb.DMatrix(form(X), y, **arguments), {}
    evals = [(data, "own"), (gb.DMatrix(form(1.5 * X[::3]), y[::3]), "other")]
    with mock.patch("gpuboost.training.loop.open_backend", return_value=backend or CpuBackend(2)):
        booster = gb.train(params, data, 2, evals, evals_result=scores, verbose_eval=False)
    assert booster.model.forest.sizes.min() > 1
    return bytes(booster.save_raw()), scores


@cache
def expected(name):
    return results(np.asarray, SETTINGS[name])


@pytest.mark.parametrize("name", SETTINGS)
def test_every_setting(name):
    for backend in (CpuBackend(2), ExactBackend(3, load_build("baseline"))):
        assert results(sparse.csr_array, SETTINGS[name], backend) == expected(name)


@pytest.mark.gpu
@pytest.mark.parametrize("name", SETTINGS)
def test_every_setting_on_a_gpu(name):
    assert results(sparse.csr_array, SETTINGS[name], open_backend("cuda")) == expected(name)


@pytest.mark.parametrize("name", ["plain", "best first", "monotone"])
@pytest.mark.parametrize("blocks", [1, 7])
def test_cuda_blocks(name, blocks):
    assert results(sparse.csr_array, SETTINGS[name], lockstep.backend(blocks)) == expected(name)


@pytest.mark.parametrize("name", ["plain", "deep"])
def test_the_smallest_pool(new_backend, name):
    backend = squeezed(new_backend(), 1, 1)
    assert results(sparse.csr_array, SETTINGS[name], backend) == expected(name)


@pytest.mark.parametrize("pool_bytes", [1 << 19, 1 << 28])
def test_long_columns_keep_their_histograms_as_on_a_gpu(monkeypatch, pool_bytes):
    monkeypatch.setattr(bundles, "_longest_scan", lambda *_: 300)
    for name, backend in (("deep", CpuBackend(2)), ("plain", lockstep.backend())):
        backend = squeezed(backend, pool_bytes, 1)
        assert results(sparse.csr_array, SETTINGS[name], backend) == expected(name)


def test_constraints_under_a_memory_limit():
    limited = SETTINGS["partners"] | {"memory_limit": "20MB"}
    assert results(sparse.csr_array, limited) == expected("partners")


@pytest.mark.parametrize("missing", [0, 1])
def test_a_marker_for_missing_values(missing):
    found, dense = (results(form, {}, missing=missing) for form in (sparse.csr_array, np.asarray))
    assert found == dense != expected("plain")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("max_bin", [4, 40, 300])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_cuts_from_a_sample(monkeypatch, dtype, max_bin, is_weighted):
    monkeypatch.setattr(cuts, "SAMPLE_ROWS", 700)
    monkeypatch.setattr(cuts, "SAMPLE_ROWS_PER_BIN", 1)
    X = table()[0].astype(dtype)
    weight = np.arange(len(X)) % 4 / 3 if is_weighted else None
    found, dense = (
        gb.DMatrix(each, weight=weight).own_bins(CpuBackend(1), max_bin, 1)
        for each in (sparse.csr_array(X), X)
    )
    assert found.columns.edges.tobytes() == dense.columns.edges.tobytes()
    assert_equal(found.columns.median_bins, dense.columns.median_bins)
    assert found.crowded == dense.crowded == ({3} if dtype is np.float64 else set())


def test_evaluation_sets_of_either_form():
    X, y = table()
    found = []
    for trained, scored in [
        (np.asarray,) * 2,
        (sparse.csr_array, np.asarray),
        (np.asarray, sparse.csc_array),
    ]:
        data, scores = gb.QuantileDMatrix(trained(X), y), {}
        evals = [
            (gb.QuantileDMatrix(scored(-X), y, ref=data), "a"),
            (gb.DMatrix(scored(X), y), "b"),
        ]
        gb.train({}, data, 2, evals, evals_result=scores, verbose_eval=False)
        found.append(scores)
    assert found[0] == found[1] == found[2]


def test_continuing_folds_explanations_and_candidates():
    X, y = table()
    by_row = sparse.csr_array(X)
    data, dense = gb.DMatrix(by_row, y), gb.DMatrix(X, y)
    booster = gb.train({}, data, 2, xgb_model=fit(by_row, y, rounds=2))
    assert_same_model(booster, fit(X, y, rounds=4))
    assert gb.cv({}, data, 2, as_pandas=False) == gb.cv({}, dense, 2, as_pandas=False)
    for kind in ("pred_leaf", "pred_contribs", "output_margin"):
        assert_equal(*(booster.predict(each[:99], **{kind: True}) for each in (by_row, X)))
    assert booster.candidate_splits(data, 1).equals(booster.candidate_splits(dense, 1))


@pytest.mark.parametrize(
    ("name", "edges", "pool_bytes"),
    [
        ("plain", [0, 1, 900, 2500], 1 << 28),
        ("drawn", [0, 700, 900, 901, 2000, 2500], 1 << 28),
        ("best first", [0, 700, 900, 2500], 1),
        ("many bins", [0, 700, 900, 2500], 1 << 20),
    ],
)
def test_workers(monkeypatch, name, edges, pool_bytes):
    monkeypatch.setattr(cuts, "SAMPLE_ROWS", 700)
    monkeypatch.setattr(cuts, "SAMPLE_ROWS_PER_BIN", 1)
    monkeypatch.setattr(CpuBackend, "pool_bytes", pool_bytes)
    X, y = table()
    weight, params = 1 + np.arange(len(y)) % 3, SETTINGS[name] | {"n_jobs": 1}

    def work(forms, peers):
        shard, rows = share(peers, edges)
        data = gb.DMatrix(forms[peers.rank](X[rows]), y[rows], weight=weight[rows], shard=shard)
        none = gb.DMatrix(
            forms[peers.rank](X[: 9 * peers.rank]),
            y[: 9 * peers.rank],
            shard=share(peers, [0, 0, 9, 27])[0],
        )
        return gb.train(params, data, 2, [(none, "few")], verbose_eval=False)

    for forms in ([sparse.csr_array] * 3, [sparse.csr_array, np.asarray, sparse.csr_array]):
        for booster in on_workers(3, partial(work, forms)):
            assert_same_model(booster, fit(X, y, params, 2, weight=weight))

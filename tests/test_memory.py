"""What a fit holds beyond the caller's data. The CPU backend's buffers are NumPy's, so traced."""

import gc
import tracemalloc

import numpy as np
import pytest

import gpuboost as gb
from gpuboost.backend.cpu import CpuBackend

POOL_BYTES = 2**20
FIXED_BYTES = 6 * 2**20  # the tree store, a chunk of input and other things that rows don't grow


@pytest.fixture(autouse=True)
def small_pool(monkeypatch):
    monkeypatch.setattr(CpuBackend, "pool_bytes", POOL_BYTES)


def table(n_rows, dtype=np.float32):
    X = np.random.default_rng(0).integers(100, size=(n_rows, 32), dtype=np.uint8).astype(dtype)
    return X, X[:, 0] + X[:, 1] * 0.5


def traced(work):
    """(bytes still held, the most held), with no help from the cycle collector."""
    gb.GPUBoostRegressor(n_estimators=1, device="cpu").fit(*table(100))  # loads what fits need
    gc.disable()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize("case", ["plain", "weighted", "integers", "classifier", "quantile"])
def test_two_bytes_a_cell_and_forty_a_row(case):
    X, y = table(1_000_000, np.uint8 if case == "integers" else np.float32)
    weights, labels = y + 1 if case == "weighted" else None, y > 70
    params = {"device": "cpu", "n_jobs": 2, "max_depth": 8}

    def work():
        if case == "quantile":
            gb.train(params, gb.QuantileDMatrix(X, y, device="cpu", nthread=2), 2)
        elif case == "classifier":
            gb.GPUBoostClassifier(n_estimators=2, **params).fit(X, labels)
        else:
            gb.GPUBoostRegressor(n_estimators=2, **params).fit(X, y, weights)

    held, most = traced(work)
    assert X.size < most <= 2 * X.size + 40 * len(X) + POOL_BYTES + FIXED_BYTES
    assert held < 2**20


def test_a_failed_fit_gives_its_memory_back_while_the_error_is_held():
    X, y = table(200_000)
    data, errors = gb.DMatrix(X, y), []

    def work():
        with pytest.raises(ValueError, match="overflowed") as caught:
            gb.train({"eta": 1e20, "device": "cpu"}, data, 5)
        errors.append(caught)

    held, most = traced(work)
    assert held < most / 10

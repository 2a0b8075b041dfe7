"""Tables of more than 2^31 cells, where only the last feature matters.

Its values lie past any 32-bit offset, so a wrapped index reads another feature.
"""

import os

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import gpuboost as gb
from tests.models import fit
from tests.reference.compare import assert_close

N_ROWS, N_FEATURES = 2**21, 1025
PARAMS = {"eta": 1, "lambda": 0, "max_depth": 2}
MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(MEMORY < 7e9, reason="the bins take 4.4 GB")
def test_training():
    """Each feature is the one before it shifted by a row, so the table itself takes 8 MB."""
    values = np.random.default_rng(0).integers(4, size=N_ROWS + N_FEATURES - 1)
    X = sliding_window_view(values.astype(np.float32), N_FEATURES)
    y = X[:, -1]
    model = gb.GPUBoostRegressor(n_estimators=1, **PARAMS).fit(X, y, eval_set=[(X, y)])
    assert set(model.get_booster().model.forest.nodes["feature"]) == {-1, N_FEATURES - 1}
    assert model.evals_result()["validation_0"]["rmse"][0] < 1e-5


def test_prediction(tmp_path):
    """The table is a sparse file, of which only the last column is written."""
    y = np.arange(N_ROWS) % 4.0
    X = np.memmap(tmp_path / "X", np.float32, "w+", shape=(N_ROWS, N_FEATURES), order="F")
    X[:, -1] = y
    few = np.zeros((16, N_FEATURES))
    few[:, -1] = y[:16]
    assert_close(fit(few, y[:16], PARAMS, 1).predict(X), y, atol=1e-6)

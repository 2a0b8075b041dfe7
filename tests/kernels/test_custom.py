"""custom.cu against NumPy, and against the CPU build's bytes."""

import numpy as np
import pytest

from gpuboost.backend import abi
from gpuboost.backend.cpu import CpuBackend
from gpuboost.custom.intake import Intake
from gpuboost.data.labels import pad
from gpuboost.data.row_info import RowInfo
from gpuboost.tallies import Targets
from tests.reference.compare import assert_close

N_ROWS = 1333


def floored(g, h, residuals, weights, every_row):
    """The rule in docs/custom-losses.md, in round 8, before weights. Also: is it scaled?"""
    is_flat = np.sum((h <= 0) & ((g != 0) | (h != 0))) > np.sum(h > 0)
    in_units = 8 * np.sum(g * residuals < 0) <= np.sum((g != 0) | (h != 0))
    is_flat |= in_units and np.sum(np.where(h <= 0, 1, -1) * weights * g * g) > 0
    typical = np.average(np.sqrt(np.abs(residuals)), weights=weights) ** 2
    d = np.maximum(np.abs(residuals), typical / 4) if in_units else 1 / 3 if is_flat else 1
    rms = np.sqrt(np.average(g * g, weights=weights)) if is_flat else 0
    floor = np.maximum(0 if is_flat and in_units else np.abs(h), np.maximum(np.abs(g), rms) / d)
    return np.where((h <= 0) | is_flat | every_row, floor, h), is_flat or every_row


def taken(backend, y, z, weights, rows, answer, every_row):
    with backend:
        data = RowInfo(N_ROWS).updated(label=y, weight=weights).labelled("The data")
        targets = Targets(backend, data, y.shape[1])
        backend.copy_in(targets.margins, pad(z).ravel())
        gh = backend.empty(targets.margins.size, "Pair")
        counters = np.zeros(1, abi.dtype("Counters"))
        counters["first_round"], counters["round"] = 5, 3
        intake = Intake(targets, gh, backend.upload(counters), rows, True, True, every_row)
        imbalance = intake.imbalance(answer)
        intake.take(answer)
        return backend.download(gh).view(np.float32).reshape(y.shape[1], -1, 2), imbalance


@pytest.mark.parametrize("every_row", [False, True])
@pytest.mark.parametrize("is_fold", [False, True])
def test_pairs_are_weighted_and_floored(new_backend, every_row, is_fold):
    random = np.random.default_rng(0)
    y, z = 1000 * random.normal(size=(2, N_ROWS, 6))
    weights = random.lognormal(size=N_ROWS).astype(np.float32) * (random.random(N_ROWS) < 0.8)
    # The outputs: convex; a few flat rows; mostly flat; those two with margins in other units; and
    # a few flat rows that pull hard.
    g = np.sign(z - y) * random.random(y.shape) * (random.random(y.shape) < 0.95)
    g[:, 3:5] *= random.choice([-1, 1], (N_ROWS, 2))
    h = (random.random(y.shape) - [0, 0.1, 0.8, 0.1, 0.8, 0.1]) / [1, 1000, 1, 1, 1, 1]
    g[h[:, 5] <= 0, 5] *= 10
    counted = np.flatnonzero(weights)
    rows, shown = (counted, counted) if is_fold else (None, slice(None))
    arguments = y, z, weights, rows, (np.asfortranarray(g[shown]), h[shown]), every_row

    pairs, imbalance = taken(new_backend(), *arguments)
    assert pairs.tobytes() == taken(CpuBackend(1), *arguments)[0].tobytes()
    assert_close(imbalance, weights @ g / (weights @ np.abs(g)), atol=1e-7)
    assert not np.delete(pairs, counted, axis=1).any()
    w = weights[counted]
    for k, (found_g, found_h) in enumerate(pairs[:, counted].transpose(0, 2, 1)):
        given_g = g[counted, k]
        expected, is_scaled = floored(given_g, h[counted, k], (z - y)[counted, k], w, every_row)
        factor = 2 ** np.round(np.log2(np.abs(found_g).sum() / (w @ np.abs(given_g))))
        assert_close(found_g, factor * w * given_g, rtol=1e-6)
        assert_close(found_h, factor * w * expected, rtol=1e-6)
        assert abs(np.log2(found_h / w).mean()) < 0.6 if is_scaled else factor == 1

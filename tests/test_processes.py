"""Signals, forks and threads. The time limits only turn a hang into a failure."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import pytest

import gpuboost as gb
from tests.models import assert_same_model, fit
from tests.reference.compare import assert_equal
from tests.reference.problems import Problem

PRELUDE = """
import os, signal, sys, threading
import numpy as np
import gpuboost as gb

X = np.random.default_rng(0).normal(size=(20_000, 8))
data = gb.DMatrix(X, X[:, 0] * X[:, 1])
params = {"device": "cpu", "nthread": 2}
expected = gb.train(params, data, 3).save_raw()
"""


def run(script):
    command = [sys.executable, "-c", PRELUDE + dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_ctrl_c_ends_a_fit_and_another_can_follow(device):
    script = f"""
        def interrupt_once_boosting():
            while not scores.get("train", {{}}).get("rmse"):
                threading.Event().wait(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
        params["device"], scores = "{device}", {{}}
        threading.Thread(target=interrupt_once_boosting, daemon=True).start()
        try:
            gb.train(params, data, 10**9, [(data, "train")], evals_result=scores)
        except KeyboardInterrupt:
            print(gb.train(params, data, 3).save_raw() == expected)
    """
    assert run(script) == "True"


def test_a_forked_child_can_fit_and_so_can_its_parent():
    script = """
        if (child := os.fork()) == 0:
            signal.alarm(100)
            os._exit(gb.train(params, data, 3).save_raw() != expected)
        print(os.waitpid(child, 0)[1], gb.train(params, data, 3).save_raw() == expected)
    """
    assert run(script) == "0 True"


def test_a_child_forked_during_another_threads_fit_can_fit():
    script = """
        import threading
        wide = np.random.default_rng(0).random((1000, 300))
        data = gb.QuantileDMatrix(wide, wide[:, 0], device="cpu")
        stop, statuses = threading.Event(), set()

        def keep_training():
            while not stop.is_set():
                gb.train({"device": "cpu"}, data, 20)

        threading.Thread(target=keep_training).start()
        while len(statuses) < 30 and not any(status for _, status in statuses):
            if (child := os.fork()) == 0:
                signal.alarm(30)
                os._exit(gb.train({"device": "cpu"}, data, 1).num_boosted_rounds() != 1)
            statuses.add(os.waitpid(child, 0))
        stop.set()
        print({status for _, status in statuses})
    """
    assert run(script) == "{0}"


def test_threads_share_a_model():
    p = Problem("multi:softprob", 3000, missing=0.1)
    trained = fit(p.X, p.y, p.params)
    shared = gb.Booster(model_file=trained.save_raw())
    parts = [p.X[start:] for start in range(0, 3000, 125)]
    with ThreadPoolExecutor(4) as pool:
        for part, predicted in zip(parts, pool.map(shared.predict, parts), strict=True):
            assert_equal(predicted, trained.predict(part))


@pytest.mark.parametrize("matrix", [gb.DMatrix, gb.QuantileDMatrix])
def test_threads_share_a_matrix(matrix):
    p = Problem(n_rows=3000)
    data = matrix(p.X, p.y)
    with ThreadPoolExecutor(4) as pool:
        boosters = list(
            pool.map(lambda depth: gb.train({"max_depth": depth}, data, 5), range(1, 9))
        )
    for depth, booster in enumerate(boosters, 1):
        assert_same_model(booster, fit(p.X, p.y, {"max_depth": depth}))

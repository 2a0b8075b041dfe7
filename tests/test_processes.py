"""Signals, forks and threads. The time limits only turn a hang into a failure."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import pytest

import gpuboost as gb
from gpuboost.callback import TrainingCallback, TrainingCheckPoint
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


def run(script, folder=None):
    command = [sys.executable, "-c", PRELUDE + dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=folder)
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
        except KeyboardInterrupt as interrupt:
            resumed = gb.train(params, data, 3, xgb_model=interrupt.booster)
            print(resumed[:3].save_raw() == expected)
    """
    assert run(script) == "True"


RESUMING = """
    import time
    from gpuboost.callback import LearningRateScheduler, TrainingCheckPoint

    noisy = X[:, 0] * X[:, 1] + np.random.default_rng(1).normal(size=len(X))
    data, valid = (gb.DMatrix(X[rows], noisy[rows]) for rows in (slice(1000), slice(1000, 2000)))
    params |= {"nthread": 1, "subsample": 0.7, "colsample_bynode": 0.7, "max_depth": 4, "eta": 0.1}

    def fit(folder, interval):
        checkpoints = TrainingCheckPoint(folder, interval=interval)
        start = checkpoints.latest()
        done = start.num_boosted_rounds() if start else 0
        callbacks = [checkpoints, LearningRateScheduler(slow_schedule)]
        options = {"early_stopping_rounds": 25, "callbacks": callbacks, "xgb_model": start}
        return gb.train(params, data, 500 - done, [(valid, "valid")], **options)

    def slow_schedule(index):
        if index == alarm_round:
            os.write(writer, b"!")
            for _ in range(100 * pause):  # one long sleep would miss a signal just before it
                time.sleep(0.01)
        return 0.1 * 0.995**index

    def stopped_by(number, folder, interval, at_round, delay, wait):
        global alarm_round, pause
        if (child := os.fork()) == 0:
            alarm_round, pause = at_round, wait
            signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                fit(folder, interval)
                time.sleep(100)
            except KeyboardInterrupt:
                os._exit(130)
        os.read(reader, 1)
        time.sleep(delay)
        os.kill(child, number)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    alarm_round, (reader, writer) = None, os.pipe()
    whole = fit("whole", 10**6)
    expected, grown = whole.save_raw(), whole.best_iteration + 26
    assert 50 < grown < 500
"""


def test_a_fit_killed_at_any_moment_resumes_to_the_same_bytes(tmp_path):
    script = """
    random = np.random.default_rng(2)
    for at_round in np.linspace(0, grown - 2, 8).astype(int):
        folder = f"from {at_round}"
        status = stopped_by(signal.SIGKILL, folder, 2, at_round, random.uniform(0, 0.01), 0)
        print(status, fit(folder, 10**6).save_raw() == expected)
    """
    assert run(RESUMING + script, tmp_path).splitlines() == ["-9 True"] * 8


@pytest.mark.parametrize(
    ("number", "handler", "status"),
    [
        ("SIGINT", "signal.SIG_DFL", 130),
        ("SIGTERM", "signal.SIG_DFL", -15),
        ("SIGTERM", "lambda *_: sys.exit(7)", 7),
    ],
)
def test_a_signal_saves_the_finished_rounds_and_then_has_its_way(number, handler, status, tmp_path):
    script = f"""
    signal.signal(signal.SIGTERM, {handler})
    status = stopped_by(signal.{number}, "run", 10**6, 40, 0, 100)
    saved = TrainingCheckPoint("run").latest().num_boosted_rounds()
    print(status, 0 < saved <= 41, fit("run", 10**6).save_raw() == expected)
    """
    assert run(RESUMING + script, tmp_path) == f"{status} True True"


def test_sigterm_is_borrowed_only_by_the_main_thread_and_only_to_checkpoint(tmp_path):
    class Spy(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            handlers.append(signal.getsignal(signal.SIGTERM))

    def train(*callbacks):
        gb.train({}, gb.DMatrix(p.X, p.y), 1, callbacks=[Spy(), *callbacks])
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        return handlers.pop()

    p, handlers, checkpoints = Problem(), [], TrainingCheckPoint(tmp_path)
    with ThreadPoolExecutor(1) as thread:
        assert train() == thread.submit(train, checkpoints).result() == signal.SIG_DFL
    assert callable(train(checkpoints))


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

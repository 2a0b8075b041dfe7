"""A fit on a cluster that loses a worker, or is interrupted, ends at once and can be resumed."""

import _thread
import os
import signal
import threading
import time
from pathlib import Path

import dask
import dask.array as da
import pytest

import gpuboost as gb
from gpuboost import dask as dgb
from gpuboost.callback import TrainingCheckPoint
from gpuboost.dask import fitting
from tests.clusters import addresses, cluster, eventually, is_tidy, table

PARAMS = {"max_depth": 3, "subsample": 0.7, "device": "cpu"}
ROUNDS = 12
X, y = table()


@pytest.fixture(scope="module")
def client():
    with cluster(3) as started:
        yield started


class Squares:
    """Squared error. In one worker, one call sends that worker a signal."""

    def __init__(self, pid=None, call=None, number=None):
        self.pid, self.calls_left, self.number = pid, call, number

    def __call__(self, margins, matrix):
        if os.getpid() == self.pid:
            self.calls_left -= 1
            if not self.calls_left:
                os.kill(self.pid, self.number)
        return margins - matrix.get_label(), margins * 0 + 1


def pid_of(client, rank):
    return client.run(os.getpid)[addresses(client)[rank]]


def train(client, rounds, obj=None, **options):
    data = dgb.DaskDMatrix(client, da.from_array(X, (200, -1)), y)
    return dgb.train(client, PARAMS, data, rounds, evals=[(data, "train")], obj=obj, **options)


def assert_resumes(client, start):
    result = train(client, ROUNDS - start.num_boosted_rounds(), Squares(), xgb_model=start)
    whole, history = gb.DMatrix(X, y), {}
    expected = gb.train(PARAMS, whole, ROUNDS, [(whole, "train")], Squares(), evals_result=history)
    assert result["booster"].save_raw() == expected.save_raw()
    assert result["history"] == history
    eventually(lambda: is_tidy(client))


def test_ctrl_c_ends_the_fit_on_the_workers_and_saves_it(client, tmp_path):
    def interrupt():
        eventually(lambda: any(tmp_path.iterdir()))
        _thread.interrupt_main()

    threading.Thread(target=interrupt).start()
    checkpoints = TrainingCheckPoint(tmp_path, interval=7)
    with pytest.raises(KeyboardInterrupt) as caught:
        train(client, 10**6, callbacks=[checkpoints])
    eventually(lambda: is_tidy(client))
    saved = checkpoints.latest()
    assert saved.save_raw() == caught.value.booster.save_raw()
    expected = gb.train(PARAMS, gb.DMatrix(X, y), saved.num_boosted_rounds())
    assert saved.get_dump() == expected.get_dump()


def test_a_new_process_at_a_lost_workers_address_does_not_train(client, monkeypatch, tmp_path):
    earlier = {
        k: v | {"local_directory": "gone"} for k, v in fitting.describe_workers(client).items()
    }
    monkeypatch.setattr(fitting, "_running_workers", lambda _: earlier)
    monkeypatch.setattr(fitting._Watch, "_check_workers", lambda _: None)
    monkeypatch.setattr(fitting, "_LAST_WORD_SECONDS", 0)
    with pytest.raises(dgb.WorkerLost):
        train(client, 1, lambda *_: (tmp_path / "trained").touch())
    assert not (tmp_path / "trained").exists()


def test_a_frozen_worker_is_given_up_on(client):
    pid = pid_of(client, 1)
    try:
        with (
            dask.config.set({"gpuboost.worker-timeout": "3s"}),
            pytest.raises(dgb.WorkerLost, match=f"{addresses(client)[1]} has sent no") as caught,
        ):
            train(client, ROUNDS, Squares(pid, 6, signal.SIGSTOP))
    finally:
        os.kill(pid, signal.SIGCONT)
    assert_resumes(client, caught.value.booster)


def test_a_worker_that_stays_paused_is_given_up_on(client, monkeypatch):
    def pause_above(fraction, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = fraction

    data, workers = dgb.DaskDMatrix(client, da.from_array(X), y), fitting.describe_workers(client)
    victim = addresses(client)[2]
    monkeypatch.setattr(fitting, "_running_workers", lambda _: workers)
    client.run(pause_above, 1e-9, workers=[victim])
    eventually(lambda: fitting.describe_workers(client)[victim]["status"] == "paused")
    with (
        dask.config.set({"gpuboost.worker-timeout": "3s"}),
        pytest.raises(dgb.WorkerLost, match=f"{victim} has been paused"),
    ):
        dgb.train(client, PARAMS, data)
    client.run(pause_above, 0.8)
    eventually(lambda: fitting.describe_workers(client)[victim]["status"] == "running")
    eventually(lambda: is_tidy(client))


def test_the_first_worker_is_killed_and_fewer_resume_from_its_checkpoint(client, tmp_path):
    victim, checkpoints = addresses(client)[0], TrainingCheckPoint(tmp_path, interval=4)
    stop_nanny_restarts(client)
    with pytest.raises(dgb.WorkerLost, match=f"{victim} died") as caught:
        train(
            client, ROUNDS, Squares(pid_of(client, 0), 11, signal.SIGKILL), callbacks=[checkpoints]
        )
    assert sorted(os.listdir(tmp_path)) == ["model_4.json", "model_8.json"]
    assert caught.value.booster.num_boosted_rounds() >= 8
    assert len(addresses(client)) == 2
    assert_resumes(client, checkpoints.latest())


def stop_nanny_restarts(client):
    async def stay_down():
        pass

    for nanny in client.cluster.workers.values():
        nanny.instantiate = stay_down


def test_a_worker_is_killed_before_its_task_has_started(client, tmp_path):
    def block_and_die(flag):
        while not Path(flag).exists():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)

    stop_nanny_restarts(client)
    data = dgb.DaskDMatrix(client, da.from_array(X, (200, -1)), y)
    victim = addresses(client)[-1]
    blocker = client.submit(block_and_die, str(tmp_path / "go"), workers=[victim], priority=9)
    threading.Timer(0.5, (tmp_path / "go").touch).start()
    with pytest.raises(dgb.WorkerLost, match=f"{victim} died"):
        dgb.train(client, PARAMS, data)
    blocker.cancel()
    eventually(lambda: is_tidy(client))

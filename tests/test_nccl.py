"""Workers on GPUs, on the CuPy double. `make gpu-check` runs the first two on real ones."""

import sys
import threading

import numpy as np
import pytest

import gpuboost as gb
from gpuboost.backend.nccl import Broken, Team
from gpuboost.devices import open_backend
from scripts import scaling_out
from tests import cupy_double, lockstep
from tests.cupy_double.fits import model_bytes, table
from tests.workers import on_workers, share


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(scaling_out, "ROUNDS", 2)
    monkeypatch.setitem(scaling_out.PARAMS, "max_depth", 2)
    monkeypatch.setitem(scaling_out.PARAMS, "max_bin", 16)
    with cupy_double.installed(lockstep.library(), tmp_path) as installed:
        yield installed


@pytest.mark.parametrize("size", [1, 2])
def test_sums_and_fits_through_nccl(machine, size):
    on_workers(size, lambda peers: scaling_out.take_part(peers, 200))
    assert (machine.calls.count("ncclAllReduce") > size * 66) == (size > 1)  # the fit's
    assert machine.calls.count("ncclCommAbort") == size
    assert machine.held_bytes() == 0


def test_streaming_to_every_gpu(machine, capsys):
    scaling_out.streaming(200)
    assert capsys.readouterr().out.count(": the CPU's bytes") == 4


@pytest.mark.parametrize(
    ("devices", "advice"),
    [(["cuda:1", "cuda:0"], None), (["cuda:0", "cuda:0"], "1 GPU"), (["cpu", "cuda:1"], "1 GPU")],
)
def test_nccl_is_used_only_with_a_gpu_for_each_worker(machine, devices, advice):
    X, y = table()

    def work(peers):
        with Team(peers) as team:
            said = team.join(devices[team.rank])
            shard, rows = share(team, [0, 90, 400])
            params = {"device": devices[team.rank], "max_depth": 3}
            return said, gb.train(params, gb.DMatrix(X[rows], y[rows], shard=shard), 2).save_raw()

    for said, found in on_workers(2, work):
        assert found == model_bytes("cpu", X, y)
        assert said is None if advice is None else advice in said
    assert ("ncclAllReduce" in machine.calls) == (advice is None)


@pytest.mark.parametrize("blocked", ["ncclCommInitRank", "ncclAllReduce"])
def test_abort_frees_a_worker_whose_peer_never_comes(machine, blocked):
    teams, is_over = {}, threading.Event()

    def meddle(name):
        if name == blocked and machine.device == 0:
            threading.Timer(0.05, teams[0].abort).start()
        elif name == blocked:
            is_over.wait()

    def work(peers):
        device = f"cuda:{peers.rank}"
        with Team(peers) as teams[peers.rank], open_backend(device) as backend:
            with pytest.raises(Broken):
                teams[peers.rank].join(device)
                teams[peers.rank].reduce(backend, backend.upload(np.ones(4, np.int64)))
            teams[1].abort()
            is_over.set()

    machine.on_call = meddle
    on_workers(2, work)


def test_without_nccl_the_error_names_the_extra(machine):
    sys.modules["cupy.cuda.nccl"].available = False
    with pytest.raises(gb.DeviceError, match=r'install "\.\[nccl13\]"'):
        on_workers(2, lambda peers: Team(peers).join(f"cuda:{peers.rank}"))
    with pytest.raises(SystemExit) as caught:
        scaling_out.nccl()
    assert caught.value.code == scaling_out.CANNOT_RUN

"""Fits that go past one GPU's memory or past one GPU, on however many there are.

    python -m scripts.scaling_out streaming | nccl | dask

Each must give the bytes of an ordinary fit on the CPU. Only the last needs Dask.
"""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

import numpy as np

import gpuboost as gb
from gpuboost.backend.nccl import Team
from gpuboost.backend.peers import OPERATIONS, Peers
from gpuboost.data.shard import Shard
from gpuboost.devices import open_backend
from scripts.steps import CANNOT_RUN

T = TypeVar("T")

N_ROWS, ROUNDS = 200_000, 5
_SMALL_BUFFERS, _PAGED_ROW_BYTES = 2**22, 60  # a row and its bins would take 139
PARAMS = {"objective": "binary:logistic", "subsample": 0.8}


def table(n_rows: int) -> tuple[Any, Any]:
    X = np.random.default_rng(0).standard_normal((n_rows, 40), np.float32)
    return X[:, 1:], X[:, 0] + X[:, 1] * X[:, 2] > 0


def fit(data: gb.DMatrix, device: str, **params: Any) -> bytearray:
    return gb.train(PARAMS | params | {"device": device}, data, ROUNDS).save_raw()


def require_same(what: str, found: bytearray, n_rows: int) -> None:
    if found != fit(gb.DMatrix(*table(n_rows)), "cpu"):
        sys.exit(f"{what}: NOT the CPU's bytes")
    print(f"{what}: the CPU's bytes")


def give_up(reason: str) -> None:
    print(f"This check could not run: {reason}.")
    sys.exit(CANNOT_RUN)


def count_gpus() -> int:
    return int(import_module("cupy.cuda.runtime").getDeviceCount())


class Batches(gb.DataIter):
    def __init__(self, X: Any, y: Any) -> None:
        super().__init__()
        self._batches, self._next = list(zip(np.split(X, 4), np.split(y, 4), strict=True)), 0

    def reset(self) -> None:
        self._next = 0

    def next(self, input_data: Callable[..., None]) -> bool:
        for X, y in self._batches[self._next : self._next + 1]:
            input_data(data=X, label=y)
        self._next += 1
        return self._next <= len(self._batches)


def streaming(n_rows: int = N_ROWS) -> None:
    data = gb.DMatrix(Batches(*table(n_rows)))
    for device in (f"cuda:{index}" for index in range(count_gpus())):
        require_same(f"Streamed to {device}", fit(data, device), n_rows)
        paged = fit(data, device, memory_limit=_SMALL_BUFFERS + _PAGED_ROW_BYTES * n_rows)
        require_same(f"Paged through {device}", paged, n_rows)


def take_part(hosts: Peers, n_rows: int) -> None:
    """On the GPU of that rank. A fit on one GPU adds nothing up, so sums are also tried alone."""
    device, random = f"cuda:{hosts.rank}", np.random.default_rng(hosts.rank)
    with Team(hosts) as team, open_backend(device) as backend:
        team.connect(device)
        for kind, size in ((np.int32, 1), (np.int64, 3), (np.int64, n_rows)):
            for how, join in OPERATIONS.items():
                values = random.integers(np.iinfo(kind).min, np.iinfo(kind).max, size, kind)
                team.reduce(backend, buffer := backend.upload(values), how)
                expected = join.reduce(hosts.gather(values), dtype=kind)
                np.testing.assert_array_equal(backend.download(buffer), expected)
            started = time.perf_counter()
            for _ in range(20):
                team.reduce(backend, buffer)
            each = (time.perf_counter() - started) / 20
            print(f"{device}: {buffer.nbytes:,} bytes add up correctly, in {each * 1e6:.0f} µs")
        first, end = (n_rows * rank // team.size for rank in (team.rank, team.rank + 1))
        X, y = (each[first:end] for each in table(n_rows))
        found = fit(gb.DMatrix(X, y, shard=Shard(team, [(first, end - first)])), device)
        require_same(f"{device} of {team.size}", found, n_rows)
        hosts.gather(None)


class _Processes(Peers):
    def __init__(self, rank: int, queues: list[list[Any]]) -> None:
        self.rank, self.size, self._queues = rank, len(queues), queues

    def gather(self, value: T) -> list[T]:
        for queue in self._queues[self.rank]:
            queue.put(value)
        return [sender[self.rank].get(timeout=60) for sender in self._queues]


def nccl() -> None:
    if not import_module("cupy.cuda.nccl").available:
        give_up("NCCL is not installed")
    spawn, ranks = multiprocessing.get_context("spawn"), range(count_gpus())
    queues = [[spawn.Queue() for _ in ranks] for _ in ranks]
    workers = [spawn.Process(target=take_part, args=(_Processes(i, queues), N_ROWS)) for i in ranks]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))


def _see_only(gpus: list[str], dask_worker: Any) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = gpus[dask_worker.name % len(gpus)]


def dask() -> None:
    """A worker for each GPU, or two on the only one."""
    if not find_spec("distributed"):
        give_up("Dask is not installed")
    if (n_gpus := count_gpus()) > 1 and not import_module("cupy.cuda.nccl").available:
        give_up("NCCL is not installed")
    from dask import array, config
    from distributed import Client

    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(n_gpus))))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    every_worker = config.set({"gpuboost.rows-per-worker": 1})
    with every_worker, Client(n_workers=max(2, n_gpus), **local) as client:
        client.run(_see_only, visible.split(","))
        X, y = table(N_ROWS)
        data = gb.dask.DaskDMatrix(client, array.from_array(X, (N_ROWS // 7, -1)), y)
        result = gb.dask.train(client, PARAMS | {"device": "cuda"}, data, ROUNDS)
    require_same(f"Dask on {n_gpus} GPU(s)", result["booster"].save_raw(), N_ROWS)


if __name__ == "__main__":
    checks: dict[str, Callable[[], None]] = {"streaming": streaming, "nccl": nccl, "dask": dask}
    checks[sys.argv[1]]()

"""Real Dask clusters on the loopback interface, and collections laid out on them by hand."""

import logging
import time
from contextlib import contextmanager
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster

from gpuboost.dask.fitting import describe_workers


@contextmanager
def cluster(n_workers, **options):
    """Of processes with one thread each, unless the options say otherwise. Fits use them all."""
    options = {"threads_per_worker": 1, "silence_logs": logging.CRITICAL} | options
    if options.get("protocol") != "inproc":
        options["host"] = "127.0.0.1"
    with (
        dask.config.set({"distributed.scheduler.http.routes": [], "gpuboost.rows-per-worker": 1}),
        LocalCluster(
            n_workers=n_workers,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            **options,
        ) as started,
        Client(started) as client,
    ):
        yield client


def addresses(client):
    """By rank."""
    return sorted(describe_workers(client))


def spread(client, values, edges, workers=None):
    """An array or a pandas object, cut at the edges. The pieces go to these workers in turn."""
    every, is_frame = addresses(client), hasattr(values, "iloc")
    turns = [every[i % len(every)] for i in workers or range(len(every))]
    pieces = [(values.iloc if is_frame else values)[a:b] for a, b in pairwise(edges)]
    futures = [
        client.scatter(piece, workers=turns[i % len(turns)], hash=False)
        for i, piece in enumerate(pieces)
    ]
    if is_frame:
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_delayed(futures, values.iloc[:0], verify_meta=False)
    blocks = [
        da.from_delayed(f, p.shape, values.dtype) for f, p in zip(futures, pieces, strict=True)
    ]
    return da.concatenate(blocks)


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_tidy(client):
    """Whether no fit has left a task, a thread, a connection or a queue."""

    def on_worker(dask_worker):
        import sys
        import traceback

        door = dask_worker.extensions.get("gpuboost")
        stacks = map(traceback.walk_stack, sys._current_frames().values())
        return (
            any(frame.f_code.co_name == "take_part" for stack in stacks for frame, _ in stack)
            or "gpuboost" in dask_worker._comms.values()
            or bool(door and (door.callers or door.turn.locked()))
        )

    def on_scheduler(dask_scheduler):
        ours = [key for key in dask_scheduler.tasks if str(key).startswith(("take_part", "_cut"))]
        return bool(ours or dask_scheduler.extensions["queues"].queues)

    return not any([*client.run(on_worker).values(), client.run_on_scheduler(on_scheduler)])


def table(n_rows=900, seed=0):
    """Features with missing values, and a noisy amount that depends on them."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 5))
    y = X[:, 0] * X[:, 1] + X[:, 2] + random.normal(size=n_rows) / 2
    X[random.random(n_rows) < 0.1, 1] = np.nan
    return X, y

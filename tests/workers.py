"""Runs the workers of a fit as threads, with no Dask."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from gpuboost.backend.peers import Peers
from gpuboost.data.shard import Shard


class ThreadPeers(Peers):
    def __init__(self, rank, letters, barrier):
        self.rank, self.size, self._letters, self._barrier = rank, len(letters), letters, barrier

    def gather(self, value):
        self._letters[self.rank] = pickle.dumps(value)
        self._barrier.wait()
        every = list(self._letters)
        self._barrier.wait()
        return [pickle.loads(each) for each in every]


def on_workers(size, work):
    """Each worker's `work(peers)`. The first error is raised, and frees the others."""
    letters, barrier = [None] * size, threading.Barrier(size, timeout=60)

    def run(rank):
        try:
            return work(ThreadPeers(rank, letters, barrier))
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(size) as pool:
        futures = [pool.submit(run, rank) for rank in range(size)]
    for error in filter(None, (each.exception() for each in futures)):
        if not isinstance(error, threading.BrokenBarrierError):
            raise error
    return [each.result() for each in futures]


def share(peers, edges):
    """This worker's shard, and its rows, if the runs between `edges` are dealt out in turn."""
    runs = [(first, end - first) for first, end in pairwise(edges)][peers.rank :: peers.size]
    shard = Shard(peers, runs)
    return shard, shard.numbers().astype(np.intp)

"""The order of a reduce's messages, the division of rows, and clusters of other protocols."""

import queue
import shutil
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product

import dask.array as da
import numpy as np
import pytest
from distributed import Security
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuboost as gb
from gpuboost import dask as dgb
from gpuboost.backend.cpu import CpuBackend
from gpuboost.dask.butterfly import Butterfly
from gpuboost.dask.placing import divide
from tests.clusters import addresses, cluster, eventually, is_tidy, table
from tests.workers import share


class QueueLinks:
    def __init__(self, rank, size, queues):
        self.rank, self.size, self._queues, self.sent = rank, size, queues, []

    def connect(self, ranks):
        self._ranks = ranks

    def check(self):
        pass

    def swap(self, rank, sent):
        assert rank in self._ranks
        self.sent.append(len(sent))
        self._queues[self.rank, rank].put(bytes(sent))
        return self._queues[rank, self.rank].get(timeout=20)


def on_butterflies(size, work):
    """Each worker's `work(peers, links)`."""
    queues = {pair: queue.SimpleQueue() for pair in product(range(size), repeat=2)}
    every = [QueueLinks(rank, size, queues) for rank in range(size)]
    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(lambda links: work(Butterfly(links), links), every))


@pytest.mark.parametrize("size", [1, 2, 3, 5, 7, 8, 13, 64])
def test_any_number_of_workers_reduce_and_send_a_bounded_amount(size):
    values = np.random.default_rng(size).integers(-(2**50), 2**50, (size, 100_006))

    def work(peers, links):
        assert peers.gather(peers.rank) == list(range(size))
        with CpuBackend(1) as backend:
            peers.reduce(backend, backend.upload(few := values[peers.rank, :3].copy()), "max")
            links.sent.clear()
            peers.reduce(backend, backend.upload(many := values[peers.rank].copy()))
        return np.array_equal(few, highest), np.array_equal(many, total), sum(links.sent)

    highest, total = values[:, :3].max(axis=0), values.sum(axis=0)
    *are_right, sent = zip(*on_butterflies(size, work), strict=True)
    assert all(map(all, are_right))
    assert max(sent) <= (2.2 if size.bit_count() == 1 else 3.1) * total.nbytes


@pytest.mark.parametrize("size", [2, 3, 4])
def test_zeros_and_the_edges_of_32_bits_survive_squeezing(size):
    random, edges = np.random.default_rng(size), [-(2**31) - 1, -(2**31), -1, 2**31 - 1, 2**31]
    values = random.choice(edges, (size, 40_002), p=[0.002, 0.3, 0.396, 0.3, 0.002])
    values[random.random(values.shape) < np.linspace(-0.1, 1.1, values.shape[1])] = 0

    def work(peers, links):
        with CpuBackend(1) as backend:
            peers.reduce(backend, backend.upload(own := values[peers.rank].copy()))
            peers.reduce(backend, backend.upload(odd := np.full(3, peers.rank - 9, np.int32)))
        return own, odd

    for own, odd in on_butterflies(size, work):
        np.testing.assert_array_equal(own, values.sum(axis=0))
        assert odd.tolist() == [sum(range(-9, size - 9))] * 3


def test_the_bytes_of_a_tree_are_those_of_the_docs():
    X, depth = np.random.default_rng(0).random((8000, 12)), 5

    def count(peers, links, rounds):
        (shard, rows), reduced = share(peers, [0, 3000, 8000]), []
        peers.reduce = lambda backend, buffer, how="sum": (
            reduced.append(buffer.nbytes) or Butterfly.reduce(peers, backend, buffer, how)
        )
        links.sent.clear()
        gb.train({"max_depth": depth}, gb.DMatrix(X[rows], X[rows].sum(1), shard=shard), rounds)
        return np.array([sum(reduced), sum(links.sent)])

    for reduced, sent in on_butterflies(2, lambda *ends: (count(*ends, 3) - count(*ends, 1)) / 2):
        assert reduced == pytest.approx(16 * 12 * 256 * 2 ** (depth - 1), rel=0.01)
        assert sent < reduced / 2


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.integers(0, 500), st.sets(st.sampled_from("abcz"))), min_size=1),
    st.lists(st.integers(1, 4), min_size=3, max_size=3),
    st.integers(1, 30),
)
def test_rows_are_divided_fairly_and_no_query_is_split(parts, counts, query):
    sizes, holders = zip((1, "a"), *parts, strict=True)
    starts, threads = np.append(0, np.cumsum(sizes)).tolist(), dict(zip("abc", counts, strict=True))
    query_starts = np.append(np.arange(0, starts[-1], query), starts[-1])
    runs = divide(starts, holders, threads, query_starts if query > 1 else None)
    every = sorted(run for each in runs.values() for run in each)
    ends = [0, *(first + count for first, count in every)]
    assert [(first, first + count) for first, count in every] == list(pairwise(ends))
    assert ends[-1] == starts[-1] and set(ends) <= set(query_starts.tolist())
    for worker, each in runs.items():
        fair = starts[-1] * threads[worker] / sum(counts)
        assert sum(count for _, count in each) <= 1.02 * fair + query


def test_balanced_partitions_stay_where_they_are():
    runs = divide([0, 100, 201, 300, 400], ["a", "b", "b", "a"], {"a": 1, "b": 1})
    assert runs == {"a": [(0, 100), (300, 100)], "b": [(100, 200)]}


def tls(folder):
    if not shutil.which("openssl"):
        pytest.skip("making a certificate needs openssl")
    key, certificate = str(folder / "key.pem"), str(folder / "certificate.pem")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True)
    files = {
        f"tls_{role}_{kind}": file
        for role in ("client", "scheduler", "worker")
        for kind, file in (("key", key), ("cert", certificate))
    }
    return Security(require_encryption=True, tls_ca_file=certificate, **files)


@pytest.mark.parametrize("protocol", ["tls", "inproc"])
def test_other_protocols_and_the_threads_of_workers(protocol, tmp_path, monkeypatch):
    seen, train = Counter(), gb.training.train
    monkeypatch.setattr(
        gb.training, "train", lambda *a, **k: seen.update([a[0]["n_jobs"]]) or train(*a, **k)
    )
    X, y = table(3000)
    options = {"security": tls(tmp_path)} if protocol == "tls" else {}
    with cluster(4, processes=False, threads_per_worker=2, protocol=protocol, **options) as client:
        assert addresses(client)[0].startswith(protocol)
        result = dgb.train(client, {}, dgb.DaskDMatrix(client, da.from_array(X, 999), y), 3)
        eventually(lambda: is_tidy(client))
    assert result["booster"].save_raw() == gb.train({}, gb.DMatrix(X, y), 3).save_raw()
    assert seen == {2: 4}

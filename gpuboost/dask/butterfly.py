"""Gathering and reducing between any number of workers, in about log2 of that many steps.

At step k, a worker meets the one whose rank differs in bit k. A large array is halved at each
step, and doubled again on the way back (Rabenseifner's all-reduce), so that a worker sends about
twice its size however many there are. Ranks beyond the largest power of two are *guests*: a
guest hands its values to a *host*, which takes part for both and hands back the result.
"""

import pickle
from collections import defaultdict
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer
from gpuboost.backend.cpu import CpuBackend
from gpuboost.backend.peers import How, Peers
from gpuboost.backend.squeezing import add_squeezed, most_words, squeeze
from gpuboost.dask.links import Links

T = TypeVar("T")
Cells = NDArray[np.int64]  # a pair in each row

_SMALL_BYTES = 2**17  # below this, a second message costs more than halving saves


class Butterfly(Peers):
    def __init__(self, links: Links) -> None:
        self._links, self.rank, self.size = links, links.rank, links.size
        n_steps = self.size.bit_length() - 1
        other, is_guest = self.rank ^ 1 << n_steps, self.rank >= 1 << n_steps
        self._hosts = [other] if is_guest else []
        self._guests = [other] if self.rank < other < self.size else []
        self._partners = [] if is_guest else [self.rank ^ 1 << k for k in range(n_steps)]
        self._cpu = CpuBackend(1)
        self._outboxes: dict[int, list[Cells]] = defaultdict(lambda: [np.empty(0, np.int64)] * 2)
        links.connect(self._hosts + self._guests + self._partners)

    def gather(self, value: T) -> list[T]:
        self._links.check()
        if self.size == 1:
            return [value]
        known = {self.rank: pickle.dumps(value)}

        def swap(rank: int, told: dict[int, bytes]) -> None:
            known.update(pickle.loads(self._links.swap(rank, pickle.dumps(told))))

        for host in self._hosts:
            swap(host, known)
            swap(host, {})
        for guest in self._guests:
            swap(guest, {})
        for rank in self._partners + self._guests:
            swap(rank, known)
        return [value if i == self.rank else pickle.loads(known[i]) for i in range(self.size)]

    def reduce(self, backend: Backend, buffer: Buffer, how: How = "sum") -> None:
        if how != "sum":  # only a metric's few largest terms
            return super().reduce(backend, buffer, how)
        with backend.editing(buffer) as values:
            if values.dtype == np.int64 and len(values) % 2 == 0:
                return self._add_up(values.reshape(-1, 2))
            self._add_up(cells := np.stack([values, np.zeros_like(values)], 1, dtype=np.int64))
            values[:] = cells[:, 0]

    def _add_up(self, cells: Cells) -> None:
        nothing = cells[:0]
        for host in self._hosts:
            self._swap(host, cells, nothing)
            self._swap(host, nothing, cells, replace=True)
        for guest in self._guests:
            self._swap(guest, nothing, cells)
        self._halve_and_double(cells, self._partners)
        for guest in self._guests:
            self._swap(guest, cells, nothing)

    def _halve_and_double(self, cells: Cells, partners: list[int]) -> None:
        if len(partners) <= 1 or cells.nbytes <= _SMALL_BYTES:
            for partner in partners:
                self._swap(partner, cells, cells)
            return
        partner, halves = partners[0], np.array_split(cells, 2)
        mine, theirs = halves if self.rank < partner else halves[::-1]
        self._swap(partner, theirs, mine)
        self._halve_and_double(mine, partners[1:])
        self._swap(partner, mine, theirs, replace=True)

    def _swap(self, rank: int, sent: Cells, into: Cells, replace: bool = False) -> None:
        """Adds what that worker sends to `into`."""
        cpu, boxes = self._cpu, self._outboxes[rank]
        boxes.reverse()  # the last one may still be on its way
        if len(boxes[0]) < (n_words := most_words(sent.size)):
            boxes[0] = np.empty(n_words, np.int64)
        with cpu.scratch():
            n_words = squeeze(cpu, cpu.upload(sent), cpu.upload(boxes[0])).size
            received = self._links.swap(rank, boxes[0][:n_words].view(np.uint8).data)
            if replace:
                into.fill(0)
            words = np.require(np.frombuffer(received, np.int64), requirements=["ALIGNED"])
            add_squeezed(cpu, cpu.upload(words), cpu.upload(into))

"""Gathering and reducing between any number of workers, in about log2 of that many steps.

At step k, a worker meets the one whose rank differs in bit k. A large array is halved at each
step, and doubled again on the way back (Rabenseifner's all-reduce), so that a worker sends less
than twice its size however many there are. Ranks beyond the largest power of two are *guests*: a
guest hands its values to a *host*, which takes part for both and hands back the result.
"""

import pickle
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer
from gpuboost.backend.peers import OPERATIONS, How, Peers
from gpuboost.dask.links import Links

T = TypeVar("T")

SMALL_BYTES = 2**15  # below this, a second message costs more than halving saves


class Butterfly(Peers):
    def __init__(self, links: Links) -> None:
        self._links, self.rank, self.size = links, links.rank, links.size
        n_steps = self.size.bit_length() - 1
        other, is_guest = self.rank ^ 1 << n_steps, self.rank >= 1 << n_steps
        self._hosts = [other] if is_guest else []
        self._guests = [other] if self.rank < other < self.size else []
        self._partners = [] if is_guest else [self.rank ^ 1 << k for k in range(n_steps)]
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
        with backend.editing(buffer) as values:
            join, nothing = OPERATIONS[how], values[:0]
            for host in self._hosts:
                self._swap(host, values, nothing)
                values[:] = self._swap(host, nothing, values)
            for guest in self._guests:
                join(values, self._swap(guest, nothing, values), out=values)
            self._halve_and_double(values, join, self._partners)
            for guest in self._guests:
                self._swap(guest, values, nothing)

    def _halve_and_double(self, values: NDArray[Any], join: np.ufunc, partners: list[int]) -> None:
        if len(partners) <= 1 or values.nbytes <= SMALL_BYTES:
            for partner in partners:
                join(values, self._swap(partner, values, values), out=values)
            return
        partner, halves = partners[0], np.array_split(values, 2)
        mine, theirs = halves if self.rank < partner else halves[::-1]
        join(mine, self._swap(partner, theirs, mine), out=mine)
        self._halve_and_double(mine, join, partners[1:])
        theirs[:] = self._swap(partner, mine, theirs)

    def _swap(self, rank: int, sent: NDArray[Any], like: NDArray[Any]) -> NDArray[Any]:
        received = self._links.swap(rank, sent.view(np.uint8).data)
        return np.frombuffer(received, like.dtype).reshape(like.shape)

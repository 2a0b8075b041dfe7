"""Gathering and reducing between any number of workers, in about log2 of that many steps.

At step k, a worker meets the one whose rank differs in bit k. A large array is halved at each
step, and doubled again on the way back (Rabenseifner's all-reduce), so that a worker sends less
than twice its size however many there are. Ranks beyond the largest power of two are *guests*: a
guest hands its values to a *host*, which takes part for both and hands back the result.
"""

import pickle
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from distributed.protocol import to_serialize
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
        self._is_guest = self.rank >= 1 << n_steps
        other = self.rank ^ 1 << n_steps
        self._companions = [other] if other < self.size else []  # its host, or its guest
        self._partners = [] if self._is_guest else [self.rank ^ 1 << k for k in range(n_steps)]
        self._values = _Scratch()
        # Dask may read an array until its receiver has it, as the reply to the next one shows.
        self._outboxes: dict[int, deque[_Scratch]] = defaultdict(
            lambda: deque([_Scratch(), _Scratch()])
        )
        links.run(links.connect(self._companions + self._partners))

    def gather(self, value: T) -> list[T]:
        self._links.check()
        if self.size == 1:
            return [value]
        every = self._links.run(self._gather({self.rank: pickle.dumps(value)}))
        return [value if i == self.rank else pickle.loads(every[i]) for i in range(self.size)]

    async def _gather(self, known: dict[int, bytes]) -> dict[int, bytes]:
        send, receive = self._links.send, self._links.receive
        for companion in self._companions:
            if self._is_guest:
                await send(companion, known)
            known = known | await receive(companion)
        for partner in self._partners:
            await send(partner, known)
            known = known | await receive(partner)
        for guest in () if self._is_guest else self._companions:
            await send(guest, known)
        return known

    def reduce(self, backend: Backend, buffer: Buffer, how: How = "sum") -> None:
        values = self._values.take(buffer.size, buffer.dtype)
        backend.copy_out(buffer, values)
        self._links.run(self._reduce(values, OPERATIONS[how]))
        backend.copy_in(buffer, values)

    async def _reduce(self, values: NDArray[Any], join: np.ufunc) -> None:
        if self._is_guest:
            await self._send(self._companions[0], values)
            values[:] = await self._receive(self._companions[0], values)
            return
        for guest in self._companions:
            join(values, await self._receive(guest, values), out=values)
        await self._halve_and_double(values, join, self._partners)
        for guest in self._companions:
            await self._send(guest, values)

    async def _halve_and_double(
        self, values: NDArray[Any], join: np.ufunc, partners: Sequence[int]
    ) -> None:
        if len(partners) <= 1 or values.nbytes <= SMALL_BYTES:
            for partner in partners:
                await self._send(partner, values)
                join(values, await self._receive(partner, values), out=values)
            return
        partner, halves = partners[0], np.array_split(values, 2)
        mine, theirs = halves if self.rank < partner else halves[::-1]
        await self._send(partner, theirs)
        join(mine, await self._receive(partner, mine), out=mine)
        await self._halve_and_double(mine, join, partners[1:])
        await self._send(partner, mine)
        theirs[:] = await self._receive(partner, theirs)

    async def _send(self, rank: int, values: NDArray[Any]) -> None:
        if values.nbytes <= SMALL_BYTES:
            return await self._links.send(rank, values.tobytes())
        (outboxes := self._outboxes[rank]).rotate()
        (copy := outboxes[0].take(len(values), values.dtype))[:] = values
        await self._links.send(rank, to_serialize(copy.data.cast("B")))

    async def _receive(self, rank: int, like: NDArray[Any]) -> NDArray[Any]:
        return np.frombuffer(await self._links.receive(rank), like.dtype).reshape(like.shape)


class _Scratch:
    """Memory that is used again, as the first touch of a new page costs more than filling it."""

    def __init__(self) -> None:
        self._bytes = np.empty(0, np.uint8)

    def take(self, size: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        if len(self._bytes) < (n_bytes := size * dtype.itemsize):
            self._bytes = np.empty(n_bytes, np.uint8)
        return self._bytes[:n_bytes].view(dtype)

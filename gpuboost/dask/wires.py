"""Swapping bytes with one other worker, over a connection that Dask has made."""

import asyncio
import os
import time
from contextlib import suppress
from typing import Any

import numpy as np
from distributed.comm.tcp import TCP
from tornado.ioloop import IOLoop

Bytes = bytes | memoryview

_HEADER_BYTES = 8
_EAGER_BYTES = 2**15  # which a socket takes whether or not its other end is reading
_SPIN_SECONDS = 0.002  # a thread that sleeps at once is woken late, and often on its peer's core


class Wire:
    """For any of Dask's protocols. It is made on the worker's event loop, and used by the fit."""

    def __init__(self, comm: Any) -> None:
        self._comm, self._loop = comm, asyncio.get_running_loop()

    def swap(self, sent: Bytes) -> Bytes:
        """What the other end has sent, valid until the next swap. `sent` may then be changed."""
        return asyncio.run_coroutine_threadsafe(self._swap(sent), self._loop).result()

    async def _swap(self, sent: Bytes) -> Bytes:
        await self._comm.write({"bytes": bytes(sent)})
        received: bytes = (await self._comm.read())["bytes"]
        return received

    def cut(self) -> None:
        """From any thread: makes a swap raise OSError, here and at the other end."""
        with suppress(RuntimeError):  # if it is closed already
            self._loop.call_soon_threadsafe(self._comm.abort)

    def close(self) -> None:
        self.cut()


class _StreamWire(Wire):
    """For TCP and TLS. The fit's own thread drives the connection's stream.

    A tree takes about eight swaps. Dask's framing, its copies and the hop to its thread would make
    each take five times as long.
    """

    def __init__(self, comm: Any) -> None:
        self._comm, self._stream, self._inbox = comm, comm.stream, np.empty(0, np.uint8)
        self._stream.io_loop.remove_handler(self._stream.socket)
        self._stream.io_loop, self._stream._state = IOLoop(make_current=False), None
        self._loop = self._stream.io_loop.asyncio_loop

    def swap(self, sent: Bytes) -> Bytes:
        return self._loop.run_until_complete(self._eagerly(sent))

    async def _eagerly(self, sent: Bytes) -> Bytes:
        swap, until = asyncio.create_task(self._swap(sent)), time.monotonic() + _SPIN_SECONDS
        while not swap.done() and time.monotonic() < until:
            await asyncio.sleep(0)
            os.sched_yield()
        return await swap

    async def _swap(self, sent: Bytes) -> Bytes:
        # Much is sent only to a worker that is listening: Dask gives up on data that waits 30 s.
        stream, is_small = self._stream, len(sent) <= _EAGER_BYTES
        written = stream.write(len(sent).to_bytes(_HEADER_BYTES) + (sent if is_small else b""))
        size = int.from_bytes(await stream.read_bytes(_HEADER_BYTES))
        if not is_small:
            written = stream.write(sent)
        if len(self._inbox) < size:
            self._inbox = np.empty(size, np.uint8)
        if received := self._inbox[:size].data:
            await stream.read_into(received)
        await written
        return received

    def close(self) -> None:
        self._comm.abort()
        self._stream.io_loop.close()


def wire_on(comm: Any) -> Wire:
    if comm.closed():
        raise OSError(f"{comm.peer_address} has hung up")
    return _StreamWire(comm) if isinstance(comm, TCP) else Wire(comm)

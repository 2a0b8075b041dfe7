"""Swapping bytes with one other worker, as messages on one of Dask's comms."""

import asyncio
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from distributed.protocol import to_serialize

Bytes = bytes | memoryview

_COPIED_BYTES = 2**16  # up to which a copy costs less than a frame of its own


class Wire:
    """It is made on the worker's event loop, which must run `listen`. The fit's thread swaps."""

    def __init__(self, comm: Any) -> None:
        self._comm, self._loop = comm, asyncio.get_running_loop()
        self._inbox: SimpleQueue[Bytes | None] = SimpleQueue()
        comm.allow_offload = False  # bytes need no thread to serialize them

    async def listen(self) -> None:
        """Reads ahead of the fit, since Dask gives up on data that waits for 30 s."""
        try:
            with suppress(OSError):
                while True:
                    self._inbox.put((await self._comm.read())["bytes"])
        finally:
            self.cut()

    def swap(self, sent: Bytes) -> Bytes:
        """What the other end has sent. Leave `sent` as it is until the next swap has returned."""
        message = {"bytes": bytes(sent) if len(sent) <= _COPIED_BYTES else to_serialize(sent)}
        written = asyncio.run_coroutine_threadsafe(self._comm.write(message), self._loop)
        if (received := self._inbox.get()) is None:
            raise OSError("it was closed")
        written.result()
        return received

    def cut(self) -> None:
        """From any thread: makes a swap raise OSError, here and at the other end."""
        self._inbox.put(None)
        with suppress(RuntimeError):  # if the loop is closed
            self._loop.call_soon_threadsafe(self._comm.abort)

"""A fit's connections from one worker to others, on Dask's own port, protocol and event loop."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any, Self, TypeVar

from distributed import Status, get_worker
from distributed.comm import connect

T = TypeVar("T")

WATCH_SECONDS = 0.1
_NAME = "gpuboost"


class WorkerLost(RuntimeError):
    """A worker died, froze or could not be reached during a fit."""


class Stopped(Exception):
    """The fit has ended elsewhere. The client knows why."""


class Door:
    """Where a worker takes calls from its peers. It keeps nothing between fits."""

    def __init__(self) -> None:
        self.turn = threading.Lock()  # which a fit holds while it runs
        self.callers: dict[tuple[str, int], asyncio.Future[Any]] = defaultdict(asyncio.Future)

    @classmethod
    def open(cls) -> None:
        """A task. Every worker of a fit must have run it before any of them calls another."""
        worker = get_worker()
        worker.handlers[_NAME] = worker.extensions.setdefault(_NAME, cls())._answer

    async def _answer(self, comm: Any, fit: str, rank: int) -> Any:
        """Dask would close the connection, or read from it, if this returned earlier."""
        self.callers[fit, rank].set_result(comm)
        try:
            while not comm.closed():
                await asyncio.sleep(WATCH_SECONDS)
        finally:
            self.callers.pop((fit, rank), None)
        return Status.dont_reply


class Links:
    """For the thread of a task. They break once the task is cancelled or its worker closes."""

    def __init__(self, fit: str, addresses: Sequence[str]) -> None:
        self.worker, self._fit, self._addresses = get_worker(), fit, addresses
        self.rank, self.size = addresses.index(self.worker.address), len(addresses)
        self.door: Door = self.worker.extensions[_NAME]
        self.on_break: Callable[[], None] = lambda: None  # frees a thread that waits elsewhere
        self._task = self.worker.state.tasks[self.worker.get_current_task()]
        self._comms: dict[int, Any] = {}
        self._is_broken = self._is_done = False
        self._call: Future[Any] = Future()

    def __enter__(self) -> Self:
        self._watcher = self._start(self._watch())
        return self

    def __exit__(self, *_: object) -> None:
        self._is_done = True

    def _start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self.worker.loop.asyncio_loop)

    def check(self) -> None:
        if self._is_broken:
            raise Stopped("the fit was cancelled")

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Waits for a coroutine that uses `connect`, `send` and `receive`."""
        self._call = call = self._start(work)
        if self._is_broken:
            call.cancel()
        try:
            return call.result()
        except CancelledError:
            raise Stopped("the fit was cancelled") from None
        except OSError as error:
            raise Stopped(str(error)) from None

    def tell_client(self, news: bytes) -> None:
        """Returns once the scheduler has it, so that it outlasts this worker."""

        async def put() -> None:
            await self.worker.scheduler.queue_put(name=self._fit, data=news)

        self._start(put()).result()

    async def connect(self, ranks: Iterable[int]) -> None:
        """The higher rank calls the lower."""
        for rank in sorted(ranks):
            if rank < self.rank:
                arguments = self.worker.connection_args
                self._comms[rank] = await connect(self._addresses[rank], **arguments)
                await self.send(rank, {"op": _NAME, "fit": self._fit, "rank": self.rank})
                await self.receive(rank)
            else:
                try:
                    self._comms[rank] = await asyncio.shield(self.door.callers[self._fit, rank])
                finally:
                    self.door.callers.pop((self._fit, rank), None)
                await self.send(rank, "welcome")
            self._comms[rank].allow_offload = False  # as no message takes long to serialise

    async def send(self, rank: int, message: Any) -> None:
        await self._comms[rank].write(message)

    async def receive(self, rank: int) -> Any:
        return await self._comms[rank].read()

    async def _watch(self) -> None:
        try:
            while not self._is_done and self._is_wanted():
                await asyncio.sleep(WATCH_SECONDS)
        finally:
            self._is_broken = True
            self._call.cancel()
            for comm in self._comms.values():
                comm.abort()
            if not self._is_done:
                threading.Thread(target=self.on_break, daemon=True).start()

    def _is_wanted(self) -> bool:
        is_running = self.worker.status in (Status.running, Status.paused)
        return is_running and self._task.state in ("executing", "long-running")

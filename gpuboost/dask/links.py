"""A fit's connections from one worker to others, on Dask's own port and protocol."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any, Self

from distributed import Status, get_worker
from distributed.comm import connect

from gpuboost.dask.wires import Bytes, Wire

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
        self.callers: dict[tuple[str, int], asyncio.Future[Wire]] = defaultdict(asyncio.Future)

    @classmethod
    def open(cls) -> None:
        """A task. Every worker of a fit must have run it before any of them calls another."""
        worker = get_worker()
        worker.handlers[_NAME] = worker.extensions.setdefault(_NAME, cls())._answer

    async def _answer(self, comm: Any, fit: str, rank: int) -> Any:
        """Dask would close the connection, or read from it, if this returned earlier."""
        self.callers[fit, rank].set_result(wire := Wire(comm))
        try:
            await wire.listen()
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
        self._wires: dict[int, Wire] = {}
        self._listeners: list[asyncio.Task[None]] = []  # which the event loop does not keep alive
        self._is_broken = self._is_done = False
        self._connecting: Future[None] = Future()

    def __enter__(self) -> Self:
        self._watcher = self._start(self._watch())
        return self

    def __exit__(self, *_: object) -> None:
        self._is_done = True
        for wire in list(self._wires.values()):
            wire.cut()

    def _start(self, work: Coroutine[Any, Any, None]) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(work, self.worker.loop.asyncio_loop)

    def check(self) -> None:
        if self._is_broken:
            raise Stopped("the fit was cancelled")

    def connect(self, ranks: Iterable[int]) -> None:
        self._connecting = self._start(self._connect(ranks))
        if self._is_broken:
            self._connecting.cancel()
        try:
            self._connecting.result()
        except (CancelledError, OSError) as error:
            raise Stopped(repr(error)) from None

    async def _connect(self, ranks: Iterable[int]) -> None:
        """The higher rank calls the lower."""
        for rank in sorted(ranks):
            if rank < self.rank:
                comm = await connect(self._addresses[rank], **self.worker.connection_args)
                await comm.write({"op": _NAME, "fit": self._fit, "rank": self.rank})
                self._wires[rank] = Wire(comm)
                self._listeners.append(asyncio.create_task(self._wires[rank].listen()))
            else:
                try:
                    self._wires[rank] = await self.door.callers[self._fit, rank]
                finally:
                    self.door.callers.pop((self._fit, rank), None)

    def swap(self, rank: int, sent: Bytes) -> Bytes:
        """As `Wire.swap`."""
        try:
            return self._wires[rank].swap(sent)
        except OSError as error:
            raise Stopped(f"the connection to {self._addresses[rank]} broke: {error}") from None

    def tell_client(self, news: bytes) -> None:
        """Returns once the scheduler has it, so that it outlasts this worker."""

        async def put() -> None:
            await self.worker.scheduler.queue_put(name=self._fit, data=news)

        self._start(put()).result()

    async def _watch(self) -> None:
        try:
            while not self._is_done and self._is_wanted():
                await asyncio.sleep(WATCH_SECONDS)
        finally:
            if not self._is_done:
                self._is_broken = True
                self._connecting.cancel()
                for wire in self._wires.values():
                    wire.cut()
                threading.Thread(target=self.on_break, daemon=True).start()

    def _is_wanted(self) -> bool:
        is_running = self.worker.status in (Status.running, Status.paused)
        return is_running and self._task.state in ("executing", "long-running")

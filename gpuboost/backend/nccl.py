"""Reducing from GPU to GPU, with NCCL. CuPy is imported only once a worker has a GPU."""

import threading
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from importlib import import_module
from typing import Any, Self, TypeVar

from gpuboost.backend import driver
from gpuboost.backend.abi import Buffer
from gpuboost.backend.base import Backend, DeviceError
from gpuboost.backend.peers import How, Peers

T = TypeVar("T")

_QUEUEING_SECONDS = 1  # a call that takes longer to queue its work is waiting for a peer


class Broken(RuntimeError):
    """NCCL was aborted, or could not reach a peer."""


class Team(Peers):
    """Peers that reduce through NCCL once they `join`. All else goes through the `hosts`."""

    def __init__(self, hosts: Peers) -> None:
        self._hosts, self.rank, self.size = hosts, hosts.rank, hosts.size
        self._device: str | None = None
        self._communicator: Future[Any] = Future()
        self._is_aborted = False
        self._queueing, self._ending = threading.Lock(), threading.Lock()

    def gather(self, value: T) -> list[T]:
        return self._hosts.gather(value)

    def join(self, device: str) -> str | None:
        """NCCL needs a GPU for each worker. Returns what the user should know if some lack one."""
        if self.size == 1:
            return None
        gpus = self.gather(None if device == "cpu" else _identify(device))
        if (n_gpus := len(set(gpus) - {None})) == self.size:
            self.connect(device)
        elif n_gpus:
            return (
                f"{self.size} workers have {n_gpus} GPU(s) between them, so their sums go through "
                "the hosts, which is slower. Start one worker for each GPU, as dask-cuda does."
            )
        return None

    def connect(self, device: str) -> None:
        cuda, nccl = import_module("cupy.cuda"), import_module("cupy.cuda.nccl")
        if not nccl.available:
            extra = str(driver.needed_extra()).replace("cuda", "nccl")
            raise DeviceError(
                f'Several GPUs need NCCL. In the gpuboost checkout, run pip install ".[{extra}]".'
            )
        unique_id = self.gather(None if self.rank else nccl.get_unique_id())[0]

        def start() -> None:
            with suppress(InvalidStateError):  # if it has been given up on
                try:
                    with cuda.Device(_index(device)):
                        made = nccl.NcclCommunicator(self.size, unique_id, self.rank)
                except Exception as error:
                    self._communicator.set_exception(Broken(_explain(error)))
                else:
                    self._communicator.set_result(made)

        # Nothing can abort that call, so a thread is left in it if a peer never makes it.
        threading.Thread(target=start, daemon=True).start()
        self._communicator.result()
        self._device, self._cuda, self._nccl = device, cuda, nccl

    def reduce(self, backend: Backend, buffer: Buffer, how: How = "sum") -> None:
        if backend.device != self._device:
            return self._hosts.reduce(backend, buffer, how)
        nccl, at = self._nccl, buffer.address
        kind = {"int32": nccl.NCCL_INT32, "int64": nccl.NCCL_INT64}[buffer.dtype.name]
        operation = {"sum": nccl.NCCL_SUM, "max": nccl.NCCL_MAX}[how]
        communicator = self._communicator.result()
        try:
            with backend.lending(), self._queueing:
                self._check()
                stream = self._cuda.get_current_stream().ptr
                communicator.allReduce(at, at, buffer.size, kind, operation, stream)
            with self._queueing:
                self._check()  # an aborted sum leaves nonsense, which no tree may grow from
                communicator.check_async_error()
        except nccl.NcclError as error:
            raise Broken(_explain(error)) from None

    def _check(self) -> None:
        if self._is_aborted:
            raise Broken("NCCL was aborted")

    def abort(self) -> None:
        """From any thread: frees one that waits for a peer, in `join` or `reduce`."""
        with self._ending:
            self._is_aborted = True
            with suppress(InvalidStateError):  # if the communicator is there already
                self._communicator.set_exception(Broken("NCCL was aborted"))
            if self._communicator.exception() is None:
                if self._queueing.acquire(timeout=_QUEUEING_SECONDS):
                    self._queueing.release()
                self._communicator.result().abort()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.abort()  # no sum is under way, and `destroy` might wait for a peer that is gone


def _index(device: str) -> int:
    return int(device.partition(":")[2])


def _identify(device: str) -> tuple[bytes, str]:
    """The same in any process. CuPy reads the UUID as a C string, which may end early or late."""
    runtime, index = import_module("cupy.cuda.runtime"), _index(device)
    return runtime.getDeviceProperties(index)["uuid"][:16], runtime.deviceGetPCIBusId(index)


def _explain(error: Exception) -> str:
    return f"{error}; for details, start the workers with NCCL_DEBUG=WARN"

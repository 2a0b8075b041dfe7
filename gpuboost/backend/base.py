"""What every backend offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import abi
from gpuboost.backend.abi import Buffer
from gpuboost.backend.memory import in_units

ROWS_PER_BLOCK = 1024  # with fewer, a block costs more to start than it saves


class DeviceError(RuntimeError):
    """The device that was asked for can't be used."""


@dataclass(frozen=True)
class Launch:
    kernel: abi.Kernel
    blocks: int
    arguments: NDArray[np.void]


Step = Launch | Callable[[], None]  # a callable runs on the host, after the steps before it


class Conveyor:
    """Two slots on a device, of which the host fills one while kernels read the other."""

    def __init__(self, backend: "Backend", nbytes: int) -> None:
        self.slots = backend.empty(nbytes, "u8"), backend.empty(nbytes, "u8")

    def send(self, slot: int, fill: Callable[[Buffer], None]) -> None:
        """The slot holds what `fill` writes on the host, for work queued before the next call."""
        fill(self.slots[slot])


class Backend(ABC):
    """One in-order queue of work on one device, and the memory that the work uses.

    The backend owns every buffer it hands out, and `close` frees them all at once, whoever still
    refers to them. It serves one thread at a time.
    """

    device: str  # "cpu" or "cuda:N"
    pool_bytes: int  # the most that a fit may spend on histograms
    batch_bytes: int  # trees grow together while their histograms fit in this
    page_bytes: int  # the most bins in a page
    store_nodes = 2**16  # that wait for the host to collect them
    max_blocks = 2**31 - 1  # in one launch
    limit: float = math.inf  # on `held`
    held = peak = 0  # the bytes that it has handed out: now, and at most

    def count(self, nbytes: int) -> None:
        """Comes before each allocation."""
        if self.held + nbytes > self.limit:
            raise MemoryError(
                f"{in_units(nbytes)} more are needed, but {in_units(self.held)} are in use and "
                f"memory_limit is {in_units(self.limit)}. Raise it."
            )
        self.held += nbytes
        self.peak = max(self.peak, self.held)

    @cached_property
    def shared(self) -> dict[Any, Any]:
        """Buffers that fits on the same bins, such as folds, make only once."""
        return {}

    def free_bytes(self) -> float:
        """What the device can still give. The host's own memory sets no bound."""
        return math.inf

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Frees the buffers that are made inside it, so nothing may keep one."""
        held, n_kept = self.held, len(self._allocations())
        yield
        self.wait()
        del self._allocations()[n_kept:]
        self.held = held

    def conveyor(self, nbytes: int) -> Conveyor:
        return Conveyor(self, nbytes)

    def launch(self, name: str, tasks: int, /, **arguments: Any) -> Launch:
        """Describes a launch that has work for up to `tasks` blocks."""
        kernel = abi.kernels()[name]
        blocks = max(1, min(tasks, self.resident_blocks(kernel), self.max_blocks))
        return Launch(kernel, blocks, kernel.arguments.pack(arguments))

    def launch_on_rows(self, name: str, rows: int, /, **arguments: Any) -> Launch:
        return self.launch(name, -(-rows // ROWS_PER_BLOCK), **arguments)

    def run_steps(self, steps: Sequence[Step]) -> None:
        """As `run`, for launches with host steps among them."""
        for are_launches, run in groupby(steps, lambda step: isinstance(step, Launch)):
            some: list[Any] = list(run)
            if are_launches:
                self.run(*some)
            for step in () if are_launches else some:
                self._after_waiting(step)(1)

    def record_steps(self, steps: Sequence[Step]) -> Callable[[int], None]:
        """As `record`, for launches with host steps among them."""
        parts: list[Callable[[int], None]] = []
        for are_launches, run in groupby(steps, lambda step: isinstance(step, Launch)):
            some: list[Any] = list(run)
            parts += [self.record(some)] if are_launches else map(self._after_waiting, some)

        def replay(times: int) -> None:
            for part in parts * times:
                part(1)

        return parts[0] if len(parts) == 1 and isinstance(steps[0], Launch) else replay

    def _after_waiting(self, step: Callable[[], None]) -> Callable[[int], None]:
        def call(_: int) -> None:
            self.wait()
            step()

        return call

    def zeros(self, size: int, kind: str) -> Buffer:
        buffer = self.empty(size, kind)
        self.clear(buffer)
        return buffer

    def download(self, buffer: Buffer) -> NDArray[Any]:
        array = np.empty(buffer.size, buffer.dtype)
        self.copy_out(buffer, array)
        return array

    @abstractmethod
    def _allocations(self) -> list[Any]:
        """What keeps the buffers alive, oldest first."""

    @abstractmethod
    def resident_blocks(self, kernel: abi.Kernel) -> int:
        """How many blocks of the kernel the device runs at once."""

    @abstractmethod
    def empty(self, size: int, kind: str) -> Buffer:
        """Uninitialised memory for `size` values of a type named as in the kernels."""

    @abstractmethod
    def clear(self, buffer: Buffer) -> None: ...

    @abstractmethod
    def upload(self, array: NDArray[Any]) -> Buffer:
        """The array on the device. This may share its memory, so don't change it afterwards."""

    @abstractmethod
    def copy_in(self, buffer: Buffer, array: NDArray[Any]) -> None:
        """Fills the buffer from a contiguous host array, once queued work is done."""

    @abstractmethod
    def stage(self, chunk: Any) -> dict[str, Any]:
        """A 2-D float array as a kernel's `Table`, valid for work queued before the next call."""

    @abstractmethod
    def copy_out(self, buffer: Buffer, array: Any) -> None:
        """Waits for queued work, and fills a contiguous array on the host or on this device."""

    @abstractmethod
    def view(self, buffer: Buffer) -> Any:
        """The buffer as a NumPy or CuPy array, for use while `lending`. It outlasts `close`."""

    @contextmanager
    def editing(self, buffer: Buffer) -> Iterator[NDArray[Any]]:
        """The buffer as a host array. Changes to it are in the buffer afterwards."""
        yield (values := self.download(buffer))
        self.copy_in(buffer, values)

    @contextmanager
    def lending(self) -> Iterator[None]:
        """Lets array code use views: after the work queued so far, and before any later work."""
        self.wait()
        yield

    @abstractmethod
    def run(self, *launches: Launch) -> None: ...

    @abstractmethod
    def record(self, launches: Sequence[Launch]) -> Callable[[int], None]:
        """A function that queues the launches a number of times, at less cost than `run`."""

    @abstractmethod
    def wait(self) -> None:
        """Returns once all queued work is done, so that another backend may read its results."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("Binned data lives in device memory, and can't be pickled or deep-copied.")


def copy_lines(
    backend: Backend, source: Buffer, target: Buffer, size: int, count: int, steps: tuple[int, int]
) -> Launch:
    """Copies `count` lines of `size` values, which lie `steps` apart in the source and target."""
    itemsize = source.dtype.itemsize
    return backend.launch_on_rows(
        "copy_bytes",
        count * size * itemsize,
        source=source,
        target=target,
        n_bytes=size * itemsize,
        n_lines=count,
        source_step=steps[0] * itemsize,
        target_step=steps[1] * itemsize,
    )


def table_at(address: int, chunk: Any) -> dict[str, Any]:
    """The `Table` for values at `address` that are laid out like `chunk`."""
    return {
        "data": Buffer(address, chunk.size, chunk.dtype),
        "row_step": chunk.strides[0] // chunk.itemsize,
        "feature_step": chunk.strides[1] // chunk.itemsize,
        "n_rows": chunk.shape[0],
        "is_double": chunk.itemsize == 8,
    }

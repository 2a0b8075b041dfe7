"""A backend that only counts, so that the code which sets a fit up also tells what it needs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import abi
from gpuboost.backend.abi import Buffer
from gpuboost.backend.base import Backend, Launch, Step

_NO_ARGUMENTS = np.zeros(1, [])


class Rehearsal(Backend):
    """Stands in for a backend. It has no memory and runs nothing, and every byte reads as 1."""

    def __init__(self, real: Backend) -> None:
        self._real, self.device = real, real.device
        self.pool_bytes, self.batch_bytes = real.pool_bytes, real.batch_bytes

    def _allocations(self) -> list[Any]:
        return []

    def resident_blocks(self, kernel: abi.Kernel) -> int:
        return self._real.resident_blocks(kernel)

    def launch(self, name: str, tasks: int, /, **arguments: Any) -> Launch:
        return Launch(abi.kernels()[name], 1, _NO_ARGUMENTS)

    def empty(self, size: int, kind: str) -> Buffer:
        return self._allocate(size, abi.dtype(kind))

    def upload(self, array: NDArray[Any]) -> Buffer:
        return self._allocate(array.size, array.dtype)

    def _allocate(self, size: int, dtype: np.dtype[Any]) -> Buffer:
        buffer = Buffer(self.held, size, dtype)
        self.count(buffer.nbytes)
        return buffer

    def clear(self, buffer: Buffer) -> None: ...

    def copy_in(self, buffer: Buffer, array: NDArray[Any]) -> None: ...

    def stage(self, chunk: Any) -> dict[str, Any]:
        return {}

    def copy_out(self, buffer: Buffer, array: Any) -> None:
        array.view(np.uint8).fill(1)

    def view(self, buffer: Buffer) -> Any:
        return np.broadcast_to(np.zeros(1, buffer.dtype), buffer.size)

    def run(self, *launches: Launch) -> None: ...

    def run_steps(self, steps: Sequence[Step]) -> None: ...

    def record(self, launches: Sequence[Launch]) -> Callable[[int], None]:
        return lambda times: None

    def wait(self) -> None: ...

    def close(self) -> None: ...

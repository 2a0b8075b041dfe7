"""The one seam between the workers of a fit. They all make the same calls, in the same order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from gpuboost.backend.abi import Buffer
from gpuboost.backend.base import Backend, Step

T = TypeVar("T")
How = Literal["sum", "max"]
OPERATIONS: dict[How, np.ufunc] = {"sum": np.add, "max": np.maximum}


class Peers(ABC):
    """This worker, which is number `rank` of `size`, and its way to the others."""

    rank: int
    size: int

    @abstractmethod
    def gather(self, value: T) -> list[T]:
        """Every worker's value, by rank. It may be pickled, and nobody changes it afterwards."""

    def reduce(self, backend: Backend, buffer: Buffer, how: How = "sum") -> None:
        """Replaces each integer with its sum or maximum over the workers, after queued work."""
        every = self.gather(backend.download(buffer))
        backend.copy_in(buffer, OPERATIONS[how].reduce(every, dtype=buffer.dtype))

    def reducing(
        self, backend: Backend, buffer: Buffer, members: Sequence[str] = (), how: How = "sum"
    ) -> list[Step]:
        """Steps that reduce integers, or the 64-bit `members`, such as "slope.high", of structs."""
        if self.size == 1:
            return []
        if not members:
            return [partial(self.reduce, backend, buffer, how)]
        words = np.array([_offset(buffer.dtype, each) // 8 for each in members], np.int32)
        parcel = backend.empty(buffer.size * len(words), "i64")
        move = partial(
            backend.launch_on_rows,
            "move_members",
            parcel.size,
            structs=buffer,
            n_structs=buffer.size,
            struct_words=buffer.dtype.itemsize // 8,
            members=backend.upload(words),
            n_members=len(words),
            parcel=parcel,
        )
        return [move(unpack=False), *self.reducing(backend, parcel, how=how), move(unpack=True)]


def _offset(struct: Any, path: str) -> int:
    name, _, rest = path.partition(".")
    member, offset = struct.fields[name]
    return int(offset + (_offset(member, rest) if rest else 0))


class Echoes(Peers):
    """The first of `size` workers that all say the same."""

    def __init__(self, size: int) -> None:
        self.rank, self.size = 0, size

    def gather(self, value: T) -> list[T]:
        return [value] * self.size


ALONE: Peers = Echoes(1)


class agreed_property(Generic[T]):
    """A `cached_property` that may ask the peers.

    In Python 3.11 that has one lock for all instances, on which workers in one process would hang.
    """

    def __init__(self, ask: Callable[[Any], T]) -> None:
        self._ask = ask

    def __get__(self, instance: Any, owner: type) -> T:
        value = vars(instance)[self._ask.__name__] = self._ask(instance)
        return value

"""The state behind the double: GPUs, their memory, and a log of the calls made."""

import ctypes
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from tests.cupy_double.errors import CUDARuntimeError, Status, Violation

POISON = 0xCD
_ALIGNMENT = 256


@dataclass
class Card:
    """One GPU. Tests may change it before gpuboost looks."""

    name: str
    architecture: int
    memory_bytes: int = 1 << 30
    multiprocessors: int = 3
    pooled_bytes: int = 0  # what CuPy's pool keeps for arrays that are gone


class Block:
    """An allocation on a GPU, or pinned on the host if `device` is None.

    It keeps its addresses after it is freed, so that a stale pointer is always recognised.
    """

    def __init__(self, size: int, device: int | None) -> None:
        spare = np.full(size + _ALIGNMENT, POISON, np.uint8)
        self.bytes = spare[-spare.ctypes.data % _ALIGNMENT :][:size]
        self.address, self.size = self.bytes.ctypes.data, size
        self.device, self.is_live = device, True

    def free(self) -> None:
        self.bytes[:], self.is_live = POISON, False


class Machine:
    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.cards = [Card("Double 90", 90), Card("Double 86", 86, multiprocessors=2)]
        self.driver_version: tuple[int, int] | None = (13, 0)
        self.calls: list[str] = []
        self.violations: list[str] = []
        self.on_call: Callable[[str], None] = lambda name: None  # may raise, to plant a failure
        self.after_kernel: Callable[[str, np.void], None] = lambda name, arguments: None
        self.null_streams: dict[int, object] = {}
        self.thread = _Thread()
        self.lock = threading.RLock()
        self._pid: int | None = None
        self._blocks: list[Block] = []
        self._handles: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
        self._numbers = itertools.count(16)

    @property
    def device(self) -> int:
        return self.thread.device

    def call(self, name: str) -> None:
        """Every entry into CUDA passes through here."""
        self._pid = self._pid or os.getpid()
        self.calls.append(name)
        if self._pid != os.getpid():
            raise CUDARuntimeError(Status.InitializationError)
        if not self.cards:
            raise CUDARuntimeError(Status.NoDevice)
        self.on_call(name)

    def violate(self, message: str) -> NoReturn:
        self.violations.append(message)
        raise Violation(message)

    def require_current(self, device: int, what: str) -> None:
        if device != self.device:
            self.violate(f"{what} belongs to GPU {device}, but GPU {self.device} is current")

    def new_handle(self, owner: object) -> int:
        self._handles[number := next(self._numbers)] = owner
        return number

    def owner(self, handle: int):
        if (found := self._handles.get(handle)) is None:
            self.violate(f"handle {handle} is not alive")
        return found

    def allocate(self, size: int, device: int | None) -> Block:
        if device is not None and size > self.free_bytes(device):
            raise CUDARuntimeError(Status.MemoryAllocation)
        self._blocks.append(block := Block(size, device))
        return block

    def free(self, block: Block) -> None:
        self.calls.append("free")
        if self._pid != os.getpid():
            self.violations.append("a forked child freed its parent's memory")
        block.free()

    def held_bytes(self) -> int:
        """On every GPU, and pinned."""
        return sum(block.size for block in self._blocks if block.is_live)

    def used_bytes(self, device: int) -> int:
        return sum(each.size for each in self._blocks if each.is_live and each.device == device)

    def free_bytes(self, device: int) -> int:
        card = self.cards[device]
        return card.memory_bytes - card.pooled_bytes - self.used_bytes(device)

    def block_at(self, address: int) -> Block | None:
        """None for ordinary host memory."""
        return next(
            (each for each in reversed(self._blocks) if 0 <= address - each.address <= each.size),
            None,
        )

    def live_bytes(self, address: int, size: int, device: int | None, what: str):
        """The bytes at an address, which must all lie in one live block of that device."""
        block = self.block_at(address)
        if block is None or block.device != device:
            self.violate(f"{what} is not memory of GPU {device}")
        if not block.is_live:
            self.violate(f"{what} points to freed memory")
        start = address - block.address
        if start + size > block.size:
            self.violate(f"{what} runs past the end of its allocation")
        return block.bytes[start : start + size]


class _Thread(threading.local):
    def __init__(self) -> None:
        self.device = 0
        self.earlier_devices: list[int] = []
        self.streams: list[object] = []


_installed: Machine | None = None


def current() -> Machine:
    assert _installed is not None, "the double is not installed"
    return _installed

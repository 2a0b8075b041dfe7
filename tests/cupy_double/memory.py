"""Device and pinned memory, which is freed as soon as nothing refers to it."""

import ctypes
import weakref

import numpy as np

from tests.cupy_double.machine import current


class Memory:
    def __init__(self, size):
        machine = current()
        machine.call("malloc")
        block = machine.allocate(size, machine.device)
        self.ptr, self.size, self.device_id = block.address, size, machine.device
        weakref.finalize(self, machine.free, block)


class MemoryPointer:
    """Keeps its memory alive."""

    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset


class MemoryPool:
    def free_bytes(self):
        machine = current()
        return machine.cards[machine.device].pooled_bytes

    def free_all_blocks(self, stream=None):
        machine = current()
        machine.cards[machine.device].pooled_bytes = 0


def get_default_memory_pool():
    return MemoryPool()


def empty_pinned(shape, dtype=float, order="C"):
    machine = current()
    machine.call("hostAlloc")
    block = machine.allocate(int(np.prod(shape)) * np.dtype(dtype).itemsize, None)
    owner = (ctypes.c_byte * block.size).from_address(block.address)
    weakref.finalize(owner, machine.free, block)
    return np.ndarray(shape, dtype, owner, order=order)

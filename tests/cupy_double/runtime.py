"""cupy.cuda.runtime, and the current device."""

import ctypes
import os

import numpy as np

from tests.cupy_double.errors import CUDARuntimeError, Status
from tests.cupy_double.machine import current

EXPORTS = (
    "CUDARuntimeError", "driverGetVersion", "getDevice", "getDeviceCount", "getDeviceProperties",
    "memGetInfo", "memcpyAsync", "memcpyDefault", "memsetAsync", "deviceGetPCIBusId",
)  # fmt: skip

memcpyDefault = 4


class Device:
    def __init__(self, device=None):
        self.id = getDevice() if device is None else int(device)

    def __enter__(self):
        machine = current()
        machine.call("setDevice")
        _card(self.id)
        machine.thread.earlier_devices.append(machine.device)
        machine.thread.device = self.id
        return self

    def __exit__(self, *args):
        thread = current().thread
        thread.device = thread.earlier_devices.pop()


def _card(device):
    if not 0 <= device < len(current().cards):
        raise CUDARuntimeError(Status.InvalidDevice)
    return current().cards[device]


def driverGetVersion():
    major, minor = current().driver_version
    return 1000 * major + 10 * minor


def getDevice():
    current().call("getDevice")
    return current().device


def getDeviceCount():
    current().call("getDeviceCount")
    return len(current().cards)


def getDeviceProperties(device):
    current().call("getDeviceProperties")
    card = _card(device)
    return {
        "name": card.name.encode(),
        "major": card.architecture // 10,
        "minor": card.architecture % 10,
        "totalGlobalMem": card.memory_bytes,
        "multiProcessorCount": card.multiprocessors,
        "uuid": bytes([device + 1]) * 16 + os.urandom(2),  # CuPy reads on until a zero
    }


def deviceGetPCIBusId(device):
    current().call("deviceGetPCIBusId")
    _card(device)
    return f"0000:{device:02x}:00.0"


def memGetInfo():
    machine = current()
    machine.call("memGetInfo")
    return machine.free_bytes(machine.device), _card(machine.device).memory_bytes


def memsetAsync(ptr, value, size, stream):
    machine = current()
    machine.call("memsetAsync")
    device = machine.device
    machine.owner(stream)._submit(
        lambda: machine.live_bytes(ptr, size, device, "a fill").fill(value)
    )


def memcpyAsync(dst, src, size, kind, stream):
    machine = current()
    machine.call("memcpyAsync")
    queue, device = machine.owner(stream), machine.device
    if kind != memcpyDefault:
        machine.violate("the double infers a copy's direction, as memcpyDefault does")
    if size == 0:
        return
    source, target = machine.block_at(src), machine.block_at(dst)
    if queue._captured is not None and not all(_on_gpu(each) for each in (source, target)):
        machine.violate("a copy to or from the host was captured")

    def bytes_at(address, block, what):
        if block is None:
            return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))
        return machine.live_bytes(address, size, device if _on_gpu(block) else None, what)

    # CUDA reads pageable memory before it returns, but pinned memory when the stream gets there.
    sent = None if _on_gpu(source) else bytes_at(src, source, "a copy's source").copy()

    def copy():
        values = sent if source is None else bytes_at(src, source, "a copy's source")
        if sent is not None and not np.array_equal(values, sent):
            machine.violate("pinned memory changed before its upload had finished")
        bytes_at(dst, target, "a copy's target")[:] = values

    queue._submit(copy)
    if target is None:  # and it fills pageable memory before it returns
        queue.synchronize()


def _on_gpu(block):
    return block is not None and block.device is not None

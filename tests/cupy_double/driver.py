"""cupy.cuda.driver, modules and kernel launches."""

import ctypes
import math
import re

import numpy as np

from gpuboost.backend import abi
from tests.cupy_double.errors import CUDADriverError, Status
from tests.cupy_double.machine import current
from tests.cupy_double.streams import get_current_stream

EXPORTS = (
    "CUDADriverError", "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES", "funcSetAttribute",
    "occupancyMaxActiveBlocksPerMultiprocessor",
)  # fmt: skip

CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
_SHARED_WITHOUT_ASKING = 48 << 10
_SHARED_LIMIT = 64 << 10  # of sm_75, the least among the supported GPUs
_LAUNCH = np.dtype([("entry", "u8"), ("record", "u8"), ("blocks", "i4"), ("threads", "i4")])


class Module:
    def __init__(self):
        self._device = None

    def load(self, cubin):
        machine = current()
        machine.call("moduleLoad")
        if type(cubin) is not bytes:
            raise TypeError(f"expected bytes, got {type(cubin)}")
        if not (image := re.fullmatch(rb"sm_(\d+)\0", cubin)):
            raise CUDADriverError(Status.InvalidKernelImage)
        built, own = int(image[1]), machine.cards[machine.device].architecture
        if built // 10 != own // 10 or built > own:
            raise CUDADriverError(Status.NoKernelImageForDevice)
        self._device = machine.device

    def get_function(self, name):
        return Function(self, name)


class Function:
    def __init__(self, module, funcname):
        self._machine = current()
        self._machine.require_current(module._device, "the module")
        if funcname not in abi.kernels():
            raise CUDADriverError(Status.SymbolNotFound)
        self.module, self.ptr = module, self._machine.new_handle(self)
        self._kernel, self._shared_limit = abi.kernels()[funcname], _SHARED_WITHOUT_ASKING

    def __call__(self, grid, block, args, shared_mem=0, stream=None):
        machine, kernel = self._machine, self._kernel
        machine.call("launchKernel")
        machine.require_current(self.module._device, kernel.name)
        if type(grid) is not tuple or type(block) is not tuple:
            raise TypeError("grid and block must be tuples")
        if shared_mem > self._shared_limit or math.prod(block) > kernel.threads:
            raise CUDADriverError(Status.InvalidValue)
        if len(grid) != 1 or grid[0] < 1 or len(block) != 1 or block[0] % 32:
            machine.violate(f"{kernel.name} can't run as {grid} blocks of {block} threads")
        if shared_mem < kernel.shared_bytes:
            machine.violate(f"{kernel.name} has too little shared memory")
        record = self._freeze(args)
        stream = stream or get_current_stream()
        stream._submit(lambda: self._run(grid[0], block[0], record), CUDADriverError)

    def _freeze(self, args):
        """A copy of the arguments. CuPy checks nothing, and passes each one's bytes as they are."""
        name, layout = self._kernel.name, self._kernel.arguments.dtype
        if len(args) != len(layout):
            self._machine.violate(f"{name} takes {len(layout)} arguments, but got {len(args)}")
        record = np.zeros(1, layout)
        for member, value in zip(layout.names, args, strict=True):
            if isinstance(value, np.ndarray) and value.size != 1:
                raise TypeError("only a NumPy array of size one can be passed by value")
            given = np.asarray(value)
            if given.dtype != layout[member]:
                self._machine.violate(f"{name}: {member} is {layout[member]}, not {given.dtype}")
            record[member] = given
        return record

    def _run(self, blocks, threads, record):
        machine, kernel = self._machine, self._kernel
        for member, address in _pointers(kernel.arguments, record[0]):
            if address:
                machine.live_bytes(address, 0, self.module._device, f"{kernel.name}: {member}")
        entry = ctypes.cast(machine.library[f"{kernel.name}_entry"], ctypes.c_void_p).value
        launch = np.array([(entry, record.ctypes.data, blocks, threads)], _LAUNCH)
        machine.library.run_launches(launch.ctypes.data, 0, 1, 1, math.inf)
        machine.after_kernel(kernel.name, record[0])


def _pointers(layout, values):
    for member, kind in layout.types.items():
        if kind.endswith("*"):
            yield member, int(values[member])
        elif kind in abi.structs():
            yield from _pointers(abi.structs()[kind], values[member])


def _function(handle):
    function = current().owner(handle)
    current().require_current(function.module._device, function._kernel.name)
    return function


def funcSetAttribute(f, attribute, value):
    if attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES or value > _SHARED_LIMIT:
        raise CUDADriverError(Status.InvalidValue)
    _function(f)._shared_limit = value


def occupancyMaxActiveBlocksPerMultiprocessor(func, blockSize, dynamicSMemSize):
    return int(dynamicSMemSize <= _function(func)._shared_limit)

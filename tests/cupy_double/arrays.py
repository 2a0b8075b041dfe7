"""A minimal cupy.ndarray. Its operations are queued on the current stream, like CuPy's."""

import math
from types import SimpleNamespace

import numpy as np

from tests.cupy_double.machine import POISON, current
from tests.cupy_double.memory import Memory
from tests.cupy_double.runtime import Device
from tests.cupy_double.streams import get_current_stream


class ndarray:
    __array_ufunc__ = __hash__ = None

    def __init__(self, memory, values):
        self._memory, self._values = memory, values
        self.device = Device(memory.device_id)
        self.data = SimpleNamespace(ptr=values.ctypes.data)
        for name in ("dtype", "itemsize", "nbytes", "ndim", "shape", "size", "strides"):
            setattr(self, name, getattr(values, name))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("A GPU array becomes a NumPy array only through .get().")

    def __len__(self):
        return len(self._values)

    def __getitem__(self, index):
        parts = index if isinstance(index, tuple) else (index,)
        if all(isinstance(part, slice) for part in parts):
            return ndarray(self._memory, self._values[index])
        frozen = tuple(part if isinstance(part, slice) else np.array(part) for part in parts)
        return self._computed(lambda values: values[frozen])

    def __setitem__(self, mask, value):
        copyto(self, value, where=mask)

    def __eq__(self, scalar):
        return self._computed(lambda values: _flushed(values) == _flushed(scalar))

    def astype(self, dtype, order="K"):
        widens = np.dtype(dtype).itemsize > self.itemsize
        return self._computed(
            lambda values: (_flushed(values) if widens else values).astype(dtype, order)
        )

    def copy(self, order="C"):
        return self.astype(self.dtype, order)

    def view(self, dtype=None):
        return ndarray(self._memory, self._values.view(dtype))

    def get(self, stream=None, order="C"):
        if order == "F":
            current().violate("CuPy may need cuBLAS for this, which gpuboost doesn't install")
        (stream or get_current_stream()).synchronize()
        return self._values.copy(order)

    def _computed(self, operation):
        current().require_current(self.device.id, "the array")
        with np.errstate(all="ignore"):
            layout = operation(self._values)  # its values may not be ready yet
        result = _new_like(layout)
        _queue(lambda: np.copyto(result._values, operation(self._values)))
        return result


def _flushed(values):
    """CuPy compiles its own kernels to read float32 denormals as zero."""
    if getattr(values, "dtype", None) != np.float32:
        return values
    return np.where(np.abs(values) < np.finfo(np.float32).tiny, np.float32(0), values)


def _queue(work):
    current().call("arrayKernel")
    get_current_stream()._submit(work)


def _new_like(values):
    return empty(values.shape, values.dtype, "F" if values.flags.fnc else "C")


def empty(shape, dtype=float, order="C"):
    memory = Memory(math.prod(shape) * np.dtype(dtype).itemsize)
    raw = current().live_bytes(memory.ptr, memory.size, memory.device_id, "a new array")
    # CuPy's pool hands out blocks that earlier work on the same stream may still write to.
    _queue(lambda: raw.fill(POISON))
    return ndarray(memory, np.ndarray(shape, dtype, raw, order=order))


def asarray(a):
    if isinstance(a, ndarray):
        return a
    values = np.array(a)
    if values.dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {values.dtype}")
    result = _new_like(values)
    _queue(lambda: np.copyto(result._values, values))
    return result


def copyto(dst, src, casting="same_kind", where=None):
    for array in (dst, where):
        current().require_current(array.device.id, "the array")
    _queue(lambda: np.copyto(dst._values, src, casting, where._values))

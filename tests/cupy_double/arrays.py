"""A minimal cupy.ndarray. Its operations are queued on the current stream, like CuPy's."""

import math
import operator
from types import SimpleNamespace

import numpy as np

from gpuboost.custom.formula import ARRAY_FUNCTIONS
from tests.cupy_double.machine import POISON, current
from tests.cupy_double.memory import Memory, MemoryPointer
from tests.cupy_double.runtime import Device
from tests.cupy_double.streams import get_current_stream


class ndarray:
    __array_ufunc__ = __hash__ = None

    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        memory, nbytes = memptr.mem, math.prod(shape) * np.dtype(dtype).itemsize
        raw = current().live_bytes(memptr.ptr, nbytes, memory.device_id, "a new array")
        self._hold(memory, np.ndarray(shape, dtype, raw, strides=strides, order=order))

    def _hold(self, memory, values):
        self._memory, self._values = memory, values
        self.device = Device(memory.device_id)
        self.data = SimpleNamespace(ptr=values.ctypes.data)
        for name in ("dtype", "itemsize", "nbytes", "ndim", "shape", "size", "strides"):
            setattr(self, name, getattr(values, name))

    def _alias(self, values):
        other = ndarray.__new__(ndarray)
        other._hold(self._memory, values)
        return other

    def __array__(self, dtype=None, copy=None):
        raise TypeError("A GPU array becomes a NumPy array only through .get().")

    def __dlpack__(self, **options):
        return self

    def __dlpack_device__(self):
        return 2, self.device.id

    def __len__(self):
        return len(self._values)

    def __getitem__(self, index):
        parts = index if isinstance(index, tuple) else (index,)
        if all(isinstance(part, slice | int) for part in parts):
            return self._alias(self._values[*parts, ...])
        if isinstance(index, ndarray):
            return _computed(operator.getitem, self, index)
        frozen = tuple(part if isinstance(part, slice) else np.array(part) for part in parts)
        return self._computed(lambda values: values[frozen])

    def __setitem__(self, index, value):
        if isinstance(index, slice | tuple):
            return copyto(self[index], value)
        copyto(self, value, where=index)

    def __float__(self):
        return float(self.get())

    @property
    def T(self):
        return self._alias(self._values.T)

    def swapaxes(self, axis1, axis2):
        return self._alias(self._values.swapaxes(axis1, axis2))

    def reshape(self, *shape, order="C"):
        values = self._values.reshape(*shape)
        is_view = values.ctypes.data == self.data.ptr
        return self._alias(values) if is_view else self._computed(lambda each: each.reshape(*shape))

    def sum(self, axis=None):
        return self._computed(lambda values: values.sum(axis))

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
        return self._alias(self._values.view(dtype))

    def get(self, stream=None, order="C"):
        if order == "F":
            current().violate("CuPy may need cuBLAS for this, which gpuboost doesn't install")
        (stream or get_current_stream()).synchronize()
        return self._values.copy(order)

    def _computed(self, operation):
        return _computed(operation, self)


def _plain(operand):
    if isinstance(operand, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if not isinstance(operand, ndarray):
        return operand
    current().require_current(operand.device.id, "the array")
    return operand._values


def _computed(operation, *operands):
    values = [*map(_plain, operands)]

    def compute(alive=operands):  # CuPy's pool reuses a dropped array only later in the stream
        with np.errstate(all="ignore"):
            return np.asarray(operation(*values))

    result = _new_like(compute())  # for the layout; the values may not be ready yet
    _queue(lambda: np.copyto(result._values, compute()))
    return result


def _elementwise(operation, is_reflected=False):
    return lambda *operands: _computed(operation, *operands[:: -1 if is_reflected else 1])


for _name in ("add", "sub", "mul", "truediv", "pow", "neg", "gt", "lt"):
    setattr(ndarray, f"__{_name}__", _elementwise(getattr(operator, _name)))
    setattr(ndarray, f"__r{_name}__", _elementwise(getattr(operator, _name), is_reflected=True))

ELEMENTWISE = {name: _elementwise(getattr(np, name)) for name in ARRAY_FUNCTIONS.values()}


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
    return ndarray(shape, dtype, MemoryPointer(memory, 0), order=order)


def asarray(a):
    if isinstance(a, ndarray):
        return a
    values = np.array(a)
    if values.dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {values.dtype}")
    result = _new_like(values)
    _queue(lambda: np.copyto(result._values, values))
    return result


def from_dlpack(array):
    return array.__dlpack__(stream=get_current_stream().ptr)


def copyto(dst, src, casting="same_kind", where=None):
    values = [_plain(each) for each in (dst, src, True if where is None else where)]
    _queue(lambda alive=(dst, src, where): np.copyto(*values[:2], casting, values[2]))

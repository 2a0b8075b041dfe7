"""What a user's function is given: predictions and a matrix, on the host or on the device."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, arrays
from gpuboost.matrix import DMatrix
from gpuboost.objectives import Objective
from gpuboost.tallies import Targets

Function = Callable[..., Any]
Rows = NDArray[np.integer] | None  # a fold's row numbers; None for all


class on_device:
    """Marks a custom objective or metric as taking the training device's own arrays.

    They are CuPy arrays on a GPU, and NumPy arrays on the CPU. Nothing is copied, so the function
    must not change them, and must copy any predictions that it wants to keep.
    """

    wants_device_arrays = True

    def __init__(self, function: Function) -> None:
        require_callable(function, "on_device's argument")
        functools.update_wrapper(self, function, updated=())
        self._function = function

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._function(*arguments, **keywords)

    def __reduce__(self) -> Any:
        """As a decorator this takes the function's place in its module, where pickle looks."""
        name = getattr(self, "__qualname__", "")
        is_decorator = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_decorator else (on_device, (self._function,))


def require_callable(function: Any, name: str) -> None:
    if not callable(function):
        raise TypeError(f"{name} must be a function, but is {function!r}.")


def wants_device_arrays(function: Function) -> bool:
    return getattr(function, "wants_device_arrays", False) is True


def name_of(function: Function) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))


def current_round(backend: Backend, counters: Buffer) -> int:
    (now,) = backend.download(counters)
    return int(now["first_round"] + now["round"])


def by_row(targets: Targets, buffer: Buffer) -> Any:
    """A view of buffer[output][stride] as [row][output], or as [row] if there is one output."""
    stride, n_rows = targets.stride, targets.data.n_rows
    flat = targets.backend.view(buffer)
    return flat[:n_rows] if buffer.size == stride else flat.reshape(-1, stride)[:, :n_rows].T


class _Shown(DMatrix):
    """Some of a matrix's rows. Given a backend, its getters give that backend's arrays."""

    def __init__(self, matrix: DMatrix, rows: Rows, backend: Backend | None) -> None:
        self._matrix, self._rows, self._device = matrix, rows, backend
        self._info = matrix._info if rows is None else matrix._info.take(rows.astype(np.int64))
        self._uploaded: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        """Features are copied only if they are asked for. Users' own attributes pass through."""
        found = getattr(object.__getattribute__(self, "_matrix"), name)
        if name == "table" and self._rows is not None:
            found = self.table = found.take(self._rows)
        return found

    def num_row(self) -> int:
        return self._info.n_rows

    def get_float_info(self, field: str) -> Any:
        if self._device is None:
            return super().get_float_info(field)
        if field not in self._uploaded:
            values = super().get_float_info(field)
            self._uploaded[field] = self._device.view(self._device.upload(values)).reshape(
                values.shape
            )
        return self._uploaded[field]

    def get_label(self) -> Any:
        return self.get_float_info("label")

    def get_weight(self) -> Any:
        return self.get_float_info("weight")

    def get_base_margin(self) -> Any:
        return self.get_float_info("base_margin")


class _OfAllWorkers(_Shown):
    def __getattr__(self, name: str) -> Any:
        if name == "table":
            raise AttributeError("Across workers, a custom metric gets labels but no features.")
        return super().__getattr__(name)


def of_all_workers(matrix: DMatrix) -> DMatrix:
    """For a metric: the matrix with the labels, weights and groups of every worker's rows."""
    if matrix.shard.is_whole:
        return matrix
    shown = _OfAllWorkers(matrix, None, None)
    shown._info = matrix._info.gathered()
    return shown


def some_rows(matrix: DMatrix, rows: Rows) -> DMatrix:
    """For an objective: a matrix of just these among all workers' rows."""
    return _Shown(of_all_workers(matrix), rows, None)


class Caller:
    """Calls `function(predictions, matrix)` on the margins as they stand, or on their link."""

    def __init__(
        self,
        function: Function,
        matrix: DMatrix,
        rows: Rows,
        targets: Targets,
        linked_by: Objective | None = None,
    ) -> None:
        self._function, self._backend = function, targets.backend
        backend, n_rows = targets.backend, targets.data.n_rows
        self._on_device = wants_device_arrays(function)
        if rows is not None or self._on_device:
            matrix = _Shown(matrix, rows, backend if self._on_device else None)
        self._matrix = matrix
        self._rows = None if rows is None else backend.view(backend.upload(rows))
        if linked_by is None or linked_by.link == "kIdentity":
            self._launches, self._predictions = [], by_row(targets, targets.margins)
        else:
            shape = linked_by.prediction_shape(targets.n_outputs, False)
            out = backend.empty(n_rows * int(np.prod(shape)), "double")
            link = linked_by.link_launch(backend, targets.margins, targets.n_outputs, n_rows, out)
            self._launches, self._predictions = [link], backend.view(out).reshape(n_rows, *shape)

    def __call__(self) -> Any:
        if self._launches:
            self._backend.run(*self._launches)
        with self._backend.lending():
            values = self._predictions if self._rows is None else self._predictions[self._rows]
            if not self._on_device:  # XGBoost's users change this array, and keep it
                values = arrays.host_copy(values)
            return self._function(values, self._matrix)

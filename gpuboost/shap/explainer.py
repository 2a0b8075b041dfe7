"""Runs TreeSHAP on raw rows, a chunk at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.backend import Backend, Buffer, Launch, abi, arrays
from gpuboost.backend.memory import require_room
from gpuboost.data.bins import Binner, Bins
from gpuboost.data.table import Table
from gpuboost.forest import Model
from gpuboost.routes import Routes
from gpuboost.shap.tours import Tours

# The most steps for a block, so that Ctrl-C is quick, and the most results.
_CPU_CHUNK, _GPU_CHUNK = (2**27, 2**21), (2**25, 2**25)
_LEAST_BLOCK_STEPS = 2**15
_ABREAST = 32  # the most rows that run in step; fewer take as much time and memory
_TASKS_PER_BLOCK = 8  # with so many, one more or less matters little


def _padded(n_rows: int) -> int:
    return -(-n_rows // _ABREAST) * _ABREAST


@dataclass(frozen=True)
class _Layout:
    """How the work is shared out, which changes no result, and the sizes of its buffers."""

    kind: str  # as in the kernels' names
    blocks: int
    rows_each: int  # in a chunk
    n_hands: int
    row_size: int  # of the result
    n_cells: int  # for a hand and row
    block_rungs: int

    @property
    def all_cells(self) -> int:
        return self.n_hands * _padded(self.rows_each) * self.n_cells


class Explainer:
    """Threads may share an explainer."""

    def __init__(self, model: Model, routes: Routes) -> None:
        self._n_outputs, self._width, self._routes = model.n_outputs, model.n_features + 1, routes
        self.tours = Tours(model.forest, model.n_outputs)

    def explain(self, backend: Backend, table: Table, pairs: bool) -> Any:
        """[row][output][feature], or [feature][feature], on the table's device.

        There is one more feature than the model has, whose values are 0.
        """
        shape = (table.n_rows, self._n_outputs, *[self._width] * (1 + pairs))
        layout = self._lay_out(backend, table.n_rows, math.prod(shape[1:]), pairs)
        in_place, out_size = backend.device == table.device, layout.rows_each * layout.row_size
        if not in_place or table.device == "cpu":
            working = out_size + layout.all_cells if backend.device == "cpu" else 0
            require_room(shape, working, "The interaction values" if pairs else "The SHAP values")
        result = arrays.empty_beside(table.array, shape) if in_place else np.empty(shape)
        bins = Bins.allocate(backend, self._routes.columns, layout.rows_each)
        binner, out = Binner(backend, bins, table), backend.zeros(out_size, "double")
        launches = self._prepare(backend, layout, bins, out)
        for first, chunk in binner.chunks(layout.rows_each):
            n = len(chunk)
            backend.run(*binner.launches(chunk, 0), *launches(n))
            backend.copy_out(out[: n * layout.row_size], result[first : first + n])
        return result if in_place else arrays.beside(table.array, result)

    def _prepare(
        self, backend: Backend, layout: _Layout, bins: Bins, out: Buffer
    ) -> Callable[[int], Iterator[Launch]]:
        """The launches that fill `out` for some rows of the bins."""
        rungs = backend.empty(layout.blocks * layout.block_rungs, "double")
        forest, tours = self._routes.upload(backend), self.tours.upload(backend, rungs)
        source = {"bins": bins.struct(), "forest": forest, "tours": tours}
        used = backend.upload(self.tours.used)
        target = {"used": used, "n_used": used.size, "width": self._width, "out": out}
        cells = {
            "cells": backend.empty(layout.all_cells, "i64"),
            "n_cells": layout.n_cells,
            "units": backend.upload(self.tours.units),
            "n_outputs": self._n_outputs,
            "n_hands": layout.n_hands,
        }

        def launches(n_rows: int) -> Iterator[Launch]:
            kind, sums, size = layout.kind, cells | {"n_rows": n_rows}, n_rows * layout.row_size
            yield backend.launch(f"sum_{kind}", layout.blocks, sums=sums, **source)
            yield backend.launch_on_rows(f"collect_{kind}", size, sums=sums, **target)

        return launches

    def _lay_out(self, backend: Backend, n_rows: int, row_size: int, pairs: bool) -> _Layout:
        """A task is a tile of rows and a hand of trees. With few tiles, hands fill the device."""
        tours, constants, on_cpu = self.tours, abi.constants(), backend.device == "cpu"
        kind, n_cells, rung = "shap_values", len(tours.used), constants["kRungSize"]
        if pairs:
            kind, n_cells = "shap_interactions", n_cells * (n_cells + 1) // 2
            rung = constants["kPairRungSize"]
        room, tile = backend.pool_bytes // 8, constants["kShapTile"]
        rungs = tile * tours.n_levels * rung
        worthwhile = max(n_rows, _ABREAST) * tours.steps_per_row // _LEAST_BLOCK_STEPS
        resident = backend.resident_blocks(abi.kernels()[f"sum_{kind}"])
        blocks = max(1, min(resident, room // rungs, worthwhile))

        steps, cells = _CPU_CHUNK if on_cpu else _GPU_CHUNK
        widest = max(row_size, len(self._routes.columns))
        rows = min(max(tile, blocks * steps // tours.steps_per_row), cells // widest)
        rows = max(1, min(rows // tile * tile or rows, n_rows))

        tasks = -(-rows // tile) * self._n_outputs
        even = min(blocks // math.gcd(blocks, tasks), -(-_TASKS_PER_BLOCK * blocks // tasks))
        most = min(len(tours.trees) // self._n_outputs, room // (_padded(rows) * row_size))
        n_hands = self._n_outputs * max(1, min(even, most))
        return _Layout(kind, blocks, rows, n_hands, row_size, n_cells, rungs)

"""Runs TreeSHAP on raw rows, a chunk at a time."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, abi, arrays
from gpuboost.backend.memory import require_room
from gpuboost.data.bins import Binner, Bins
from gpuboost.data.labels import padded
from gpuboost.data.table import Table
from gpuboost.forest import Model
from gpuboost.routes import Routes
from gpuboost.shap.quadrature import gauss_legendre
from gpuboost.shap.tours import Tours

_CPU_CHUNK_STEPS, _GPU_CHUNK_STEPS = 2**27, 2**25  # for each block; keeps a launch short for Ctrl-C
_STEPS_PER_BLOCK = 2**15


class Explainer:
    """Threads may share an explainer."""

    def __init__(self, model: Model, routes: Routes) -> None:
        self._n_outputs, self._width, self._routes = model.n_outputs, model.n_features + 1, routes
        self._tours = tours = Tours.of(model.forest)
        self._n_levels = 1 + int(tours.junctions["level"].max(initial=0))
        self._unit = _unit_of(model, self._n_levels)
        n_points = -(-tours.n_features // (2 * abi.constants()["kPoints"]))
        self._trees = np.zeros(len(model.forest), abi.dtype("Tour"))
        self._trees["end"] = 2 * np.cumsum(tours.n_splits)
        self._trees["begin"] = self._trees["end"] - 2 * tours.n_splits
        self._trees["n_points"] = n_points
        self._points, self._trees["first_points"] = _points_of(n_points, self._unit)
        self.means = tours.means.reshape(-1, model.n_outputs).cumsum(axis=0)[-1:].sum(axis=0)
        self.steps_per_row = 1 + 2 * int(n_points @ tours.n_splits)

    def explain(self, backend: Backend, table: Table, pairs: bool) -> Any:
        """[row][output][feature], or [feature][feature], on the table's device.

        There is one more feature than the model has, whose values are 0.
        """
        shape = (table.n_rows, self._n_outputs, *[self._width] * (1 + pairs))
        if "cpu" in (table.device, backend.device):
            require_room(shape, "The interaction values" if pairs else "The SHAP values")
        in_place = backend.device == table.device
        result = arrays.empty_beside(table.array, shape) if in_place else np.empty(shape)
        tours, kind = self._tours, "interactions" if pairs else "values"
        n_used, row_size = len(tours.used), math.prod(shape[1:])
        n_cells = n_used * (n_used + 1) // 2 if pairs else n_used
        rung_size = abi.constants()["kPairRungSize" if pairs else "kRungSize"]
        block_rungs = abi.constants()["kShapTile"] * self._n_levels * rung_size
        blocks, rows_each, n_parts = self._divide(backend, kind, table, row_size, block_rungs)

        bins = Bins.allocate(backend, self._routes.columns, rows_each)
        binner, out = Binner(backend, bins, table), backend.zeros(rows_each * row_size, "double")
        cells = backend.empty(n_parts * self._n_outputs * padded(rows_each) * n_cells, "i64")
        to_add = {
            "bins": bins.struct(),
            "forest": self._routes.upload(backend),
            "junctions": backend.upload(tours.junctions),
            "tours": backend.upload(self._trees),
            "n_trees": len(self._trees),
            "steps": backend.upload(tours.steps),
            "points": backend.upload(self._points),
            "rungs": backend.empty(blocks * block_rungs, "double"),
            "n_levels": self._n_levels,
        }
        to_collect = {"used": backend.upload(tours.used), "n_used": n_used, "out": out}
        to_collect |= {"unit": self._unit, "width": self._width}
        for first, chunk in table.chunks(rows_each):
            n = len(chunk)
            sums = {"cells": cells, "n_cells": n_cells, "n_rows": n}
            sums |= {"n_outputs": self._n_outputs, "n_parts": n_parts}
            backend.clear(cells)
            backend.run(
                *binner.launches(chunk, 0),
                backend.launch(f"add_shap_{kind}", blocks, sums=sums, **to_add),
                backend.launch_on_rows(
                    f"collect_shap_{kind}", n * row_size, sums=sums, **to_collect
                ),
            )
            backend.copy_out(out[: n * row_size], result[first : first + n])
        return result if in_place else arrays.beside(table.array, result)

    def _divide(
        self, backend: Backend, kind: str, table: Table, row_size: int, block_rungs: int
    ) -> tuple[int, int, int]:
        """How many blocks, rows in a chunk, and parts of each output's trees. Any would do."""
        room, tile = backend.pool_bytes // 8, abi.constants()["kShapTile"]
        blocks = backend.resident_blocks(abi.kernels()[f"add_shap_{kind}"])
        work = max(tile // 8, table.n_rows) * self.steps_per_row
        blocks = max(1, min(blocks, room // block_rungs, work // _STEPS_PER_BLOCK))
        steps = _CPU_CHUNK_STEPS if backend.device == "cpu" else _GPU_CHUNK_STEPS
        rows = max(tile, blocks * steps // self.steps_per_row // tile * tile)
        widest = max(row_size, len(self._routes.columns))
        rows = max(1, min(rows, table.n_rows, room // 8 // widest))
        tasks = -(-rows // tile) * self._n_outputs
        even = blocks // math.gcd(blocks, tasks) if tasks < 8 * blocks else 1
        most = min(len(self._trees) // self._n_outputs, room // (padded(rows) * row_size))
        return blocks, rows, max(1, min(even, most))


def _unit_of(model: Model, n_levels: int) -> float:
    """The power of two that sums count in. A term stays below 2^51 of it, and a sum below 2^63.

    At each point the chances of the leaves add up to 1, so no term exceeds a few leaves' worth.
    """
    nodes = model.forest.nodes
    largest = np.abs(nodes["value"][nodes["feature"] < 0]).max(initial=0)
    bits = min(47, 57 - (len(model.forest) // model.n_outputs * n_levels).bit_length())
    return math.ldexp(1, max(-1000, math.frexp(largest)[1] - bits))


def _points_of(counts: NDArray[np.intp], unit: float) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """For trees that need these numbers of tours, the rows of points, and each tree's first."""
    size = abi.constants()["kPoints"]
    distinct, places = np.unique(counts, return_inverse=True)
    rows = [
        [t, t, np.zeros(size), np.ones(size), weights / unit]
        for count in distinct[distinct > 0].tolist()
        for t, weights in np.reshape(gauss_legendre(count * size), (2, count, size)).swapaxes(0, 1)
    ]
    return np.array(rows, np.float64).ravel(), (np.cumsum(distinct) - distinct)[places]

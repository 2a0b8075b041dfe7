"""Runs a model on raw rows."""

from typing import Any

import numpy as np

from gpuboost.backend import Backend, Buffer, Launch, abi, arrays
from gpuboost.data.labels import padded
from gpuboost.data.table import CHUNK_CELLS, Table
from gpuboost.forest import Model
from gpuboost.objectives import find_objective
from gpuboost.params import DEPTH_LIMIT

_CPU_CHUNK_STEPS = 2**28  # keeps one launch short enough for Ctrl-C
_STEPS_PER_BLOCK = 2**15


def start_margins(backend: Backend, margins: Buffer, base: Buffer) -> Launch:
    return backend.launch_on_rows(
        "start_margins",
        margins.size,
        margins=margins,
        stride=margins.size // base.size,
        n_outputs=base.size,
        base=base,
    )


class Predictor:
    """A model, rearranged once for the prediction kernels. Threads may share it."""

    def __init__(self, model: Model) -> None:
        self._model, forest = model, model.forest
        nodes, leaf = forest.nodes, forest.nodes["feature"] < 0
        steps = np.empty(len(nodes), abi.dtype("Step"))
        left = nodes["left"] + np.repeat(forest.roots, forest.sizes)
        # No value reaches NaN, and missing values go left, so every row stays at its leaf.
        steps["threshold"] = np.where(leaf, np.nan, nodes["threshold"])
        steps["left"] = np.where(leaf, np.arange(len(nodes)), left)
        steps["feature"] = np.where(leaf, 1, 2 * nodes["feature"] + nodes["missing_left"])
        depths = forest.depths(DEPTH_LIMIT)
        self.steps_per_row = 1 + int(depths.sum()) + len(forest)
        self._arrays = {
            "roots": forest.roots.astype(np.int32),
            "depths": depths,
            "steps": steps,
            "leaf_values": nodes["value"].copy(),
        }

    def predict(self, backend: Backend, table: Table, output_margin: bool) -> Any:
        """Float64 predictions, on the table's device."""
        model = self._model
        objective = find_objective(model.params["objective"])
        link = "kIdentity" if output_margin else objective.link
        is_matrix = objective.is_multiclass and link != "kLikeliestClass"
        width = model.n_outputs if is_matrix else 1
        shape = (table.n_rows, width) if is_matrix else (table.n_rows,)
        in_place = backend.device == table.device
        result = arrays.empty_beside(table.array, shape) if in_place else np.empty(shape)

        rows_each = self._chunk_rows(backend, table)
        stride = padded(rows_each)
        margins = backend.empty(model.n_outputs * stride, "double")
        out = backend.empty(rows_each * width, "double")
        shared = {"margins": margins, "stride": stride, "n_outputs": model.n_outputs}
        forest = {name: backend.upload(array) for name, array in self._arrays.items()}
        start = start_margins(backend, margins, backend.upload(model.base_margins))
        for first, chunk in table.chunks(rows_each):
            n_rows = len(chunk)
            walk = backend.launch(
                "add_forest",
                min(-(-n_rows // 64), n_rows * self.steps_per_row // _STEPS_PER_BLOCK),
                table=backend.stage(chunk),
                n_trees=len(model.forest),
                **shared,
                **forest,
            )
            finish = backend.launch_on_rows(
                "apply_link", stride, n_rows=n_rows, link=abi.constants()[link], out=out, **shared
            )
            backend.run(start, walk, finish)
            backend.copy_out(out[: n_rows * width], result[first : first + n_rows])
        return result if in_place else arrays.beside(table.array, result)

    def _chunk_rows(self, backend: Backend, table: Table) -> int:
        rows = CHUNK_CELLS // max(table.n_features, self._model.n_outputs)
        if backend.device == "cpu":
            rows = min(rows, _CPU_CHUNK_STEPS // self.steps_per_row)
        else:
            rows *= 8  # a GPU needs more rows to fill it
        return max(1, min(table.n_rows, max(64, rows)))

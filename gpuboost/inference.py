"""Runs a model on raw rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, Launch, abi, arrays
from gpuboost.data.bins import Binner, Bins, bin_with
from gpuboost.data.columns import Columns
from gpuboost.data.table import CHUNK_CELLS, LEAST_CHUNK_ROWS, Table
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


def _columns_of(
    features: NDArray[np.int32], thresholds: NDArray[np.float64]
) -> tuple[Columns, NDArray[np.integer], NDArray[np.integer]]:
    """Columns whose edges are these splits' thresholds, and each split's column and edge."""
    order = features.argsort()
    used, starts = np.unique(features[order], return_index=True)
    edges, ranks = {}, np.empty(len(features), np.int64)
    for feature, splits in zip(used.tolist(), np.split(order, starts)[1:], strict=True):
        own = np.unique(np.append(-np.inf, thresholds[splits]))
        edges[feature], ranks[splits] = own[1:], own.searchsorted(thresholds[splits])
    columns = Columns(edges or {0: np.empty(0)})
    return columns, *columns.locate(features, ranks)


class Predictor:
    """Bins rows by a model's own thresholds, and walks them as training does.

    Threads may share a predictor.
    """

    def __init__(self, model: Model) -> None:
        self._model, forest = model, model.forest
        is_split = forest.nodes["feature"] >= 0
        splits = forest.nodes[is_split]
        self._columns, column, edge = _columns_of(splits["feature"], splits["threshold"])

        routes = np.zeros(len(is_split), abi.dtype("Route"))
        routes["left"], routes["limit"] = np.arange(len(routes)), 255  # a leaf leads to itself
        shift = 1 - splits["missing_left"]
        left = splits["left"] + np.repeat(forest.roots, forest.sizes)[is_split]
        of_splits = {"column": column, "left": left, "shift": shift, "limit": edge - shift}
        for name, values in of_splits.items():
            routes[name][is_split] = values

        roots = np.empty(len(forest), abi.dtype("Root"))
        roots["node"], roots["depth"] = forest.roots, forest.depths(DEPTH_LIMIT)
        self._arrays = {"roots": roots, "routes": routes, "values": forest.nodes["value"].copy()}
        self.steps_per_row = len(self._columns) + int(roots["depth"].sum()) + len(forest)

    def predict(
        self, backend: Backend, table: Table, output_margin: bool, base_margin: Any = None
    ) -> Any:
        """Float64 predictions, on the table's device. `base_margin` replaces the model's base."""
        model = self._model
        base_margin = self._check_base_margin(base_margin, table.n_rows)
        objective = find_objective(model.params["objective"])
        link = "kIdentity" if output_margin else objective.link
        is_matrix = objective.is_multiclass and link != "kLikeliestClass"
        width = model.n_outputs if is_matrix else 1
        shape = (table.n_rows, width) if is_matrix else (table.n_rows,)
        in_place = backend.device == table.device
        result = arrays.empty_beside(table.array, shape) if in_place else np.empty(shape)

        rows_each = self._chunk_rows(backend, table, model.n_outputs)
        bins = Bins.allocate(backend, self._columns, rows_each)
        binner, stride = Binner(backend, bins), bins.stride
        margins = backend.empty(model.n_outputs * stride, "double")
        out = backend.empty(rows_each * width, "double")
        forest = self._upload(backend)
        start = [start_margins(backend, margins, backend.upload(model.base_margins))]
        for first, chunk in table.chunks(rows_each):
            n_rows = len(chunk)
            if base_margin is not None:
                start, given = [], np.zeros((model.n_outputs, stride))
                given[:, :n_rows] = base_margin[first : first + n_rows].T
                backend.copy_in(margins, given)
            walk = self._add_trees(backend, bins, n_rows, margins, forest)
            finish = backend.launch_on_rows(
                "apply_link",
                stride,
                stride=stride,
                n_rows=n_rows,
                link=abi.constants()[link],
                out=out,
                margins=margins,
                n_outputs=model.n_outputs,
            )
            backend.run(binner.launch(chunk, 0), *start, walk, finish)
            backend.copy_out(out[: n_rows * width], result[first : first + n_rows])
        return result if in_place else arrays.beside(table.array, result)

    def add_to_margins(
        self, backend: Backend, table: Table, margins: Buffer, training_bins: Bins | None = None
    ) -> None:
        """Adds the trees in order to margins[output][stride], just as training did."""
        bins, forest = bin_with(backend, table, self._columns), self._upload(backend)
        roots, model = forest["roots"], self._model
        round_steps = table.n_rows * self.steps_per_row // max(1, model.n_rounds)
        trees_each = model.trees_per_round * max(1, _CPU_CHUNK_STEPS // max(1, round_steps))
        for first in range(0, roots.size, trees_each):
            some = forest | {"roots": roots[first : first + trees_each]}
            backend.run(self._add_trees(backend, bins, table.n_rows, margins, some))

    def _check_base_margin(self, base_margin: Any, n_rows: int) -> NDArray[Any] | None:
        if base_margin is None:
            if self._model.needs_base_margin:
                raise ValueError(
                    "This model was trained with base_margin, so predicting needs one too. "
                    "Pass base_margin, or zeros to leave it out on purpose."
                )
            return None
        given, n_outputs = arrays.to_host(base_margin), self._model.n_outputs
        if given.shape[:1] != (n_rows,) or given.size != n_rows * n_outputs:
            raise ValueError(
                f"base_margin must have {n_outputs} value(s) for each of the {n_rows:,} rows, "
                f"but its shape is {given.shape}."
            )
        return given.reshape(n_rows, n_outputs)

    def _upload(self, backend: Backend) -> dict[str, Buffer]:
        return {name: backend.upload(array) for name, array in self._arrays.items()}

    def _add_trees(
        self, backend: Backend, bins: Bins, n_rows: int, margins: Buffer, forest: dict[str, Buffer]
    ) -> Launch:
        return backend.launch(
            "add_trees",
            min(
                margins.size // abi.constants()["kRowBlock"],
                n_rows * self.steps_per_row // _STEPS_PER_BLOCK,
            ),
            bins=bins.struct() | {"n_rows": n_rows},
            margins=margins,
            n_outputs=self._model.n_outputs,
            n_trees=forest["roots"].size,
            **forest,
        )

    def _chunk_rows(self, backend: Backend, table: Table, width: int) -> int:
        rows = CHUNK_CELLS // max(table.n_features, len(self._columns), width)
        if backend.device == "cpu":
            rows = min(rows, _CPU_CHUNK_STEPS // self.steps_per_row)
        else:
            rows *= 8  # a GPU needs more rows to fill it
        return max(1, min(table.n_rows, max(LEAST_CHUNK_ROWS, rows)))

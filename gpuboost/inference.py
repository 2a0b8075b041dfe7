"""Runs a model on raw rows."""

import math
import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, Launch, abi, arrays
from gpuboost.backend.cpu import CpuBackend
from gpuboost.data.bins import Binner, Bins, on_some_rows, row_cells
from gpuboost.data.labels import require
from gpuboost.data.table import CHUNK_CELLS, LEAST_CHUNK_ROWS, Table
from gpuboost.forest import Model
from gpuboost.objectives import find_objective
from gpuboost.routes import Routes
from gpuboost.shap.explainer import Explainer
from gpuboost.tallies import start_margins

_CPU_CHUNK_STEPS = 2**28  # keeps one launch short enough for Ctrl-C
_STEPS_PER_BLOCK = 2**15
_ONE_ROW_FEATURES = 2**18  # a sparse row with more takes longer to fill in than to set up for


class Predictor:
    """Bins rows by a model's own thresholds and categories, and walks them as training does.

    Threads may share a predictor.
    """

    def __init__(self, model: Model) -> None:
        self._model, forest = model, model.forest
        self._objective = find_objective(model.params["objective"])
        self._for_one_row = threading.local()
        self._routes = Routes(forest)
        self._columns = self._routes.columns
        self._roots = np.empty(len(forest), abi.dtype("Root"))
        self._roots["node"], self._roots["depth"] = forest.roots, forest.depths()
        self.steps_per_row = len(self._columns) + int(self._roots["depth"].sum()) + len(forest)

    def predict(
        self, backend: Backend, table: Table, output_margin: bool, base_margin: Any = None
    ) -> Any:
        """Float64 predictions, on the table's device. `base_margin` replaces the model's base."""
        base_margin = self._check_base_margin(base_margin, table.n_rows)
        n_outputs, shape = self._model.n_outputs, self._shape(table.n_rows, output_margin)
        in_place = backend.device == table.device
        result = arrays.empty_beside(table.array, shape) if in_place else np.empty(shape)
        chunks, margins, out, launches = self._prepare(backend, table, output_margin)
        for first, chunk in chunks:
            rows = slice(first, first + len(chunk))
            if base_margin is not None:
                given = np.zeros((n_outputs, margins.size // n_outputs))
                given[:, : len(chunk)] = base_margin[rows].T
                backend.copy_in(margins, given.ravel())
            backend.run(*launches(chunk, base_margin is None))
            backend.copy_out(out[: len(chunk) * math.prod(shape[1:])], result[rows])
        return result if in_place else arrays.beside(table.array, result)

    def suits_one_row(self, table: Table) -> bool:
        """Whether `predict_one` can take this table. Categories need lookups for each."""
        needs_more = table.levels or self._columns.encodings or self._model.needs_base_margin
        is_vast = table.is_sparse and table.n_features > _ONE_ROW_FEATURES
        return table.n_rows == 1 and table.device == "cpu" and not (needs_more or is_vast)

    def predict_one(self, table: Table, output_margin: bool) -> Any:
        """On the CPU. Setting up takes longer than the row, so each thread keeps its launches."""
        kept, key = vars(self._for_one_row), "margin" if output_margin else "value"
        if key not in kept:
            own, row = CpuBackend(1), np.empty((1, table.n_features))
            _, _, out, launches = self._prepare(own, Table(row), output_margin)
            result = own.view(out).reshape(self._shape(1, output_margin))
            kept[key] = row, own.record(launches(row, True)), result
        row, replay, result = kept[key]
        ((_, row[:]),) = table.chunks(1)
        replay(1)
        return result.copy()

    def _shape(self, n_rows: int, output_margin: bool) -> tuple[int, ...]:
        return n_rows, *self._objective.prediction_shape(self._model.n_outputs, output_margin)

    def _prepare(
        self, backend: Backend, table: Table, output_margin: bool
    ) -> tuple[Iterator[tuple[int, Any]], Buffer, Buffer, Callable[[Any, bool], list[Launch]]]:
        """The table's chunks, room for their margins and results, and the launches for a chunk."""
        n_outputs = self._model.n_outputs
        bins = self._chunk_bins(backend, table, n_outputs)
        binner, trees = Binner(backend, bins, table), self._upload(backend)
        margins = backend.empty(n_outputs * bins.stride, "double")
        out = backend.empty(math.prod(self._shape(bins.n_rows, output_margin)), "double")
        start = start_margins(backend, margins, backend.upload(self._model.base_margins))

        def launches(chunk: Any, from_base: bool) -> list[Launch]:
            n = len(chunk)
            return [
                *binner.launches(chunk, 0),
                *([start] if from_base else []),
                self._walk(backend, bins, n, margins=margins, n_outputs=n_outputs, **trees),
                self._objective.link_launch(backend, margins, n_outputs, n, out, output_margin),
            ]

        return binner.chunks(bins.n_rows), margins, out, launches

    def leaves(self, backend: Backend, table: Table) -> Any:
        """[row][tree] the number of the node that each row reaches. On the table's device."""
        n_trees = len(self._roots)
        result = np.empty((table.n_rows, n_trees), np.int32)
        bins = self._chunk_bins(backend, table, n_trees)
        binner, trees = Binner(backend, bins, table), self._upload(backend)
        out = backend.empty(bins.n_rows * n_trees, "int")
        for first, chunk in binner.chunks(bins.n_rows) if n_trees else ():
            walk = self._walk(backend, bins, len(chunk), "find_leaves", leaves=out, **trees)
            backend.run(*binner.launches(chunk, 0), walk)
            part = result[first : first + len(chunk)]
            backend.copy_out(out[: len(chunk) * n_trees], part)
            if (numbers := self._model.forest.numbers) is not None:
                part[:] = numbers[part + self._roots["node"]]
        return arrays.beside(table.array, result)

    def leaves_as_in_xgboost(self, backend: Backend, table: Table, strict_shape: bool) -> Any:
        """In its order of trees. The strict shape is [row][round][output][parallel tree]."""
        model, leaves = self._model, self.leaves(backend, table)
        parallel = model.trees_per_round // model.n_outputs
        with arrays.near(leaves):
            leaves = leaves.reshape(table.n_rows, model.n_rounds, parallel, model.n_outputs)
            if strict_shape:
                return leaves.swapaxes(2, 3)
            leaves = leaves.swapaxes(2, 3).reshape(table.n_rows, len(model.forest))
            return leaves.reshape(-1) if len(model.forest) == 1 else leaves

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self._model, self._routes)

    def contributions(
        self, backend: Backend, table: Table, pairs: bool, base_margin: Any = None
    ) -> Any:
        """SHAP values, or with `pairs` interaction values. The last of each is the base value."""
        base = self._check_base_margin(base_margin, table.n_rows)
        base = self.explainer.tours.means + (self._model.base_margins if base is None else base)
        result = self.explainer.explain(backend, table, pairs)
        with arrays.near(result):
            (result[:, :, -1] if pairs else result)[:, :, -1] = arrays.beside(result, base)
        return result

    def add_to_margins(
        self, backend: Backend, table: Table, margins: Buffer, training_bins: Bins | None = None
    ) -> None:
        """Adds the trees in order to margins[output][stride], just as training did.

        If the trees grew on `training_bins`, its rows keep their out-of-fold statistics.
        """
        n_outputs = self._model.n_outputs
        bins, trees = self._chunk_bins(backend, table, n_outputs), self._upload(backend)
        window = backend.zeros(n_outputs * bins.stride, "double")
        trees |= {"margins": window, "n_outputs": n_outputs}
        for start, part in table.parts():
            with backend.scratch():
                binner = Binner(backend, bins, part)
                for first, chunk in binner.chunks(bins.n_rows):
                    rows = range(start + first, start + first + len(chunk))
                    walk = self._walk(backend, bins, len(rows), **trees)
                    backend.run(
                        *binner.launches(chunk, 0),
                        *(bins.take_codes(backend, training_bins, rows) if training_bins else ()),
                        *on_some_rows(backend, margins, window, n_outputs, rows, walk),
                    )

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
        require(given == given, given, "base_margin", "Every row needs a base margin")
        return given.reshape(n_rows, n_outputs)

    def _upload(self, backend: Backend) -> dict[str, Any]:
        return {"roots": backend.upload(self._roots), "forest": self._routes.upload(backend)}

    def _walk(
        self,
        backend: Backend,
        bins: Bins,
        n_rows: int,
        kernel: str = "add_forest",
        **arguments: Any,
    ) -> Launch:
        blocks = arguments.get("n_outputs", 1) * bins.stride // abi.constants()["kRowBlock"]
        return backend.launch(
            kernel,
            min(blocks, n_rows * self.steps_per_row // _STEPS_PER_BLOCK),
            bins=bins.struct() | {"n_rows": n_rows},
            n_trees=arguments["roots"].size,
            **arguments,
        )

    def _chunk_bins(self, backend: Backend, table: Table, width: int) -> Bins:
        """Room for as many rows as to work on at once, if each has `width` results."""
        rows = CHUNK_CELLS // max(row_cells(table, self._columns), len(self._columns), width)
        if backend.device == "cpu":
            rows = min(rows, _CPU_CHUNK_STEPS // self.steps_per_row)
        else:
            rows *= 8  # a GPU needs more rows to fill it
        rows = max(1, min(table.n_rows, max(LEAST_CHUNK_ROWS, rows)))
        return Bins.allocate(backend, self._columns, rows)

"""Prediction on a cluster: the ordinary kind, a partition at a time."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import dask.array
import numpy as np
from distributed import Client, Future

from gpuboost import params as parameters
from gpuboost.backend import arrays
from gpuboost.booster import Booster
from gpuboost.dask import partitions
from gpuboost.dask.fitting import describe_workers
from gpuboost.dask.matrix import DaskDMatrix
from gpuboost.data.table import Table, read_like


def predict(
    client: Client | None,
    model: Booster | dict[str, Any] | Future,
    data: Any,
    *,
    missing: float | None = None,
    base_margin: Any = None,
    **options: Any,
) -> Any:
    """As `Booster.predict`, whose options it takes. The result is a Dask collection.

    Args:
        model: A Booster, a future of one, or what `train` returned.
        data: A DaskDMatrix, or a Dask array or data frame. A frame gives a series or a frame with
            its index, unless the result has more than two axes. The rest give an array.
        missing: By default the matrix's, or else the training data's.
    """
    model = model.result() if isinstance(model, Future) else model
    booster = model.get("booster") if isinstance(model, dict) else model
    if not isinstance(booster, Booster):
        raise TypeError(f"model must be a Booster or what train returned, but is {type(model)}.")
    names = types = None
    if isinstance(data, DaskDMatrix):
        names, types = data.feature_names, data.feature_types
        missing = data.missing if missing is None else missing
    missing = booster.model.missing if missing is None else missing

    def placed(settings: dict[str, Any]) -> Predict:
        return _Predictor(booster.copy(), settings, missing, names, types, options)

    return by_partition(client, placed, booster, data, base_margin)


def inplace_predict(
    client: Client | None,
    model: Booster | dict[str, Any] | Future,
    data: Any,
    *,
    predict_type: str = "value",
    **options: Any,
) -> Any:
    """As `predict`, which copies nothing either. `predict_type` is "value" or "margin"."""
    if predict_type not in ("value", "margin"):
        raise ValueError(f'predict_type must be "value" or "margin", but is {predict_type!r}.')
    return predict(client, model, data, output_margin=predict_type == "margin", **options)


Predict = Callable[..., Any]  # takes a partition, and `base_margin`


@dataclass(frozen=True)
class _Predictor:
    booster: Booster
    settings: dict[str, Any]  # which a Booster's pickle leaves out
    missing: float | None
    names: list[str] | None
    types: list[str] | None
    options: dict[str, Any]

    def __call__(self, part: Any, base_margin: Any) -> Any:
        self.booster.set_param(self.settings)
        if self.names or self.types:
            part = Table(part, self.missing, self.names, self.types)
        schema = self.booster._schema(self.options.get("validate_features", True))
        table = read_like(part, self.missing, schema)
        return self.booster.predict(table, base_margin=base_margin, **self.options)


def by_partition(
    client: Client | None,
    placed: Callable[[dict[str, Any]], Predict],
    booster: Booster,
    data: Any,
    base_margin: Any,
) -> Any:
    """`placed` gives the function that predicts, for a `device` and `n_jobs`."""
    client = partitions.find_client(client)
    matrix = data if isinstance(data, DaskDMatrix) else None
    X = partitions.by_rows(data) if matrix is None else matrix.data
    is_frame = partitions.is_frame(X)
    if base_margin is not None:  # to cut it like X takes the lengths of X's partitions
        matrix = DaskDMatrix(client, X, base_margin=base_margin)

    # A trial with no rows refuses bad arguments and columns at once, and shows the result's form.
    no_rows, no_margins = X._meta if is_frame else np.empty((0, X.shape[1])), None
    if matrix and "base_margin" in matrix.fields:
        no_margins = np.empty((0, booster.model.n_outputs))
    blank = placed({"device": "cpu"})(no_rows, base_margin=no_margins)
    by_frames = is_frame and matrix is not data and blank.ndim <= 2
    meta = _framed(blank, no_rows) if by_frames else arrays.beside(X._meta, blank)

    chosen = parameters.with_defaults(booster._settings)
    n_jobs = chosen["n_jobs"] if chosen["n_jobs"] > 0 else _spare_threads(client, X.npartitions)
    task = _Task(placed({"device": chosen["device"], "n_jobs": n_jobs}), meta)
    shared = client.scatter(task, hash=False)
    if matrix or (is_frame and not by_frames):
        return _on_futures(matrix or DaskDMatrix(client, X), shared, meta)
    if is_frame:
        return X.map_partitions(_predict, shared, meta=meta, enforce_metadata=False)
    axes = {"drop_axis": [1]} if blank.ndim == 1 else {"new_axis": range(2, blank.ndim)}
    return X.map_blocks(_predict, shared, chunks=(X.chunks[0], *blank.shape[1:]), meta=meta, **axes)


def _spare_threads(client: Client, n_partitions: int) -> int:
    """Each task has one thread, unless there are too few partitions to keep the workers busy."""
    threads = [each["nthreads"] for each in describe_workers(client).values()] or [1]
    return int(max(1, min(sum(threads) // n_partitions, *threads)))


def _on_futures(matrix: DaskDMatrix, task: Future, meta: Any) -> Any:
    submit = partial(matrix.client.submit, pure=False)
    margins, results = matrix.fields.get("base_margin"), []
    for part, (start, stop) in zip(matrix.X.parts, pairwise(matrix.X.starts), strict=True):
        pieces = margins.pieces(submit, start, stop) if margins and start < stop else None
        results.append(submit(_predict, part, task, pieces))
    if hasattr(meta, "iloc"):
        from dask import dataframe

        return dataframe.from_delayed(results, meta, verify_meta=False)
    shapes = [(stop - start, *meta.shape[1:]) for start, stop in pairwise(matrix.X.starts)]
    return dask.array.concatenate(
        list(map(partial(dask.array.from_delayed, meta=meta), results, shapes))
    )


class _Task:
    """Opaque to Dask, which would take a tuple or a dataclass apart."""

    def __init__(self, predict: Predict, meta: Any) -> None:
        self.predict, self.meta = predict, meta


def _predict(part: Any, task: _Task, margins: list[Any] | None = None) -> Any:
    if not part.shape[0]:
        return task.meta
    result = task.predict(part, base_margin=margins and partitions.joined(margins))
    return _framed(result, part) if hasattr(task.meta, "iloc") else result


def _framed(values: Any, like: Any) -> Any:
    library = sys.modules[type(like).__module__.partition(".")[0]]  # pandas or cuDF
    return (library.Series if values.ndim == 1 else library.DataFrame)(values, index=like.index)

"""A table's rows as a saved model takes them, for `predict` and `explain`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuboost.cli import options, reading
from gpuboost.cli.output import listing
from gpuboost.data.schema import Schema
from gpuboost.data.table import Table, read_like
from gpuboost.forest import Model
from gpuboost.inspection.words import counted

_MOST_RESULTS = 2**23  # numbers at once, which matters with hundreds of classes


class Batch(NamedTuple):
    features: Any  # an Arrow table, or a sparse Table
    base_margin: Any  # [row][output], or None
    copied: list[Any]  # Arrow columns


class Inputs:
    """`ids`, `ignore` and `base_margin` are the options of those names."""

    def __init__(
        self,
        model: Model,
        source: "reading.Source",
        ids: list[str] | None,
        ignore: list[str] | None,
        base_margin: list[str] | None,
    ) -> None:
        copied, skipped, margins = (
            options.column_names(each, source) for each in (ids, ignore, base_margin)
        )
        if model.needs_base_margin and not margins:
            raise ValueError(
                "The model was trained with a base margin. Name it with --base-margin."
            )
        if margins and len(margins) != model.n_outputs:
            raise ValueError(
                f"--base-margin names {counted(len(margins), 'column')}, but the model has "
                f"{counted(model.n_outputs, 'output')}. Name a column for each."
            )
        names = model.feature_names or _by_position(model, source, {*copied, *skipped, *margins})
        kinds = reading.kinds_of_model(replace(model, feature_names=names))
        kinds |= {names[i]: reading.Kind.NUMBER for i in _features_that_read(model, "codes")}
        self._wanted = [
            *kinds.items(),
            *((name, reading.Kind.NUMBER) for name in margins),
            *((name, reading.Kind.RAW) for name in copied),
        ]
        self._model, self._source, self.copied, self.n_read = model, source, copied, 0

    def batches(self) -> Iterator[Batch]:
        """One or more, in order. `n_read` counts the rows up to the end of the latest."""
        model, first_copied = self._model, len(self._wanted) - len(self.copied)
        most_rows = _MOST_RESULTS // model.n_outputs
        for batch in _in_pieces(self._source.batches(self._wanted), most_rows):
            start = _base_margin(batch.select(range(model.n_features, first_copied)), self.n_read)
            self.n_read += len(batch)
            yield Batch(_features(model, batch), start, batch.columns[first_copied:])


class _SparseInputs(Inputs):
    def __init__(self, model: Model, source: "reading.Libsvm", ids: list[str] | None) -> None:
        if model.needs_base_margin:
            raise ValueError("The model needs a base margin, which a LIBSVM file can't hold.")
        self._model, self._libsvm, self.n_read = model, source, 0
        self.copied = options.column_names(ids, source)

    def batches(self) -> Iterator[Batch]:
        features, columns = self._libsvm.contents()
        table = read_like(Table(features, self._model.missing), None, Schema.of(self._model))
        for piece in _in_pieces(iter([columns]), _MOST_RESULTS // self._model.n_outputs):
            rows = slice(self.n_read, self.n_read + len(piece))
            self.n_read = rows.stop
            yield Batch(table.take(rows), None, piece.select(self.copied).columns)


def open_inputs(
    model: Model,
    source: "reading.Source",
    ids: list[str] | None,
    ignore: list[str] | None,
    base_margin: list[str] | None,
) -> Inputs:
    if not isinstance(source, reading.Libsvm):
        return Inputs(model, source, ids, ignore, base_margin)
    if ignore or base_margin:
        raise ValueError("--ignore and --base-margin don't apply to a LIBSVM file.")
    return _SparseInputs(model, source, ids)


def _by_position(model: Model, source: "reading.Source", others: set[str]) -> list[str]:
    names = [name for name in source.names if name not in others]
    if len(names) != model.n_features:
        raise ValueError(
            f"The model has {counted(model.n_features, 'feature')} without names, which are taken "
            f"in order, but the table has {len(names):,}: {listing(names, 8)}. "
            "Name those that are not features with --ignore."
        )
    return names


def _in_pieces(tables: Iterator[Any], most_rows: int) -> Iterator[Any]:
    for table in tables:
        for start in range(0, max(1, len(table)), most_rows):
            yield table.slice(start, most_rows)


def _features_that_read(model: Model, what: str) -> set[int]:
    return {each.feature for each in model.forest.encodings if each.reads == what}


def _base_margin(columns: Any, first_row: int) -> Any:
    if not columns.num_columns:
        return None
    margins = np.array([each.to_numpy() for each in columns.columns], np.float64).T
    for row, column in np.argwhere(~np.isfinite(margins))[:1]:
        raise ValueError(
            f"Every row needs a finite base margin, but {columns.column_names[column]!r} is "
            f"missing or infinite in row {first_row + row + 1:,}."
        )
    return margins


def _features(model: Model, batch: Any) -> Any:
    """They come first. XGBoost's models take numbers as categories only if they are marked so."""
    table = batch.select(range(model.n_features))
    for i in _features_that_read(model, "levels"):
        table = table.set_column(i, table.field(i).name, table[i].dictionary_encode())
    return table

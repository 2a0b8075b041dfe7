"""Rows drawn from a table in one pass, and their SHAP values."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuboost import Booster
from gpuboost.classification import giving_probabilities
from gpuboost.cli.inputs import Batch, Inputs
from gpuboost.cli.reading.source import is_filled
from gpuboost.data.table import Table
from gpuboost.inspection.words import counted
from gpuboost.shap.explanation import Explanation


class Piece(NamedTuple):
    """Some rows of a batch. Pieces stay apart, as the files of a glob may differ in their types."""

    batch: Batch
    numbers: NDArray[np.int64]  # in the table, from 1
    tickets: NDArray[np.float64]

    def only(self, is_kept: NDArray[np.bool_]) -> list["Piece"]:
        """Nothing, if no row is kept."""
        if not len(rows := np.flatnonzero(is_kept)):
            return []
        features, start, _ = self.batch
        batch = Batch(features.take(rows), None if start is None else start[rows], [])
        return [Piece(batch, self.numbers[rows], self.tickets[rows])]


class Rows(NamedTuple):
    numbers: NDArray[np.int64]
    explanation: Explanation
    predicted: NDArray[np.float64]


def draw(
    inputs: Inputs, size: int, wanted: Collection[int]
) -> tuple[list[Piece], list[Piece], int]:
    """A sample, the `wanted` rows, and the number of rows that are not empty.

    Each of those gets a random ticket, and the lowest ones win.
    """
    random, lowest, bound, n_filled = np.random.default_rng(0), np.empty(0), 1.0, 0
    drawn: list[Piece] = []
    chosen: list[Piece] = []
    for batch in inputs.batches():
        table = batch.features
        has_values = np.ones(table.n_rows, bool) if isinstance(table, Table) else is_filled(table)
        numbers = np.arange(inputs.n_read - len(has_values), inputs.n_read) + 1
        filled = np.flatnonzero(has_values)
        piece = Piece(batch, numbers, np.full(len(numbers), np.inf))
        piece.tickets[filled] = random.random(len(filled))
        n_filled += len(filled)
        lowest = np.concatenate([lowest, piece.tickets[piece.tickets <= bound]])
        if len(lowest) > size:
            lowest = np.partition(lowest, size - 1)[:size]
            bound = lowest[-1]
        drawn += piece.only(piece.tickets <= bound)
        chosen += piece.only(np.isin(numbers, list(wanted)))
    if not n_filled:
        raise ValueError("The table has no rows to explain.")
    if (last := max(wanted, default=0)) > inputs.n_read:
        raise ValueError(f"--row is {last:,}, but the table has {counted(inputs.n_read, 'row')}.")
    drawn = [kept for piece in drawn for kept in piece.only(piece.tickets <= bound)]
    return drawn, chosen, n_filled


def explain(booster: Booster, pieces: list[Piece]) -> Rows:
    booster = booster.copy()
    booster.model = giving_probabilities(booster.model)
    batches = [piece.batch for piece in pieces]
    parts = [booster.explain(X, base_margin=start, plain=True) for X, start, _ in batches]
    predicted = [booster.predict(X, base_margin=start) for X, start, _ in batches]
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("values", "base_values", "data", "display_data")
        if getattr(parts[0], name) is not None
    }
    numbers = np.concatenate([piece.numbers for piece in pieces])
    return Rows(numbers, replace(parts[0], **joined), np.concatenate(predicted))

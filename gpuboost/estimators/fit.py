"""One fit of an estimator, with a number of rounds or with what "auto" chooses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuboost import auto
from gpuboost.backend import arrays
from gpuboost.booster import Booster
from gpuboost.callback import EarlyStopping, LearningRateScheduler, TrainingCallback
from gpuboost.custom.calling import Function
from gpuboost.history import EvalsLog
from gpuboost.matrix import DMatrix
from gpuboost.training import train
from gpuboost.training.rounds import gather_callbacks

_COMPARED_ROWS = 8


@dataclass(frozen=True)
class Fit:
    """What a fit is given, besides its data."""

    params: dict[str, Any]
    n_rounds: Any  # a number, or "auto"
    places: list[int]  # which part of the data each evaluation set is
    groups: Any
    obj: Function | None
    custom_metric: Function | None
    start: Booster | None
    callbacks: Sequence[TrainingCallback] | None
    patience: int | None
    verbose: bool | int | None

    def run(self, matrices: Sequence[DMatrix], scores: EvalsLog) -> Booster:
        """The first of the `matrices` trains."""
        evals = {f"validation_{i}": matrices[place] for i, place in enumerate(self.places)}
        if self.n_rounds == auto.AUTO:
            return self._run_as_chosen(matrices[0], evals, scores)
        return self._train(matrices[0], evals, scores)

    def _train(self, data: DMatrix, evals: dict[str, DMatrix], scores: EvalsLog) -> Booster:
        return train(
            self.params,
            data,
            self.n_rounds,
            [(matrix, name) for name, matrix in evals.items()],
            obj=self.obj,
            custom_metric=self.custom_metric,
            early_stopping_rounds=self.patience,
            evals_result=scores,
            verbose_eval=self.verbose,
            xgb_model=self.start,
            callbacks=self.callbacks,
        )

    def _run_as_chosen(self, data: DMatrix, evals: dict[str, DMatrix], scores: EvalsLog) -> Booster:
        callbacks = gather_callbacks(self.callbacks, self.patience, None, None)
        if any(isinstance(each, LearningRateScheduler) for each in callbacks):
            raise ValueError("A LearningRateScheduler needs a number for n_estimators.")
        name = next((name for name in reversed(evals) if not _is_copy(evals[name], data)), "")
        choice = auto.choose(
            auto.Task(
                self.params,
                data,
                validation=evals.get(name),
                groups=self.groups,
                obj=self.obj,
                custom_metric=self.custom_metric,
                earlier=self.start.model if self.start else None,
                patience=self.patience,
                verbose=self.verbose,
            )
        )
        has_stop = any(isinstance(each, EarlyStopping) for each in callbacks)
        has_callbacks = data.shard.peers.rank == 0  # and stops the other workers
        stopping = choice.stopping(name) if has_callbacks and not has_stop else []
        booster = replace(
            self,
            params=choice.params | self.params,
            n_rounds=choice.most_rounds,
            callbacks=[*(self.callbacks or ()), *stopping],
            patience=self.patience if evals else None,
        )._train(data, evals, scores)
        choice.write_note(booster, scores.get(name, {}))
        return booster


def _is_copy(matrix: DMatrix, training: DMatrix) -> bool:
    """Whether an evaluation set has the training labels, and starts with the training rows."""
    first, second = (each.labelled("An evaluation set").checksum() for each in (matrix, training))
    if first != second or not training.shard.is_whole:  # workers may divide the two differently
        return first == second
    rows = np.arange(min(_COMPARED_ROWS, matrix.num_row(), training.num_row()))
    own, other = (
        arrays.to_host(next(each.table.take(rows).chunks(len(rows)))[1])
        for each in (matrix, training)
    )
    return np.array_equal(own, other, equal_nan=True)

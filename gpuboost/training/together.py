"""Grows the models of several folds side by side, as one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.boosting import Boosting, Grown
from gpuboost.data.sparse.bins import SparseBins
from gpuboost.devices import open_backend
from gpuboost.history import History, Scores
from gpuboost.learner import Learner
from gpuboost.matrix import DMatrix
from gpuboost.room import Room, TightRoom
from gpuboost.training import rounds
from gpuboost.training.callbacks.base import TrainingCallback
from gpuboost.training.growing import Growing, GrowingBooster
from gpuboost.training.memory import room_for
from gpuboost.training.plan import Plan
from gpuboost.training.progress import ProgressBar


@dataclass(frozen=True)
class Fold:
    """One of `cvfolds`. Its matrices are copied out only when asked for."""

    bst: GrowingBooster
    plan: Plan

    @property
    def dtrain(self) -> DMatrix:
        return self.plan.train.as_matrix()

    @property
    def dtest(self) -> DMatrix:
        return self.plan.evals["test"].as_matrix()


class Folds(Growing):
    """What callbacks get as the model. The folds share its history, and follow its changes."""

    def __init__(self, cvfolds: list[Fold], boostings: list[Boosting], history: History) -> None:
        super().__init__(history, cvfolds[0].bst.learning_rate)
        self.cvfolds, self._boostings = cvfolds, boostings
        self._first_rate = self.learning_rate

    def grow(self, rates: Sequence[float]) -> list[Scores]:
        grown: list[Grown] = []
        for boosting in self._boostings:
            folds = self.cvfolds[len(grown) :][: len(boosting.learners)]
            own, *others = {fold.bst.learning_rate for fold in folds}
            if others:
                raise ValueError("These folds grow together, so they need one learning_rate.")
            # Until a callback sets a rate for all, a fold keeps its own.
            own_rates = [own if rate == self._first_rate else rate for rate in rates]
            grown += boosting.boost(len(rates), own_rates)
        by_fold = [fold.bst.adopt(each) for fold, each in zip(self.cvfolds, grown, strict=True)]
        keys = list(by_fold[0][0])
        scores = np.array([[[each[key] for key in keys] for each in fold] for fold in by_fold])
        with np.errstate(invalid="ignore", over="ignore"):
            pairs = zip(scores.mean(axis=0).tolist(), scores.std(axis=0).tolist(), strict=True)
        return [dict(zip(keys, zip(*pair, strict=True), strict=True)) for pair in pairs]

    def most_rounds_at_once(self) -> int:
        return min(each.max_rounds for each in self._boostings)

    def headline(self) -> Mapping[str, float]:
        return {}

    def cut(self, n_rounds: int) -> None:
        super().cut(n_rounds)
        for fold in self.cvfolds:
            fold.bst.cut(n_rounds)

    def set_attr(self, **values: Any) -> None:
        super().set_attr(**values)
        for fold in self.cvfolds:
            fold.bst.set_attr(**values)

    def finish(self) -> None:
        super().finish()
        del self._boostings
        for fold in self.cvfolds:
            fold.bst.finish()


def grow_together(
    plans: Sequence[Plan],
    history: History,
    callbacks: list[TrainingCallback],
    bar: ProgressBar,
    are_alike: bool = True,
) -> Folds:
    """Plans that `are_alike` differ only in their rows, so the table is binned once."""
    first = plans[0]
    chosen, table = first.params, first.train.matrix.table
    with (
        open_backend(chosen["device"], chosen["n_jobs"], table.device) as backend,
        room_for(backend, plans, share_bins=are_alike) as room,
    ):
        model = _start(plans, room, history, are_alike)
        rounds.run(model, callbacks, bar, first.peers)
    return model


def _start(plans: Sequence[Plan], room: Room, history: History, are_alike: bool) -> Folds:
    shared = plans[0].bin(room.home) if are_alike else None
    learners = [plan.learner(room, shared or plan.bin(room.home)) for plan in plans]
    if are_alike and all(plans[0].peers.gather(_can_share_launches(learners))):
        boostings = [Boosting(*learners)]
    else:
        boostings = [Boosting(each) for each in learners]
    places = [(boosting, each) for boosting in boostings for each in boosting.learners]
    pairs = zip(plans, places, strict=True)
    return Folds([Fold(plan.start(*at, history), plan) for plan, at in pairs], boostings, history)


def _can_share_launches(learners: Sequence[Learner]) -> bool:
    """Target statistics give each fold its own bins, and sparse trees grow one at a time."""
    first = learners[0]
    is_tight = isinstance(first.room, TightRoom)  # which lays out each fit by itself
    return not (is_tight or first.has_own_bins or isinstance(first.bins, SparseBins))

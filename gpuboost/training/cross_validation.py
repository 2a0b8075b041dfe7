"""`cv`: one model for each fold, grown round by round on one binned copy of the data."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.backend import arrays
from gpuboost.data.bins import Bins
from gpuboost.devices import open_backend
from gpuboost.history import History, Scores
from gpuboost.matrix import DMatrix
from gpuboost.training import rounds
from gpuboost.training.callbacks.base import TrainingCallback
from gpuboost.training.folds import Mask, make_folds
from gpuboost.training.growing import Growing, GrowingBooster
from gpuboost.training.memory import room_for
from gpuboost.training.plan import Function, GivenParams, Part, Plan, whole


def cv(
    params: GivenParams,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    nfold: int = 3,
    *,
    stratified: bool = False,
    folds: Any = None,
    groups: Any = None,
    metrics: str | Collection[str] = (),
    obj: Function | None = None,
    custom_metric: Function | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Function | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    shuffle: bool = True,
    callbacks: Sequence[TrainingCallback] | None = None,
    return_predictions: bool = False,
) -> Any:
    """Cross-validates. Besides the arguments of `train`:

    Args:
        nfold: The number of folds.
        stratified: Gives each fold the same shares of the classes.
        folds: In place of those two, a scikit-learn splitter, or pairs of training and held-out
            rows.
        groups: A value for each row. No group is on both sides of a fold, and nor is a query.
        metrics: In place of `eval_metric`.
        fpreproc: Called as `fpreproc(dtrain, dtest, params)` for each fold, and returns the three
            to use. Each fold is then binned by itself.
        as_pandas: Gives a DataFrame if pandas is installed, and otherwise a dict of lists.
        show_stdv: Whether `verbose_eval` prints standard deviations.
        seed: Decides the shuffle.
        return_predictions: Also returns each row's prediction from the fold that held it out,
            at the table's last round; NaN if none did.

    Returns:
        A table with a row for each round, up to the best if stopping early, and columns such as
        `test-rmse-mean` and `test-rmse-std`.
    """
    n_rounds = parameters.check("The number of rounds", num_boost_round, rounds.ROUNDS)
    watchers = rounds.gather_callbacks(
        callbacks, early_stopping_rounds, maximize, verbose_eval, show_stdv
    )
    params = params if isinstance(params, Mapping) else list(params or ()) or {}
    everything = whole(dtrain)
    masks = make_folds(everything.data, nfold, stratified, folds, groups, shuffle, seed)
    if return_predictions:
        _require_held_out_once(masks)
    sides, plans = [], []
    for pair in masks:
        training, held_out, own = _part(everything, pair[0]), _part(everything, pair[1]), params
        if fpreproc is not None:
            *matrices, own = fpreproc(_matrix_of(training), _matrix_of(held_out), copy(params))
            training, held_out = map(whole, matrices)
        given = parameters.parse(own) | parameters.parse({"eval_metric": metrics or None})
        sets = {"train": training, "test": held_out}
        sides.append((training, held_out))
        plans.append(Plan(given, training, sets, obj, custom_metric))
    history, chosen = plans[0].history(n_rounds, maximize), plans[0].params

    with (
        rounds.progress_bar(n_rounds, chosen, verbose_eval, watchers) as bar,
        open_backend(chosen["device"], chosen["n_jobs"], dtrain.table.device) as backend,
        room_for(backend, plans, share_bins=fpreproc is None) as room,
    ):
        bins: Bins | None = None
        members = []
        for plan, side in zip(plans, sides, strict=True):
            if bins is None or fpreproc is not None:
                bins = plan.bin(room.home)
            members.append(Fold(plan.start(room, bins, history), *side))
        model = Folds(members, history)
        rounds.run(model, watchers, bar)

    last = model.attr("best_iteration")
    n_rounds = model.num_boosted_rounds() if last is None else int(last) + 1
    table = _table(history, n_rounds, as_pandas)
    return (table, _out_of_fold(members, masks, n_rounds)) if return_predictions else table


def _part(everything: Part, mask: Mask) -> Part:
    return Part(everything.matrix, everything.data.only(mask), np.flatnonzero(mask))


def _matrix_of(part: Part) -> DMatrix:
    return part.matrix if part.rows is None else part.matrix.slice(part.rows, allow_groups=True)


@dataclass(frozen=True)
class Fold:
    """One of `cvfolds`. Its matrices are copied out only when asked for."""

    bst: GrowingBooster
    training: Part
    held_out: Part

    @property
    def dtrain(self) -> DMatrix:
        return _matrix_of(self.training)

    @property
    def dtest(self) -> DMatrix:
        return _matrix_of(self.held_out)


class Folds(Growing):
    """What callbacks get as the model. The folds share its history, and follow its changes."""

    def __init__(self, cvfolds: list[Fold], history: History) -> None:
        super().__init__(history, cvfolds[0].bst.learning_rate)
        self.cvfolds = cvfolds
        self._first_rate = self.learning_rate

    def grow(self, rates: Sequence[float]) -> list[Scores]:
        by_fold = [
            # Until a callback sets a rate for all, a fold keeps its own.
            fold.bst.grow([fold.bst.learning_rate if x == self._first_rate else x for x in rates])
            for fold in self.cvfolds
        ]
        keys = list(by_fold[0][0])
        scores = np.array([[[each[key] for key in keys] for each in fold] for fold in by_fold])
        with np.errstate(invalid="ignore", over="ignore"):
            pairs = zip(scores.mean(axis=0).tolist(), scores.std(axis=0).tolist(), strict=True)
        return [dict(zip(keys, zip(*pair, strict=True), strict=True)) for pair in pairs]

    def most_rounds_at_once(self) -> int:
        return min(fold.bst.most_rounds_at_once() for fold in self.cvfolds)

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
        for fold in self.cvfolds:
            fold.bst.finish()


def _table(history: History, n_rounds: int, as_pandas: bool) -> Any:
    columns = {
        f"{name}-{metric}-{statistic}": [pair[i] for pair in series[:n_rounds]]
        for name, metrics in history.log.items()
        for metric, series in metrics.items()
        for i, statistic in enumerate(("mean", "std"))
    }
    if as_pandas:
        with suppress(ImportError):
            import pandas

            return pandas.DataFrame(columns)
    return columns


def _require_held_out_once(masks: Sequence[tuple[Mask, Mask]]) -> None:
    times = sum((held_out.astype(np.int32) for _, held_out in masks), np.int32(0))
    if times.max() > 1:
        raise ValueError(
            f"return_predictions needs each row held out at most once, but {times.max()} folds "
            f"hold out row {times.argmax()}. Run cv once for each repeat."
        )


def _out_of_fold(
    members: Sequence[Fold], masks: Sequence[tuple[Mask, Mask]], n_rounds: int
) -> NDArray[np.float64]:
    result = None
    for fold, (_, held_out) in zip(members, masks, strict=True):
        fold.bst.cut(n_rounds)
        predicted = arrays.to_host(fold.bst.predict(fold.dtest))
        if result is None:
            result = np.full((len(held_out), *predicted.shape[1:]), np.nan)
        result[held_out] = predicted
    assert result is not None
    return result

"""`cv`: one model for each fold, grown round by round on one binned copy of the data."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.backend import arrays
from gpuboost.history import History
from gpuboost.matrix import DMatrix
from gpuboost.training import rounds
from gpuboost.training.callbacks.base import TrainingCallback
from gpuboost.training.folds import Mask, make_folds
from gpuboost.training.plan import Function, GivenParams, Plan, whole
from gpuboost.training.together import Fold, grow_together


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
    plans = []
    for pair in masks:
        training, held_out, own = everything.only(pair[0]), everything.only(pair[1]), params
        if fpreproc is not None:
            *matrices, own = fpreproc(training.as_matrix(), held_out.as_matrix(), copy(params))
            training, held_out = map(whole, matrices)
        given = parameters.parse(own) | parameters.parse({"eval_metric": metrics or None})
        sets = {"train": training, "test": held_out}
        plans.append(Plan(given, training, sets, obj, custom_metric))
    history = plans[0].history(n_rounds, maximize)
    with rounds.progress_bar(n_rounds, plans[0].params, verbose_eval, watchers) as bar:
        model = grow_together(plans, history, watchers, bar, are_alike=fpreproc is None)

    last = model.attr("best_iteration")
    n_rounds = model.num_boosted_rounds() if last is None else int(last) + 1
    table = _table(history, n_rounds, as_pandas)
    return (table, _out_of_fold(model.cvfolds, masks, n_rounds)) if return_predictions else table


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

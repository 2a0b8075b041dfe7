"""Which rows the trials hold out, when the user gave no validation set."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.classification import can_classify
from gpuboost.data.labels import Labelled
from gpuboost.training.folds import Mask, number_units
from gpuboost.training.plan import Part, Plan

N_FOLDS = 5
_LARGEST_FOLD = 100_000  # rows
# Further folds are left out once so many rows are held out, and so many outside the commonest
# class. With many outputs, each of which takes its own trees, fewer rows must do.
_ENOUGH_ROWS, _ENOUGH_RARE_ROWS, _FEW_OUTPUTS = 8_000, 1_000, 3


def split(plan: Plan, groups: Any) -> list[tuple[Part, Part]]:
    """Training and held-out rows. There are none if fewer than two rows or groups have weight."""
    everything, shard = plan.train, plan.train.data.shard
    data = everything.data if shard.is_whole else everything.matrix.labelled_on_all_workers()
    sides = []
    for mask in _held_out(plan, data, groups):
        own = mask[shard.numbers()]
        sides.append((everything.only(~own), as_in_training(everything.only(own), plan.params)))
    return sides


def _held_out(plan: Plan, data: Labelled, groups: Any) -> Iterator[Mask]:
    rows = np.flatnonzero(data.weights[: data.n_rows])
    labels = data.y[rows] if data.n_columns == 1 else np.zeros(len(rows))
    units = number_rows(data, groups, rows)
    places, is_rare = _deal(units, labels, plan.params["random_state"]), np.ones(len(rows), bool)
    has_classes = can_classify(plan.objective.name) and data.n_columns == 1
    if has_classes and (labels == (classes := labels.astype(np.intp))).all():
        places[np.isin(units, units[_have_one_place(classes, places)])] = -1
        is_rare = classes != np.bincount(classes).argmax()

    n_held, n_rare, enough = 0, 0, _ENOUGH_ROWS * min(1, _FEW_OUTPUTS / plan.n_outputs)
    for place in range(N_FOLDS if units.any() else 0):
        if (is_held := places == place).any():
            mask = np.zeros(data.n_rows, np.bool_)
            mask[rows[is_held]] = True
            yield mask
        n_held, n_rare = n_held + int(is_held.sum()), n_rare + int(is_rare[is_held].sum())
        if n_held >= (enough if n_rare >= _ENOUGH_RARE_ROWS else 2 * _LARGEST_FOLD):
            return


def number_rows(data: Labelled, groups: Any, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """For just these rows, their units numbered from 0: groups, queries, or else themselves."""
    if (units := number_units(data, groups)) is None:
        return np.arange(len(rows))
    return np.asarray(np.unique(units[rows], return_inverse=True)[1], np.intp)


def _deal(units: NDArray[np.intp], labels: NDArray[np.float64], seed: int) -> NDArray[np.intp]:
    """Each row's fold. Units go round in order of their mean label, so that folds are alike."""
    means = np.bincount(units, labels) / np.bincount(units)
    order = np.random.RandomState(seed % 2**32).permutation(len(means))  # the same in every NumPy
    order = order[means[order].argsort(kind="stable")]
    places = np.empty(len(order), np.intp)
    places[order] = np.arange(len(order)) % max(N_FOLDS, len(units) // _LARGEST_FOLD)
    return places[units]


def _have_one_place(classes: NDArray[np.intp], places: NDArray[np.intp]) -> Mask:
    """The rows of the classes that lie in a single fold, whose model would never see them."""
    some_place = np.zeros(classes.max() + 1, np.intp)
    some_place[classes] = places
    found: Mask = np.bincount(classes, places != some_place[classes])[classes] == 0
    return found


def as_in_training(part: Part, params: dict[str, Any]) -> Part:
    """Metrics leave out scale_pos_weight, and so would take its effect for a fault."""
    data, factor = part.data, np.float32(params["scale_pos_weight"])
    if factor in (0, 1) or data.n_columns != 1:
        return part
    weights = np.where(data.labels == 1, data.weights * factor, data.weights)
    return replace(part, data=replace(data, weights=weights))

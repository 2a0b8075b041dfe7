"""Which rows to hold out, and a model's scores on them beside those of a constant guess."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import Booster, DMatrix
from gpuboost import params as parameters
from gpuboost.data.sources import Stream
from gpuboost.data.table import Table
from gpuboost.metrics import find_metrics
from gpuboost.objectives import find_objective

SHARE = 0.2
_LEAST_ROWS = 10
# By default a large table lends only some of its rows to the score, so that it costs little.
_SAMPLE_ROWS, _SAMPLE_SHARE = 100_000, 0.2
_PLAINER_METRICS = {
    "binary:logistic": ["auc", "error"],
    "multi:softprob": ["merror"],
    "reg:squarederror": ["mae"],
}

Rows = NDArray[np.intp]


def sample_share(n_rows: int) -> float:
    return min(1, max(_SAMPLE_SHARE, _SAMPLE_ROWS / n_rows))


def split(
    data: DMatrix, has_classes: bool, share: float, sample: float, seed: int
) -> tuple[DMatrix, DMatrix] | None:
    """Training and held-out rows, drawn from a `sample` of all. None if there are too few.

    Every class is divided alike, and keeps a row for training. Queries stay whole.
    """
    sizes, weights = data.get_group(), data.get_weight()
    n_units = len(sizes) or data.num_row()
    units = np.random.RandomState(seed % 2**32).permutation(n_units)  # the same in every NumPy
    if len(weights):
        units = units[weights[units] > 0]
    strata = (data.get_label()[units] if has_classes else np.zeros(len(units))).astype(np.int16)
    units, counts = units[strata.argsort(kind="stable")], np.bincount(strata)
    n_used = np.ceil(counts * sample)
    n_held = np.minimum(np.round(n_used * share), n_used - 1)
    place = np.arange(len(units)) - (counts.cumsum() - counts).repeat(counts)
    is_held, is_used = place < n_held.repeat(counts), place < n_used.repeat(counts)
    if data.num_row() < _LEAST_ROWS or not is_held.any():
        return None

    def rows(chosen: Rows) -> NDArray[np.bool_]:
        mask = np.zeros(n_units, bool)
        mask[chosen] = True
        return mask.repeat(sizes) if len(sizes) else mask

    kept, held = rows(units[is_used & ~is_held]), rows(units[is_held])
    if sample <= _SAMPLE_SHARE and isinstance(source := data.table.source, Stream):
        used = np.flatnonzero(kept | held)  # so few take less memory than the bins of all
        data, kept, held = data.slice(used, True), kept[used], held[used]
        own = source.keeping(used).held()
        data = data.viewing(Table(own, data.table.missing, data.feature_names, data.feature_types))
    return data.slice(np.flatnonzero(kept), True), data.slice(np.flatnonzero(held), True)


def mean_scores(
    held: Sequence[tuple[Booster, DMatrix]], given: Mapping[str, Any]
) -> dict[str, dict[str, float]]:
    """Of the metrics that all these models' rows suit."""
    found = [_scores(*each, given) for each in held]
    return {
        name: {who: sum(each[name][who] for each in found) / len(found) for who in both}
        for name, both in found[0].items()
        if all(name in each for each in found)
    }


def _scores(booster: Booster, held: DMatrix, given: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """For each metric, the model's score and that of its start, which knows no feature."""
    params = parameters.with_defaults({**booster.model.params, **given})  # a trial has no metrics
    objective = find_objective(params["objective"])
    names = [each.name for each in find_metrics(params["eval_metric"], objective, params)]
    y = held.get_label()
    if objective.name != "binary:logistic" or {*np.unique(y)} == {0, 1}:
        names += _PLAINER_METRICS.get(objective.name, [])
    if not names:
        return {}
    model, constant = booster.copy(), booster[:0]
    for each in (model, constant):
        each.set_param("eval_metric", names)
    ours, plain = (
        model._scores(held, "validation", None, True),
        constant._scores(_without_features(held), "validation", None, True),
    )
    return {name: {"model": ours[name], "constant": plain[name]} for name in ours}


def _without_features(data: DMatrix) -> DMatrix:
    """Tied rows are ranked in the file's order, which may be that of their relevance: shuffle."""
    shape = data.num_row(), data.num_col()
    blank = data.table.source if data.table.is_sparse else np.broadcast_to(np.float32("nan"), shape)
    data = data.viewing(Table(blank))
    if not len(sizes := data.get_group()):
        return data
    draws = np.random.RandomState(0).permutation(data.num_row())
    data._info = data._info.take(np.lexsort([draws, np.arange(len(sizes)).repeat(sizes)]))
    return data

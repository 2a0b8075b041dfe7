"""Orders the categories of features that have too many for a set split, by their Newton weights.

With G and H the sums of the first round's g and h over a category's rows, G0 and H0 those over all
n rows, and m = PRIOR_ROWS:

    statistic = -(G - H G0 / H0) / (H + m H0 / n)

A training row's own label would give it away, so it gets the statistic of the other folds' rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, abi
from gpuboost.data.bins import Bins
from gpuboost.data.categories import numbered
from gpuboost.data.columns import Columns
from gpuboost.data.cuts import SAMPLE_ROWS, cut_feature, sample_rows
from gpuboost.forest import Encoding
from gpuboost.objectives.base import Objective, Params
from gpuboost.tallies import Targets

PRIOR_ROWS = 20
MOST_OUTPUTS = 16  # that get a statistic: those with the highest base, so the commonest classes
_MOST_BINS = 256


def with_statistics(
    sets: Sequence[Bins],
    targets: Targets,
    objective: Objective,
    params: Params,
    base_margins: NDArray[np.float64],
) -> list[Bins]:
    """The same rows, with statistics in place of the numbers of many categories.

    The first set holds the training rows. `targets` are theirs, with margins at the base.
    """
    backend, old = targets.backend, sets[0].columns
    wide = [i for i, first in enumerate(old.first_columns) if not old.is_categorical[first]]
    if not wide:
        return list(sets)
    gh = backend.empty(targets.margins.size, "Pair")
    backend.record_steps(objective.gradients(targets, params, gh, backend.zeros(1, "Counters")))(1)
    outputs = np.sort(np.argsort(-base_margins, kind="stable")[:MOST_OUTPUTS]).tolist()
    pairs = [gh[k * targets.stride : (k + 1) * targets.stride] for k in outputs]
    weights, n_rows = targets.struct["weights"], int(np.count_nonzero(targets.data.weights))

    encodings, medians = list(old.encodings), dict(old.medians)
    tables: dict[int, list[Buffer]] = {}
    for i in wide:
        feature, categories = encodings[i].feature, encodings[i].categories
        sums = backend.empty((len(categories) + 1) * abi.constants()["kFolds"] * 2, "i64")
        found = [
            _codes(_sum_by_category(backend, _digits(sets[0], i), each, weights, sums), n_rows)
            for each in pairs
        ]
        if found := [(codes, median) for codes, median in found if codes.any()]:
            encodings[i] = Encoding(feature, categories, np.array([c[1:, -1] for c, _ in found]))
            medians[feature] = np.array([median for _, median in found])
        else:  # an ID, of which the model needs to keep nothing
            encodings[i], medians[feature] = numbered(feature, []), 1
        tables[i] = [backend.upload(codes.ravel()) for codes, _ in found]
    columns = Columns(old.thresholds, medians, encodings)
    return [
        _recode(backend, bins, columns, tables, None if k else weights)
        for k, bins in enumerate(sets)
    ]


def _digits(bins: Bins, place: int) -> dict[str, Any]:
    """The kernels' view of the columns that number the categories of one encoding."""
    first = int(bins.columns.first_columns[place])
    return {
        "digits": bins.by_column[first * bins.stride :],
        "stride": bins.stride,
        "n_digits": len(bins.columns.encodings[place].codes),
    }


def _sum_by_category(
    backend: Backend, numbers: dict[str, Any], gh: Buffer, weights: Any, sums: Buffer
) -> NDArray[np.int64]:
    """[category's number][fold][g, h], in fixed point."""
    shared = {"gh": gh, "weights": weights, "largest": backend.zeros(2, "u64")}
    backend.clear(sums)
    backend.run(
        backend.launch_on_rows("find_largest_pair", gh.size, stride=gh.size, **shared),
        backend.launch_on_rows("sum_by_category", gh.size, numbers=numbers, sums=sums, **shared),
    )
    return backend.download(sums).reshape(-1, abi.constants()["kFolds"], 2)


def _codes(sums: NDArray[np.int64], n_rows: int) -> tuple[NDArray[np.uint8], int]:
    """The binned statistics, [category's number][fold, then all rows], and the median's bin.

    A category with no row outside the fold gets 0, so trees learn where unseen ones should go.
    """
    totals = sums.sum(axis=1, keepdims=True)
    g_all, h_all = (float(each) for each in totals.sum(axis=(0, 1)))
    g, h = (np.concatenate([totals[..., k] - sums[..., k], totals[..., k]], 1) for k in (0, 1))
    is_known = h > 0
    is_known[0] = False
    row_mass = (sums[..., 1] * is_known[:, :-1]).ravel()
    if not len(cells := np.flatnonzero(row_mass)):
        return np.zeros(h.shape, np.uint8), 1
    statistics = (h * (g_all / h_all) - g) / (h + PRIOR_ROWS * h_all / n_rows)

    if len(cells) > SAMPLE_ROWS:
        cells = cells[sample_rows(len(cells), SAMPLE_ROWS)]
    mass = 1 + (row_mass[cells] * (2**30 / h_all)).astype(np.int64)
    cuts = cut_feature(statistics[:, :-1].ravel()[cells], mass, _MOST_BINS, is_sample=False)
    codes = (1 + cuts.thresholds.searchsorted(statistics, "right")) * is_known
    return codes.astype(np.uint8), 1 + int(cuts.thresholds.searchsorted(cuts.median, "right"))


def _recode(
    backend: Backend, old: Bins, columns: Columns, tables: dict[int, list[Buffer]], weights: Any
) -> Bins:
    """Rows that have `weights` get their fold's codes."""
    bins = Bins.allocate(backend, columns, old.n_rows)
    if old.values is not None:
        bins = replace(bins, values=backend.zeros(bins.by_column.size, "double"))
    replaced = [columns.encodings[i].feature for i in tables]
    kept = (np.flatnonzero(~np.isin(each.features, replaced)) for each in (columns, old.columns))
    bins.copy_columns(backend, old, *kept)
    for i, own in tables.items():
        for column, codes in enumerate(own, int(columns.first_columns[i])):
            recode = backend.launch_on_rows(
                "recode_categories",
                old.stride,
                numbers=_digits(old, i),
                weights=weights,
                codes=codes,
                out=bins.by_column[column * bins.stride :],
            )
            backend.run(recode)
    return bins if old.by_row is None else bins.with_rows(backend)

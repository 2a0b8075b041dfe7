"""Orders the categories of features that have too many for a set split, by their Newton weights.

With G and H the sums of the first round's g and h over a category's rows, and G0 and H0 those over
all rows:

    statistic = -(G - H G0 / H0) / (H + prior)

A training row's own label would give it away, so it gets the statistic of the other folds' rows.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, abi
from gpuboost.backend.peers import Peers
from gpuboost.data.bins import Bins
from gpuboost.data.categories import numbered
from gpuboost.data.columns import Columns
from gpuboost.data.cuts import SAMPLE_ROWS, cut_feature, sample_rows
from gpuboost.data.labels import row_numbers
from gpuboost.forest import ENCODING_COLUMNS, Encoding
from gpuboost.objectives.base import Objective, Params
from gpuboost.tallies import Targets

PRIOR_ROWS = (0.5, 100)  # the least and the most, in rows of mean h


def with_statistics(
    sets: Sequence[Bins],
    targets: Targets,
    objective: Objective,
    params: Params,
    base_margins: NDArray[np.float64],
    backend: Backend,
) -> list[Bins]:
    """The same rows, with statistics in place of the numbers of many categories.

    The first set holds the training rows. `targets` are theirs, with margins at the base.
    `backend` has the bins, and may not be the one that has the targets.
    """
    device, old = targets.backend, sets[0].columns
    wide = [i for i, first in enumerate(old.first_columns) if not old.is_categorical[first]]
    if not wide:
        return list(sets)
    with targets.scratch():
        real = device.empty(targets.margins.size, "Pair")
        device.run_steps(objective.gradients(targets, params, real, device.zeros(1, "Counters")))
        found_pairs = device.download(real)
    gh = backend.upload(found_pairs)
    commonest_first = np.argsort(-base_margins, kind="stable")  # if the outputs are classes
    outputs = sorted(commonest_first[:ENCODING_COLUMNS].tolist())
    pairs = [gh[k * targets.stride : (k + 1) * targets.stride] for k in outputs]
    weights, n_rows = backend.upload(targets.data.weights), targets.data.extent.n_present
    peers, rows = targets.data.shard.peers, row_numbers(backend, targets.data.shard)

    encodings, medians = list(old.encodings), dict(old.medians)
    tables: dict[int, list[Buffer]] = {}
    for i in wide:
        feature, categories = encodings[i].feature, encodings[i].categories
        sums = backend.empty((len(categories) + 1) * abi.constants()["kFolds"] * 2, "i64")
        numbers = _digits(sets[0], i, rows)
        found = [
            _codes(_sum_by_category(backend, peers, numbers, each, weights, sums), n_rows)
            for each in pairs
        ]
        if found := [(codes, median) for codes, median in found if codes.any()]:
            encodings[i] = Encoding(feature, categories, np.array([c[-1, 1:] for c, _ in found]))
            medians[feature] = np.array([median for _, median in found])
        else:  # an ID, of which the model needs to keep nothing
            encodings[i], medians[feature] = numbered(feature, []), 1
        tables[i] = [backend.upload(codes.T.ravel()) for codes, _ in found]
    columns = Columns(old.thresholds, medians, encodings)
    return [
        _recode(backend, bins, columns, tables, None if k else weights, rows)
        for k, bins in enumerate(sets)
    ]


def _digits(bins: Bins, place: int, rows: Buffer | None) -> dict[str, Any]:
    """The kernels' view of the columns that number the categories of one encoding."""
    first = int(bins.columns.first_columns[place])
    return {
        "digits": bins.by_column[first * bins.stride :],
        "row_numbers": rows,
        "stride": bins.stride,
        "n_digits": len(bins.columns.encodings[place].codes),
    }


def _sum_by_category(
    backend: Backend, peers: Peers, numbers: dict[str, Any], gh: Buffer, weights: Any, sums: Buffer
) -> NDArray[np.int64]:
    """[g, h][fold][category's number], in fixed point."""
    shared = {"gh": gh, "weights": weights, "largest": (largest := backend.zeros(2, "u64"))}
    backend.clear(sums)
    backend.run(backend.launch_on_rows("find_largest_pair", gh.size, stride=gh.size, **shared))
    # Workers gather, since some may have their bins on a GPU and others on the host.
    backend.copy_in(largest, np.max(peers.gather(backend.download(largest)), axis=0))
    add = backend.launch_on_rows("sum_by_category", gh.size, numbers=numbers, sums=sums, **shared)
    backend.run(add)
    total: NDArray[np.int64] = np.sum(peers.gather(backend.download(sums)), axis=0)
    return total.reshape(-1, abi.constants()["kFolds"], 2).T.copy()


def _prior(g: NDArray[np.float64], h: NDArray[np.float64]) -> float:
    """The variance of g within categories over that of their true weights, by one-way ANOVA.

    `g` and `h` are [fold][category], and g is centred. Infinite if the categories seem alike.
    """

    def total(values: NDArray[np.float64]) -> float:
        return float(values.cumsum()[-1])  # in a fixed order, unlike sum

    g_all, h_all = sum(g, np.zeros(g.shape[1])), sum(h, np.zeros(h.shape[1]))
    between, n_categories = total(g_all * g_all / h_all.clip(1)), np.count_nonzero(h_all)
    within = (total(g * g / h.clip(1)) - between) / (np.count_nonzero(h) - n_categories)
    mass = total(h_all) - total(h_all * h_all) / total(h_all)
    excess = between - within * (n_categories - 1)
    return float(within * mass / excess) if excess > 0 else math.inf


def _codes(sums: NDArray[np.int64], n_rows: int) -> tuple[NDArray[np.uint8], int]:
    """The binned statistics, [fold, then all rows][category's number], and the median's bin.

    A category with no row outside the fold gets 0, so trees learn where unseen ones should go.
    """
    g_all, h_all = (float(each.sum()) for each in sums)
    g, h = sums.astype(np.float64)
    g[:, 0] = h[:, 0] = 0  # the missing values
    other_h = _out_of_fold(h)
    is_known = other_h > 0
    if not len(cells := np.flatnonzero((h > 0) & is_known[:-1])):
        return np.zeros(is_known.shape, np.uint8), 1
    g -= h * (g_all / h_all)
    least, most = (rows * h_all / n_rows for rows in PRIOR_ROWS)
    statistics = -_out_of_fold(g) / (other_h + min(max(_prior(g, h), least), most))

    if len(cells) > SAMPLE_ROWS:
        cells = cells[sample_rows(len(cells), SAMPLE_ROWS)]
    mass = 1 + (h.ravel()[cells] * (2**30 / h_all)).astype(np.int64)
    cuts = cut_feature(statistics.ravel()[cells], mass, abi.constants()["kBins"], is_sample=False)
    codes = np.zeros(is_known.shape, np.uint8)
    codes[is_known] = 1 + cuts.thresholds.searchsorted(statistics[is_known], "right")
    return codes, 1 + int(cuts.thresholds.searchsorted(cuts.median, "right"))


def _out_of_fold(sums: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each fold the sum of the others, and then that of all."""
    total = sum(sums, np.zeros(sums.shape[1]))
    return np.vstack([total - sums, total])


def _recode(
    backend: Backend,
    old: Bins,
    columns: Columns,
    tables: dict[int, list[Buffer]],
    weights: Any,
    rows: Buffer | None,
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
                numbers=_digits(old, i, rows),
                weights=weights,
                codes=codes,
                out=bins.by_column[column * bins.stride :],
            )
            backend.run(recode)
    return bins

"""How far to trust each feature: the share of its splits' gain that holds on held-out rows.

A split moves a row's margin from its node's value to that of a child, which to first order lowers
the row's loss by -g (child - node). A feature's *credit* is the sum of that over its splits and the
held-out rows. For noise, it is about 0, however much the splits gained in training.
"""

import numpy as np
from numpy.typing import NDArray

from gpuboost import custom
from gpuboost.auto.folds import number_rows
from gpuboost.auto.trials import Trial
from gpuboost.backend import Backend, arrays
from gpuboost.custom.calling import Function, of_all_workers, some_rows
from gpuboost.devices import open_backend
from gpuboost.forest import Forest, Model
from gpuboost.inference import Predictor
from gpuboost.objectives import find_objective
from gpuboost.tallies import Targets
from gpuboost.training.plan import Plan
from gpuboost.training.together import Fold

Floats = NDArray[np.float64]

_LEAST_TRUST = 0.05
_N_BATCHES = 8  # of rows, whose credits differ by chance
_MOST_ROWS, _MOST_VISITS = 20_000, 2**23  # of one fold; a visit is a row in a tree


def find_trust(trial: Trial, obj: Function | None) -> list[float] | None:
    """trust = (credit + its standard error) / gain, over that ratio for all features, up to 1

    None if the held-out rows can't tell the features apart.
    """
    found = [_credit_splits(fold, obj) for fold in trial.folds]
    features, by_split, split_gains = (np.concatenate(each) for each in zip(*found, strict=True))
    if not len(features):
        return None
    used, places = np.unique(features, return_inverse=True)
    gains = np.bincount(places, split_gains)
    batches = np.array([np.bincount(places, each) for each in by_split.T])
    credit = batches.sum(axis=0)
    # Variance grows in step with gain, so all features help to estimate it.
    errors = np.sqrt(np.median(_N_BATCHES * batches.var(axis=0, ddof=1) / gains) * gains)
    if not credit.sum() > 2 * np.sqrt(np.square(errors).sum()):
        return None
    shares = (credit + errors) / gains / (credit.sum() / gains.sum())
    trust = np.ones(trial.folds[0].bst.num_features())
    trust[used] = shares.round(2).clip(_LEAST_TRUST, 1)
    return trust.tolist() if trust.min() < 1 else None


def _credit_splits(fold: Fold, obj: Function | None) -> tuple[NDArray[np.int32], Floats, Floats]:
    """Each split's feature, its credit from each batch of rows, and its gain."""
    model, params = fold.bst.model, fold.plan.params
    forest, nodes = model.forest, model.forest.nodes
    rows = _sample(fold.plan, min(_MOST_ROWS, max(_N_BATCHES, _MOST_VISITS // len(forest))))
    device, near = params["device"] if obj else "cpu", fold.plan.train.matrix.table.device
    with open_backend(device, params["n_jobs"], near) as backend:
        leaves = _leaves(backend, fold.plan, model, rows)
        g = _gradients(backend, fold.plan, model, obj, np.flatnonzero(rows), leaves)
    cells = leaves * _N_BATCHES + np.arange(leaves.shape[1]) % _N_BATCHES
    sums = np.bincount(cells.ravel(), g.ravel(), len(nodes) * _N_BATCHES).reshape(len(nodes), -1)
    splits, credit = _credit(forest, np.asarray(sums, np.float64))
    return nodes["feature"][splits], credit, nodes["gain"][splits]


def _sample(plan: Plan, most: int) -> NDArray[np.bool_]:
    """About so many of the held-out rows of all workers, evenly spread, in whole queries."""
    held_out = plan.evals["test"]
    mask = held_out.data.shard.gather(held_out.data.weights[: held_out.data.n_rows] > 0)
    data = of_all_workers(held_out.matrix).labelled("The held-out data")
    units = number_rows(data, None, np.flatnonzero(mask))
    mask[mask] = units % -(-len(units) // most) == 0
    return mask


def _leaves(
    backend: Backend, plan: Plan, model: Model, rows: NDArray[np.bool_]
) -> NDArray[np.intp]:
    """[tree][row] the place among all nodes of the leaf that the row reaches."""
    matrix = plan.matrices[-1]
    own = rows[matrix.shard.numbers()]
    found = Predictor(model).leaves(backend, matrix.table.take(np.flatnonzero(own)))
    every = matrix.shard.only(own).gather(arrays.to_host(found))
    leaves: NDArray[np.intp] = np.add(every.T, model.forest.roots[:, None], order="C")
    return leaves


def _gradients(
    backend: Backend,
    plan: Plan,
    model: Model,
    obj: Function | None,
    rows: NDArray[np.intp],
    leaves: NDArray[np.intp],
) -> NDArray[np.float32]:
    """[tree][row] the row's g just before that tree's round."""
    matrix, objective = some_rows(plan.evals["test"].matrix, rows), plan.objective
    if obj is not None:
        objective = custom.custom_objective(obj, find_objective(objective.name), matrix)
    targets = Targets(backend, matrix.labelled("The held-out data"), model.n_outputs)
    targets.start(model.base_margins)
    gh, counters = backend.empty(targets.margins.size, "Pair"), backend.zeros(1, "Counters")
    compute = backend.record_steps(objective.gradients(targets, plan.params, gh, counters))
    values, own = model.forest.nodes["value"].copy(), np.s_[:, : len(rows)]
    by_round = leaves.reshape(model.n_rounds, -1, model.n_outputs, len(rows))
    g = np.empty(by_round.shape, np.float32)
    for index, reached in enumerate(by_round):
        compute(1)
        g[index] = backend.download(gh)["g"].view(np.float32).reshape(model.n_outputs, -1)[own]
        with backend.editing(targets.margins) as margins:
            margins.reshape(model.n_outputs, -1)[own] += values.take(reached).sum(axis=0)
    return g.reshape(leaves.shape)


def _credit(forest: Forest, sums: Floats) -> tuple[NDArray[np.intp], Floats]:
    """The splits and their credits, from each leaf's sums of g."""
    values, splits = forest.nodes["value"][:, None], np.flatnonzero(forest.nodes["feature"] >= 0)
    left = (forest.nodes["left"] + np.repeat(forest.roots, forest.sizes))[splits]
    for _ in range(forest.depths().max()):
        sums[splits] = sums[left] + sums[left + 1]
    below = sums[left] * values[left] + sums[left + 1] * values[left + 1]
    return splits, sums[splits] * values[splits] - below

"""Runs stages of the kernels and returns plain arrays. Only this file knows their buffers."""

from dataclasses import dataclass

import numpy as np

from gpuboost import params as parameters
from gpuboost.backend import abi
from gpuboost.boosting import Boosting
from gpuboost.data.bins import bin_with, cut_and_bin
from gpuboost.data.labels import Labelled, padded, read_labels, read_weights
from gpuboost.data.shard import Shard
from gpuboost.data.table import Table
from gpuboost.forest import Model
from gpuboost.growth.grower import Grower
from gpuboost.growth.lists import ColumnLists
from gpuboost.inference import Predictor
from gpuboost.learner import Learner
from gpuboost.objectives import find_objective
from gpuboost.room import Room
from gpuboost.tallies import Targets

GROUP = abi.constants()["kGroup"]


def binned(backend, X, weights=None, max_bin=256):
    weights = None if weights is None else weights.astype(np.float32)
    return cut_and_bin(backend, Table(X), weights, max_bin, 1, Shard.whole(len(X)))


def binned_like(backend, X, bins):
    return bin_with(backend, Table(X), bins.columns)


def by_column(backend, bins):
    """Rows by columns."""
    cells = backend.download(bins.by_column).reshape(-1, bins.stride)
    return cells[: len(bins.columns), : bins.n_rows].T


def by_row(backend, bins):
    """[group][row][place]"""
    n_columns = len(bins.columns)
    lists = ColumnLists(bins, np.ones(n_columns, bool), {"per_tree": n_columns}, bins.stride)
    listed = lists.allocate(backend, 1, bins)
    cells = backend.download(listed["by_row"]).view("u2" if listed["is_wide"] else "u1")
    return cells.reshape(-1, bins.stride, GROUP)[:, : bins.n_rows]


def column_thresholds(bins):
    return [edges[np.isfinite(edges)] for edges in bins.columns.edges]


def feature_thresholds(bins):
    features, edges = bins.columns.features, bins.columns.edges
    return [edges[(features == f)[:, None] & np.isfinite(edges)] for f in np.unique(features)]


def labelled(y, weights):
    return Labelled(Shard.whole(len(y)), read_labels(y, len(y)), read_weights(weights, len(y)))


def targets_at(backend, y, weights, z):
    """Targets whose margins are z, which is rows by outputs."""
    margins = backend.upload(np.pad(z.T, [(0, 0), (0, padded(len(y)) - len(y))]).ravel())
    return Targets(backend, labelled(y, weights), z.shape[1], margins)


def _per_row(backend, buffer, n_rows):
    """A buffer of [output][stride], as rows by outputs."""
    return backend.download(buffer).reshape(-1, padded(n_rows))[:, :n_rows].T


def _pairs(backend, gh, n_rows):
    pairs = _per_row(backend, gh, n_rows)
    return np.stack([pairs["g"], pairs["h"]], axis=2)


def gradients(backend, objective, y, weights, z, gh=None):
    """[row][output][g, h]"""
    targets = targets_at(backend, y, weights, z)
    gh = gh or backend.empty(targets.margins.size, "Pair")
    params = parameters.with_defaults({"num_class": z.shape[1]})
    backend.run(*find_objective(objective).gradients(targets, params, gh, None))
    return np.ascontiguousarray(_pairs(backend, gh, len(y))).view(np.float32)


@dataclass
class Branch:
    """A node that has just been searched. Sums are (g, h) in fixed point."""

    output: int
    depth: int
    node: int  # an index of `Growth.nodes()`
    rows: np.ndarray
    sums: np.ndarray
    search: str | None  # "built", "subtracted" or "rows"
    histogram: np.ndarray | None  # [column][bin][g, h], if the pool still holds it
    best: np.void | None  # a Candidate, if some split is allowed


class Growth:
    """Grows one round's trees from the margins z, and notes every branch on the way."""

    def __init__(self, backend, problem, params, z):
        self._backend, n_rows = backend, problem.n_rows
        chosen = parameters.with_defaults(parameters.parse(params))
        self.bins = binned(backend, problem.X, problem.weights, chosen["max_bin"])
        self.cells = by_column(backend, self.bins)
        grower = self._grower = Grower(
            backend, self.bins, problem.n_outputs, [chosen], Shard.whole(self.bins.n_rows)
        )
        self.real = gradients(backend, problem.objective, problem.y, problem.weights, z, grower.gh)

        self.branches = []
        for launch in grower.grow():
            if launch.kernel.name == "choose_splits":
                self.branches += self._searched(launch.arguments[0])
            backend.run(launch)
        self.fixed = _pairs(backend, grower.gh, n_rows).astype(np.int64)
        self.trees = backend.download(grower._trees)

    def _searched(self, arguments):
        state, depth = arguments["s"], int(arguments["level"])
        (counters,) = self._read("counters")
        branches = self._read("branches", counters["n_branches"])
        jobs, small = (
            self._read("jobs", counters["n_jobs"]),
            self._read("small", counters["n_small"]),
        )
        searches = dict.fromkeys(small.tolist(), "rows")
        searches |= dict.fromkeys(jobs["branch"].tolist(), "built")
        searches |= dict.fromkeys(jobs["sibling"].tolist(), "subtracted")
        rows = self._read("rows")[depth % 2 * state["n_trees"] * self.bins.stride :]
        candidates = self._read("candidates")
        trees = self._grower._trees
        first_output = int(state["trees"] - trees.address) // trees.dtype.itemsize
        is_one_pass = len(jobs) * state["listed"]["n_groups"] <= state["pool_pieces"]

        for i, branch in enumerate(branches):
            search = searches.get(i)
            in_pool = is_one_pass and search in ("built", "subtracted")
            found = candidates[branch["first_candidate"] :][: branch["n_candidates"]]
            found = found[found["score"] > -np.inf]
            yield Branch(
                first_output + branch["tree"],
                depth,
                branch["node"],
                np.sort(rows[branch["begin"] : branch["end"]]),
                np.array(branch["sums"].item()),
                search,
                self._histogram(branch["slot"], state["piece_bins"]) if in_pool else None,
                found[found["score"].argmax()] if len(found) else None,
            )

    def _read(self, name, count=None):
        return self._backend.download(self._grower._state[name][:count])

    def _histogram(self, slot, n_bins):
        listed = self._grower._state["listed"]
        size = int(listed["n_groups"] * n_bins * 2 * GROUP)
        pieces = self._backend.download(self._grower._state["pool"][slot * size :][:size])
        runs = pieces.reshape(-1, n_bins, 2, GROUP).transpose(0, 3, 1, 2).reshape(-1, n_bins, 2)
        starts, columns = self._backend.download(listed["columns"]).ravel(), self.bins.columns
        cells = np.zeros((len(columns), min(n_bins, 256), 2), np.int64)
        run_bins = self._backend.download(listed["run_bins"])
        for column, own_bins in enumerate(columns.n_bins):  # each is a clamped range of its run
            run = starts[starts >= 0].searchsorted(column, "right") - 1
            bins = np.arange(run_bins[starts[run]])
            own = (bins - 254 * (column - starts[run])).clip(bins > 0, own_bins - 1)
            np.add.at(cells[column], own, runs[run, : len(bins)])
        return cells

    def nodes(self):
        return self._read("nodes", self._read("counters")[0]["n_nodes"])

    def add_to_margins(self, X, z):
        """The trees, and the margins z of the rows X once those have been added."""
        margins = targets_at(self._backend, np.zeros(len(X)), None, z).margins
        bins = binned_like(self._backend, X, self.bins)
        self._backend.run(*self._grower.add_to_margins(bins, margins))
        return self._grower.store.collect(), _per_row(self._backend, margins, len(X))


def fit(backend, problem, params, n_rounds):
    """The model, each round's training scores, and each feature's candidate thresholds."""
    given = parameters.parse(problem.params | params)
    bins = binned(backend, problem.X, problem.weights, given.get("max_bin", 256))
    data = bins, labelled(problem.y, problem.weights)
    boosting = Boosting(learner := Learner(Room(backend), given, data, [data]))
    forests, scores = zip(*(boosting.boost(1)[0] for _ in range(n_rounds)), strict=True)
    forest = forests[0].join(forests)
    model = Model(learner.params, problem.n_features, None, learner.base_margins, forest)
    return model, np.concatenate(scores), feature_thresholds(bins)


def predict(backend, objective, base, forest, X, output_margin=False):
    model = Model({"objective": objective}, X.shape[1], None, np.asarray(base, float), forest)
    return Predictor(model).predict(backend, Table(X), output_margin)

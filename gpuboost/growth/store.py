"""Holds the trees of several rounds on the device, until the host collects them."""

import numpy as np

from gpuboost.backend import Backend, Launch, abi
from gpuboost.data.columns import Columns
from gpuboost.forest import NODE, Forest

_MOST_ROUNDS = 256
_NODE_LIMIT = 2**30


class NodeStore:
    def __init__(
        self,
        backend: Backend,
        columns: Columns,
        n_trees: int,
        tree_nodes: int,
        most_nodes: int,
        has_sets: bool,
        has_raw: bool,
    ) -> None:
        """`n_trees` is the number in a round. It holds `most_nodes`, or at least one round."""
        self._backend, self._columns, self._n_trees = backend, columns, n_trees
        round_nodes = n_trees * tree_nodes
        if round_nodes > _NODE_LIMIT:
            raise ValueError(
                f"One round could have {round_nodes:,} nodes, and the limit is {_NODE_LIMIT:,}. "
                "Lower max_depth, max_leaves or num_parallel_tree."
            )
        self.max_rounds = max(1, min(most_nodes // round_nodes, _MOST_ROUNDS))
        self.nodes = backend.empty(self.max_rounds * round_nodes, "Node")
        size, words = self.nodes.size, abi.constants()["kSetWords"]
        self._values = backend.empty(size, "double")
        self._sets = backend.empty((size + 1) * words, "u32") if has_sets or has_raw else None
        self._thresholds = backend.empty(size + 1, "double") if has_raw else None
        for details in filter(None, (self._sets, self._thresholds)):
            backend.clear(details[:words])  # the first, which all leaves share
        self.forest = {
            "routes": backend.empty(size, "Route"),
            "values": self._values,
            "sets": self._sets,
            "thresholds": self._thresholds,
        }
        self.counters = backend.zeros(1, "Counters")

    def start_at(self, first_round: int) -> None:
        """Empties the store. The round's number seeds its random draws."""
        counters = np.zeros(1, self.counters.dtype)
        counters["first_round"] = first_round
        self._backend.copy_in(self.counters, counters)

    def end_round(self) -> Launch:
        return self._backend.launch("end_round", 1, counters=self.counters)

    def collect(self) -> Forest:
        """Waits for the queued rounds, and takes their trees out of the store."""
        (counters,) = self._backend.download(self.counters)
        if counters["overflowed"]:
            raise ValueError(
                "A gradient overflowed float32. If the fit diverged, lower learning_rate; "
                "otherwise scale the labels or the weights down."
            )
        count = int(counters["n_nodes"])
        grown, values = (self._backend.download(b[:count]) for b in (self.nodes, self._values))
        self.start_at(int(counters["first_round"] + counters["round"]))

        # Trees that grew together have their levels interleaved.
        trees = grown["round"] * self._n_trees + grown["tree"]
        kept = np.flatnonzero(grown["tree"] >= 0)
        order = kept[np.argsort(trees[kept], kind="stable")]
        sizes = np.bincount(trees[kept])
        place = np.empty(len(grown), np.int64)
        place[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        grown = grown.take(order)

        nodes, column = np.empty(len(grown), NODE), grown["column"]
        nodes["left"] = np.where(column >= 0, place[grown["left"]], 0)
        nodes["value"] = values[order]
        for name in ("missing_left", "gain", "cover"):
            nodes[name] = grown[name]
        sets = thresholds = None
        if self._sets:
            words = abi.constants()["kSetWords"]
            sets = self._backend.download(self._sets[words:][: count * words])
            sets = sets.reshape(count, words)[order]
        if self._thresholds:
            thresholds = self._backend.download(self._thresholds[1:][:count])[order]
        return self._columns.forest(nodes, sizes, column, grown["bin"], sets, thresholds)

"""One tree that has grown alone, and whose buffers are kept to be asked about its nodes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, abi
from gpuboost.data.bins import Bins
from gpuboost.growth.sampling import State
from gpuboost.growth.store import NodeStore


class Regrown:
    """Sums are in the tree's fixed point. Its `forest` has weights for values, without eta."""

    def __init__(self, backend: Backend, bins: Bins, state: State, store: NodeStore) -> None:
        self._backend, self.bins, self._state = backend, bins, state
        (counters,) = backend.download(store.counters)
        self._grown = backend.download(store.nodes[: counters["n_nodes"]])
        self._kept = np.flatnonzero(self._grown["tree"] >= 0)  # by place in the forest
        self.forest = store.collect()
        (self.tree,) = backend.download(state["trees"])
        self.columns = backend.download(state["columns"])
        pairs = backend.download(state["gh"][: bins.n_rows])
        self.g, self.h = (pairs[name].astype(np.float64) for name in "gh")
        self._offers = backend.empty(1, "Offer")

    def path_to(self, place: int) -> NDArray[np.int32]:
        """The store's nodes from the root to this one."""
        path = [self._kept[place]]
        while (parent := self._grown["parent"][path[0]]) >= 0:
            path.insert(0, parent)
        return np.array(path, np.int32)

    def rows_at(self, path: NDArray[np.int32]) -> NDArray[np.intp]:
        """The rows that the tree drew, and that reach the end of the path."""
        backend, bins = self._backend, self.bins
        reached = backend.empty(bins.n_rows, "int")
        walk = backend.launch_on_rows(
            "find_leaves",
            bins.n_rows,
            bins=bins.struct(),
            leaves=reached,
            roots=backend.upload(np.array([(0, len(path) - 1)], abi.dtype("Root"))),
            n_trees=1,
            forest=self._state["forest"],
        )
        backend.run(walk)
        is_drawn = (self.g != 0) | (self.h != 0)
        return np.flatnonzero((backend.download(reached) == path[-1]) & is_drawn)

    def column(self, index: int, raw: bool = False) -> NDArray[Any]:
        """Every row's bin, or its value."""
        bins = self.bins
        cells = bins.values if raw and bins.values else bins.by_column
        return self._backend.download(cells[index * bins.stride :][: bins.n_rows])

    def judge(
        self,
        path: NDArray[np.int32],
        sums: tuple[float, float],
        column: int,
        n_levels: int,
        offers: NDArray[np.void],
    ) -> NDArray[np.void]:
        """Completes the offers of one column. `sums` are the node's."""
        backend = self._backend
        if self._offers.size < len(offers):
            self._offers = backend.empty(2 * len(offers), "Offer")
        backend.copy_in(room := self._offers[: len(offers)], offers)
        judge = backend.launch_on_rows(
            "judge_offers",
            len(offers),
            s=self._state,
            path=backend.upload(path),
            depth=len(path) - 1,
            sums=dict(zip("gh", sums, strict=True)),
            column=column,
            n_levels=n_levels,
            offers=room,
            n_offers=len(offers),
        )
        backend.run(judge)
        return backend.download(room)

"""How many features each tree draws, and which rows: the host's side of sampling.cu."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from gpuboost.backend import Backend, Buffer, Step, abi
from gpuboost.backend.peers import Peers

State = dict[str, Any]  # the kernels' Grower


def feature_counts(params: Mapping[str, Any], n_features: int) -> dict[str, int]:
    """How many features there are, and how many a tree, a level and a node draw."""
    counts = {"n_features": (count := n_features)}
    for scope in ("tree", "level", "node"):
        share = params[f"colsample_by{scope}"] * (1 + 1e-9)  # or 0.29 of 100 would be 28
        counts[f"per_{scope}"] = count = max(1, min(count, math.floor(share * count)))
    return counts


class RowDraws:
    """Gives each tree of a batch its g and h, which are 0 for the rows that it doesn't draw."""

    def __init__(
        self, backend: Backend, real: Buffer, stride: int, batch: int, params: Mapping[str, Any]
    ) -> None:
        self._backend, self._real, self._stride = backend, real, stride
        self._share = params["subsample"]
        # An output's only tree works in place.
        self._own = (
            backend.empty(batch * stride, "Pair") if params["num_parallel_tree"] > 1 else None
        )
        self._counts = None
        if self._share < 1 and params["sampling_method"] == "gradient_based":
            self._counts = backend.zeros(batch * abi.constants()["kSizeClasses"], "int")

    def pairs(self, first_tree: int) -> Buffer:
        return self._own or self._real[first_tree * self._stride :]

    def steps(self, state: State, peers: Peers) -> Iterator[Step]:
        backend, n_trees, counts = self._backend, state["n_trees"], self._counts
        n_rows, common = n_trees * self._stride, {"s": state, "real": self._real}
        if counts:
            yield backend.launch_on_rows("count_sizes", n_rows, counts=counts, **common)
            yield from peers.reducing(backend, counts)
            yield backend.launch(
                "choose_sure_sizes", n_trees, s=state, share=self._share, counts=counts
            )
        if self._share < 1 or self._own:
            yield backend.launch_on_rows(
                "draw_rows", n_rows, share=self._share, by_size=bool(counts), **common
            )

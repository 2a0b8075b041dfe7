"""Adds up the workers' histograms: the host's side of exchange.cu."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, Launch, Step, abi
from gpuboost.backend.peers import Peers
from gpuboost.growth.sampling import State

_PARCEL_BINS = 2**21  # of 16 bytes each; or one piece's, if that is more

Moves = tuple[Launch, Buffer, Launch]  # a parcel, between its packing and its unpacking


class Exchange:
    """`listed_bins` has the most bins that each of the listed columns can have."""

    def __init__(
        self, backend: Backend, peers: Peers, listed_bins: NDArray[np.integer], pool_pieces: int
    ) -> None:
        self._backend, self._peers = backend, peers
        group = abi.constants()["kGroup"]
        starts = np.pad(listed_bins, (1, -len(listed_bins) % group)).cumsum(dtype=np.int64)
        self._starts, self._group_starts = backend.upload(starts), starts[::group].tolist()
        piece_bins = int(np.diff(self._group_starts).max())
        self._pieces_each = max(1, min(pool_pieces, _PARCEL_BINS // piece_bins))
        self._parcel = backend.zeros(2 * self._pieces_each * piece_bins, "i64")

    def step(self, state: State, index: int) -> Step:
        """Goes between build_histograms and evaluate_histograms, in the pass of that index."""
        return partial(self._add_up, state, index, cache(partial(self._moves, state, index)))

    def _add_up(self, state: State, index: int, moves: Callable[[int, int], Moves]) -> None:
        backend, start = self._backend, index * state["pool_pieces"]
        n_jobs = int(backend.download(state["counters"])["n_jobs"][0])
        end = min(start + state["pool_pieces"], n_jobs * state["listed"]["n_groups"])
        for first in range(start, end, self._pieces_each):
            pack, parcel, unpack = moves(first, min(first + self._pieces_each, end))
            backend.run(pack)
            self._peers.reduce(backend, parcel)
            backend.run(unpack)

    def _moves(self, state: State, index: int, first: int, last: int) -> Moves:
        parcel = self._parcel[: 2 * (self._bins_before(last) - self._bins_before(first))]
        tasks = {"s": state, "pass": index, "first": first, "last": last, "starts": self._starts}
        move = partial(self._backend.launch, "move_histograms", last - first, **tasks)
        return move(parcel=parcel, unpack=False), parcel, move(parcel=parcel, unpack=True)

    def _bins_before(self, piece: int) -> int:
        job, group = divmod(piece, len(self._group_starts) - 1)
        return int(job * self._group_starts[-1] + self._group_starts[group])

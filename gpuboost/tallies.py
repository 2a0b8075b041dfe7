"""Weighted sums over rows that are the same in any order: the host's side of metrics.cu."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, Launch, abi
from gpuboost.data.labels import Labelled, pad


class Term(NamedTuple):
    """What to sum, by the names of the kernels' enumerators."""

    name: str
    link: str = "kIdentity"
    wanted: int = 0


def start_margins(backend: Backend, margins: Buffer, base: Buffer) -> Launch:
    return backend.launch_on_rows(
        "start_margins",
        margins.size,
        margins=margins,
        stride=margins.size // base.size,
        n_outputs=base.size,
        base=base,
    )


class Targets:
    """Labels and weights on a device, with room for a model's margins."""

    def __init__(
        self, backend: Backend, data: Labelled, n_outputs: int, margins: Buffer | None = None
    ) -> None:
        self.backend, self.data, self.n_outputs = backend, data, n_outputs
        self.stride = len(data.weights)
        self.margins = margins or backend.empty(n_outputs * self.stride, "double")
        self.struct = {
            "labels": backend.upload(data.labels.ravel()),
            "weights": backend.upload(data.weights),
            "margins": self.margins,
            "stride": self.stride,
            "n_outputs": n_outputs,
        }
        self._scratch = backend.empty(n_outputs, "Tally")
        (self.total_weight,) = self.sums([Term("kWeight")])

    def start(self, base_margins: NDArray[np.float64]) -> None:
        """Sets the margins to the data's own base margin, or else to each output's base."""
        backend = self.backend
        if self.data.base_margin is not None:
            return backend.copy_in(self.margins, pad(self.data.base_margin).ravel())
        return backend.run(start_margins(backend, self.margins, backend.upload(base_margins)))

    def tally(self, term: Term, tallies: Buffer, counters: Buffer | None = None) -> list[Launch]:
        """Launches that sum the term into the tally of the counters' round, or the first."""
        constants = abi.constants()
        return [
            self.backend.launch_on_rows(
                "tally_terms",
                self.stride,
                targets=self.struct,
                term=constants[term.name],
                link=constants[term.link],
                wanted=term.wanted,
                second=second,
                tallies=tallies,
                counters=counters,
            )
            for second in (False, True)
        ]

    def sums(self, terms: Sequence[Term]) -> list[float]:
        """Sums up to one term for each output, and waits for the results."""
        self.backend.clear(self._scratch)
        for i, term in enumerate(terms):
            self.backend.run(*self.tally(term, self._scratch[i : i + 1]))
        return [total(tally) for tally in self.backend.download(self._scratch[: len(terms)])]

    def means(self, terms: Sequence[Term]) -> list[float]:
        return [each / self.total_weight for each in self.sums(terms)]


def total(tally: np.void) -> float:
    largest, high, low = tally.item()
    exponent, limit = (largest >> 52) - 1023, abi.constants()["kTallyRange"]
    if exponent > limit:
        return math.inf
    return math.ldexp((high << 31) + low, max(exponent, -limit) - 61)

"""Targets on a device, and the weighted sums over their rows that are the same in any order."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuboost.backend import Backend, Buffer, Launch, Step, abi
from gpuboost.data.labels import Labelled, pad

Formula = dict[str, Any]  # the kernels' struct


def formula(kind: str = "kSquaredError", noise: str = "normal", **members: Any) -> Formula:
    """`kind` is an enumerator of the kernels' Loss or Term."""
    return {
        "kind": abi.constants()[kind],
        "noise": abi.constants()[f"k{noise.title()}Noise"],
        "parameter": 0.0,
        "positive_weight": 1.0,
        "quantiles": None,
        "spreads": None,
    } | members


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
    """Labels and weights on a device, with room for a model's margins or with another's."""

    def __init__(
        self, backend: Backend, data: Labelled, n_outputs: int, margins: Buffer | None = None
    ) -> None:
        self.backend, self.data, self.n_outputs = backend, data, n_outputs
        self.stride = len(data.weights)
        self.margins = margins or backend.empty(n_outputs * self.stride, "double")
        labels, lower, upper = (
            None if each is None or not each.size else backend.upload(each.ravel())
            for each in (data.labels, data.lower, data.upper)
        )
        self.struct: dict[str, Any] = {
            "labels": labels or lower,
            "lower": lower or labels,
            "upper": upper or labels,
            "weights": backend.upload(data.weights),
            "margins": self.margins,
            "stride": self.stride,
            "n_outputs": n_outputs,
            "n_columns": data.n_columns,
        }
        self._at, self._scratch = (
            backend.zeros(n_outputs, "double"),
            backend.empty(n_outputs, "Tally"),
        )
        self._steps: dict[tuple[Any, ...], list[Step]] = {}
        self.total_weight = float(self._sums("kWeight", self._scratch[:1], formula())[0])

    @property
    def mean_weight(self) -> float:
        """Of the rows that have any."""
        return self.total_weight / self.data.extent.n_present

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """As the backend's, for work that may ask for `means`."""
        with self.backend.scratch():
            yield
        self._steps.clear()

    def start(self, base_margins: NDArray[np.float64]) -> None:
        """Sets the margins to the data's own base margin, or else to each output's base."""
        backend = self.backend
        if self.data.base_margin is not None:
            return backend.copy_in(self.margins, pad(self.data.base_margin).ravel())
        return backend.run(start_margins(backend, self.margins, backend.upload(base_margins)))

    def tally(
        self, kernel: str, structs: Buffer, names: Sequence[str], /, **arguments: Any
    ) -> list[Step]:
        """The steps that make this worker's share of some sums, in the units of all workers.

        `names` say where the tallies are in the structs, as "slope." does; "" is a whole struct.
        """
        first, second = (
            self.backend.launch_on_rows(
                kernel, self.stride, targets=self.struct, second=second, **arguments
            )
            for second in (False, True)
        )
        largest = [f"{name}largest" for name in names]
        return [
            first,
            *self.data.shard.peers.reducing(self.backend, structs, largest, "max"),
            second,
        ]

    def adding_up(self, structs: Buffer, names: Sequence[str], *counts: str) -> list[Step]:
        """The steps that add all workers' shares of those sums, and of any plain `counts`."""
        halves = [name + half for name in names for half in ("high", "low")]
        return self.data.shard.peers.reducing(self.backend, structs, [*halves, *counts])

    def tally_statistic(self, statistic: str, tallies: Buffer, loss: Formula) -> list[Step]:
        """Steps that sum one of the kernels' Statistic, into an empty tally for each output."""
        own = self.tally(
            "tally_statistics",
            tallies,
            [""],
            formula=loss,
            statistic=abi.constants()[statistic],
            at=self._at,
            n_tallies=tallies.size,
            tallies=tallies,
        )
        return own + self.adding_up(tallies, [""])

    def means(
        self, statistic: str, at: ArrayLike = 0, loss: Formula | None = None
    ) -> NDArray[np.float64]:
        """Each output's weighted mean of a Statistic, taken at its value of `at`. This waits."""
        self.backend.copy_in(self._at, np.full(self.n_outputs, at, np.float64))
        return self._sums(statistic, self._scratch, loss or formula()) / self.total_weight

    def _sums(self, statistic: str, tallies: Buffer, loss: Formula) -> NDArray[np.float64]:
        key = statistic, tallies, *loss.values()
        if key not in self._steps:
            self._steps[key] = self.tally_statistic(statistic, tallies, loss)
        self.backend.clear(tallies)
        self.backend.run_steps(self._steps[key])
        return np.array([total(tally) for tally in self.backend.download(tallies)])


def total(tally: np.void) -> float:
    largest, high, low = tally.item()
    exponent, limit = (largest >> 52) - 1023, abi.constants()["kTallyRange"]
    if exponent > limit:
        return math.inf
    return math.ldexp((high << 31) + low, max(exponent, -limit) - 61)

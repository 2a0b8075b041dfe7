"""Checks the g and h that a function returns, and hands them on: the host's side of custom.cu."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Buffer, Launch, Step, arrays
from gpuboost.backend.base import table_at
from gpuboost.custom.calling import Rows, current_round
from gpuboost.data.numbers import as_numbers
from gpuboost.objectives import scales
from gpuboost.tallies import Targets, total


class Intake:
    """Fills `gh` from a function's answers.

    Args:
        rows: The rows that the answers are for.
        weigh: Whether the answers have yet to be multiplied by the weights.
        has_residuals: Whether margins are in the labels' units.
        floors_all: Whether the floor on h applies to every row, or only where h <= 0.
    """

    def __init__(
        self,
        targets: Targets,
        gh: Buffer,
        counters: Buffer,
        rows: Rows,
        weigh: bool,
        has_residuals: bool,
        floors_all: bool = False,
    ) -> None:
        self._targets, self._gh, self._rows, self._floors_all = targets, gh, rows, floors_all
        self._backend = backend = targets.backend
        self._counters = counters
        n_outputs = targets.n_outputs
        self._shape = (targets.data.n_rows if rows is None else len(rows), n_outputs)
        self._found = found = backend.empty(n_outputs, "Findings")
        self._landings: dict[str, Buffer] = {}
        self._settings: dict[str, Any] = {"weigh": weigh, "places": None}
        if rows is not None:
            places = np.zeros(targets.stride, np.int32)  # other rows have weight 0
            places[rows] = np.arange(len(rows))
            self._settings["places"] = backend.upload(places)
        self._peers = peers = targets.data.shard.peers
        self._count = peers.reducing(backend, found, ("n_bad", "n_curved", "n_flat"))
        self._sum_slopes = self._sum("tally_slopes", ("slope.", "pull."))
        spreads, find_spreads = scales.spreads(targets)
        shape = {"has_residuals": has_residuals, "every_row": floors_all, "spreads": spreads}
        self._repairs = [
            *find_spreads,
            *self._sum("survey_rows", ("curved.", "flat."), "n_away"),
            self._launch(
                "floor_hessians", total_weight=targets.total_weight, counters=counters, **shape
            ),
            *peers.reducing(backend, found, ("n_logs", "log_sum")),
            self._launch("rescale_pairs", **shape),
        ]

    def _sum(self, kernel: str, tallies: tuple[str, ...], *counts: str) -> list[Step]:
        targets, found = self._targets, self._found
        own = targets.tally(kernel, found, tallies, gh=self._gh, found=found)
        return own + targets.adding_up(found, tallies, *counts)

    def take(self, answer: Any) -> None:
        g, h, found = self._load(answer)
        if found["n_bad"].any():
            own = self._describe_bad(g, h, found) if found["last_bad"].any() else None
            raise self._error(next(filter(None, self._peers.gather(own))))
        if self._floors_all or found["n_flat"].any():
            self._backend.run_steps(self._repairs)

    def imbalance(self, answer: Any) -> NDArray[np.float64]:
        """Each output's sum(g) / sum(|g|), or NaN if that can't be told."""
        *_, found = self._load(answer, *self._sum_slopes)
        slopes, pulls = (np.array([*map(total, found[name])]) for name in ("slope", "pull"))
        with np.errstate(all="ignore"):
            return np.where(found["n_bad"] > 0, np.nan, np.where(pulls > 0, slopes / pulls, 0))

    def _error(self, problem: str) -> ValueError:
        now = current_round(self._backend, self._counters)
        return ValueError(f"In round {now}, the custom objective {problem}")

    def _launch(self, name: str, **arguments: Any) -> Launch:
        targets = self._targets
        return self._backend.launch_on_rows(
            name,
            targets.stride,
            targets=targets.struct,
            gh=self._gh,
            found=self._found,
            **arguments,
        )

    def _load(self, answer: Any, *then: Step) -> tuple[Any, Any, NDArray[np.void]]:
        try:
            g, h = answer
        except (TypeError, ValueError):
            raise self._error(f"gave a {type(answer).__name__}, not a pair (g, h).") from None
        try:
            g, h = self._as_matrix(g, "g"), self._as_matrix(h, "h")
        except (TypeError, ValueError) as error:
            raise self._error(f"gave an unusable answer: {error}") from None
        tables = {"g": self._table(g, "g"), "h": self._table(h, "h")}
        self._backend.clear(self._found)
        take = self._launch("take_derivatives", **tables, **self._settings)
        self._backend.run_steps([take, *self._count, *then])
        return g, h, self._backend.download(self._found)  # which waits, while g and h still exist

    def _as_matrix(self, values: Any, name: str) -> Any:
        """As floats, [row][output]. As in XGBoost, they may come flat, row after row."""
        array, (n_rows, n_outputs) = as_numbers(values, name), self._shape
        if array.shape not in (self._shape, (n_rows * n_outputs,), (n_rows * n_outputs, 1)):
            wanted = self._shape if n_outputs > 1 else (n_rows,)
            raise ValueError(
                f"{name} must have one value for each row and output, in the shape {wanted}, "
                f"but its shape is {array.shape}."
            )
        with arrays.near(array):
            if array.dtype not in (np.float32, np.float64) or not arrays.is_aligned(array):
                array = array.astype(np.float64)
            return array.reshape(self._shape)

    def _table(self, array: Any, name: str) -> dict[str, Any]:
        backend = self._backend
        if arrays.device_of(array) == backend.device:
            arrays.settle(array)
            return table_at(arrays.address(array), array)
        array = np.ascontiguousarray(arrays.to_host(array))
        if name not in self._landings:
            self._landings[name] = backend.empty(array.size, "double")
        landing = Buffer(self._landings[name].address, array.size, array.dtype)
        backend.copy_in(landing, array)
        return table_at(landing.address, array)

    def _describe_bad(self, g: Any, h: Any, found: NDArray[np.void]) -> str:
        output = int(found["last_bad"].argmax())
        row = self._targets.stride - int(found["last_bad"][output])
        place = row if self._rows is None else int(np.flatnonzero(self._rows == row)[0])
        number = self._targets.data.shard.numbers()[row]
        where = f"row {number}" + (f", output {output}" if self._shape[1] > 1 else "")
        if self._rows is not None:
            where += f", which is row {place} of the fold"
        bad_g, bad_h = (arrays.to_host(each)[place, output] for each in (g, h))
        return (
            f"gave g = {bad_g} and h = {bad_h} for {where} "
            f"({found['n_bad'].sum():,} in all). Both must be finite, and with their weights "
            "below 3e38 in size. Guard the function against overflow and division by zero."
        )

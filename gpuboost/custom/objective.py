"""An objective whose g and h come from a Python function."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Buffer, Step
from gpuboost.custom.calling import Caller, Function, Rows, by_row, require_callable
from gpuboost.custom.formula import Loss
from gpuboost.custom.intake import Intake
from gpuboost.custom.start import find_start
from gpuboost.data.labels import Labelled
from gpuboost.matrix import DMatrix
from gpuboost.objectives import Objective, find_objective
from gpuboost.objectives.base import Params, given_base
from gpuboost.tallies import Targets


def named_objective(given: Mapping[str, Any]) -> Objective | None:
    """The built-in objective that goes with a custom one. As in XGBoost, num_class implies one."""
    name = given.get("objective", "multi:softmax" if given.get("num_class", 1) > 1 else None)
    return find_objective(name) if name else None


def custom_objective(
    function: Function, builtin: Objective | None, matrix: DMatrix, rows: Rows = None
) -> Objective:
    """For one fit. `builtin` gives the start, the link and the default metric."""
    require_callable(function, "obj")
    return _Custom(function, builtin, matrix, rows)


class _Custom(Objective):
    def __init__(
        self, function: Function, builtin: Objective | None, matrix: DMatrix, rows: Rows
    ) -> None:
        self._function, self._matrix, self._rows = function, matrix, rows
        self._finds_start = builtin is None
        self._builtin = builtin = builtin or find_objective("reg:squarederror")
        self.name, self.link, self.metric = builtin.name, builtin.link, builtin.metric
        self.is_multiclass = builtin.is_multiclass
        self._first_answer: Any = None  # left by the search for the start

    def defaults(self, data: Labelled, params: Params) -> dict[str, Any]:
        return self._builtin.defaults(data, params)

    def default_metric(self, params: Params) -> str:
        return self._builtin.default_metric(params)

    def fixed_outputs(self, params: Params) -> int | None:
        return self._builtin.fixed_outputs(params)

    def count_outputs(self, data: Labelled, params: Params) -> int:
        return self._builtin.count_outputs(data, params)

    def check_labels(self, data: Labelled, params: Params, name: str) -> None:
        if params["scale_pos_weight"] != 1:
            raise ValueError(
                "scale_pos_weight has no effect on a custom objective. Weight the rows instead."
            )
        try:
            self._builtin.check_labels(data, params, name)
        except ValueError as error:
            if params["eval_metric"] or not params["disable_default_eval_metric"]:
                raise ValueError(
                    f"{error} A custom objective may have any labels if no built-in metric reads "
                    "them: set disable_default_eval_metric, and no eval_metric."
                ) from None
        if isinstance(self._function, Loss):
            data.require_columns(name, "from_loss", data.n_columns)
            if self.is_multiclass or self.count_outputs(data, params) != data.n_columns:
                raise ValueError(
                    f'from_loss compares each margin with one label, but objective="{self.name}" '
                    "has several margins for a label. Write g and h as a custom objective."
                )

    def base_margins(self, targets: Targets, params: Params) -> NDArray[np.float64]:
        is_suited = False
        with suppress(ValueError):
            self._builtin.check_labels(targets.data, params, "y")
            is_suited = True
        if not all(targets.data.shard.peers.gather(is_suited)):  # so its start would mean nothing
            given = given_base(self.link, params, targets.n_outputs)
            return np.zeros(targets.n_outputs) if given is None else given
        usual = self._builtin.base_margins(targets, params)
        if not self._finds_start or params["base_score"] or targets.data.base_margin is not None:
            return usual
        backend = targets.backend
        gh = backend.empty(targets.margins.size, "Pair")
        ask, intake = self._connect(targets, gh, backend.zeros(1, "Counters"))
        last: dict[bytes, Any] = {}

        def imbalance(margins: NDArray[np.float64]) -> NDArray[np.float64]:
            targets.start(margins)
            last.clear()
            with np.errstate(all="ignore"):  # the search may leave the loss's domain
                answer = last[margins.tobytes()] = ask()
            return intake.imbalance(answer)

        low, high = targets.data.label_range()
        start = find_start(imbalance, usual, np.where(high > low, high - low, 1))
        self._first_answer = last.get(start.tobytes())
        return start

    def gradients(
        self, targets: Targets, params: Params, gh: Buffer, counters: Buffer
    ) -> list[Step]:
        ask, intake = self._connect(targets, gh, counters)

        def step() -> None:
            answer, self._first_answer = self._first_answer, None
            intake.take(ask() if answer is None else answer)

        return [step]

    def _connect(self, targets: Targets, gh: Buffer, counters: Buffer) -> tuple[Function, Intake]:
        """What asks the function for g and h, and what takes its answers to `gh`."""
        function, backend = self._function, targets.backend
        has_residuals = self.link == "kIdentity" and targets.data.n_columns == targets.n_outputs
        if not isinstance(function, Loss):
            weigh = getattr(function, "leaves_out_weights", False) is True
            intake = Intake(targets, gh, counters, self._rows, weigh, has_residuals)
            return Caller(function, self._matrix, self._rows, targets), intake
        y, z = by_row(targets, targets.struct["labels"]), by_row(targets, targets.margins)

        def ask() -> Any:
            with backend.lending():
                return function.derivatives(y, z)

        floors_all = has_residuals and function.needs_floor
        return ask, Intake(targets, gh, counters, None, True, has_residuals, floors_all)

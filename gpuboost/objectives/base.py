"""What training and prediction ask of an objective."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, Launch, Step, abi
from gpuboost.data.labels import Labelled
from gpuboost.objectives.starts import logs
from gpuboost.tallies import Targets

Params = Mapping[str, Any]  # every parameter, under its main name


class Objective(ABC):
    name: str
    link: str  # an enumerator of the kernels' Link
    metric: str  # reported by default
    is_multiclass = False

    def defaults(self, data: Labelled, params: Params) -> dict[str, Any]:
        """The parameters whose defaults this objective changes."""
        return {}

    def default_metric(self, params: Params) -> str:
        return self.metric

    def fixed_outputs(self, params: Params) -> int | None:
        """How many outputs a model with these parameters has, or None if the labels decide."""
        return 1

    def count_outputs(self, data: Labelled, params: Params) -> int:
        return self.fixed_outputs(params) or max(data.n_columns, 1)

    def check(self, data: Labelled, params: Params, name: str, n_outputs: int) -> None:
        """Raises unless the data, whose labels are called `name`, suits a model of this width."""
        self.check_labels(data, params, name)
        if (count := self.count_outputs(data, params)) != n_outputs:
            raise ValueError(f"{name} has {count} column(s) for the model's {n_outputs} output(s).")
        if data.base_margin is not None and data.base_margin.shape[1] != n_outputs:
            raise ValueError(
                f"The base_margin beside {name} must have a column for each of the model's "
                f"{n_outputs} output(s), but its shape is {data.base_margin.shape}."
            )

    @abstractmethod
    def check_labels(self, data: Labelled, params: Params, name: str) -> None:
        """Raises unless the labels, called `name`, suit this objective."""

    @abstractmethod
    def base_margins(self, targets: Targets, params: Params) -> NDArray[np.float64]:
        """Where each output starts."""

    @abstractmethod
    def gradients(
        self, targets: Targets, params: Params, gh: Buffer, counters: Buffer
    ) -> list[Step]:
        """Steps that fill gh[output][stride] with weighted float32 pairs, and padding with 0."""

    def prediction_shape(self, n_outputs: int, output_margin: bool) -> tuple[int, ...]:
        """Of one row's prediction."""
        if self.link == "kLikeliestClass" and not output_margin:
            return ()
        return (n_outputs,) if n_outputs > 1 or self.is_multiclass else ()

    def link_launch(
        self,
        backend: Backend,
        margins: Buffer,
        n_outputs: int,
        n_rows: int,
        out: Buffer,
        output_margin: bool = False,
    ) -> Launch:
        """Turns margins[output][stride] into out[row], each of the prediction's shape."""
        stride = margins.size // n_outputs
        return backend.launch_on_rows(
            "apply_link",
            stride,
            margins=margins,
            stride=stride,
            n_outputs=n_outputs,
            n_rows=n_rows,
            link=abi.constants()["kIdentity" if output_margin else self.link],
            out=out,
        )


def given_base(link: str, params: Params, n_outputs: int) -> NDArray[np.float64] | None:
    """The margins for which the link gives `base_score`, if that is set."""
    if not (given := params["base_score"]):
        return None
    if len(given) not in (1, n_outputs):
        raise ValueError(f"base_score has {len(given)} values for {n_outputs} output(s).")
    scores = np.full(n_outputs, given, np.float64)
    if link == "kSigmoid":
        if not ((scores > 0) & (scores < 1)).all():
            raise ValueError(f"base_score must be a probability between 0 and 1, but is {given}.")
        return logs(scores / (1 - scores))
    if link == "kExponential":
        if not (scores > 0).all():
            raise ValueError(f"base_score is a prediction, so must be above 0, but is {given}.")
        return logs(scores)
    return scores

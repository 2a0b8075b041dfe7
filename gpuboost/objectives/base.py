"""What training and prediction ask of an objective."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Buffer, Step
from gpuboost.data.labels import Labelled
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

    def count_outputs(self, data: Labelled, params: Params) -> int:
        return 1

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

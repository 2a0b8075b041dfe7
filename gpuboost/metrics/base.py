"""What training asks of a metric."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from gpuboost.backend import Buffer, Step
from gpuboost.data.labels import Labelled
from gpuboost.objectives.base import Objective, Params
from gpuboost.tallies import Targets


class Scorer(NamedTuple):
    steps: list[Step]  # score the margins into the place of the counters' round
    collect: Callable[[int], list[float]]  # waits for the first n places, and empties them


class Metric(ABC):
    name: str
    maximize: bool | None = False  # None if it is not known

    def with_argument(self, text: str) -> "Metric":
        """The variant that is named by this metric's name and then `text`, such as "@10-"."""
        raise ValueError(f'The metric "{self.name}" takes no argument, but is given "{text}".')

    def adds_up(self, data: Labelled) -> bool:
        """Whether workers can each score their own rows. If not, the scorer is given all rows."""
        return False

    @abstractmethod
    def suits(self, objective: Objective) -> bool: ...

    @abstractmethod
    def check_labels(self, data: Labelled, name: str) -> None:
        """Raises unless the labels, called `name`, can be scored."""

    @abstractmethod
    def scorer(
        self, targets: Targets, objective: Objective, params: Params, counters: Buffer, places: int
    ) -> Scorer: ...

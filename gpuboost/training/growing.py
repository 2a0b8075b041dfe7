"""The model while it is being trained, as callbacks and the loop see it."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from gpuboost import params as parameters
from gpuboost.booster import Booster
from gpuboost.boosting import Boosting, Grown
from gpuboost.data.table import Table
from gpuboost.forest import Forest, Model
from gpuboost.history import History, Scores
from gpuboost.matrix import DMatrix
from gpuboost.notes import Notes, with_notes
from gpuboost.ranges import read_range

Changes = Mapping[str, Any] | Iterable[tuple[str, Any]] | str


class Growing(Notes):
    """What `train`'s model and `cv`'s folds have in common."""

    def __init__(self, history: History, learning_rate: float) -> None:
        self.history, self.learning_rate = history, learning_rate
        self.is_finished = False
        self._kept_rounds: int | None = None
        self._attributes: dict[str, str] = {}  # replaced, never changed

    def num_boosted_rounds(self) -> int:
        return self.history.n_rounds if self._kept_rounds is None else self._kept_rounds

    def cut(self, n_rounds: int) -> None:
        """Leaves out the later rounds, once training is over."""
        self._kept_rounds = n_rounds

    def attributes(self) -> dict[str, str]:
        return dict(self._attributes)

    def _keep_notes(self, notes: dict[str, str]) -> None:
        self._attributes = notes

    def set_param(self, params: Changes, value: Any = None) -> None:
        """Changes `learning_rate` for the rounds to come."""
        parsed = parameters.parse({params: value} if isinstance(params, str) else params)
        rate = parsed.pop("learning_rate", self.learning_rate)
        for name in parsed:
            raise ValueError(
                f"Only learning_rate can change during a fit, not {name}. "
                "Stop, and continue with xgb_model and the new parameters."
            )
        self.learning_rate = rate

    def mark(self) -> tuple[Any, ...]:
        """All that callbacks and rounds change, for `rewind`."""
        return self.history.n_epochs, self.learning_rate, self._attributes

    def rewind(self, mark: tuple[Any, ...]) -> None:
        self.history.n_epochs, self.learning_rate, self._attributes = mark

    def finish(self) -> None:
        self.is_finished = True

    @abstractmethod
    def grow(self, rates: Sequence[float]) -> list[Scores]:
        """Grows a round at each learning rate. They count once the history has their scores."""

    @abstractmethod
    def most_rounds_at_once(self) -> int: ...

    @abstractmethod
    def headline(self) -> Mapping[str, float]:
        """A score for the progress bar, when there is no evaluation set."""


class GrowingBooster(Growing, Booster):
    """Joins its trees only when someone looks at them. A `copy` made in the fit is a checkpoint."""

    def __init__(
        self, boosting: Boosting, start: Model, history: History, settings: Mapping[str, Any]
    ) -> None:
        super().__init__(history, start.params["learning_rate"])
        self._boosting, self._start, self._settings = boosting, start, dict(settings)
        self._attributes = start.attributes
        self._parts, self._forest = [start.forest], start.forest
        # For each table that callbacks predict: its base_margin, a round, and the margins there.
        self._reached: WeakKeyDictionary[Table, tuple[Any, int, Any]] = WeakKeyDictionary()

    def grow(self, rates: Sequence[float]) -> list[Scores]:
        return self.adopt(*self._boosting.boost(len(rates), rates))

    def adopt(self, grown: Grown) -> list[Scores]:
        self._parts.append(grown.forest)
        return [self.history.named(scores) for scores in grown.scores]

    def most_rounds_at_once(self) -> int:
        return self._boosting.max_rounds

    def headline(self) -> Mapping[str, float]:
        for metric in self.history.metrics[-1:]:
            # Neither labels that don't suit it nor a lack of room are a reason to end the fit.
            with suppress(ValueError, MemoryError):
                return {f"train-{metric.name}": self._boosting.training_score(metric)}
        return {}

    def predict(self, data: Any, output_margin: bool = False, **options: Any) -> Any:
        """A DMatrix that is predicted round after round walks only the trees that are new."""
        end = self.num_boosted_rounds()
        is_whole = read_range(options.get("iteration_range"), end) == (0, end)
        if not isinstance(data, DMatrix) or not is_whole or options.keys() - {"iteration_range"}:
            return super().predict(data, output_margin, **options)
        start, first, margins = self._reached.get(data.table, (None, 0, None))
        if start is not data.base_margin or first > end:
            first, margins = 0, None
        margins = super().predict(data, True, iteration_range=(first, end), base_margin=margins)
        self._reached[data.table] = data.base_margin, end, margins
        return super().predict(data, output_margin, iteration_range=(end, end), base_margin=margins)

    def set_param(self, params: Changes, value: Any = None) -> None:
        if not self.is_finished:
            return super().set_param(params, value)
        finished = self.copy()
        finished.set_param(params, value)
        self._settings = finished._settings
        self._start = replace(self._start, params=finished.model.params)

    def finish(self) -> None:
        super().finish()
        del self._boosting

    @property
    def model(self) -> Model:
        if len(self._forest) != (
            n_trees := self.num_boosted_rounds() * self._start.trees_per_round
        ):
            self._parts = [grown := Forest.join(self._parts)]
            self._forest = grown if len(grown) == n_trees else grown.first(n_trees)
        state = None
        if self.history.subject is not None and not self.is_finished:
            state = self.history.state() | {"learning_rate": self.learning_rate}
        model = replace(self._start, forest=self._forest, training_state=state)
        return with_notes(model, self.attributes())

    @model.setter
    def model(self, model: Model) -> None:
        raise ValueError("A model can't be replaced while it is training. Pass it as xgb_model.")

    def num_features(self) -> int:
        return self._start.n_features

    def __reduce__(self) -> tuple[Any, ...]:
        return Booster, (), self.copy().__getstate__()

"""A model's attributes: strings that are saved with it, among them what early stopping chose."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gpuboost.forest import Model
from gpuboost.params.values import real


class Notes(ABC):
    @abstractmethod
    def attributes(self) -> dict[str, str]:
        """A copy of all the notes."""

    @abstractmethod
    def _keep_notes(self, notes: dict[str, str]) -> None: ...

    def attr(self, key: str) -> str | None:
        return self.attributes().get(key)

    def set_attr(self, **values: Any) -> None:
        """Each value is kept as a string. None deletes a note."""
        joined = self.attributes() | values
        self._keep_notes({name: str(each) for name, each in joined.items() if each is not None})

    def _best(self, key: str) -> str:
        if (noted := self.attr(key)) is None:
            raise AttributeError("best_score and best_iteration exist only after early stopping.")
        return noted

    @property
    def best_score(self) -> float:
        """The score that early stopping chose."""
        return float(self._best("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=float(score))

    @property
    def best_iteration(self) -> int:
        """The round that early stopping chose, from 0. By default the model ends with it."""
        return int(self._best("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, index: int) -> None:
        self.set_attr(best_iteration=int(index))


def notes_of(model: Model) -> dict[str, str]:
    """A file of version 1 has only a `best_score`, and ends with its best round."""
    if model.best_score is None or "best_score" in model.attributes:
        return dict(model.attributes)
    best = {"best_iteration": str(model.n_rounds - 1), "best_score": str(model.best_score)}
    return best | model.attributes


def with_notes(model: Model, notes: dict[str, str]) -> Model:
    best_score = None
    with suppress(ValueError):
        best_score = real(notes.get("best_score"))
    return replace(model, attributes=notes, best_score=best_score)

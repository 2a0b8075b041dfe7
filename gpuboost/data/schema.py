"""The columns that a model was trained on, and how another table's are matched with them."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from gpuboost.forest import Model

_TYPES = ("c", "q", "float", "int", "i")  # XGBoost's; all but the first are numbers
_MOST_NAMED = 5  # in one message


@dataclass(frozen=True)
class Schema:
    n_features: int
    names: list[str] | None
    categorical: Collection[int]
    times: Mapping[int, str] | None  # None if any kind of number will do
    absent_is_missing: bool
    is_idle: Callable[[int], bool]  # whether no value of a feature matters, so any kind will do

    @classmethod
    def of(cls, model: Model) -> "Schema":
        return cls(
            model.n_features,
            model.feature_names,
            set(model.categorical),
            model.times,
            model.absent_is_missing,
            lambda feature: feature not in model.forest.nodes["feature"],
        )

    def by_position(self) -> "Schema":
        return replace(self, names=None, times=None)

    def positions(self, names: list[str] | None, n_columns: int, what: str) -> list[int] | None:
        """Where the features are in the table called `what`. None if they are just its columns."""
        if not (names and self.names):
            if n_columns != self.n_features:
                raise ValueError(
                    f"{what} has {n_columns} features, but gpuboost is expecting "
                    f"{self.n_features} features as input, as in training."
                )
            return None
        if names == self.names:
            return None
        places = {name: place for place, name in enumerate(names)}
        if absent := [name for name in self.names if name not in places]:
            listed = ", ".join(map(repr, absent[:_MOST_NAMED]))
            more = f" and {len(absent) - _MOST_NAMED:,} more" if absent[_MOST_NAMED:] else ""
            near = get_close_matches(absent[0], sorted(places.keys() - set(self.names)), 1)
            advice = f"Is {near[0]!r} meant?" if near else "Columns are matched by name."
            raise ValueError(f"{what} lacks the training data's {listed}{more}. {advice}")
        return [places[name] for name in self.names]


def check_names(given: Sequence[Any] | None, n_features: int) -> list[str] | None:
    if given is None:
        return None
    names = [str(name) for name in given]
    if len(names) != n_features:
        raise ValueError(f"There are {len(names)} names for {n_features} features.")
    if len(set(names)) < n_features:
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"Feature names must differ, but {repeated!r} is repeated.")
    return names


def check_types(given: Sequence[str] | None, n_features: int) -> list[str] | None:
    if given is None:
        return None
    types = [given] * n_features if isinstance(given, str) else list(given)
    if len(types) != n_features:
        raise ValueError(f"There are {len(types)} feature_types for {n_features} features.")
    for feature, kind in enumerate(types):
        if kind not in _TYPES:
            raise ValueError(
                'feature_types must be "c" for categories or "q" for numbers, '
                f"but feature_types[{feature}] is {kind!r}."
            )
    return list(map(str, types))

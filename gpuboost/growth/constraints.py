"""Monotone and interaction constraints: from users' names and positions to the kernels' arrays."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from gpuboost.params import unknown


def by_position(
    given: Mapping[str, Any],
    n_features: int,
    names: Sequence[str] | None,
    categorical: Collection[int] = (),
) -> dict[str, Any]:
    """The constraints among the parameters, checked against the features and in one plain form."""
    places = {name: i for i, name in enumerate(names or ())}

    def position(feature: int | str, parameter: str) -> int:
        if isinstance(feature, int):
            if feature >= n_features:
                raise ValueError(
                    f"{parameter} has feature {feature}, but they run from 0 to {n_features - 1}."
                )
            return feature
        if not places:
            raise ValueError(
                f"{parameter} names the feature {feature!r}, but the data has no feature names. "
                "Pass a data frame or feature_names, or use positions."
            )
        if feature not in places:
            raise unknown(f"feature in {parameter}:", feature, places)
        return places[feature]

    found: dict[str, Any] = {}
    if directions := given.get(name := "monotone_constraints"):
        if isinstance(directions, Mapping):
            named = {position(feature, name): each for feature, each in directions.items()}
            directions = [named.get(feature, 0) for feature in range(n_features)]
        if len(directions) != n_features:
            raise ValueError(
                f"{name} has {len(directions)} values for {n_features} features. "
                "Give one for each, or a dict of those that are constrained."
            )
        for feature in categorical:
            if directions[feature]:
                label = repr(names[feature]) if names else feature
                raise ValueError(f"Feature {label} is categorical, so it can't be monotone.")
        found[name] = directions
    if groups := given.get(name := "interaction_constraints"):
        found[name] = [sorted({position(each, name) for each in group}) for group in groups]
    return found

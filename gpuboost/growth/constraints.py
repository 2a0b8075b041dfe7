"""What trees may split on: from the parameters to the kernels' Column and Limits."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, abi
from gpuboost.data.bins import Bins
from gpuboost.params import unknown

GROUP_LIMIT = 4096  # of interaction constraints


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
    for name, unlisted in (("monotone_constraints", 0), ("feature_trust", 1.0)):
        if not (values := given.get(name)):
            continue
        if isinstance(values, Mapping):
            named = {position(feature, name): each for feature, each in values.items()}
            values = [named.get(feature, unlisted) for feature in range(n_features)]
        if len(values) != n_features:
            raise ValueError(
                f"{name} has {len(values)} values for {n_features} features. "
                f"Give one for each, or a dict of those that are not {unlisted:g}."
            )
        found[name] = values
    if directions := found.get("monotone_constraints"):
        for feature in categorical:
            if directions[feature]:
                label = repr(names[feature]) if names else feature
                raise ValueError(f"Feature {label} is categorical, so it can't be monotone.")
    if groups := given.get(name := "interaction_constraints"):
        if len(groups) > GROUP_LIMIT:
            raise ValueError(f"{name} has {len(groups):,} lists, and the limit is {GROUP_LIMIT:,}.")
        found[name] = [sorted({position(each, name) for each in group}) for group in groups]
    return found


def describe_columns(
    bins: Bins, params: Mapping[str, Any], is_sorted: NDArray[np.bool_] | None
) -> NDArray[np.void]:
    """`is_sorted` is None if all splits are by bin."""
    columns = bins.columns
    described = np.zeros(len(columns), abi.dtype("Column"))
    described["feature"], described["n_bins"] = columns.features, columns.n_bins
    described["median_bin"] = columns.median_bins
    described["is_categorical"] = columns.is_categorical
    described["has_histogram"] = True if is_sorted is None else ~is_sorted
    if is_sorted is not None:
        described["has_values"] = numeric = ~columns.is_encoded
        described["is_crowded"] = np.isin(columns.features, list(bins.crowded))
        features = columns.features[numeric].tolist()
        described["median"][numeric] = [columns.medians.get(each, 0) for each in features]
    if directions := params["monotone_constraints"]:
        described["direction"] = np.take(directions, columns.features)
    trust = params["feature_trust"]
    described["trust"] = np.take(trust, columns.features) if trust else 1
    return described


def is_by_merit(params: Mapping[str, Any]) -> bool:
    """Whether splits compete on more than their gain: see merit.cuh."""
    return any(params[name] for name in ("noise_penalty", "split_jitter", "feature_trust"))


def limits(
    backend: Backend, params: Mapping[str, Any], counts: Mapping[str, int], max_splits: int
) -> dict[str, Any]:
    groups = params["interaction_constraints"] or ()
    partners = np.zeros((counts["n_features"], -(-len(groups) // 64)), np.uint64)
    for i, features in enumerate(groups):
        partners[features, i // 64] |= np.uint64(1 << i % 64)
    return {
        "seed": params["random_state"] % 2**64,
        "jitter": params["split_jitter"],
        "by_merit": is_by_merit(params),
        "partners": backend.upload(partners) if groups else None,
        "partner_words": partners.shape[1],
        **counts,
        "is_restricted": bool(groups) or counts["per_node"] < counts["n_features"],
        "is_bounded": params["max_delta_step"] > 0 or any(params["monotone_constraints"] or ()),
        "max_cat_to_onehot": params["max_cat_to_onehot"],
        "max_cat_threshold": params["max_cat_threshold"],
        "max_splits": max_splits,
        "by_gain": params["grow_policy"] == "lossguide",
    }

"""A node's candidate splits as a data frame, each with the reason why it won or lost."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import extras
from gpuboost import params as parameters
from gpuboost.backend import abi
from gpuboost.candidates.offers import Lister, Parts
from gpuboost.candidates.replay import replayed
from gpuboost.forest import Model
from gpuboost.growth.regrown import Regrown
from gpuboost.inspection.nodes import one_tree
from gpuboost.inspection.words import feature_names
from gpuboost.matrix import DMatrix
from gpuboost.training.plan import Function

Columns = dict[str, NDArray[Any]]

_BARS = {
    "kUndrawn": "colsample",
    "kUnpartnered": "interaction_constraints",
    "kTooLight": "min_child_weight",
    "kWrongWay": "monotone_constraints",
    "kTooMany": "max_cat_threshold",
}


def candidate_splits(
    model: Model,
    dtrain: DMatrix,
    tree: int,
    node: int,
    per_feature: int | None,
    obj: Function | None,
    given: Mapping[str, Any],
) -> Any:
    pandas = extras.load("pandas", "pandas", "candidate_splits")
    place = _place_of(model, tree, node)
    if per_feature is not None:
        per_feature = parameters.check("per_feature", per_feature, parameters.whole(1, 2**62))
    with replayed(model, tree, dtrain, obj, given) as (regrown, params):
        path = regrown.path_to(place)
        rows = regrown.rows_at(path)
        g, h = sums = float(regrown.g[rows].sum()), float(regrown.h[rows].sum())
        each_column = [
            _best_first(_judged(regrown, path, sums, parts), per_feature)
            for parts in Lister(regrown, rows, params)
        ]
    names = each_column[0].keys()
    found = _best_first({name: np.concatenate([of[name] for of in each_column]) for name in names})
    stored, depth = regrown.forest.nodes[place], len(path) - 1
    g_scale, h_scale = regrown.tree["g_scale"], regrown.tree["h_scale"]
    reasons, reason = _reasons(found, regrown.tree["rule"]["min_gain"], stored, depth, params)
    frame = pandas.DataFrame(
        {
            "feature": pandas.array(feature_names(model), "string").take(found["feature"]),
            "threshold": found["threshold"],
            "categories": found["categories"],
            "missing": pandas.array([None, "right", "left"], "string").take(found["missing"]),
            "G_left": found["g"] / g_scale,
            "H_left": found["h"] / h_scale,
            "G_right": (g - found["g"]) / g_scale,
            "H_right": (h - found["h"]) / h_scale,
            "gain": found["gain"] * h_scale / g_scale / g_scale,
            "chosen": (np.array(reasons) == "best")[reason],
            "reason": pandas.array(reasons, "string").take(reason),
        },
        copy=False,
    )
    if per_feature is not None:  # a feature may have several columns
        frame = frame.groupby(found["feature"]).head(per_feature).reset_index(drop=True)
    frame.attrs = {"G": float(g / g_scale), "H": float(h / h_scale), "rows": len(rows)}
    _check_winner(frame, found, stored)
    return frame


def _place_of(model: Model, tree: int, node: int) -> int:
    forest = one_tree(model, tree)
    numbers = forest.places if forest.numbers is None else forest.numbers
    node = parameters.check(f"A node of tree {tree}", node, parameters.whole(0, int(numbers.max())))
    return int((numbers == node).argmax())


def _judged(
    regrown: Regrown, path: NDArray[np.int32], sums: tuple[float, float], parts: Parts
) -> Columns:
    which, missing_left, offers = parts.offers()
    if len(offers):
        offers = regrown.judge(path, sums, parts.column, offers)
    is_too_many = parts.is_too_many[which] & (offers["bar"] == 0)
    return {
        "feature": np.full(len(which), regrown.columns["feature"][parts.column]),
        "threshold": parts.thresholds[which],
        "categories": parts.categories[which],
        "missing": np.add(missing_left, parts.missing.any(), dtype=np.uint8),
        "g": offers["left"]["g"],
        "h": offers["left"]["h"],
        "score": offers["score"],
        "gain": offers["gain"],
        "bar": np.where(is_too_many, abi.constants()["kTooMany"], offers["bar"]),
    }


def _best_first(found: Columns, most: int | None = None) -> Columns:
    """Those that are barred come last. Ties keep their order."""
    order = np.lexsort([-found["score"], found["bar"] != 0])[:most]
    return {name: values[order] for name, values in found.items()}


def _reasons(
    found: Columns, least_gain: float, stored: np.void, depth: int, params: Mapping[str, Any]
) -> tuple[list[str], NDArray[np.intp]]:
    """The reasons, and the first of them that holds for each candidate."""
    score, gain = found["score"], found["gain"]
    rules: dict[str, Any] = {
        reason: found["bar"] == abi.constants()[bar] for bar, reason in _BARS.items()
    }
    rules["gamma"] = (gain < least_gain) & (gain > 0) & (params["gamma"] > 0)
    rules["no gain"] = gain < least_gain
    if stored["feature"] < 0:
        is_deepest = depth == (params["max_depth"] or parameters.DEPTH_LIMIT)
        rules["max_depth" if is_deepest else "max_leaves"] = True
    else:
        rules |= {"best": np.arange(len(score)) == 0, "tie": score == score[:1], "lower gain": True}
    return [*rules], np.select([*rules.values()], range(len(rules)))


def _check_winner(frame: Any, found: Columns, stored: np.void) -> None:
    """The candidates are listed apart from training, so this is the proof that they are its own."""
    if stored["feature"] < 0:
        return
    is_same = len(frame) and (
        (frame["reason"][0], found["feature"][0], frame["gain"][0])
        == ("best", stored["feature"], stored["gain"])
        and (np.isnan(stored["threshold"]) or stored["threshold"] == found["threshold"][0])
    )
    if not is_same:
        raise RuntimeError(
            "The best candidate is not the split that training chose. This is a bug."
        )

"""A node's candidate splits as a data frame, each with the reason why it won or lost."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import extras
from gpuboost import params as parameters
from gpuboost.backend import abi
from gpuboost.candidates.offers import Lister, Parts
from gpuboost.candidates.replay import replayed
from gpuboost.forest import Model
from gpuboost.growth.constraints import is_by_merit
from gpuboost.growth.regrown import Regrown
from gpuboost.inspection.nodes import one_tree
from gpuboost.inspection.words import feature_names
from gpuboost.matrix import DMatrix
from gpuboost.training.plan import Function, whole

Columns = dict[str, NDArray[Any]]

CANDIDATE_LIMIT = 10**7  # in one table, which takes about 160 bytes for each while it is made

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
    training = whole(dtrain)
    last_node = len(one_tree(model, tree).nodes) - 1
    node = parameters.check(f"A node of tree {tree}", node, parameters.whole(0, last_node))
    if per_feature is not None:
        per_feature = parameters.check("per_feature", per_feature, parameters.whole(1, 2**62))
    with replayed(model, tree, training, obj, given) as (regrown, params):
        path = regrown.path_to(node)
        rows = regrown.rows_at(path)
        g, h = sums = float(regrown.g[rows].sum()), float(regrown.h[rows].sum())
        found = _merged(
            _best_first(_judged(regrown, path, sums, parts), per_feature)
            for parts in Lister(regrown, rows, params)
        )
    stored, depth = regrown.forest.nodes[node], len(path) - 1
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


def _judged(
    regrown: Regrown, path: NDArray[np.int32], sums: tuple[float, float], parts: Parts
) -> Columns:
    which, missing_left, offers = parts.offers()
    if len(offers):
        offers = regrown.judge(path, sums, parts.column, parts.n_levels, offers)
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
    """Those that are barred come last. Ties keep their order. This empties `found`."""
    order = np.lexsort([-found["score"], found["bar"] != 0])[:most]
    return {name: found.pop(name)[order] for name in [*found]}


def _merged(each_column: Iterable[Columns]) -> Columns:
    kept, room = [], CANDIDATE_LIMIT
    for found in each_column:
        kept.append(found)
        if (room := room - len(found["score"])) < 0:
            raise ValueError(
                f"This node has more candidates than the limit, {CANDIDATE_LIMIT:,}. "
                "Pass per_feature=n to keep each feature's best n."
            )
    names = [*kept[0]]
    return _best_first({name: np.concatenate([of.pop(name) for of in kept]) for name in names})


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
    rules["no merit"] = (score < 0) & (by_merit := is_by_merit(params))
    if stored["feature"] < 0:
        is_deepest = depth == (params["max_depth"] or parameters.DEPTH_LIMIT)
        rules["max_depth" if is_deepest else "max_leaves"] = True
    else:
        rules |= {"best": np.arange(len(score)) == 0, "tie": score == score[:1]}
        rules["lower merit" if by_merit else "lower gain"] = True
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

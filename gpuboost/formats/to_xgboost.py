"""Writes a model as XGBoost's JSON. See docs/exporting.md."""

import json
import re
import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.data import rounding
from gpuboost.forest import AUTO_NOTE, Forest, Model
from gpuboost.formats import exporting, native, xgboost_sets
from gpuboost.formats.xgboost_objectives import BLOCKS, UNSET_PAIRS
from gpuboost.objectives import find_objective, starts

_VERSION = [3, 4, 0]  # whose layout this is
_NO_PARENT = 2**31 - 1
_LARGEST = float(np.finfo(np.float32).max)
_INFINITY = 1e39  # JSON has none, and float32 reads this as one
_LEAST_PROBABILITY = 1e-6  # that XGBoost starts from
_TOLERANCE = 1e-5
_LEAST_STEPS = 1000  # of float32 at the base score, within the trees' reach
_UNREADABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")  # XGBoost's parser lacks their escapes


def dumps(model: Model, strict: bool = True) -> bytes:
    """With `strict` off, what XGBoost would only approximate is a warning, not an error."""
    import orjson

    notes = _attributes(model)
    for text in filter(_UNREADABLE.search, [*(model.feature_names or ()), *notes, *notes.values()]):
        exporting.refuse("XGBoost", f"It can't read the control character in {text!r}. Remove it.")
    lists = xgboost_sets.lists_of(model)
    if losses := " ".join(_losses(model)):
        if strict:
            exporting.refuse("XGBoost", f"{losses} Use ONNX, or accept this with strict=False.")
        warnings.warn(f"XGBoost may predict otherwise. {losses}", stacklevel=3)
    if model.needs_base_margin:
        advice = "This model needs a base_margin. Give XGBoost one too: it won't ask for it."
        warnings.warn(advice, stacklevel=3)

    per_round, n_outputs, n_trees = model.trees_per_round, model.n_outputs, len(model.forest)
    order = model.tree_order
    scores, remainders = _base_scores(model)
    shifts = np.where(order < n_outputs, remainders[order % n_outputs], 0)
    objective = find_objective(model.params["objective"])
    booster = {
        "cats": xgboost_sets.block(lists, model.n_features),
        "gbtree_model_param": _texts(num_parallel_tree=per_round // n_outputs, num_trees=n_trees),
        "iteration_indptr": list(range(0, n_trees + 1, per_round)),
        "tree_info": order % n_outputs,
        "trees": list(_trees(model, model.forest.take(order), shifts, lists)),
    }
    kinds = ["c" if i in lists else "float" for i in range(model.n_features)]
    learner = {
        "attributes": notes,
        "feature_names": model.feature_names or [],
        "feature_types": kinds if lists or model.feature_names else [],
        "gradient_booster": {"model": booster, "name": "gbtree"},
        "learner_model_param": _texts(
            base_score=list(scores),
            boost_from_average=n_trees > 0 and not model.params["base_score"],
            num_class=n_outputs if objective.is_multiclass else 0,
            num_feature=model.n_features,
            num_target=1 if objective.is_multiclass else n_outputs,
        ),
        "objective": _objective(model),
    }
    document = {"learner": learner, "version": _VERSION}
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def _losses(model: Model) -> Iterator[str]:
    """What XGBoost would get wrong, given the rows as gpuboost takes them."""
    forest = model.forest
    by_value = (forest.nodes["feature"] >= 0) & np.isfinite(forest.nodes["threshold"])
    features, thresholds = (forest.nodes[name][by_value] for name in ("feature", "threshold"))
    is_held = rounding.are_boundaries(thresholds)
    is_held |= rounding.are_round(thresholds) & ~np.isin(features, list(model.crowded))
    if not is_held.all():
        lost = np.unique(features[~is_held]).tolist()
        example = thresholds[~is_held & (features == lost[0])][0]
        yield (
            f"It rounds values to float32, which can't keep the splits on "
            f"{exporting.named(model, lost)}, such as that at {example}. Train on those values "
            "as float32, less an offset if they are large."
        )
    zeros_go_left = forest.nodes["threshold"] > 0
    differs = forest.has_set | (zeros_go_left != forest.nodes["missing_left"])
    if absent := sorted(model.sparse.intersection(forest.nodes["feature"][differs].tolist())):
        yield (
            "It reads a sparse matrix's absent entries as missing, but training read those of "
            f"{exporting.named(model, absent)} as 0. Train on dense rows, and give it the same."
        )
    if model.missing is not None:
        yield (
            f"Its file has no place for missing={model.missing}, so each DMatrix would need that. "
            "Train with NaN for missing values."
        )
    if bad := [i for i, name in enumerate(model.feature_names or ()) if {*name} & {*"[]<"}]:
        yield (
            f"Its DMatrix refuses the [, ] or < in {exporting.named(model, bad)}. "
            "Set the booster's feature_names to others."
        )
    largest = forest.largest_leaves().reshape(-1, model.n_outputs)
    reach, base = largest.sum(axis=0), np.abs(model.base_margins)
    if (reach + base).max() > _LARGEST:
        exporting.refuse("XGBoost", "Its margins would overflow float32. Scale the labels down.")
    steps = np.spacing(base.astype(np.float32))
    if (is_lost := (steps > _TOLERANCE) & (reach > 0) & (reach < _LEAST_STEPS * steps)).any():
        i = is_lost.argmax()
        yield (
            f"It adds trees in float32, whose steps are {steps[i]:g} at the base score of "
            f"{model.base_margins[i]:g}, and they add at most {reach[i]:g}. "
            "Train on the labels less an offset."
        )


def _base_scores(model: Model) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """XGBoost's base scores, and what its margins for them lack, for the first trees to add."""
    link, margins = find_objective(model.params["objective"]).link, model.base_margins
    scores, remainders = margins.astype(np.float32), np.zeros(len(margins))
    if link == "kExponential":
        if np.abs(margins).max() > 87:
            exporting.refuse("XGBoost", "Its base_score would leave float32. Scale the labels.")
        scores = np.array([starts.exp(each) for each in margins], np.float32)
    elif link == "kSigmoid":  # near 1, a float32 probability holds few digits of its margin
        shares = np.array([1 / (1 + starts.exp(-each)) for each in margins.clip(-50, 50)])
        scores = shares.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY).astype(np.float32)
        remainders = margins + starts.logs((1 / scores - 1).tolist())
        remainders[(np.abs(remainders) < _TOLERANCE / 10) | model.needs_base_margin] = 0
    return scores, remainders


def _trees(
    model: Model, forest: Forest, shifts: NDArray[np.float64], lists: xgboost_sets.Lists
) -> Iterator[dict[str, Any]]:
    """Each tree's arrays. `shifts` has what to add to each one's values."""
    forest, members, set_sizes = xgboost_sets.with_sets(model, forest, lists)
    nodes, roots = forest.nodes, np.repeat(forest.roots, forest.sizes)
    is_split, has_set = nodes["feature"] >= 0, forest.has_set
    places, parents = np.arange(len(nodes)) - roots, np.full(len(nodes), _NO_PARENT)
    for side in (0, 1):
        parents[(roots + nodes["left"])[is_split] + side] = places[is_split]
    values = _single(nodes["value"] + np.repeat(shifts, forest.sizes))
    thresholds = rounding.ceilings(np.where(has_set, 0, nodes["threshold"]))
    arrays = {
        "base_weights": values,
        "default_left": nodes["missing_left"] * is_split,
        "left_children": np.where(is_split, nodes["left"], -1),
        "loss_changes": _single(nodes["gain"]),
        "parents": parents,
        "right_children": np.where(is_split, nodes["left"] + 1, -1),
        "split_conditions": np.where(is_split, thresholds, values),
        "split_indices": nodes["feature"].clip(0),
        "split_type": has_set.view(np.uint8),
        "sum_hessian": _single(nodes["cover"]),
    }
    set_places, set_starts = places[has_set], np.append(0, set_sizes.cumsum())
    bounds = np.append(0, forest.sizes.cumsum())
    set_bounds = np.append(0, has_set.cumsum())[bounds]
    has_infinity = np.logical_or.reduceat(np.isinf(thresholds), forest.roots).tolist()
    spans = zip(pairwise(bounds.tolist()), pairwise(set_bounds.tolist()), strict=True)
    for number, ((start, end), (first, last)) in enumerate(spans):
        tree: dict[str, Any] = {name: array[start:end] for name, array in arrays.items()}
        if has_infinity[number]:
            wide = tree["split_conditions"].astype(np.float64)
            tree["split_conditions"] = wide.clip(-_INFINITY, _INFINITY)
        yield tree | {
            "categories": members[set_starts[first] : set_starts[last]],
            "categories_nodes": set_places[first:last],
            "categories_segments": set_starts[first:last] - set_starts[first],
            "categories_sizes": set_sizes[first:last],
            "id": number,
            "tree_param": {
                "num_deleted": "0",
                "num_feature": str(model.n_features),
                "num_nodes": str(end - start),
                "size_leaf_vector": "1",
            },
        }


def _single(values: NDArray[np.float64]) -> NDArray[np.float32]:
    return values.clip(-_LARGEST, _LARGEST).astype(np.float32)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    return str(int(value) if isinstance(value, bool) else value)


def _texts(**values: Any) -> dict[str, str]:
    return {name: _text(value) for name, value in values.items()}


def _objective(model: Model) -> dict[str, Any]:
    name = model.params["objective"]
    if (block := BLOCKS[name]) is None:
        return {"name": name}
    params = model.params | {"num_class": model.n_outputs}
    params["lambdarank_num_pair_per_sample"] = (
        params["lambdarank_num_pair_per_sample"] or UNSET_PAIRS
    )
    return {"name": name, block[0]: _texts(**{each: params[each] for each in block[1]})}


def _attributes(model: Model) -> dict[str, str]:
    """The user's notes, and one with what gpuboost needs to read the same rows alike again."""
    fields = native.fields_of(model)
    kept = {name: fields[name] for name in native.KEPT_IN_XGBOOST if fields.get(name)}
    notes = {name: each for name, each in model.attributes.items() if name != AUTO_NOTE}
    return notes | ({native.XGBOOST_ATTRIBUTE: json.dumps(kept)} if kept else {})

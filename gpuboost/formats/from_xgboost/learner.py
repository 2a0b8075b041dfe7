"""All of XGBoost's model but the nodes: its kind, parameters, base score and order of trees."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.data.table import FEATURE_LIMIT
from gpuboost.forest import Model
from gpuboost.formats import native
from gpuboost.formats.checks import expect, is_list
from gpuboost.formats.from_xgboost.categories import with_categories
from gpuboost.formats.from_xgboost.trees import Trees, whole_numbers
from gpuboost.formats.xgboost_objectives import BLOCKS, UNSET_PAIRS
from gpuboost.objectives import find_objective
from gpuboost.objectives.starts import logs

_LEAST_PROBABILITY = np.float32(1e-6)  # XGBoost keeps its base score this far from 0 and 1


def read(document: dict[str, Any], config: dict[str, Any] | None = None) -> Model:
    """`config` is a live Booster's. It has the training parameters, which files leave out."""
    learner, version = document["learner"], tuple(document["version"])
    stored, sizes = _tree_model(learner["gradient_booster"]), learner["learner_model_param"]
    n_features = parameters.check(
        "num_feature", sizes["num_feature"], parameters.whole(1, FEATURE_LIMIT)
    )
    count = parameters.whole(0, parameters.CLASS_LIMIT)
    n_outputs = max(
        1,
        *(
            parameters.check(name, sizes.get(name, 1), count)
            for name in ("num_class", "num_target")
        ),
    )
    attributes = dict(learner.get("attributes", {}))
    estimator = json.loads(attributes.pop("scikit_learn", "{}"))  # XGBoost 1 kept more than a type
    exported = json.loads(attributes.pop(native.XGBOOST_ATTRIBUTE, "{}"))

    params = _training_parameters(config["learner"]) if config else {}
    params |= _objective_parameters(learner["objective"])
    params["num_parallel_tree"], order = _tree_order(stored, n_outputs, attributes)
    scores = _floats(sizes["base_score"])
    expect(len(scores) in (1, n_outputs), f"base_score must have 1 or {n_outputs} values")
    if sizes.get("boost_from_average") == "0":  # so it was given, not fitted
        params["base_score"] = scores[:1] if len({*scores}) == 1 else scores
    link = find_objective(params["objective"]).link
    if not len(order) and "base_score" not in params and version >= (3, 1):
        link = "kIdentity"  # until XGBoost fits the base score, it takes its 0.5 for a margin
    margins = _margins(link, scores)

    trees = Trees([stored["trees"][each] for each in order.tolist()])
    types, names = learner.get("feature_types", []), stored.get("cats", {}).get("enc", [])
    expect(is_list(types, str) and len(types) in (0, n_features), "each feature needs one type")
    marker = estimator.get("missing")
    fields = {
        "params": params,
        "n_features": n_features,
        "feature_names": learner.get("feature_names") or None,
        "base_margins": np.broadcast_to(margins, n_outputs).tolist(),
        "best_score": None,
        "classes": estimator.get("classes_"),
        "missing": None if marker is None or marker != marker else str(marker),
        "attributes": attributes,
        "absent_is_missing": True,
    }
    fields |= {name: exported[name] for name in native.KEPT_IN_XGBOOST if name in exported}
    forest = with_categories(trees, types, names, version)
    return native.checked_model(native.OLDER_FILES | fields, forest)


def _tree_model(booster: dict[str, Any]) -> Any:
    kind = booster["name"]
    if kind == "dart" or any(each != 1 for each in booster["model"].get("weight_drop", ())):
        raise ValueError("it is a DART model, which gpuboost does not support")
    expect(kind == "gbtree", f"it is a {kind} model, and gpuboost supports only gbtree")
    expect(
        all(int(tree["tree_param"]["size_leaf_vector"]) <= 1 for tree in booster["model"]["trees"]),
        'it has vector leaves ("multi_output_tree"), which gpuboost does not support',
    )
    return booster["model"]


def _floats(text: str) -> list[float]:
    """One float32 or a list, as the shortest decimals that give them: 0.699999988 is 0.7."""
    parts = text.strip("[]()").rstrip(",").split(",")
    expect(len(parts) <= parameters.CLASS_LIMIT, "a parameter has too many values")
    with np.errstate(over="ignore"):
        return [float(str(np.float32(part))) for part in parts]


def _parameter(name: str, text: str) -> Any:
    if name == "quantile_alpha":
        return _floats(text)
    return _floats(text)[0] if isinstance(parameters.BY_NAME[name].default, float) else text


def _objective_parameters(stored: dict[str, Any]) -> dict[str, Any]:
    name = stored["name"].replace("reg:linear", "reg:squarederror")
    expect(name in BLOCKS, f'its objective is "{name}", which gpuboost does not have')
    block, names = BLOCKS[name] or ("", ())
    given = {each: text for each, text in stored.get(block, {}).items() if text != UNSET_PAIRS}
    found = {each: _parameter(each, given[each]) for each in names if each in given}
    return found | {"objective": name}


def _training_parameters(config: dict[str, Any]) -> dict[str, Any]:
    """Those that gpuboost has, and whose values it can take. They change no prediction."""
    booster = config["gradient_booster"]
    found: dict[str, Any] = {}
    given = booster.get("tree_train_param", {}) | {
        "tree_method": booster["gbtree_train_param"]["tree_method"].replace("auto", "hist"),
        "random_state": config["generic_param"]["seed"],
    }
    for name in parameters.IN_MODEL:
        if given.get(name, "") not in ("", "()"):
            with suppress(ValueError):
                found |= parameters.parse({name: _parameter(name, given[name])})
    return found


def _tree_order(
    stored: dict[str, Any], n_outputs: int, attributes: dict[str, str]
) -> tuple[int, NDArray[np.integer]]:
    """num_parallel_tree, and the trees in our order. XGBoost keeps an output's together."""
    outputs = whole_numbers([stored["tree_info"]])
    expect(len(outputs) == len(stored["trees"]), "tree_info must give each tree's output")
    parallel = stored["gbtree_model_param"].get("num_parallel_tree")
    if parallel is None and n_outputs > 1:  # before version 1.6
        parallel = max(1, np.argmax(outputs > 0)) if len(outputs) else 1
    elif parallel is None and "best_ntree_limit" in attributes:
        parallel = int(attributes["best_ntree_limit"]) // max(
            1, int(attributes["best_iteration"]) + 1
        )
    name = "num_parallel_tree"
    parallel = parameters.check(name, parallel or 1, parameters.BY_NAME[name].values)
    trees, each_round = np.arange(len(outputs)), n_outputs * parallel
    starts = np.arange(0, len(trees) + 1, each_round)
    expect(
        len(trees) % each_round == 0
        and (outputs == trees // parallel % n_outputs).all()
        and np.array_equal(whole_numbers([stored.get("iteration_indptr", starts)]), starts),
        f"its rounds do not all have num_parallel_tree={parallel} tree(s) for each of its "
        f"{n_outputs} output(s)",
    )
    return parallel, trees.reshape(-1, n_outputs, parallel).swapaxes(1, 2).ravel()


def _margins(link: str, scores: list[float]) -> NDArray[np.float64]:
    given = np.array(scores, np.float32)
    if link == "kSigmoid":
        expect(((given >= 0) & (given <= 1)).all(), f"base_score is not a probability: {scores}")
        # In float32, as XGBoost does it: near 1, its rounding shifts the margin by up to 0.07.
        odds = 1 / given.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY) - 1
        return 0 - logs(odds.tolist())
    if link == "kExponential":
        expect((given > 0).all(), f"base_score must be above 0, but is {scores}")
        return logs(given.tolist())
    return given.astype(np.float64)

"""A model's parameters in the layout of XGBoost's `save_config`, where every value is a string."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.forest import Model
from gpuboost.formats.xgboost_objectives import BLOCKS
from gpuboost.objectives import find_objective
from gpuboost.params.table import TREES


def base_scores(model: Model) -> NDArray[np.float64]:
    """Where each output starts, as the parameter `base_score` gives it."""
    link, margins = find_objective(model.params["objective"]).link, model.base_margins
    if link == "kSigmoid":
        margins = -np.logaddexp(0, -margins)
    return np.exp(margins) if link in ("kSigmoid", "kExponential") else margins.copy()


def dumps(model: Model, settings: Mapping[str, Any]) -> str:
    """`settings` are the parameters that say where to run."""
    params = parameters.with_defaults({**model.params, **settings})

    def block(*names: str) -> dict[str, str]:
        return {
            spelling: params[name] if isinstance(params[name], str) else json.dumps(params[name])
            for name in names
            for spelling in (name, *parameters.BY_NAME[name].aliases)
            if params[name] is not None
        }

    objective: dict[str, Any] = {"name": params["objective"]}
    if own := BLOCKS.get(params["objective"]):
        objective[own[0]] = block(*own[1])
    learner = {
        "generic_param": block("device", "n_jobs", "random_state"),
        "gradient_booster": {
            "name": params["booster"],
            "gbtree_model_param": block("num_parallel_tree")
            | {"num_trees": str(len(model.forest))},
            "gbtree_train_param": block("tree_method"),
            "tree_train_param": block(*(each.name for each in TREES)),
        },
        "learner_model_param": {
            "base_score": json.dumps(base_scores(model).tolist()),
            "num_class": str(params["num_class"] or 0),
            "num_feature": str(model.n_features),
            "num_target": str(1 if params["num_class"] else model.n_outputs),
        },
        "learner_train_param": block("booster", "multi_strategy", "objective"),
        "metrics": [{"name": name} for name in params["eval_metric"] or ()],
        "objective": objective,
    }
    return json.dumps({"learner": learner})


def loads(config: str) -> dict[str, Any]:
    """The parameters in it that a trained model can change."""
    try:
        learner = json.loads(config)["learner"]
        placing = {name: learner["generic_param"][name] for name in ("device", "nthread")}
        return placing | {"eval_metric": [each["name"] for each in learner["metrics"]] or None}
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"config must be the text that save_config gives ({error!r}).") from None

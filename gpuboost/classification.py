"""From class labels to a model, and from its outputs back to classes, without scikit-learn."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.backend.peers import ALONE, Peers
from gpuboost.data.classes import are_class_probabilities, find_classes, has_columns, shape_of
from gpuboost.data.labels import check_weights, per_row
from gpuboost.forest import Model
from gpuboost.matrix import Borrowed
from gpuboost.objectives import find_objective

DEFAULT_OBJECTIVE = "binary:logistic"
BINARY = (DEFAULT_OBJECTIVE, "binary:logitraw", "binary:hinge", "reg:logistic")
_FOR_MANY = {"logloss": "mlogloss", "error": "merror"}  # like the objective, they follow the labels
_DIGIT_BITS = 23  # float64 adds 2^30 of them exactly
_NEGLIGIBLE = 1e-80  # beside any weight that float32 holds


class Classified(Borrowed):
    """Tells training the labels' classes, so that checkpoints hold them too."""

    classes: NDArray[Any] | None


def can_classify(objective: str) -> bool:
    return find_objective(objective).is_multiclass or objective in BINARY


def settle(
    params: dict[str, Any], y: Any, earlier: Model | None = None, peers: Peers = ALONE
) -> NDArray[Any] | None:
    """Completes `params` for all workers' labels, and returns the classes they name, if any."""
    is_named = "objective" in params
    name = params.setdefault("objective", DEFAULT_OBJECTIVE)
    is_multiclass = find_objective(name).is_multiclass
    if has_columns(y):
        classes, n_classes = None, shape_of(y)[1]
        is_multiclass = is_multiclass if is_named else are_class_probabilities(y, peers)
    else:
        classes = _classes_to_fit(y, earlier, peers)
        n_classes = max(2, len(classes))
        is_multiclass |= n_classes > 2
    # To XGBoost, 1 is one output. A fold may have fewer classes than the whole.
    if 1 < params.pop("num_class", 1) < n_classes:
        raise ValueError(f"y has {n_classes} classes, so leave num_class unset.")
    if is_multiclass:
        if name == "binary:hinge":
            raise ValueError(f'"binary:hinge" needs two classes, but y has {n_classes}.')
        params.update(objective="multi:softprob", num_class=n_classes)
    if metrics := params.get("eval_metric"):
        twins = _FOR_MANY if is_multiclass else {many: two for two, many in _FOR_MANY.items()}
        params["eval_metric"] = list(dict.fromkeys(twins.get(each, each) for each in metrics))
    return classes


def _classes_to_fit(y: Any, earlier: Model | None, peers: Peers) -> NDArray[Any]:
    """A model that is continued keeps its classes, even if these labels lack some."""
    if earlier is not None and earlier.classes is not None:
        return earlier.classes
    found = find_classes(y, peers)
    if earlier is not None and found.dtype.kind in "iuf" and {*found} < {*classes_of(earlier)}:
        return classes_of(earlier)
    return found


def weigh_classes(
    class_weight: Any, classes: NDArray[Any], parts: Sequence[dict[str, Any]], peers: Peers = ALONE
) -> None:
    """Multiplies each part's "weight" by that of its "label", a class's number.

    The first part is for training.
    """
    factors = _class_factors(class_weight, classes, parts[0], peers)
    for part in parts:
        part["weight"] = _weights(part, peers) * factors[part["label"].ravel()]


def _weights(part: dict[str, Any], peers: Peers) -> NDArray[Any]:
    if part["weight"] is None:
        return np.ones(len(part["label"]))
    check_weights(weights := per_row(part["weight"], len(part["label"]), "weight"), peers.size == 1)
    return weights


def _totals(
    labels: NDArray[Any], weights: NDArray[Any], n_classes: int, peers: Peers
) -> NDArray[np.float64]:
    """Each class's weight. Digits that add up exactly keep the order of rows out of it."""
    rest, totals = weights.astype(np.float64), np.zeros(n_classes)
    while (largest := max(peers.gather(rest.max(initial=0)))) > _NEGLIGIBLE:
        unit = 2.0 ** (math.frexp(largest)[1] - _DIGIT_BITS)
        digits = np.floor(rest / unit)
        totals += unit * sum(peers.gather(np.bincount(labels, digits, n_classes)))
        rest -= unit * digits
    return totals


def _class_factors(
    given: Any, classes: NDArray[Any], training: dict[str, Any], peers: Peers
) -> NDArray[np.float64]:
    if isinstance(given, str) and given == "balanced":
        totals = _totals(training["label"].ravel(), _weights(training, peers), len(classes), peers)
        share = math.fsum(totals) / max(int(np.count_nonzero(totals)), 1)
        return np.divide(share, totals, out=np.ones(len(classes)), where=totals > 0)
    if not hasattr(given, "items"):
        raise ValueError(f'class_weight must be "balanced" or a dict by label, but is {given!r}.')
    amount, labels = parameters.number(0), classes.tolist()
    factors = {
        label: parameters.check(f"class_weight[{label!r}]", each, amount)
        for label, each in given.items()
    }
    # A fold may lack a class. But a stray label beside a class without a weight is a misspelling.
    unlisted, strays = [each for each in labels if each not in factors], factors.keys() - labels
    if unlisted and strays:
        raise ValueError(
            f"class_weight has {min(strays, key=str)!r}, which y lacks, and no weight for y's "
            f"{unlisted[0]!r}. Use the labels of y, and list them all if a fold may lack one."
        )
    return np.array([factors.get(label, 1.0) for label in labels])


def classes_of(model: Model) -> NDArray[Any]:
    """A model that holds no labels has classes numbered from 0."""
    return np.arange(max(2, model.n_outputs)) if model.classes is None else model.classes


def is_classifier(model: Model) -> bool:
    objective = model.params["objective"]
    return model.classes is not None or (objective != "reg:logistic" and can_classify(objective))


def is_multilabel(model: Model) -> bool:
    return model.n_outputs > 1 and model.params["objective"] in BINARY


def giving_probabilities(model: Model) -> Model:
    """The same trees. "multi:softmax" would give only the likeliest class."""
    if model.params["objective"] != "multi:softmax":
        return model
    return replace(model, params=model.params | {"objective": "multi:softprob"})


def probabilities(model: Model, predicted: NDArray[np.float64]) -> NDArray[np.float64]:
    """[row][class], from the predictions of a model that is `giving_probabilities`."""
    p = predicted
    if model.params["objective"] == "binary:logitraw":
        p = np.exp(-np.logaddexp(0, -p))
    if len(classes_of(model)) == 1:
        return np.ones((len(p), 1))
    return p if p.ndim == 2 else np.column_stack([1 - p, p])

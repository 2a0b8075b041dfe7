"""GPUBoostClassifier."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from gpuboost.backend import arrays
from gpuboost.booster import Booster
from gpuboost.data.classes import are_class_probabilities, find_classes, has_columns
from gpuboost.estimators.base import Estimator
from gpuboost.forest import Model
from gpuboost.objectives import find_objective
from gpuboost.ranges import IterationRange

_BINARY = ("binary:logistic", "binary:logitraw", "binary:hinge", "reg:logistic")


class GPUBoostClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Boosted trees for classification. The parameters are those of `GPUBoostRegressor`.

    Labels may be whole numbers, booleans or strings, and they decide the objective. A matrix of 0
    and 1 gives each row several labels. A matrix holds class probabilities if the objective is a
    "multi:" one, or if it has fractions and its rows add up to 1.
    """

    _default_objective = "binary:logistic"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _check_objective(self, name: str) -> None:
        if not find_objective(name).is_multiclass and name not in _BINARY:
            other = "Ranker" if name.startswith("rank:") else "Regressor"
            raise ValueError(f'objective="{name}" is for GPUBoost{other}.')

    def _task(self, params: dict[str, Any], y: Any, earlier: Model | None) -> NDArray[Any] | None:
        is_named = "objective" in params
        name = params.setdefault("objective", self._default_objective)
        is_multiclass = find_objective(name).is_multiclass
        if has_columns(y):
            classes, n_classes = None, np.shape(y)[1]
            is_multiclass = is_multiclass if is_named else are_class_probabilities(y)
        else:
            classes = _classes_to_fit(y, earlier)
            n_classes = max(2, len(classes))
            is_multiclass |= n_classes > 2
        if params.pop("num_class", 1) not in (1, n_classes):  # to XGBoost, 1 is one output
            raise ValueError(f"y has {n_classes} classes, so leave num_class unset.")
        if is_multiclass:
            if name == "binary:hinge":
                raise ValueError(f'"binary:hinge" needs two classes, but y has {n_classes}.')
            params.update(objective="multi:softprob", num_class=n_classes)
        return classes

    def _adopt(self, booster: Booster, scores: dict[str, Any]) -> None:
        model = booster.model
        if model.params["objective"] == "multi:softmax":  # the same trees, giving probabilities
            booster.model = replace(model, params=model.params | {"objective": "multi:softprob"})
        super()._adopt(booster, scores)
        self.classes_ = _numbered(model) if model.classes is None else model.classes
        self.n_classes_ = len(self.classes_)

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> Any:
        """One column for each of `classes_`. GPU arrays in, GPU arrays out."""
        p = self._probabilities(X, validate_features, base_margin, iteration_range)
        return arrays.beside(X, p)

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> Any:
        """The likeliest of `classes_`, or with several labels a row, 0 or 1 for each.

        For a GPU array, numeric labels come back on the GPU.
        """
        if output_margin:
            return super().predict(
                X,
                output_margin=True,
                validate_features=validate_features,
                base_margin=base_margin,
                iteration_range=iteration_range,
            )
        p = self._probabilities(X, validate_features, base_margin, iteration_range)
        model = self.booster_.model
        if model.n_outputs > 1 and model.params["objective"] in _BINARY:
            return arrays.beside(X, (p > 0.5).astype(np.int64))
        labels = self.classes_[p.argmax(axis=1)]
        return arrays.beside(X, labels) if labels.dtype.kind in "biuf" else labels

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are classified correctly, in all their labels."""
        if has_columns(y) and self.get_booster().model.params["objective"] not in _BINARY:
            y = self.classes_[arrays.to_host(y).argmax(axis=1)]
        return self._host_score(accuracy_score, X, y, sample_weight)

    def _probabilities(
        self, X: Any, validate_features: bool, base_margin: Any, iteration_range: IterationRange
    ) -> NDArray[np.float64]:
        predicted = super().predict(
            X,
            validate_features=validate_features,
            base_margin=base_margin,
            iteration_range=iteration_range,
        )
        p = arrays.to_host(predicted)
        if self.booster_.model.params["objective"] == "binary:logitraw":
            p = np.exp(-np.logaddexp(0, -p))
        if len(self.classes_) == 1:
            return np.ones((len(p), 1))
        return p if p.ndim == 2 else np.column_stack([1 - p, p])


def _numbered(model: Model) -> NDArray[Any]:
    return np.arange(max(2, model.n_outputs))


def _classes_to_fit(y: Any, earlier: Model | None) -> NDArray[Any]:
    """A model that is continued keeps its classes, even if these labels lack some."""
    if earlier is not None and earlier.classes is not None:
        return earlier.classes
    found = find_classes(y)
    if earlier is not None and found.dtype.kind in "iuf" and {*found} < {*_numbered(earlier)}:
        return _numbered(earlier)
    return found

"""GPUBoostClassifier."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score

from gpuboost import classification
from gpuboost.backend import arrays
from gpuboost.backend.peers import ALONE
from gpuboost.booster import Booster
from gpuboost.data.classes import encode_classes, has_columns, plain_labels, shape_of
from gpuboost.estimators.base import Estimator
from gpuboost.estimators.held_out import Arguments
from gpuboost.forest import Model
from gpuboost.ranges import IterationRange


class GPUBoostClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Boosted trees for classification. The parameters are those of `GPUBoostRegressor`.

    Labels may be whole numbers, booleans or strings, and they decide the objective. A matrix of 0
    and 1 gives each row several labels. A matrix holds class probabilities if the objective is a
    "multi:" one, or if it has fractions and its rows add up to 1.

    Args:
        class_weight: Multiplies the weights of rows, in evaluation sets too: a dict by label, or
            "balanced", which gives every class the same total.
    """

    class_weight: Mapping[Any, float] | str | None
    _defaults = Estimator._defaults | {"class_weight": None}
    _default_objective = classification.DEFAULT_OBJECTIVE

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _check_objective(self, name: str) -> None:
        if not classification.can_classify(name):
            other = "Ranker" if name.startswith("rank:") else "Regressor"
            raise ValueError(f'objective="{name}" is for GPUBoost{other}.')

    def _prepare(
        self, params: dict[str, Any], parts: Sequence[Arguments], earlier: Model | None
    ) -> NDArray[Any] | None:
        y, peers = parts[0]["label"], parts[0]["shard"].peers if "shard" in parts[0] else ALONE
        if (classes := classification.settle(params, y, earlier, peers)) is None:
            if self.class_weight is not None:
                raise ValueError("class_weight needs one class a row. Use sample_weight.")
            return None
        if len(shape_of(y)) == 2:
            message = "A column-vector y was passed when a 1d array was expected. It is flattened."
            warnings.warn(message, DataConversionWarning, stacklevel=5)
        for part in parts:
            part["label"] = encode_classes(part["label"], classes)
        if self.class_weight is not None:
            classification.weigh_classes(self.class_weight, classes, parts, peers)
        return classes

    def _adopt(self, booster: Booster, scores: dict[str, Any], are_strings: bool = True) -> None:
        booster.model = classification.giving_probabilities(booster.model)
        super()._adopt(booster, scores, are_strings)
        self.classes_ = classification.classes_of(booster.model)
        self.n_classes_ = len(self.classes_)

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> Any:
        """One column for each of `classes_`. GPU arrays in, GPU arrays out."""
        p, beside = self._probabilities(X, validate_features, base_margin, iteration_range)
        return beside(p)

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
        p, beside = self._probabilities(X, validate_features, base_margin, iteration_range)
        if classification.is_multilabel(self.booster_.model):
            return beside((p > 0.5).astype(np.int64))
        labels = self.classes_[p.argmax(axis=1)]
        return beside(labels) if labels.dtype.kind in "biuf" else labels

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are classified correctly, in all their labels."""
        if has_columns(y) and not classification.is_multilabel(self.get_booster().model):
            y = self.classes_[arrays.to_host(y).argmax(axis=1)]
        return self._host_score(accuracy_score, X, plain_labels(y), sample_weight)

    def _probabilities(
        self, X: Any, validate_features: bool, base_margin: Any, iteration_range: IterationRange
    ) -> tuple[NDArray[np.float64], Callable[[Any], Any]]:
        """On the host, and a function that puts a result where X is."""
        predicted = super().predict(
            X,
            validate_features=validate_features,
            base_margin=base_margin,
            iteration_range=iteration_range,
        )
        p = classification.probabilities(self.booster_.model, arrays.to_host(predicted))
        return p, partial(arrays.beside, predicted)

"""The scikit-learn estimators."""

import inspect
import keyword
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from gpuboost import params as parameters
from gpuboost.backend import arrays
from gpuboost.booster import Booster, ModelSource
from gpuboost.data.classes import encode_classes, find_classes
from gpuboost.matrix import Borrowed
from gpuboost.objectives import find_objective
from gpuboost.training import train

_OWN: dict[str, Any] = {
    "n_estimators": 100,
    "early_stopping_rounds": None,
    "missing": np.nan,
    "enable_categorical": False,
}
_DEFAULTS = _OWN | {name: None for name in parameters.BY_NAME if not keyword.iskeyword(name)}


class _Estimator(BaseEstimator):  # type: ignore[misc]
    n_estimators: int | None
    early_stopping_rounds: int | None
    missing: float

    def __init__(self, **params: Any) -> None:
        _Estimator.set_params(self, **_DEFAULTS | params)

    # scikit-learn finds an estimator's parameters in this signature.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
        + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in _DEFAULTS.items()
        ]
    )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """A parameter replaces its alias. `device` and `n_jobs` also apply to a fitted model."""
        if "lambda" in params:
            params["reg_lambda"] = params.pop("lambda")
        for name, value in params.items():
            if name not in _DEFAULTS:
                raise parameters.unknown("parameter", name, _DEFAULTS)
            if value is not None and (parameter := parameters.BY_NAME.get(name)):
                for twin in {parameter.name, *parameter.aliases} & _DEFAULTS.keys() - params.keys():
                    setattr(self, twin, None)
            setattr(self, name, value)
        if hasattr(self, "booster_") and params.keys() & {"device", "n_jobs", "nthread"}:
            self._place_booster()
        return self

    def _place_booster(self, keep_gpu: bool = True) -> None:
        now = parameters.with_defaults(self._given())
        device = now["device"] if keep_gpu or now["device"] == "cpu" else "auto"
        self.booster_.set_param({"device": device, "n_jobs": now["n_jobs"]})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A model that was fitted on a GPU may be opened on a machine without one."""
        super().__setstate__(state)
        if hasattr(self, "booster_"):
            self._place_booster(keep_gpu=False)

    def _given(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in _DEFAULTS if name not in _OWN}
        return parameters.parse(given)

    def _task(self, params: dict[str, Any], y: Any) -> NDArray[Any] | None:
        """Completes `params` for these labels, and returns their classes if they have any."""
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        verbose: bool | int | None = None,
    ) -> Self:
        """Trains on X and y, without copying X.

        `eval_set` lists (X, y) pairs to score after every round; `early_stopping_rounds` follows
        the last. `verbose` is as `verbose_eval` in `train`.
        """
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        params = self._given()
        classes = self._task(params, y)

        def matrix(values: Any, labels: Any, weight: Any) -> Borrowed:
            labels = labels if classes is None else encode_classes(labels, classes)
            return Borrowed(values, labels, weight=weight, missing=self.missing)

        data, pairs = matrix(X, y, sample_weight), list(eval_set or ())
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise TypeError("eval_set must be a list of (X, y) pairs.")
        weights = [None] * len(pairs) if sample_weight_eval_set is None else sample_weight_eval_set
        if len(weights) != len(pairs):
            raise ValueError(
                f"sample_weight_eval_set has {len(weights)} entries, and eval_set {len(pairs)}."
            )
        evals = [
            data if a is X and b is y and weight is sample_weight else matrix(a, b, weight)
            for (a, b), weight in zip(pairs, weights, strict=True)
        ]
        scores: dict[str, Any] = {}
        booster = train(
            params,
            data,
            _OWN["n_estimators"] if self.n_estimators is None else self.n_estimators,
            [(each, f"validation_{i}") for i, each in enumerate(evals)],
            early_stopping_rounds=self.early_stopping_rounds,
            evals_result=scores,
            verbose_eval=verbose,
        )
        booster.model = replace(booster.model, classes=classes)
        self._adopt(booster, scores)
        return self

    def _adopt(self, booster: Booster, scores: dict[str, Any]) -> None:
        self.booster_, self.evals_result_ = booster, scores
        self.n_features_in_ = booster.num_features()
        self._place_booster()

    def _predict(self, X: Any, margin: bool = False) -> Any:
        kind = "margin" if margin else "value"
        return self.get_booster().inplace_predict(X, predict_type=kind, missing=self.missing)

    def _host_score(self, metric: Any, X: Any, y: Any, sample_weight: Any) -> float:
        """scikit-learn's metrics take no GPU arrays."""
        weights = None if sample_weight is None else arrays.to_host(sample_weight)
        predicted = arrays.to_host(self.predict(X))
        return float(metric(arrays.to_host(y), predicted, sample_weight=weights))

    def get_booster(self) -> Booster:
        check_is_fitted(self)
        return self.booster_

    def evals_result(self) -> dict[str, Any]:
        """Every round's scores, as `{"validation_0": {metric: [...]}}`."""
        check_is_fitted(self)
        return self.evals_result_

    @property
    def best_iteration(self) -> int:
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        return self.get_booster().best_score

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        self.get_booster().save_model(fname)

    def load_model(self, fname: ModelSource) -> None:
        """Takes the file's trees, and the parameters and `missing` that they were trained with."""
        booster = Booster(model_file=fname)
        model = booster.model
        self._task({"objective": model.params["objective"]}, [0])
        for name, parameter in parameters.BY_NAME.items():
            if parameter.in_model and name in _DEFAULTS:
                setattr(self, name, model.params.get(name))  # which clears the aliases
        self.num_class = None  # the labels of the next fit decide it
        self.n_estimators = booster.num_boosted_rounds()
        if model.missing is not None:
            self.missing = model.missing
        self._adopt(booster, {})


class GPUBoostRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Boosted trees for regression.

    Takes, by keyword, every parameter in docs/parameters.md (None leaves one at its default), and:

    Args:
        n_estimators: The most rounds.
        early_stopping_rounds: As in `train`.
        missing: A value that stands for "missing", besides NaN.
    """

    def _task(self, params: dict[str, Any], y: Any) -> None:
        if find_objective(name := params.get("objective", "reg:squarederror")).is_multiclass:
            raise ValueError(f'objective="{name}" is for GPUBoostClassifier.')

    def predict(self, X: Any, *, output_margin: bool = False) -> Any:
        return self._predict(X, output_margin)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the labels' variance that the model explains."""
        return self._host_score(r2_score, X, y, sample_weight)


class GPUBoostClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Boosted trees for classification. The parameters are those of `GPUBoostRegressor`.

    Labels may be whole numbers, booleans or strings, and they decide the objective.
    """

    def _task(self, params: dict[str, Any], y: Any) -> NDArray[Any]:
        classes = find_classes(y)
        objective = find_objective(params.setdefault("objective", "binary:logistic"))
        if objective.link != "kSigmoid" and not objective.is_multiclass:
            raise ValueError(f'objective="{objective.name}" is for GPUBoostRegressor.')
        n_classes = max(2, len(classes))
        if params.pop("num_class", n_classes) != n_classes:
            raise ValueError(f"y has {len(classes)} classes, so leave num_class unset.")
        if n_classes > 2 or objective.is_multiclass:
            params.update(objective="multi:softprob", num_class=n_classes)
        return classes

    def _adopt(self, booster: Booster, scores: dict[str, Any]) -> None:
        model = booster.model
        if model.params["objective"] == "multi:softmax":  # the same trees, giving probabilities
            booster.model = replace(model, params=model.params | {"objective": "multi:softprob"})
        super()._adopt(booster, scores)
        self.classes_ = (
            np.arange(max(2, model.n_outputs)) if model.classes is None else model.classes
        )

    def predict_proba(self, X: Any) -> Any:
        """One column for each of `classes_`. GPU arrays in, GPU arrays out."""
        return arrays.beside(X, self._probabilities(X))

    def predict(self, X: Any, *, output_margin: bool = False) -> Any:
        """The likeliest of `classes_`. For a GPU array, numeric labels come back on the GPU."""
        if output_margin:
            return self._predict(X, margin=True)
        likeliest = self._probabilities(X).argmax(axis=1)
        labels = self.classes_[likeliest]
        return arrays.beside(X, labels) if labels.dtype.kind in "biuf" else labels

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are classified correctly."""
        return self._host_score(accuracy_score, X, y, sample_weight)

    def _probabilities(self, X: Any) -> NDArray[np.float64]:
        p = arrays.to_host(self._predict(X))
        if len(self.classes_) == 1:
            return np.ones((len(p), 1))
        return p if p.ndim == 2 else np.column_stack([1 - p, p])

"""What the estimators share: their parameters, fitting, predicting and saving."""

import inspect
import keyword
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gpuboost import params as parameters
from gpuboost.backend import arrays
from gpuboost.booster import Booster, ModelSource
from gpuboost.callback import TrainingCallback
from gpuboost.custom.calling import Function
from gpuboost.data.classes import encode_classes
from gpuboost.data.table import Table
from gpuboost.estimators.functions import MetricAdapter, ObjectiveAdapter
from gpuboost.forest import Model
from gpuboost.matrix import Borrowed
from gpuboost.params import foreign
from gpuboost.params.values import listed
from gpuboost.ranges import IterationRange
from gpuboost.training import train
from gpuboost.training.continuing import read_model

_OWN: dict[str, Any] = {
    "n_estimators": 100,
    "early_stopping_rounds": None,
    "missing": np.nan,
    "enable_categorical": False,
    "feature_types": None,
    "callbacks": None,
}
_DEFAULTS = _OWN | {name: None for name in parameters.BY_NAME if not keyword.iskeyword(name)}
_PLACING = ("device", "n_jobs", "nthread")
_SEEDS = 2**31 - 1


class _Classified(Borrowed):
    """Tells training the labels' classes, so that checkpoints hold them too."""

    classes: NDArray[Any] | None


class Estimator(BaseEstimator):  # type: ignore[misc]
    n_estimators: int | None
    early_stopping_rounds: int | None
    missing: float
    feature_types: Sequence[str] | None
    callbacks: Sequence[TrainingCallback] | None
    objective: str | Function | None
    eval_metric: Any
    random_state: Any
    _default_objective: str
    _metric_adapter: Any = MetricAdapter

    def __init__(self, **params: Any) -> None:
        Estimator.set_params(self, **_DEFAULTS | params)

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
                if foreign.can_be_dropped(name, value):
                    continue
                foreign.refuse(name, value)
                raise parameters.unknown("parameter", name, _DEFAULTS)
            if value is not None and (parameter := parameters.BY_NAME.get(name)):
                for twin in {parameter.name, *parameter.aliases} & _DEFAULTS.keys() - params.keys():
                    setattr(self, twin, None)
            setattr(self, name, value)
        if hasattr(self, "booster_") and params.keys() & _PLACING:
            self._place_booster()
        return self

    def _place_booster(self, keep_gpu: bool = True) -> None:
        now = parameters.with_defaults(
            parameters.parse({name: getattr(self, name) for name in _PLACING})
        )
        device = now["device"] if keep_gpu or now["device"] == "cpu" else "auto"
        self.booster_.set_param({"device": device, "n_jobs": now["n_jobs"]})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A model that was fitted on a GPU may be opened on a machine without one."""
        super().__setstate__(_DEFAULTS | state)  # an older pickle lacks the newer parameters
        if hasattr(self, "booster_"):
            self._place_booster(keep_gpu=False)

    def _given(self) -> dict[str, Any]:
        """The parameters for `train`, without the functions. This draws from a random generator."""
        given = {name: getattr(self, name) for name in _DEFAULTS if name not in _OWN}
        if callable(self.objective):
            del given["objective"]
        given["eval_metric"] = self._metrics()[0] or None
        if isinstance(self.random_state, np.random.RandomState):
            given["random_state"] = self.random_state.randint(_SEEDS)
        elif isinstance(self.random_state, np.random.Generator):
            given["random_state"] = self.random_state.integers(_SEEDS)
        return parameters.parse(given)

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters as `train` and `cv` take them. Fitting may settle the objective."""
        task = {"objective": self._default_objective} | self._given()
        if hasattr(self, "booster_") and self.objective is None:
            task |= {name: self.booster_.model.params[name] for name in ("objective", "num_class")}
        return task

    def get_num_boosting_rounds(self) -> int:
        return int(_OWN["n_estimators"]) if self.n_estimators is None else self.n_estimators

    def _metrics(self) -> tuple[list[Any], Function | None]:
        """The names in `eval_metric`, and its function as `train` takes it."""
        given = listed(self.eval_metric)
        function, *others = [each for each in given if callable(each)] or [None]
        if others:
            raise ValueError("eval_metric may hold several names, but only one function.")
        names = [each for each in given if each is not None and not callable(each)]
        return names, self._metric_adapter.of(function)

    def _check_objective(self, name: str) -> None:
        """Raises if the objective is for another estimator."""
        raise NotImplementedError

    def _task(self, params: dict[str, Any], y: Any, earlier: Model | None) -> NDArray[Any] | None:
        """Completes `params` for these labels, and returns the classes that they name, if any."""
        return None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        verbose: bool | int | None = None,
        xgb_model: Any = None,
        feature_weights: None = None,
    ) -> Self:
        """Trains on X and y, without copying X.

        `eval_set` lists (X, y) pairs to score after every round; `early_stopping_rounds` follows
        the last. `verbose` is as `verbose_eval` in `train`. `xgb_model` is a model to continue: a
        fitted estimator, a Booster, a path or bytes. After Ctrl-C, the estimator holds the finished
        rounds.
        """
        foreign.refuse("feature_weights", feature_weights)
        sets = evaluation_sets(
            eval_set,
            weight=("sample_weight_eval_set", sample_weight_eval_set),
            base_margin=("base_margin_eval_set", base_margin_eval_set),
        )
        training = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        return self._fit(training, sets, verbose, xgb_model)

    def _fit(
        self,
        training: Mapping[str, Any],
        sets: Sequence[Mapping[str, Any]],
        verbose: bool | int | None,
        xgb_model: Any,
    ) -> Self:
        """`training` and each of `sets` hold the arguments of a matrix."""
        if training["label"] is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        params, earlier, start = self._given(), None, None
        if xgb_model is not None:
            start = Booster()
            start.model = earlier = read_model(xgb_model)
            params.setdefault("objective", earlier.params["objective"])
        if "objective" in params:
            self._check_objective(params["objective"])
        classes = self._task(params, training["label"], earlier)
        data = self._matrix(training, classes)
        evals = [
            data
            if all(each[name] is training[name] for name in training)
            else self._matrix(each, classes)
            for each in sets
        ]
        scores: dict[str, Any] = {}
        try:
            booster = train(
                params,
                data,
                self.get_num_boosting_rounds(),
                [(each, f"validation_{i}") for i, each in enumerate(evals)],
                obj=ObjectiveAdapter.of(self.objective) if callable(self.objective) else None,
                custom_metric=self._metrics()[1],
                early_stopping_rounds=self.early_stopping_rounds,
                evals_result=scores,
                verbose_eval=verbose,
                xgb_model=start,
                callbacks=self.callbacks,
            )
        except KeyboardInterrupt as interrupt:
            if (finished := vars(interrupt).get("booster")) and finished.num_boosted_rounds():
                self._adopt(finished.copy(), scores)
            raise
        booster.model = replace(booster.model, classes=classes)
        self._adopt(booster, scores)
        return self

    def _matrix(self, given: Mapping[str, Any], classes: NDArray[Any] | None = None) -> Borrowed:
        if classes is not None:
            given = {**given, "label": encode_classes(given["label"], classes)}
        matrix = _Classified(**given, missing=self.missing, feature_types=self.feature_types)
        matrix.classes = classes
        return matrix

    def _adopt(self, booster: Booster, scores: dict[str, Any]) -> None:
        self.booster_, self.evals_result_ = booster, scores
        self.n_features_in_ = booster.num_features()
        self._place_booster()

    def _predict(self, X: Any, **options: Any) -> Any:
        return self.get_booster().predict(Table(X, self.missing), **options)

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
    ) -> Any:
        """The arguments are those of `Booster.predict`. GPU arrays in, GPU arrays out."""
        return self._predict(
            X,
            output_margin=output_margin,
            validate_features=validate_features,
            base_margin=base_margin,
            iteration_range=iteration_range,
        )

    def apply(self, X: Any, iteration_range: IterationRange = None) -> Any:
        """The number of the node that each row reaches in each tree."""
        return self._predict(X, pred_leaf=True, iteration_range=iteration_range)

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

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if (names := self.get_booster().feature_names) is None:
            raise AttributeError("feature_names_in_ exists only if X had names for its columns.")
        return np.array(names, object)

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        self.get_booster().save_model(fname)

    def load_model(self, fname: ModelSource) -> None:
        """Takes the file's trees, and the parameters and `missing` that they were trained with."""
        booster = Booster(model_file=fname)
        model = booster.model
        self._check_objective(model.params["objective"])
        for name, parameter in parameters.BY_NAME.items():
            if parameter.in_model and name in _DEFAULTS:
                setattr(self, name, model.params.get(name))  # which clears the aliases
        self.num_class = None  # the labels of the next fit decide it
        self.n_estimators = booster.num_boosted_rounds()
        self.feature_types = booster.feature_types
        if model.missing is not None:
            self.missing = model.missing
        self._adopt(booster, {})


def evaluation_sets(pairs: Any, **lists: tuple[str, Any]) -> list[dict[str, Any]]:
    """Each set's matrix arguments. `lists` gives for each the user's name and a list, or None."""
    pairs = list(pairs or ())
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError("eval_set must be a list of (X, y) pairs.")
    sets = [{"data": X, "label": y} for X, y in pairs]
    for argument, (name, values) in lists.items():
        if values is not None and len(values) != len(sets):
            raise ValueError(f"{name} has {len(values)} entries, and eval_set {len(sets)}.")
        for i, each in enumerate(sets):
            each[argument] = None if values is None else values[i]
    return sets

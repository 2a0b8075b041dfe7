"""What the estimators share: fitting, predicting and saving."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from gpuboost import auto
from gpuboost import params as parameters
from gpuboost.backend import arrays
from gpuboost.booster import Booster, ModelSource
from gpuboost.classification import Classified
from gpuboost.custom.calling import Function
from gpuboost.data.schema import Schema
from gpuboost.data.streams import read_or_stream
from gpuboost.data.table import Table
from gpuboost.estimators.fit import Fit
from gpuboost.estimators.functions import ObjectiveAdapter
from gpuboost.estimators.held_out import (
    Arguments,
    evaluation_sets,
    validation_set,
)
from gpuboost.estimators.pipelines import require_transformed
from gpuboost.estimators.settings import DEFAULTS, FOR_TRAIN, Settings
from gpuboost.forest import Model
from gpuboost.formats.xgboost_config import base_scores
from gpuboost.inspection import importance
from gpuboost.matrix import Borrowed
from gpuboost.params import foreign
from gpuboost.ranges import IterationRange
from gpuboost.training.continuing import read_model

_PLACING = ("device", "n_jobs", "nthread")


def column_names(X: Any) -> Any:
    """A frame's, of whatever type they are. An Arrow table's `columns` are its data."""
    if isinstance(X, Table):
        return X.names or ()
    return getattr(X, "column_names" if hasattr(type(X), "column_names") else "columns", ())


class Estimator(Settings):
    _defaults = DEFAULTS
    __metadata_request__fit: ClassVar = {"groups": True}  # if they are routed to a splitter
    _default_objective = "reg:squarederror"
    _names_are_strings = True  # of the columns of the last fit

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """`device` and `n_jobs` also apply to a fitted model."""
        super().set_params(**params)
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
        super().__setstate__(state)
        if hasattr(self, "booster_"):
            self._place_booster(keep_gpu=False)

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters as `train` and `cv` take them. A fit adds those that it settled."""
        task = {"objective": self._default_objective} | self._given()
        chosen = getattr(self, "chosen_params_", {})
        task = {name: each for name, each in chosen.items() if name != "n_estimators"} | task
        if hasattr(self, "booster_") and self.objective is None:
            task |= {name: self.booster_.model.params[name] for name in ("objective", "num_class")}
        return task

    def _check_objective(self, name: str) -> None:
        """Raises if the objective is for another estimator."""

    def _prepare(
        self, params: dict[str, Any], parts: Sequence[Arguments], earlier: Model | None
    ) -> NDArray[Any] | None:
        """Completes `params` and `parts`, of which the first trains. Returns any classes."""
        return None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        verbose: bool | int | None = None,
        xgb_model: Any = None,
        feature_weights: None = None,
    ) -> Self:
        """Trains on X and y, without copying X.

        `eval_set` lists (X, y) pairs to score after every round, and `X_val` and `y_val` add one
        that a Pipeline can transform. `early_stopping_rounds` follows the last. `verbose` is as
        `verbose_eval` in `train`. `xgb_model` is a model to continue: a fitted estimator, a
        Booster, a path or bytes. After Ctrl-C, the estimator holds the finished rounds.

        With `n_estimators="auto"`, the last evaluation set that is not the training data takes the
        place of folds. `groups` has a value for each row, and rows that share one share a fold.
        """
        foreign.refuse("feature_weights", feature_weights)
        sets = evaluation_sets(
            eval_set,
            weight=("sample_weight_eval_set", sample_weight_eval_set),
            base_margin=("base_margin_eval_set", base_margin_eval_set),
        ) + validation_set(X_val, y_val, weight=sample_weight_val)
        training = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        return self._fit(training, sets, verbose, xgb_model, groups)

    def _fit(
        self,
        training: Arguments,
        sets: Sequence[Arguments],
        verbose: bool | int | None,
        xgb_model: Any,
        groups: Any = None,
    ) -> Self:
        if training["label"] is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        if isinstance(name := training["label"], str):
            raise ValueError(f"y must hold the labels, but is {name!r}. A DMatrix takes a name.")
        params, start = self._given(), None
        if xgb_model is not None:
            start = Booster()
            start.model = read_model(xgb_model)
            params.setdefault("objective", start.model.params["objective"])
        if "objective" in params:
            self._check_objective(params["objective"])
        parts, places = [training], []
        for each in sets:
            if is_own := any(each.get(name) is not training[name] for name in training):
                require_transformed(training["data"], each["data"])
                parts.append(each)
            places.append(len(parts) - 1 if is_own else 0)
        given = Fit(
            params=params,
            n_rounds=self._rounds(),
            places=places,
            groups=groups,
            obj=self._obj(),
            custom_metric=self._metrics()[1],
            start=start,
            callbacks=self.callbacks,
            patience=self.early_stopping_rounds,
            verbose=verbose,
        )
        are_strings = all(isinstance(name, str) for name in column_names(training["data"]))
        scores: dict[str, Any] = {}
        try:
            booster = self._train(given, parts, scores)
        except KeyboardInterrupt as interrupt:
            if (finished := vars(interrupt).get("booster")) and finished.num_boosted_rounds():
                self._adopt(finished.copy(), scores, are_strings)
            raise
        self._adopt(booster, scores, are_strings)
        return self

    def _train(self, given: Fit, parts: list[Arguments], scores: dict[str, Any]) -> Booster:
        """The first of the `parts` trains."""
        classes = self._prepare(given.params, parts, given.start.model if given.start else None)
        data = Classified(**parts[0], missing=self.missing, feature_types=self.feature_types)
        data.classes = classes
        schema = data.table.schema
        matrices = [
            data,
            *(self._matrix_like(schema, each, "An evaluation set") for each in parts[1:]),
        ]
        booster = given.run(matrices, scores)
        booster.model = replace(booster.model, classes=classes)
        return booster

    def _matrix_like(self, schema: Schema, given: Arguments, what: str) -> Borrowed:
        """Columns are matched first, since `feature_types` goes by the training data's order."""
        table = read_or_stream(given["data"], self.missing, schema, what)
        return Borrowed(table, **{name: each for name, each in given.items() if name != "data"})

    def _adopt(self, booster: Booster, scores: dict[str, Any], are_strings: bool = True) -> None:
        self.booster_, self.evals_result_, self._names_are_strings = booster, scores, are_strings
        self.n_features_in_ = booster.num_features()
        self._place_booster()

    def _read(self, X: Any, by_name: bool) -> Table:
        return read_or_stream(X, self.missing, self.get_booster()._schema(by_name))

    def _predict(self, X: Any, validate_features: bool = True, **options: Any) -> Any:
        table = self._read(X, validate_features)
        return self.booster_.predict(table, validate_features=validate_features, **options)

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

    def explain(self, X: Any, *, validate_features: bool = True, **options: Any) -> Any:
        """SHAP values of the margins. The arguments are those of `Booster.explain`."""
        table = self._read(X, validate_features)
        return self.booster_.explain(table, validate_features=validate_features, **options)

    def candidate_splits(
        self,
        X: Any,
        y: Any,
        tree: int = 0,
        node: int = 0,
        *,
        per_feature: int | None = None,
        params: Mapping[str, Any] | None = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        group: Any = None,
        qid: Any = None,
    ) -> Any:
        """As `Booster.candidate_splits`, with the data as `fit` had it."""
        booster = self.get_booster()
        part = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        part |= {"group": group, "qid": qid}
        self._prepare({"objective": booster.model.params["objective"]}, [part], booster.model)
        data = Borrowed(**part, missing=self.missing, feature_types=self.feature_types)
        return booster.candidate_splits(
            data, tree, node, per_feature=per_feature, obj=self._obj(), params=params
        )

    def _obj(self) -> Function | None:
        return ObjectiveAdapter.of(self.objective) if callable(self.objective) else None

    def _host_score(self, metric: Any, X: Any, y: Any, sample_weight: Any) -> float:
        """scikit-learn's metrics take no GPU arrays."""
        weights = None if sample_weight is None else arrays.to_host(sample_weight)
        predicted = arrays.to_host(self.predict(X))
        return float(metric(arrays.to_host(y), predicted, sample_weight=weights))

    def get_booster(self) -> Booster:
        if not hasattr(self, "booster_"):  # the check takes as long as predicting a row
            check_is_fitted(self, "booster_")
        return self.booster_

    def evals_result(self) -> dict[str, Any]:
        """Every round's scores, as `{"validation_0": {metric: [...]}}`."""
        check_is_fitted(self)
        return self.evals_result_

    def get_num_boosting_rounds(self) -> int:
        """`n_estimators`, or if that is "auto", what the fit chose."""
        rounds = self._rounds()
        return self.get_booster().num_boosted_rounds() if rounds == auto.AUTO else int(rounds)

    @property
    def chosen_params_(self) -> dict[str, Any]:
        """What "auto" chose. With these set too, a fit grows the same trees without a search."""
        return dict(auto.read_note(self.get_booster())["params"])

    @property
    def validation_metric_(self) -> str | None:
        """The name of the loss that "auto" went by. None if no rows could be held out."""
        return cast(str | None, auto.read_note(self.get_booster())["metric"])

    @property
    def validation_score_(self) -> float | None:
        """That loss on the validation set, or else its mean over the folds."""
        return cast(float | None, auto.read_note(self.get_booster())["score"])

    @property
    def best_iteration(self) -> int:
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        return self.get_booster().best_score

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if (names := self.get_booster().feature_names) is None or not self._names_are_strings:
            raise AttributeError("feature_names_in_ exists only if X's columns had string names.")
        return np.array(names, object)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the `importance_type`, which is "gain" by default."""
        return importance.shares(self.get_booster().model, self.importance_type or "gain")

    @property
    def intercept_(self) -> NDArray[np.float64]:
        """The `base_score` of each output."""
        return base_scores(self.get_booster().model)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """In a notebook, a fitted model's summary follows scikit-learn's diagram."""
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        if hasattr(self, "booster_") and "text/html" in bundle:
            bundle["text/html"] += self.booster_._repr_html_()
        return bundle

    def __rich__(self) -> Any:
        from rich.pretty import Pretty

        return self.booster_.__rich__() if hasattr(self, "booster_") else Pretty(self)

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        self.get_booster().save_model(fname)

    def to_xgboost(self, path: str | os.PathLike[str], *, strict: bool = True) -> None:
        """As `Booster.to_xgboost`."""
        self.get_booster().to_xgboost(path, strict=strict)

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """As `Booster.to_onnx`. A classifier's graph gives labels and probabilities."""
        self.get_booster().to_onnx(path)

    def load_model(self, fname: ModelSource) -> None:
        """Takes the file's trees, and the parameters and `missing` that they were trained with."""
        booster = Booster(model_file=fname)
        if booster.model.absent_is_missing:  # XGBoost's, whose estimators stop at the best round
            booster.model = booster.model.up_to_best()
        model = booster.model
        self._check_objective(model.params["objective"])
        for name in FOR_TRAIN:
            if parameters.BY_NAME[name].in_model:
                setattr(self, name, model.params.get(name))  # which clears the aliases
        self.num_class = None  # the labels of the next fit decide it
        self.n_estimators = booster.num_boosted_rounds()
        self.feature_types = booster.feature_types
        if model.missing is not None:
            self.missing = model.missing
        self._adopt(booster, {})
        if chosen := getattr(self, "chosen_params_", None):  # for that data, and not for the next
            for name in chosen:
                setattr(self, name, self._defaults[name])

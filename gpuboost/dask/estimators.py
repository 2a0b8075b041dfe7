"""The estimators on a cluster. Each worker runs the ordinary estimator on its own rows."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import dask
import numpy as np
from distributed import Client

from gpuboost import auto, estimators, sklearn
from gpuboost.booster import Booster
from gpuboost.callback import TrainingCallback
from gpuboost.dask import partitions
from gpuboost.dask.fitting import fit
from gpuboost.dask.matrix import DaskDMatrix
from gpuboost.dask.prediction import Predict, by_partition
from gpuboost.dask.training import prepare
from gpuboost.estimators.base import Estimator
from gpuboost.estimators.fit import Fit
from gpuboost.estimators.held_out import Arguments
from gpuboost.estimators.ranker import find_queries
from gpuboost.history import EvalsLog
from gpuboost.matrix import Borrowed
from gpuboost.training.rounds import gather_callbacks


class _OnDask(Estimator):
    """`fit` takes Dask collections. Predicting gives one for one, and else works as usual."""

    _client: Client | None = None

    @property
    def client(self) -> Client:
        """By default the current one. It is never pickled."""
        return partitions.find_client(self._client)

    @client.setter
    def client(self, client: Client | None) -> None:
        self._client = client

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in super().__getstate__().items() if name != "_client"}

    def _train(self, given: Fit, parts: list[Arguments], scores: EvalsLog) -> Booster:
        n_rounds, params = given.n_rounds, given.params
        is_auto = n_rounds == auto.AUTO  # and then every worker needs the patience
        patience = None if is_auto else given.patience
        watchers = gather_callbacks(given.callbacks, patience, None, given.verbose)
        audience = prepare(
            {"objective": self._default_objective} | params,
            None if is_auto else n_rounds,
            given.obj,
            given.start,
            watchers,
            given.verbose,
            bool(given.places),
        )
        names = ["The training data", *(f"Evaluation set {i}" for i in range(len(parts) - 1))]
        reading = {"missing": self.missing}
        matrices = [self._matrix(parts[0], feature_types=self.feature_types, **reading)]
        matrices += [self._matrix(each, **reading) for each in parts[1:]]
        unfitted = self._traveller()
        unfitted.__dict__.pop("booster_", None)
        given = replace(
            given,
            callbacks=None,
            patience=given.patience if is_auto else None,
            **partitions.computed(self.client, {"groups": given.groups}),
        )
        work = partial(_train, unfitted, given)
        return fit(
            self.client, work, params, dict(zip(names, matrices, strict=True)), audience, scores
        )

    def _matrix(self, part: Arguments, **reading: Any) -> DaskDMatrix:
        return DaskDMatrix(self.client, **part, **reading)

    def _traveller(self) -> Self:
        """A copy for the workers."""
        other = object.__new__(type(self))
        other.__dict__.update(vars(self), callbacks=None, evals_result_={})
        return other

    def _by_partition(self, method: str, X: Any, base_margin: Any = None, **options: Any) -> Any:
        def placed(settings: dict[str, Any]) -> Predict:
            other = self._traveller()
            other.booster_ = self.booster_.copy()
            return partial(_call, getattr(other.set_params(**settings), method), options)

        result = by_partition(self.client, placed, self.get_booster(), X, base_margin)
        if result.ndim == 1 or not partitions.is_frame(result):
            return result
        # Unless it is persisted, Dask can't make an array of a frame that stems from futures.
        return self.client.persist(result).to_dask_array()

    def predict(self, X: Any, **options: Any) -> Any:
        if dask.is_dask_collection(X):
            return self._by_partition("predict", X, **options)
        return super().predict(X, **options)

    def apply(self, X: Any, iteration_range: Any = None) -> Any:
        if dask.is_dask_collection(X):
            return self._by_partition("apply", X, iteration_range=iteration_range)
        return super().apply(X, iteration_range)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The labels and predictions come to the client."""
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        X = (given := partitions.together(self.client.persist, given)).pop("X")
        score: float = super().score(X, **partitions.computed(self.client, given))
        return score


def _train(
    estimator: _OnDask,
    given: Fit,
    params: dict[str, Any],
    parts: list[Arguments],
    callbacks: list[TrainingCallback],
    scores: EvalsLog,
) -> Booster:
    """On each worker."""
    given = replace(given, params=params, callbacks=callbacks, verbose=False)
    return super(_OnDask, estimator)._train(given, parts, scores)


def _call(method: Predict, options: dict[str, Any], part: Any, base_margin: Any) -> Any:
    return method(part, **options, **({} if base_margin is None else {"base_margin": base_margin}))


class DaskGPUBoostRegressor(_OnDask, estimators.GPUBoostRegressor):
    """`GPUBoostRegressor` for Dask arrays and data frames."""


class DaskGPUBoostClassifier(_OnDask, estimators.GPUBoostClassifier):
    """`GPUBoostClassifier` for Dask arrays and data frames."""

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Any = None,
    ) -> Any:
        options = {"validate_features": validate_features, "iteration_range": iteration_range}
        if dask.is_dask_collection(X):
            return self._by_partition("predict_proba", X, base_margin, **options)
        return super().predict_proba(X, base_margin=base_margin, **options)


class DaskGPUBoostRanker(_OnDask, estimators.GPUBoostRanker):
    """`GPUBoostRanker` for Dask arrays and data frames. A query may span partitions."""

    def _matrix(self, part: Arguments, **reading: Any) -> DaskDMatrix:
        find_queries(part)
        return super()._matrix(part, **reading)

    def score(  # type: ignore[override]
        self, X: Any, y: Any, *, group: Any = None, qid: Any = None, sample_weight: Any = None
    ) -> float:
        """The labels, queries and margins come to the client."""
        given = {"data": X, "label": y, "group": group, "qid": qid, "weight": sample_weight}
        find_queries(given)
        given["base_margin"] = self.predict(given.pop("data"), output_margin=True)
        given = partitions.computed(self.client, given)
        treeless = self.booster_._with(self.booster_.model.rounds(slice(0)))
        blank = np.broadcast_to(np.float32("nan"), (len(given["label"]), self.n_features_in_))
        return self._last_score(treeless, Borrowed(blank, **given))


class DaskXGBRegressor(DaskGPUBoostRegressor, sklearn.XGBRegressor):
    """`DaskGPUBoostRegressor`, with 100 rounds by default."""


class DaskXGBClassifier(DaskGPUBoostClassifier, sklearn.XGBClassifier):
    """`DaskGPUBoostClassifier`, with 100 rounds by default."""


class DaskXGBRanker(DaskGPUBoostRanker, sklearn.XGBRanker):
    """`DaskGPUBoostRanker`, with 100 rounds by default. No query is split, even if allowed."""

    _defaults = sklearn.XGBRanker._defaults | {"allow_group_split": False}


class DaskXGBRFRegressor(DaskXGBRegressor, sklearn.XGBRFRegressor):
    """A random forest: one round of `n_estimators` parallel trees."""


class DaskXGBRFClassifier(DaskXGBClassifier, sklearn.XGBRFClassifier):
    """A random forest: one round of `n_estimators` parallel trees."""

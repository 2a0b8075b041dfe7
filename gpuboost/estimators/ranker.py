"""GPUBoostRanker."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import narwhals
from sklearn.utils.metadata_routing import UNUSED

from gpuboost.booster import Booster
from gpuboost.data.table import Table
from gpuboost.estimators.base import Estimator, column_names
from gpuboost.estimators.functions import QueryMetricAdapter
from gpuboost.estimators.held_out import Arguments, evaluation_sets, validation_set
from gpuboost.forest import Model
from gpuboost.matrix import DMatrix
from gpuboost.objectives import find_objective
from gpuboost.params import foreign


def _without_qid(X: Any) -> tuple[Any, Any]:
    """A frame's features, and its column "qid" if it has one."""
    if "qid" not in column_names(X):
        return X, None
    if hasattr(X, "dask"):
        return X.drop(columns="qid"), X["qid"]
    frame = narwhals.from_native(X, eager_only=True)
    return frame.drop("qid").to_native(), frame["qid"].to_numpy()


def find_queries(part: Arguments) -> None:
    part["data"], column = _without_qid(part["data"])
    if (count := sum(each is not None for each in (column, part.get("qid"), part["group"]))) != 1:
        raise ValueError(
            'Ranking needs exactly one of group, qid and a column "qid" in X (for eval_set, '
            f"eval_group or eval_qid; for X_val, group_val or qid_val), but there are {count}."
        )
    if column is not None:
        part["qid"] = column


class GPUBoostRanker(Estimator):
    """Boosted trees that order the rows of each query. The parameters are `GPUBoostRegressor`'s.

    The objective is "rank:ndcg" by default. A function in `eval_metric` is called for each query.
    """

    __metadata_request__fit: ClassVar = {"groups": UNUSED}
    _default_objective = "rank:ndcg"
    _metric_adapter = QueryMetricAdapter

    def _check_objective(self, name: str) -> None:
        if not find_objective(name).name.startswith("rank:"):
            raise ValueError(
                'GPUBoostRanker needs objective="rank:ndcg", "rank:map" or "rank:pairwise", '
                f'but it is "{name}".'
            )

    def _prepare(
        self, params: dict[str, Any], parts: Sequence[Arguments], earlier: Model | None
    ) -> None:
        params.setdefault("objective", self._default_objective)
        for part in parts:
            find_queries(part)

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        *,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        group_val: Any = None,
        qid_val: Any = None,
        sample_weight_val: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_group: Sequence[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        verbose: bool | int | None = None,
        xgb_model: Any = None,
        feature_weights: None = None,
    ) -> Self:
        """As `GPUBoostRegressor.fit`, with one weight for each query.

        Queries come from `group` (their sizes), `qid` (each row's) or a frame's column "qid".
        """
        foreign.refuse("feature_weights", feature_weights)
        sets = evaluation_sets(
            eval_set,
            group=("eval_group", eval_group),
            qid=("eval_qid", eval_qid),
            weight=("sample_weight_eval_set", sample_weight_eval_set),
            base_margin=("base_margin_eval_set", base_margin_eval_set),
        ) + validation_set(X_val, y_val, group=group_val, qid=qid_val, weight=sample_weight_val)
        training = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        return self._fit(training | {"group": group, "qid": qid}, sets, verbose, xgb_model)

    def _read(self, X: Any, by_name: bool) -> Table:
        return super()._read(_without_qid(X)[0], by_name)

    def score(
        self, X: Any, y: Any, *, group: Any = None, qid: Any = None, sample_weight: Any = None
    ) -> float:
        """The last of `eval_metric`, or by default the objective's metric."""
        given = {"data": X, "label": y, "group": group, "qid": qid, "weight": sample_weight}
        booster = self.get_booster()
        find_queries(given)
        return self._last_score(booster, self._matrix_like(booster._schema(), given, "X"))

    def _last_score(self, booster: Booster, matrix: DMatrix) -> float:
        scores = booster._scores(matrix, "X", self._metrics()[1], True)
        if not scores:
            raise ValueError("score needs a metric: set eval_metric.")
        return scores[next(reversed(scores))]

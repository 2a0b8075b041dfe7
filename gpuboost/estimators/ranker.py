"""GPUBoostRanker."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import narwhals

from gpuboost.estimators.base import Estimator, evaluation_sets
from gpuboost.estimators.functions import QueryMetricAdapter
from gpuboost.forest import Model
from gpuboost.matrix import Borrowed
from gpuboost.objectives import find_objective
from gpuboost.params import foreign


def _without_qid(X: Any) -> tuple[Any, Any]:
    """A frame's features, and its column "qid" if it has one."""
    frame = narwhals.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, narwhals.DataFrame) and "qid" in frame.columns:
        return frame.drop("qid").to_native(), frame["qid"].to_numpy()
    return X, None


class GPUBoostRanker(Estimator):
    """Boosted trees that order the rows of each query. The parameters are `GPUBoostRegressor`'s.

    The objective is "rank:ndcg" by default. A function in `eval_metric` is called for each query.
    """

    _default_objective = "rank:ndcg"
    _metric_adapter = QueryMetricAdapter

    def _check_objective(self, name: str) -> None:
        if not find_objective(name).name.startswith("rank:"):
            raise ValueError(
                'GPUBoostRanker needs objective="rank:ndcg", "rank:map" or "rank:pairwise", '
                f'but it is "{name}".'
            )

    def _task(self, params: dict[str, Any], y: Any, earlier: Model | None) -> None:
        params.setdefault("objective", self._default_objective)

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        *,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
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
        )
        training = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        return self._fit(training | {"group": group, "qid": qid}, sets, verbose, xgb_model)

    def _matrix(self, given: Mapping[str, Any], classes: Any = None) -> Borrowed:
        X, column = _without_qid(given["data"])
        if (count := sum(each is not None for each in (column, given["qid"], given["group"]))) != 1:
            raise ValueError(
                'Ranking needs exactly one of group, qid and a column "qid" in X (for eval_set: '
                f"eval_group, eval_qid or that column), but there are {count}."
            )
        return super()._matrix(
            {**given, "data": X, "qid": given["qid"] if column is None else column}
        )

    def _predict(self, X: Any, **options: Any) -> Any:
        return super()._predict(_without_qid(X)[0], **options)

    def score(
        self, X: Any, y: Any, *, group: Any = None, qid: Any = None, sample_weight: Any = None
    ) -> float:
        """The last of `eval_metric`, or by default the objective's metric."""
        given = {"data": X, "label": y, "group": group, "qid": qid, "weight": sample_weight}
        scores = self.get_booster()._scores(self._matrix(given), "X", self._metrics()[1], True)
        if not scores:
            raise ValueError("score needs a metric: set eval_metric.")
        return scores[next(reversed(scores))]

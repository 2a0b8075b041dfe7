"""GPUBoostRegressor."""

from typing import Any

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from gpuboost.estimators.base import Estimator
from gpuboost.objectives import find_objective


class GPUBoostRegressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """Boosted trees for regression. y has one number for each row, or a column for each output.

    Takes, by keyword, every parameter in docs/parameters.md (None leaves one at its default), and:

    Args:
        n_estimators: The most rounds. By default "auto", which chooses them and the parameters
            that are left unset: see docs/auto.md. With a number, those have XGBoost's defaults.
        early_stopping_rounds: As in `train`.
        callbacks: As in `train`.
        missing: A value that stands for "missing", besides NaN.
        feature_types: For each feature "c" if it is categorical, and else "q".
        objective: May also be `function(y_true, margins) -> (g, h)`, or come from `from_loss`.
        eval_metric: May also be, or include, one `function(y_true, y_pred) -> score`.
        random_state: May also be a NumPy RandomState or Generator.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _check_objective(self, name: str) -> None:
        if find_objective(name).is_multiclass:
            raise ValueError(f'objective="{name}" is for GPUBoostClassifier.')

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the labels' variance that the model explains."""
        return self._host_score(r2_score, X, y, sample_weight)

"""Each library's estimator, told the task and nothing else."""

from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.tasks import Task


class Library:
    """`prepare` does what a user must do to a frame first, and is not timed."""

    classifier, regressor = "GPUBoostClassifier", "GPUBoostRegressor"
    objectives = (("counts", "count:poisson"), ("survival", "survival:cox"))
    offset_name = "base_margin"

    def __init__(self, name: str, device: str) -> None:
        self._module, self._device = import_module(name), device

    def can_learn(self, task: Task) -> bool:
        return task.kind in ("classes", "regression", *dict(self.objectives))

    def prepare(self, X: pd.DataFrame) -> pd.DataFrame:
        return X

    def _options(self, X: pd.DataFrame) -> dict[str, Any]:
        return {"device": self._device, "verbosity": 0}

    def fit(self, task: Task, X: pd.DataFrame) -> Any:
        options = self._options(X)
        if objective := dict(self.objectives).get(task.kind):
            options["objective"] = objective
        kind = getattr(self._module, self.classifier if task.kind == "classes" else self.regressor)
        offset = {} if task.offset is None else {self.offset_name: task.offset}
        return kind(**options).fit(X, task.y, **offset)

    def predict(self, model: Any, task: Task, X: pd.DataFrame) -> np.ndarray:
        if task.kind == "classes":
            return model.predict_proba(X)
        return self._margins(model, X, None if task.offset is None else np.zeros(len(X)))

    def _margins(self, model: Any, X: pd.DataFrame, zeros: np.ndarray | None) -> np.ndarray:
        return model.predict(X, output_margin=True, base_margin=zeros)


class XGBoost(Library):
    classifier, regressor = "XGBClassifier", "XGBRegressor"

    def _options(self, X: pd.DataFrame) -> dict[str, Any]:
        return super()._options(X) | {"enable_categorical": True}


class LightGBM(Library):
    classifier, regressor = "LGBMClassifier", "LGBMRegressor"
    objectives, offset_name = (("counts", "poisson"),), "init_score"

    def _options(self, X: pd.DataFrame) -> dict[str, Any]:
        return {"verbosity": -1}

    def _margins(self, model: Any, X: pd.DataFrame, zeros: np.ndarray | None) -> np.ndarray:
        return model.predict(X, raw_score=True)


class CatBoost(Library):
    classifier, regressor = "CatBoostClassifier", "CatBoostRegressor"
    objectives, offset_name = (("counts", "Poisson"), ("survival", "Cox")), "baseline"

    def prepare(self, X: pd.DataFrame) -> pd.DataFrame:
        """It takes no missing category."""
        names = X.select_dtypes("category")
        return X.assign(**{name: X[name].cat.codes.astype("category") for name in names})

    def _options(self, X: pd.DataFrame) -> dict[str, Any]:
        return {
            "cat_features": list(X.select_dtypes("category")),
            "task_type": "GPU" if self._device == "cuda" else "CPU",
            "verbose": False,
            "allow_writing_files": False,
        }

    def _margins(self, model: Any, X: pd.DataFrame, zeros: np.ndarray | None) -> np.ndarray:
        return model.predict(X, prediction_type="RawFormulaVal")


LIBRARIES = {"gpuboost": Library, "catboost": CatBoost, "lightgbm": LightGBM, "xgboost": XGBoost}

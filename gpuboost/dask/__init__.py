"""Training and prediction on a Dask cluster, as in `xgboost.dask`. See docs/dask.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuboost import extras

extras.load("distributed", '"dask[array,dataframe,distributed]"', "gpuboost.dask")

from gpuboost.dask.links import WorkerLost  # noqa: E402
from gpuboost.dask.matrix import DaskDMatrix, DaskQuantileDMatrix  # noqa: E402
from gpuboost.dask.prediction import inplace_predict, predict  # noqa: E402
from gpuboost.dask.training import train  # noqa: E402

if TYPE_CHECKING:
    from gpuboost.dask.estimators import (
        DaskGPUBoostClassifier,
        DaskGPUBoostRanker,
        DaskGPUBoostRegressor,
        DaskXGBClassifier,
        DaskXGBRanker,
        DaskXGBRegressor,
        DaskXGBRFClassifier,
        DaskXGBRFRegressor,
    )

__all__ = [
    "DaskDMatrix",
    "DaskGPUBoostClassifier",
    "DaskGPUBoostRanker",
    "DaskGPUBoostRegressor",
    "DaskQuantileDMatrix",
    "DaskXGBClassifier",
    "DaskXGBRFClassifier",
    "DaskXGBRFRegressor",
    "DaskXGBRanker",
    "DaskXGBRegressor",
    "WorkerLost",
    "inplace_predict",
    "predict",
    "train",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    """Loads the estimators on first use, so that no worker imports scikit-learn for `train`."""
    if name in __all__:
        return getattr(import_module("gpuboost.dask.estimators"), name)
    raise AttributeError(f"module 'gpuboost.dask' has no attribute {name!r}")

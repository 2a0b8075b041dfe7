"""Second-order gradient-boosted trees on CUDA kernels, with the same model on any device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuboost import callback, core
from gpuboost.backend import DeviceError
from gpuboost.booster import Booster
from gpuboost.custom import from_loss, on_device
from gpuboost.data.iterators import DataIter
from gpuboost.inspection.graphs import to_graphviz
from gpuboost.matrix import DMatrix
from gpuboost.params import config_context, get_config, set_config
from gpuboost.quantile_matrix import ExtMemQuantileDMatrix, QuantileDMatrix
from gpuboost.training import cv, train

if TYPE_CHECKING:
    from gpuboost.estimators import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
    from gpuboost.plots import (
        plot_dependence,
        plot_importance,
        plot_learning_curves,
        plot_summary,
        plot_tree,
        plot_waterfall,
    )
    from gpuboost.sklearn import (
        XGBClassifier,
        XGBModel,
        XGBRanker,
        XGBRegressor,
        XGBRFClassifier,
        XGBRFRegressor,
    )

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "DeviceError",
    "ExtMemQuantileDMatrix",
    "GPUBoostClassifier",
    "GPUBoostRanker",
    "GPUBoostRegressor",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "callback",
    "config_context",
    "core",
    "cv",
    "from_loss",
    "get_config",
    "on_device",
    "plot_dependence",
    "plot_importance",
    "plot_learning_curves",
    "plot_summary",
    "plot_tree",
    "plot_waterfall",
    "set_config",
    "to_graphviz",
    "train",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    """Loads estimators and pictures on first use, as scikit-learn and matplotlib import slowly."""
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in ("dask", "sklearn"):
        return import_module(f"gpuboost.{name}")
    if name in __all__:
        module = {"XGB": "sklearn", "GPU": "estimators"}.get(name[:3], "plots")
        return getattr(import_module(f"gpuboost.{module}"), name)
    raise AttributeError(f"module 'gpuboost' has no attribute {name!r}")

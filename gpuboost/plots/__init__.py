"""Pictures of a model and of its SHAP values. Each draws on an Axes, and returns it."""

from gpuboost.plots.curves import plot_learning_curves
from gpuboost.plots.dependence import plot_dependence
from gpuboost.plots.importance import plot_importance
from gpuboost.plots.summary import plot_summary
from gpuboost.plots.tree import plot_tree
from gpuboost.plots.waterfall import plot_waterfall

__all__ = [
    "plot_dependence",
    "plot_importance",
    "plot_learning_curves",
    "plot_summary",
    "plot_tree",
    "plot_waterfall",
]

"""Bars of the features' importance."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes

from gpuboost.inspection.methods import booster_of
from gpuboost.plots import given, style
from gpuboost.plots.lettering import brief, number

_MEANINGS = {
    "weight": "number of splits",
    "gain": "mean gain of a split",
    "cover": "mean cover of a split",
    "total_gain": "total gain of the splits",
    "total_cover": "total cover of the splits",
}


def plot_importance(
    booster: Any,
    ax: Axes | None = None,
    *,
    height: float = 0.65,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Importance score",
    ylabel: str | None = "Features",
    fmap: Any = "",
    importance_type: str = "weight",
    max_num_features: int | None = 30,
    grid: bool = True,
    show_values: bool = True,
    values_format: str | None = None,
    **kwargs: Any,
) -> Axes:
    """A bar for each feature that the trees use. The arguments are XGBoost's.

    Args:
        booster: A Booster, an estimator, or a dict of scores by name.
        importance_type: As for `get_score`.
        max_num_features: None shows all.
        values_format: Such as "{v:.2f}". By default four significant digits.
        kwargs: For `Axes.barh`.
    """
    if isinstance(booster, Mapping):
        scores, meaning = booster, ""
    else:
        scores = booster_of(booster, "This picture").get_score(
            fmap=fmap, importance_type=importance_type
        )
        meaning = _MEANINGS[importance_type]
    if not scores:
        raise ValueError("No feature has any importance, since no tree has a split.")
    most = given.limit("max_num_features", max_num_features)
    names = sorted(scores, key=scores.__getitem__)[::-1][:most]
    values = [scores[name] for name in reversed(names)]

    ax = style.frame(ax, rows=list(map(brief, names)))
    ax.barh(range(len(values)), values, height, **{"color": style.BLUE, **kwargs})
    for place, value in enumerate(values if show_values else ()):
        text = number(value) if values_format is None else values_format.format(v=value)
        style.remark(ax, text, (max(value, 0), place), (3, 0))
    ax.margins(x=0.14)
    ax.set(xlim=xlim, ylim=ylim)
    ax.xaxis.grid(grid)
    ax.yaxis.grid(False)
    style.plain_numbers(ax.xaxis)
    note = style.note(meaning, style.top(len(names), len(scores), "features"))
    style.heading(ax, title, note, xlabel, ylabel)
    return ax

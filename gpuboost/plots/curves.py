"""Scores round by round, with the best round marked."""

import warnings
from collections.abc import Mapping
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from gpuboost.custom.metric import maximizes
from gpuboost.metrics import METRICS, stem_of
from gpuboost.params import unknown
from gpuboost.plots import style
from gpuboost.plots.lettering import brief, number
from gpuboost.training.callbacks.stopping import EarlyStopping


class _Curve(NamedTuple):
    scores: NDArray[np.float64]
    spread: NDArray[np.float64] | None = None  # the standard deviation over folds


_Curves = dict[str, dict[str, _Curve]]  # by set and metric


def plot_learning_curves(
    result: Any,
    ax: Axes | None = None,
    *,
    metric: str | None = None,
    data_name: str | None = None,
    maximize: bool | None = None,
) -> Axes:
    """One metric on every evaluation set, with the best round marked. Rounds count from 0.

    Args:
        result: The `evals_result` of `train`, the table from `cv`, or a fitted estimator.
        metric: By default the one that early stopping follows, which is the last.
        data_name: The set whose best round is marked, with the same default.
        maximize: Whether higher is better. Built-in metrics know; a custom one may need this.
    """
    curves = _read(result.evals_result() if hasattr(result, "evals_result") else result)
    name, followed = _followed(result, curves)
    first, best = _rounds(result, curves[name][followed].scores)

    data_name, metric = data_name or name, metric or followed
    if data_name not in curves:
        raise unknown("evaluation set", data_name, curves)
    if metric not in curves[data_name]:
        raise unknown("metric", metric, curves[data_name])
    scores = curves[data_name][metric].scores
    if best is None or (data_name, metric) != (name, followed) or maximize is not None:
        best = _best(scores, metric, maximize)

    ax = style.frame(ax)
    shown = {name: metrics[metric] for name, metrics in curves.items() if metric in metrics}
    lines = []
    for curve, colour in zip(shown.values(), cycle(style.PALETTE)):
        rounds = first + np.arange(len(curve.scores))
        lines += ax.plot(rounds, curve.scores, color=colour, marker="o" * (len(rounds) == 1))
        if curve.spread is not None:
            band = curve.scores - curve.spread, curve.scores + curve.spread
            ax.fill_between(rounds, *band, color=colour, alpha=0.18, linewidth=0)
    names = list(map(brief, shown))
    if best is not None:
        colour = style.PALETTE[list(shown).index(data_name) % len(style.PALETTE)]
        ax.axvline(first + best, color=style.GREY, linestyle=":", linewidth=1)
        lines += ax.plot(first + best, scores[best], "o", color=colour, mec="white", ms=8)
        names.append(f"best: {number(scores[best])} at round {first + best:,}")
    style.legend(ax, lines, names)
    ax.grid(axis="y")
    style.plain_numbers(ax.yaxis)
    style.plain_numbers(ax.xaxis, whole=True)
    has_bands = any(curve.spread is not None for curve in shown.values())
    note = "mean ± standard deviation over the folds" * has_bands
    style.heading(ax, "Learning curves", note, "Round", brief(metric))
    return ax


def _read(result: Any) -> _Curves:
    if not isinstance(result, Mapping) and not hasattr(result, "columns"):
        raise TypeError(
            "plot_learning_curves needs the evals_result of train, the table from cv or an "
            f"estimator, but got {type(result)}. A Booster keeps no scores."
        )
    curves: _Curves = {}
    for key, entry in result.items():
        if isinstance(entry, Mapping):  # a callback's log under cv holds pairs
            for metric, series in entry.items():
                columns = np.array(series, float).T
                curves.setdefault(key, {})[metric] = _Curve(*np.atleast_2d(columns))
        elif str(key).endswith("-mean"):
            name, _, metric = (stem := key.removesuffix("-mean")).partition("-")
            pair = (np.array(each, float) for each in (entry, result[f"{stem}-std"]))
            curves.setdefault(name, {})[metric] = _Curve(*pair)
    if not curves:
        raise ValueError(
            "There are no scores to draw. Give fit an eval_set, or give train evals and "
            "evals_result. A model that was loaded from a file has none."
        )
    return curves


def _followed(result: Any, curves: _Curves) -> tuple[str, str]:
    """The set and the metric of early stopping. Only an estimator knows its settings."""
    callbacks = getattr(result, "callbacks", None) or ()
    stop = next((each for each in callbacks if isinstance(each, EarlyStopping)), EarlyStopping(1))
    name = stop.data_name or list(curves)[-1]
    return name, stop.metric_name or list(curves[name])[-1]


def _rounds(result: Any, scores: NDArray[np.float64]) -> tuple[int, int | None]:
    """The round of the first score, and the place of the one that an estimator stopped on."""
    for best in np.flatnonzero(scores == getattr(result, "best_score", np.nan)).tolist():
        return result.best_iteration - best, best
    if hasattr(result, "get_booster"):  # it may have continued another model
        return result.get_booster().num_boosted_rounds() - len(scores), None
    return min(getattr(result, "index", ()), default=0), None  # a table may have been sliced


def _best(scores: NDArray[np.float64], metric: str, maximize: bool | None) -> int | None:
    """The first of equals, as in early stopping."""
    if maximize is None and (maximize := _maximizes(metric)) is None:
        message = f"No best round is marked, since it is unknown whether a higher {metric!r} is"
        warnings.warn(f"{message} better. Pass maximize=True or False.", stacklevel=3)
    if maximize is None or np.isnan(scores).all():
        return None
    return int(np.nanargmax(scores if maximize else -scores))


def _maximizes(metric: str) -> bool | None:
    if stem_of(metric) in METRICS:
        return METRICS[stem_of(metric)].maximize
    if metric == "loss":  # of from_loss
        return False
    from sklearn import metrics

    return maximizes(vars(metrics)[metric]) if metric in metrics.__all__ else None

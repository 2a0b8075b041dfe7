"""The SHAP values of many rows and features at a glance."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba

from gpuboost.plots import dots, given, lettering, style
from gpuboost.plots.explained import Explained
from gpuboost.plots.lettering import SIZE, brief

_MOST_OUTPUTS = 30
_CATEGORY = "#6fb7a0"
_SIZES = LinearSegmentedColormap.from_list("sizes", ["#f4f8fb", "#56b4e9", "#003a5c"])


def plot_summary(
    explanation: Any,
    ax: Axes | None = None,
    *,
    output: Any = None,
    max_num_features: int | None = 15,
    max_rows: int | None = 2000,
) -> Axes:
    """A strip for each feature, with a dot for each row's SHAP value, coloured by its own value.

    Args:
        explanation: From `model.explain(X)`.
        output: A class's label, or an output's number. Without it, several outputs are compared
            in a grid of their mean absolute values.
        max_num_features: Those with the largest mean absolute value are shown. None shows all.
        max_rows: More rows are drawn as a sample and each feature's two extremes. None draws all.
    """
    explained, most = Explained(explanation), given.limit("max_num_features", max_num_features)
    sample = explained.sample(given.limit("max_rows", max_rows))
    if output is None and len(explained.outputs) > 1:
        return _grid(explained, ax, most)
    output = explained.output(output)
    features = np.argsort(-explained.sizes(slice(output, output + 1))[:, 0], kind="stable")[:most]

    x, colours, others = [], [], {}
    for feature in features:
        values = explained.values[:, feature, output]
        rows = dots.with_extremes(sample, values)
        column = explained.column(feature, rows)
        x.append(values[rows])
        colours.append(dots.shades(column.numbers))
        is_there = ~np.isnan(column.numbers)
        if column.kind == "category":
            others["a category"] = colours[-1][is_there] = to_rgba(_CATEGORY)
        if not is_there.all():
            others["missing"] = to_rgba(style.ink())
    span = float(np.ptp(np.concatenate(x)))
    y = [len(x) - 1 - place + dots.swarm(each, span) for place, each in enumerate(x)]

    scale = [("high", style.RED), ("middling", style.MIDDLE), ("low", style.BLUE)]
    key = [*scale, *sorted(others.items())], "Feature's value"
    names = [brief(explained.names[feature]) for feature in features]
    ax = style.frame(ax, rows=names, right=style.key_width(*key))
    ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=0.9)
    dots.scatter(ax, np.concatenate(x), np.concatenate(y), np.vstack(colours), 4 * len(sample))
    ax.grid(axis="y")
    style.key(ax, *key)
    style.plain_numbers(ax.xaxis)
    shown = style.top(len(features), len(explained.names), "features")
    note = style.note(shown, dots.count(len(sample), explained.n_rows))
    title = "SHAP values" + explained.suffix(output)
    style.heading(ax, title, note, "SHAP value: what the feature adds to the margin")
    return ax


def _grid(explained: Explained, ax: Axes | None, most: int | None) -> Axes:
    sizes = explained.sizes()
    features = np.argsort(-sizes.sum(axis=1), kind="stable")[:most]
    outputs = np.sort(np.argsort(-sizes.sum(axis=0), kind="stable")[:_MOST_OUTPUTS])
    labels = [brief(explained.outputs[output], 24) for output in outputs]
    width, label = max(3.6, 0.24 * len(outputs)), lettering.width(labels) / 72
    is_upright = label + 0.08 < width / len(outputs)

    names = [brief(explained.names[feature]) for feature in features]
    ax = style.frame(ax, width, rows=names, right=1.1, bottom=0.4 + label * (not is_upright))
    cells = sizes[np.ix_(features[::-1], outputs)]
    edges = (np.arange(count + 1) - 0.5 for count in cells.shape[::-1])
    mesh = ax.pcolormesh(*edges, cells, cmap=_SIZES, vmin=0, edgecolors="white", linewidth=0.5)
    style.name_ticks(ax.xaxis, labels)
    ax.tick_params(axis="x", length=0, labelrotation=0 if is_upright else 90)
    ax.spines["bottom"].set_visible(False)
    bar = ax.figure.colorbar(mesh, ax.inset_axes((1.03, 0.02, 0.03, 0.96)))
    bar.ax.tick_params(labelsize=SIZE, color=style.GREY)
    bar.ax.spines[:].set_visible(False)
    note = style.note(
        style.top(len(features), len(explained.names), "features"),
        style.top(len(outputs), len(explained.outputs), "outputs"),
        dots.count(explained.n_rows, explained.n_rows),
    )
    style.heading(ax, "Mean absolute SHAP value, by output", note)
    return ax

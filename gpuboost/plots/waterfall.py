"""How one row's margin comes about."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpuboost import params as parameters
from gpuboost.plots import given, style
from gpuboost.plots.explained import Explained
from gpuboost.plots.lettering import brief, number


def plot_waterfall(
    explanation: Any,
    row: int = 0,
    ax: Axes | None = None,
    *,
    output: Any = None,
    max_num_features: int | None = 10,
) -> Axes:
    """From the base value to one row's margin, a feature at a time and the largest first.

    Args:
        explanation: From `model.explain(X)`.
        row: A position in it. A negative one counts from the end.
        output: A class's label, or an output's number. By default that with the highest margin,
            which is the predicted class.
        max_num_features: The other features share one bar. None shows all.
    """
    explained = Explained(explanation)
    n_rows, most = explained.n_rows, given.limit("max_num_features", max_num_features)
    row = parameters.check("row", row, parameters.whole(-n_rows, n_rows - 1)) % n_rows
    output = explained.output(output, int(explained.margins(row).argmax()))
    values, base = explained.values[row, :, output], explained.bases[row, output]

    order = np.argsort(-abs(values), kind="stable")
    named = order if most is None or len(order) == most + 1 else order[:most]
    columns = [explained.column(feature, [row]) for feature in named]
    names = [f"{brief(each.name, 36)} = {each.text(each.numbers[0])}" for each in columns]
    steps = values[named]
    if len(rest := order[len(named) :]):
        names.append(f"{len(rest):,} other features")
        steps = np.append(steps, values[rest].sum())
    stops = base + np.cumsum([0, *steps])
    places = np.arange(len(steps), 0, -1)

    ax = style.frame(ax, rows=["Base value", *names, "This row's margin"])
    colours = [style.RED if step > 0 else style.BLUE for step in steps]
    for bar in ax.barh(places, steps, 0.65, stops[:-1], color=colours):
        bar.sticky_edges.x[:] = []
    ax.vlines(stops, [*places, 0], [len(stops), *places], style.GREY, linewidth=0.7, zorder=0.9)
    for place, step, end in zip(places, steps, np.maximum(stops[:-1], stops[1:]), strict=True):
        style.remark(ax, number(step, "+", 3), (end, place), (4, 0))
    ink, ends = style.ink(), [(base, len(stops)), (stops[-1], 0)]
    ax.plot(*zip(*ends, strict=True), "o", color=ink, markersize=5)
    span = np.ptp(stops) or abs(base) or 1
    digits = 4 + int(np.log10(max(abs(base) / span, 1)))  # enough to tell the two ends apart
    for end in ends:
        style.remark(ax, number(end[0], digits=digits), end, (6, 0), color=ink, fontweight="bold")
    ax.set_xlim(stops.min() - 0.04 * span, stops.max() + 0.18 * span)
    ax.grid(axis="x")
    style.plain_numbers(ax.xaxis)
    title = f"Row {row:,}" if n_rows > 1 else "One row"
    note = "each bar is a feature's SHAP value"
    style.heading(ax, title, note, "Margin" + explained.suffix(output))
    return ax

"""One feature's SHAP values against its own values."""

from collections import Counter
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba, to_rgba_array
from matplotlib.ticker import FixedLocator, MaxNLocator
from numpy.typing import NDArray

from gpuboost.plots import dots, given, style
from gpuboost.plots.explained import Column, Explained
from gpuboost.plots.lettering import brief

_Key = list[tuple[str, Any]]
_Groups = list[tuple[str, NDArray[np.bool_]]]  # names, each with its rows
_BESIDE = 0.11  # of the axes' width, for each strip of values that have no place on the axis
_FAR_SECONDS = 3e10  # beyond this, an axis may pass matplotlib's years of 1 to 9999
_FEW_VALUES = 20  # their dots are spread sideways, as they would otherwise hide each other
_OTHERS = "#bbbbbb"


def plot_dependence(
    explanation: Any,
    feature: str | int,
    ax: Axes | None = None,
    *,
    output: Any = None,
    color_by: str | int | None = None,
    max_categories: int | None = 15,
    max_rows: int | None = 5000,
) -> Axes:
    """A dot for each row. Missing values, and each category, have a strip of their own.

    Args:
        explanation: From `model.explain(X)`.
        feature: A name, or a position.
        output: A class's label, or an output's number. By default the one that it moves most.
        color_by: Another feature, whose values colour the dots and so show an interaction.
        max_categories: The commonest are named, and the rest share a strip. None names all.
        max_rows: More rows are drawn as a sample and the two extremes. None draws all.
    """
    explained = Explained(explanation)
    feature = explained.feature(feature)
    values = explained.values[:, feature]
    output = explained.output(output, int(abs(values).sum(axis=0).argmax()))
    sample = explained.sample(given.limit("max_rows", max_rows))
    most = given.limit("max_categories", max_categories)
    rows = dots.with_extremes(sample, values[:, output])
    column, values = explained.column(feature, rows), values[rows, output]

    colours, key, right = to_rgba_array([style.BLUE]).repeat(len(rows), axis=0), None, 0.3
    if color_by is not None:
        other = explained.column(explained.feature(color_by), rows)
        colouring = _category_colours if other.kind == "category" else _value_colours
        colours, entries = colouring(other)
        key = entries, brief(other.name, 24)
        right = style.key_width(*key)
    note, label = dots.count(len(sample), explained.n_rows), "SHAP value" + explained.suffix(output)
    name = brief(column.name, 50)
    if column.kind == "category":
        ax, beside = _by_category(ax, column, values, colours, most, right), 0.0
        style.heading(ax, name, style.note(note, "lines mark the means"), label)
    else:
        ax, beside = _by_number(ax, column, values, colours, right)
        style.heading(ax, name, note, name, label)
    if key:
        style.key(ax, *key, beside)
    return ax


def _by_number(
    ax: Axes | None, column: Column, values: NDArray[Any], colours: NDArray[Any], right: float
) -> tuple[Axes, float]:
    """Also returns the share of the axes' width that is taken to their right."""
    x, is_finite = column.numbers, np.isfinite(column.numbers)
    groups = {"-inf": x == -np.inf, "inf": x == np.inf, "missing": np.isnan(x)}
    groups = {name: rows for name, rows in groups.items() if rows.any()}
    taken = _BESIDE * len(groups)
    width = style.WIDTH / (1 + taken)
    ax = style.frame(ax, width, right=right + width * taken)
    ax.axhline(0, color=style.GREY, linewidth=0.8, zorder=0.9)
    if column.kind == "datetime":
        x = x / 86400 + dates.date2num(np.datetime64(0, "s"))
    if 1 < len(levels := np.unique(x[is_finite])) <= _FEW_VALUES:
        x, gap = x.copy(), np.diff(levels).min()
        for rows in [x == level for level in levels]:
            x[rows] += 0.6 * gap * dots.swarm(values[rows], np.ptp(values))
    dots.scatter(ax, x[is_finite], values[is_finite], colours[is_finite], len(x))
    _mark_axis(ax, column, x[is_finite])

    # These have no place on the axis, so they stand at its right, whatever its limits or scale.
    for place, (name, rows) in enumerate(groups.items()):
        middle = 1 + _BESIDE * (place + 0.5)
        across = middle + 0.7 * _BESIDE * dots.swarm(values[rows], np.ptp(values))
        dots.scatter(ax, across, values[rows], colours[rows], len(x), beside=True)
        style.remark(ax, name, (middle, 0), (0, -7), xycoords=ax.transAxes, ha="center", va="top")
    ax.grid(axis="y")
    style.plain_numbers(ax.yaxis)
    return ax, taken


def _mark_axis(ax: Axes, column: Column, places: NDArray[Any]) -> None:
    finite = column.numbers[np.isfinite(column.numbers)]
    if (finite == finite[:1]).all():  # one value, or none
        ax.set_xticks(places[:1], map(column.text, finite[:1]))
    elif column.kind == "datetime" and abs(finite).max() > _FAR_SECONDS:
        ends = [finite.argmin(), finite.argmax()]
        ax.set_xticks(places[ends], map(column.text, finite[ends]))
    elif column.kind == "datetime":
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif column.kind == "duration":
        unit = next((each for each in (86400, 3600, 60) if np.ptp(finite) > 3 * each), 1)
        ticks = MaxNLocator(4).tick_values(finite.min() / unit, finite.max() / unit)
        ax.xaxis.set_major_locator(FixedLocator([unit * each for each in ticks]))
        ax.xaxis.set_major_formatter(lambda value, _: column.text(value).removesuffix(", 0:00:00"))
    else:
        style.plain_numbers(ax.xaxis, whole=bool((finite % 1 == 0).all()))


def _by_category(
    ax: Axes | None,
    column: Column,
    values: NDArray[Any],
    colours: NDArray[Any],
    most: int | None,
    right: float,
) -> Axes:
    named, rest = _groups(column, most)
    strips = sorted(named, key=lambda strip: -values[strip[1]].mean()) + rest
    ax = style.frame(ax, rows=[name for name, _ in strips], right=right)
    ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=0.9)
    y, places = np.empty(len(values)), np.arange(len(strips))[::-1]
    for place, (_, rows) in zip(places, strips, strict=True):
        y[rows] = place + dots.swarm(values[rows], np.ptp(values))
    dots.scatter(ax, values, y, colours, len(values))
    means = [values[rows].mean() for _, rows in strips]
    ax.vlines(means, places - 0.42, places + 0.42, style.ink(), linewidth=1.2)
    ax.grid(axis="y")
    style.plain_numbers(ax.xaxis)
    return ax


def _groups(column: Column, most: int | None) -> tuple[_Groups, _Groups]:
    """The rows of the commonest categories, and then any others and the missing ones."""
    codes, is_missing = column.numbers, np.isnan(column.numbers)
    counts = Counter(codes[~is_missing].tolist())
    if most is not None and len(counts) == most + 1:  # one other may as well be named
        most = None
    common = [code for code, _ in counts.most_common(most)]
    rest = [
        (f"({len(counts) - len(common):,} others)", ~is_missing & ~np.isin(codes, common)),
        (f"({column.absent})", is_missing),
    ]
    named = [(column.text(code), codes == code) for code in common]
    return named, [(name, rows) for name, rows in rest if rows.any()]


def _value_colours(column: Column) -> tuple[NDArray[np.float64], _Key]:
    x, (low, high) = column.numbers, dots.ends(column.numbers)
    key = [
        ("≥ " * bool((x > high).any()) + column.text(high), style.RED, low < high),
        ("between", style.MIDDLE, ((low < x) & (x < high)).any()),
        ("≤ " * bool((x < low).any()) + column.text(low), style.BLUE, low < high),
        ("missing", style.ink(), np.isnan(x).any()),
    ]
    return dots.shades(x), [(name, colour) for name, colour, is_used in key if is_used]


def _category_colours(column: Column) -> tuple[NDArray[np.float64], _Key]:
    named, rest = _groups(column, len(style.PALETTE) - 1)
    inks = [*style.PALETTE[: len(named)]]
    inks += [style.ink() if name.startswith("(missing") else _OTHERS for name, _ in rest]
    colours = np.empty((len(column.numbers), 4))
    for (_, rows), ink in zip(named + rest, inks, strict=True):
        colours[rows] = to_rgba(ink)
    return colours, [(name, ink) for (name, _), ink in zip(named + rest, inks, strict=True)]

"""The look that all pictures share. It is set on their own artists, and never globally."""

import re
from collections.abc import Sequence
from typing import Any

from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from gpuboost.plots import lettering
from gpuboost.plots.lettering import SIZE, write

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, RED, GREEN, PINK = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
PALETTE = (BLUE, RED, GREEN, PINK, "#e69f00", "#56b4e9")
GREY, FAINT, MIDDLE = "#767676", "#888888", "#b9a6b8"
LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, MIDDLE, RED], N=15)

ROW = 0.28  # inches for each bar or strip
WIDTH, HEIGHT = 5.2, 3.2  # inches within the axes


class Sheet(Figure):
    """A figure outside pyplot, which takes the size that its one picture asks for."""


def ink() -> Any:
    """The colour of text, which also shows on a dark background. Missing values have it too."""
    return rcParams["text.color"]


def frame(
    ax: Axes | None,
    width: float = WIDTH,
    height: float = HEIGHT,
    rows: Sequence[str] = (),
    left: float = 1.0,
    right: float = 0.3,
    bottom: float = 0.6,
) -> Axes:
    """Axes with `rows` named from the top down. Sizes are inches, and only for a new figure.

    Its margins are worked out here, because a layout engine would double the time to draw it.
    """
    is_new = ax is None or isinstance(ax.figure, Sheet)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure().add_subplot()
    if is_new and isinstance(figure := ax.figure, Figure):
        if rows:
            left = lettering.width(rows) / 72 + 0.5
            height = max(ROW * len(rows), min(1.0 + 0.3 * len(rows), HEIGHT))
        across, up = left + width + right, bottom + height + 0.65
        figure.set_size_inches(across, up)
        if figure.get_layout_engine() is None:
            figure.subplots_adjust(left / across, bottom / up, 1 - right / across, 1 - 0.65 / up)
    ax.spines[["top", "right", *["left"] * bool(rows)]].set_visible(False)
    ax.spines[:].set_color(GREY)
    ax.tick_params(labelsize=SIZE, color=GREY, grid_color=FAINT, grid_alpha=0.18)
    ax.set_axisbelow(True)
    if rows:
        ax.tick_params(axis="y", length=0)
        name_ticks(ax.yaxis, rows[::-1])
        ax.set_ylim(-0.7, len(rows) - 0.3)
    return ax


def name_ticks(axis: Any, names: Sequence[str]) -> None:
    axis.set_ticks(range(len(names)))
    labels = axis.set_ticklabels(list(map(lettering.literal, names)))
    for label, name in zip(labels, names, strict=True):
        write(label, name)


class _Plain(ScalarFormatter):
    """200,000 and not 0.2 with a 1e6 in the corner. But a year gets no comma."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        text = super().__call__(x, pos)
        is_large = self.axis is not None and max(map(abs, self.axis.get_view_interval())) >= 1e4
        return re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", text) if is_large and "." not in text else text


class _Few(MaxNLocator):
    """matplotlib's "auto" leaves three characters of room for each tick, and ours may have nine."""

    def __call__(self) -> Any:
        assert self.axis
        self.set_params(nbins=min(self.axis.get_tick_space() // 2 + 1, 6))
        return super().__call__()


def plain_numbers(axis: Any, whole: bool = False) -> None:
    axis.offsetText.set_fontsize(SIZE)
    axis.set_major_locator(_Few(steps=[1, 2, 2.5, 5], integer=whole, min_n_ticks=1))
    axis.set_major_formatter(plain := _Plain(useOffset=False))
    plain.set_powerlimits((-5, 7))


def heading(
    ax: Axes, title: str | None, note: str, xlabel: str | None = None, ylabel: str | None = None
) -> None:
    """A title, a grey line below it, and the names of the axes. None leaves one as it is."""
    if title is not None:
        write(ax.set_title("", y=1, pad=21, fontsize=SIZE + 3), title)
    look = {"xycoords": ax.transAxes, "ha": "center", "va": "baseline"}
    remark(ax, note, (0.5, 1), (0, 7), **look)
    if xlabel is not None:
        write(ax.set_xlabel("", fontsize=SIZE), xlabel)
    if ylabel is not None:
        write(ax.set_ylabel("", fontsize=SIZE), ylabel)


def remark(
    ax: Axes, text: str, at: tuple[Any, Any], offset: tuple[float, float], **look: Any
) -> None:
    """Small text, at an offset in points."""
    look = {"color": GREY, "fontsize": SIZE - 0.5, "va": "center_baseline", **look}
    write(ax.annotate("", at, offset, textcoords="offset points", **look), text)


def legend(ax: Axes, handles: Sequence[Artist], names: Sequence[str], **look: Any) -> Legend:
    """Names are written afterwards, since matplotlib would leave out one such as `_x`."""
    box = ax.legend(handles, [""] * len(names), edgecolor="none", fontsize=SIZE - 0.5, **look)
    for label, name in zip(box.get_texts(), names, strict=True):
        write(label, name)
    return box


def key(ax: Axes, colours: Sequence[tuple[str, Any]], title: str, beside: float = 0) -> None:
    """A legend of dots to the right of the axes, and further by a share of their width."""
    dots = [Line2D([], [], ls="", marker="o", ms=5, color=colour) for _, colour in colours]
    look = {"handletextpad": 0, "borderaxespad": 0, "alignment": "left", "title": " "}
    place = {"loc": "upper left", "bbox_to_anchor": (1.02 + beside, 1), "frameon": False}
    box = legend(ax, dots, [name for name, _ in colours], **look, **place)
    write(box.get_title(), title).set_fontsize(SIZE - 0.5)


def key_width(colours: Sequence[tuple[str, Any]], title: str) -> float:
    """The inches that `key` takes."""
    entries = lettering.width(name for name, _ in colours) + 18
    return max(entries, lettering.width([title])) / 72 + 0.25


def top(shown: int, total: int, what: str) -> str:
    return f"top {shown:,} of {total:,} {what}" if shown < total else ""


def note(*parts: str) -> str:
    return " · ".join(filter(None, parts))

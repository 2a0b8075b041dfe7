"""Rows as dots: how they pile up, and how a feature's values colour them."""

from typing import Any

import numpy as np
from matplotlib.artist import allow_rasterization
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, IdentityTransform
from numpy.typing import NDArray

from gpuboost.inspection.words import counted
from gpuboost.plots import style

_DISC = Path.circle(radius=0.5)


class _Dots(PathCollection):
    """Stamps the dots a colour at a time, which is several times as fast as drawing each.

    So that no colour ends up on top of the others, they go in layers of a half of the dots, a
    quarter and so on, and in opposite orders in turn. However deep a pile, its top is then mixed.
    """

    @allow_rasterization  # type: ignore[untyped-decorator]
    def draw(self, renderer: Any) -> None:
        if not self.get_visible():
            return
        points, place = np.asarray(self.get_offsets()), self.get_offset_transform()
        colours = np.broadcast_to(self.get_facecolor(), (len(points), 4))
        counts = np.arange(1, len(points) + 1)
        layers = np.log2(counts & -counts)
        keys = 2.0**33 * layers + (-1) ** layers * (np.round(255 * colours) @ 256.0 ** np.arange(4))
        order = np.argsort(keys)
        size = Affine2D().scale(renderer.points_to_pixels(self.get_sizes()[0] ** 0.5))
        pen = renderer.new_gc()
        pen.set_linewidth(0)
        pen.set_clip_rectangle(self.get_clip_box() if self.get_clip_on() else None)
        for some in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            path = place.transform_path_non_affine(Path(points[some]))
            renderer.draw_markers(
                pen, _DISC, size, path, place.get_affine(), tuple(colours[some[0]])
            )
        pen.restore()


def scatter(ax: Axes, x: Any, y: Any, colours: Any, n_rows: int, beside: bool = False) -> None:
    """If `beside`, x is a share of the axes' width. A vector file holds the dots as one image."""
    if not len(points := np.column_stack([x, y])):
        return
    size = np.clip(500 / np.sqrt(n_rows), 7, 24)
    place = ax.get_yaxis_transform() if beside else ax.transData
    dots = _Dots([_DISC], [size], offsets=points, offset_transform=place, facecolors=colours)
    dots.set(alpha=0.75, rasterized=True, clip_on=not beside, transform=IdentityTransform())
    ax.add_collection(dots, autolim=False)
    ax.update_datalim(points, updatex=not beside)
    ax.autoscale_view()


def swarm(x: NDArray[Any], span: float) -> NDArray[np.float64]:
    """Offsets within ±0.4, which make a strip as thick as its dots are dense."""
    cells = np.round(x * (100 / (span or 1)))
    order = np.argsort(cells, kind="stable")
    ranks = np.empty(len(x))
    ranks[order] = np.arange(len(x)) - np.searchsorted(cells[order], cells[order])
    offsets = np.ceil(ranks / 2) * (-1) ** ranks
    return np.asarray(0.4 * offsets / max(offsets.max(initial=0), -offsets.min(initial=0), 4))


def ends(numbers: NDArray[np.float64]) -> tuple[float, float]:
    """The values that get the colours of low and high. Outliers don't move them."""
    finite = numbers[np.isfinite(numbers)]
    if not len(finite):
        return 0.0, 0.0
    low, high = np.quantile(finite, [0.05, 0.95], method="nearest")
    return (low, high) if low < high else (finite.min(), finite.max())


def shades(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    low, high = ends(numbers)
    shares = (numbers - low) / (high - low) if low < high else np.sign(numbers - low) / 2 + 0.5
    colours: NDArray[np.float64] = style.LOW_TO_HIGH(shares.clip(0, 1))
    colours[np.isnan(numbers)] = to_rgba(style.ink())
    return colours


def with_extremes(rows: NDArray[np.intp], values: NDArray[Any]) -> NDArray[np.intp]:
    """A sample would hide how far the values reach."""
    extremes = np.array([values.argmin(), values.argmax()])
    return np.concatenate([rows, np.setdiff1d(extremes, rows)])


def count(drawn: int, total: int) -> str:
    rows = counted(total, "row")
    return rows if drawn == total else f"a sample of {drawn:,} from {rows}"

"""Rows as dots: how they pile up, and how a feature's values colour them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from numpy.typing import NDArray

from gpuboost.plots import style

MISSING = "#333333"


def scatter(ax: Axes, x: Any, y: Any, colours: Any, n_rows: int, **look: Any) -> None:
    """A vector file holds the dots as one image, which keeps it small."""
    size = float(np.clip(500 / np.sqrt(n_rows), 7, 24))
    ax.scatter(x, y, size, color=colours, linewidths=0, alpha=0.75, rasterized=True, **look)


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
    colours[np.isnan(numbers)] = to_rgba(MISSING)
    return colours


def with_extremes(rows: NDArray[np.intp], values: NDArray[Any]) -> NDArray[np.intp]:
    """A sample would hide how far the values reach."""
    extremes = np.array([values.argmin(), values.argmax()])
    return np.concatenate([rows, np.setdiff1d(extremes, rows)])


def count(drawn: int, total: int) -> str:
    rows = f"{total:,} row{'s' * (total != 1)}"
    return rows if drawn == total else f"a sample of {drawn:,} from {rows}"

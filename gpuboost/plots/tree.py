"""One tree, as boxes that never overlap."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.text import Text

from gpuboost.forest import Model
from gpuboost.inspection.methods import booster_of
from gpuboost.inspection.nodes import Node, describe
from gpuboost.inspection.words import output_names, visible
from gpuboost.params import foreign
from gpuboost.plots import given, lettering, style
from gpuboost.plots.lettering import SIZE, number, output_text, wrapped
from gpuboost.plots.tree_layout import Children, Layout

MOST_BOXES = 511
_PAD = 0.4  # within a box, in font sizes


class _Box(NamedTuple):
    lines: list[str]
    look: dict[str, Any]


def plot_tree(
    booster: Any,
    tree_idx: int = 0,
    ax: Axes | None = None,
    *,
    max_depth: int | None = 4,
    node: int = 0,
    rankdir: str | None = None,
    with_stats: bool = False,
    num_trees: int | None = None,
    fmap: str = "",
    **graphviz: Any,
) -> Axes:
    """A tree's questions, and what each leaf adds to the margin.

    Args:
        booster: A Booster or an estimator.
        tree_idx: Counts from 0. `num_trees` is XGBoost's older name for it.
        max_depth: The levels of questions to draw; None for all. A dashed box stands for a
            branch below, with the mean of its leaves.
        node: The node to start from, such as one that a dashed box names.
        rankdir: "TB" (the default) grows downwards, and "LR" to the right.
        with_stats: Adds each node's number, gain and cover.
        fmap: Accepted as in XGBoost, and must be empty.
        graphviz: XGBoost's arguments for Graphviz, which are ignored with a warning.
    """
    foreign.refuse("fmap", fmap or None)
    if graphviz:
        message = f"plot_tree ignores {', '.join(graphviz)}. For Graphviz's arguments, use"
        warnings.warn(f"{message} to_graphviz.", stacklevel=2)
    model = booster_of(booster, "This picture").model
    tree = tree_idx if num_trees is None else num_trees
    rankdir = rankdir or "TB"
    if rankdir not in ("TB", "LR"):
        raise ValueError(f'rankdir must be "TB" or "LR", but is {rankdir!r}.')
    nodes = describe(model, tree)
    places, children = _choose(nodes, node, given.limit("max_depth", max_depth))
    shown, is_down = [nodes[place] for place in places], rankdir == "TB"
    leaves = _leaves_below(nodes)
    largest = max(abs(each.value) for each in nodes if each.feature is None) or 1.0
    crowded = shown[-1].depth - 1 if is_down else None  # the level with the least room for text
    boxes = [
        _question(each, 19 if each.depth == crowded else 28, with_stats)
        if i in children
        else _ending(each, *leaves[places[i]], largest, with_stats)
        for i, each in enumerate(shown)
    ]
    ways_of_missing = {i: places.index(shown[i].missing) for i in children}
    ax = _draw(ax, boxes, children, ways_of_missing, is_down)

    is_cut = any(each.feature is not None for i, each in enumerate(shown) if i not in children)
    cut = f"cut at depth {shown[-1].depth} of {nodes[-1].depth}" * is_cut
    note = style.note(f"yes goes {'left' if is_down else 'up'}", "missing values follow ○", cut)
    style.heading(ax, _title(model, int(tree), node), note if children else "a single leaf")
    return ax


def _draw(
    ax: Axes | None, boxes: list[_Box], children: Children, ringed: dict[int, int], is_down: bool
) -> Axes:
    sizes = np.array([(lettering.width(lines), 1.25 * SIZE * len(lines)) for lines, _ in boxes])
    layout = Layout(sizes + 2 * _PAD * SIZE, children, is_down)
    left, bottom, right, top = layout.bounds
    width, height = (right - left) / 72, (top - bottom) / 72
    side = max(0.1, (style.WIDTH - width) / 2)  # leaves room for the heading
    ax = style.frame(ax, width, height, left=side, right=side, bottom=0.1)
    ax.set(xlim=(left, right), ylim=(bottom, top))
    ax.set_axis_off()

    edges = [layout.edge(parent, child) for parent, pair in children.items() for child in pair]
    ax.add_collection(LineCollection(edges, colors=style.GREY, linewidths=0.8, zorder=1))
    corners = np.reshape([layout.edge(*each)[2] for each in ringed.items()], (-1, 2))
    (rings,) = ax.plot(*corners.T, "o", color=style.GREY, mfc="white", mew=0.8)
    texts = []
    for child, answer in zip(children.get(0, ()), ("yes", "no"), strict=False):
        x, y = layout.beside_fork(child, 14)
        texts.append(ax.text(x, y, answer, ha="center", va="center", color=style.GREY))
    for (lines, look), (x, y) in zip(boxes, layout.centres, strict=True):
        box = {"boxstyle": f"round,pad={_PAD}", "lw": 0.8} | look
        text = ax.text(x, y, "", ha="center", va="center", color="#1a1a1a", bbox=box)
        texts.append(lettering.write(text, "\n".join(lines)))
    ax.add_artist(_Fitting(texts, rings))
    return ax


def _choose(nodes: Sequence[Node], start: int, max_depth: int | None) -> tuple[list[int], Children]:
    """The nodes to draw, in level order, and by position in that list their "yes" and "no"."""
    places = [place for place, each in enumerate(nodes) if each.number == start]
    if not places:
        raise ValueError(f"This tree has no node {start!r}. Its {len(nodes):,} count from 0.")
    end = nodes[places[0]].depth + (max_depth or len(nodes))
    children = {}
    for i, place in enumerate(places):  # which grows
        if nodes[place].feature is not None and nodes[place].depth < end:
            children[i] = len(places), len(places) + 1
            places += [nodes[place].yes, nodes[place].no]
        if len(places) > MOST_BOXES:
            raise ValueError(
                f"A picture holds at most {MOST_BOXES} nodes. Lower max_depth, and look further "
                "down with node=."
            )
    return places, children


def _leaves_below(nodes: Sequence[Node]) -> list[tuple[int, float]]:
    """For each node their number, and the mean of their values by cover."""
    leaves = [(1, node.value) for node in nodes]
    for place, node in reversed(list(enumerate(nodes))):
        if node.feature is not None:
            (n_yes, yes), (n_no, no) = leaves[node.yes], leaves[node.no]
            total = nodes[node.yes].cover + nodes[node.no].cover
            share = nodes[node.yes].cover / total if total else 0.5
            leaves[place] = n_yes + n_no, share * yes + (1 - share) * no
    return leaves


def _question(node: Node, columns: int, with_stats: bool) -> _Box:
    lines = [visible(node.question)]
    if len(lines[0]) > columns:
        lines = wrapped(node.feature or "", columns, 3) + wrapped(node.condition, columns, 5)
    stats = [f"node {node.number}", f"gain {number(node.gain)}", f"cover {number(node.cover)}"]
    return _Box(lines + stats * with_stats, {"fc": "white", "ec": style.GREY})


def _ending(node: Node, n_leaves: int, value: float, largest: float, with_stats: bool) -> _Box:
    """A leaf, or a branch that was cut off."""
    ink = np.array(to_rgb(style.RED if value > 0 else style.BLUE))
    look = {"fc": 1 - (0.06 + 0.5 * abs(value) / largest) * (1 - ink), "ec": "none"}
    lines, name = [number(value, "+", 3)], f"node {node.number}"
    if n_leaves > 1:
        lines = [f"≈ {lines[0]}", f"{n_leaves:,} leaves"]
        look |= {"ec": style.GREY, "ls": "--"}
    lines += [name] * (with_stats or n_leaves > 1) + [f"cover {number(node.cover)}"] * with_stats
    return _Box(lines, look)


def _title(model: Model, tree: int, node: int) -> str:
    title = f"Tree {tree:,} of {len(model.forest):,}" + f", from node {node}" * (node != 0)
    output = output_names(model)[model.tree_order[tree] % model.n_outputs]
    return title + f", for {output_text(output)}" * (model.n_outputs > 1)


class _Fitting(Artist):
    """Data units are points at full size. This scales the text with them before each drawing."""

    zorder = -1

    def __init__(self, texts: Sequence[Text], rings: Line2D) -> None:
        super().__init__()
        self._texts, self._rings = texts, rings
        self.set_in_layout(False)
        for text in texts:
            text.set(fontsize=SIZE, in_layout=False, clip_on=True)

    def draw(self, renderer: Any) -> None:
        assert self.axes
        room = np.array(self.axes.bbox.size) / renderer.points_to_pixels(1)
        fitting = SIZE * min(room / np.abs(self.axes.viewLim.size))
        size = min(fitting, max(1.5 * SIZE, min(room) / 25))  # a small tree doesn't fill the axes
        self._rings.set_markersize(size / 2)
        for text in self._texts:
            text.set_fontsize(max(size, 1))

"""Trees as text, JSON and DOT, laid out as XGBoost's. Every step takes all the trees at once."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.forest import Forest, Model
from gpuboost.inspection.nodes import Questions
from gpuboost.inspection.words import (
    category_text,
    feature_names,
    set_text,
    threshold_text,
    visible,
)
from gpuboost.params.values import choice

_FORMATS = choice("text", "json", "dot")
_MOST_IN_A_BOX = 12  # categories
_LOWEST = np.finfo(np.float64).min
_IN_DOT = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})

Lines = tuple[list[str], list[str]]  # one for each split, and one for each leaf


@dataclass(frozen=True)
class Style:
    """Graphviz's attributes."""

    graph: Mapping[str, Any] = field(default_factory=dict)
    split: Mapping[str, Any] = field(default_factory=dict)
    leaf: Mapping[str, Any] = field(default_factory=dict)
    yes: Mapping[str, Any] = field(default_factory=dict)
    no: Mapping[str, Any] = field(default_factory=dict)


def dump(model: Model, forest: Forest, with_stats: bool, dump_format: str) -> list[str]:
    """A string for each of the forest's trees."""
    writer = Writer(model, forest, with_stats)
    kind = parameters.check("dump_format", dump_format, _FORMATS)
    return (
        writer.text()
        if kind == "text"
        else writer.json()
        if kind == "json"
        else writer.dot(Style())
    )


def joined(trees: list[str], dump_format: str) -> str:
    """As one file."""
    if dump_format == "json":
        return "[\n" + ",\n".join(trees) + "\n]\n"
    if dump_format == "dot":
        return "".join(trees)
    return "".join(f"booster[{i}]:\n{tree}" for i, tree in enumerate(trees))


def _floats(values: NDArray[np.float64]) -> list[str]:
    """The shortest digits that read back the same, ten times as fast as `repr` finds them."""
    listed = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    return listed.decode()[1:-1].split(",")[: len(values)]


def _pick(texts: Iterable[str], places: NDArray[np.integer]) -> list[str]:
    picked: list[str] = np.fromiter(texts, object)[places].tolist()
    return picked


def _dot_text(text: str) -> str:
    """For between quotes. A line break stays one."""
    return "\\n".join(visible(line).translate(_IN_DOT) for line in text.split("\n"))


def _attributes(given: Mapping[str, Any]) -> str:
    return "".join(f' {name}="{_dot_text(str(value))}"' for name, value in given.items())


class Writer:
    def __init__(self, model: Model, forest: Forest, with_stats: bool) -> None:
        self._model, self._forest, self._with_stats = model, forest, with_stats
        self._asked = asked = Questions(forest)
        self._splits, self._leaves = np.flatnonzero(asked.is_split), np.flatnonzero(~asked.is_split)
        self._depths, self._order = asked.depths(), asked.depth_first()
        self._features = forest.nodes["feature"][self._splits]
        self._thresholds = forest.nodes["threshold"][self._splits]

    def text(self) -> list[str]:
        word = cache(lambda category: visible(category_text(category)))
        tests = self._tests(
            [f"<{each}" for each in _floats(self._thresholds)],
            lambda threshold, time: "<" + threshold_text(threshold, time),
            lambda listed: ":{" + ",".join(map(word, listed)) + "}",
        )
        names, stats = self._names(visible), self._stats(",gain=", ",cover=")
        indents, values = self._indents("\t"), self._values()
        splits = [
            f"{indent}{number}:[{name}{test}] yes={yes},no={no},missing={missing}{more}\n"
            for indent, name, test, more, number, yes, no, missing in zip(
                indents[0], names, tests, stats[0], *self._links(), strict=True
            )
        ]
        leaves = [
            f"{indent}{number}:leaf={value}{more}\n"
            for indent, more, number, value in zip(indents[1], stats[1], *values, strict=True)
        ]
        return self._by_tree((splits, leaves))

    def json(self) -> list[str]:
        def quoted(value: Any) -> str:
            return visible(json.dumps(value, ensure_ascii=False))

        def with_time(threshold: float, time: str | None) -> str:
            if threshold == -np.inf:  # which JSON lacks
                return str(_LOWEST)
            return f'{threshold}, "split_time": "{threshold_text(threshold, time)}"'

        tests = self._tests(_floats(self._thresholds), with_time, quoted)
        names, stats = self._names(quoted), self._stats(', "gain": ', ', "cover": ')
        indents, depths = self._indents("  "), self._depths[self._splits].tolist()
        splits = [
            f'{indent}{{ "nodeid": {number}, "depth": {depth}, "split": {name}, '
            f'"split_condition": {test}, "yes": {yes}, "no": {no}, "missing": {missing}{more}, '
            '"children": [\n'
            for indent, depth, name, test, more, number, yes, no, missing in zip(
                indents[0], depths, names, tests, stats[0], *self._links(), strict=True
            )
        ]
        # A leaf closes its ancestors, back to the depth of the node that comes next.
        following = np.empty_like(self._depths)
        following[self._order] = np.roll(self._depths[self._order], -1)
        closed = (self._depths - following)[self._leaves]
        ends = (" ]}" * n + end for n in range(closed.max(initial=0) + 1) for end in ("", ",\n"))
        closings = _pick(ends, 2 * closed + (following[self._leaves] > 0))
        leaves = [
            f'{indent}{{ "nodeid": {number}, "leaf": {value}{more} }}{closing}'
            for indent, more, closing, number, value in zip(
                indents[1], stats[1], closings, *self._values(), strict=True
            )
        ]
        return self._by_tree((splits, leaves))

    def dot(self, style: Style) -> list[str]:
        tests = self._tests(
            [f" < {each}" for each in _floats(self._thresholds)],
            lambda threshold, time: (
                " is missing" if threshold == -np.inf else " < " + threshold_text(threshold, time)
            ),
            lambda listed: " in " + _dot_text(set_text(listed, _MOST_IN_A_BOX)),
        )
        names, stats = self._names(_dot_text), self._stats("\\ngain=", "\\ncover=")
        box, oval = _attributes({"shape": "box", **style.split}), _attributes(style.leaf)
        red, blue = (
            _attributes({"color": "#FF0000", **style.yes}),
            _attributes({"color": "#0000FF", **style.no}),
        )
        splits = [
            f'    {number} [label="{name}{test}{more}"{box}]\n'
            f'    {number} -> {yes} [label="yes{", missing" * (missing == yes)}"{red}]\n'
            f'    {number} -> {no} [label="no{", missing" * (missing == no)}"{blue}]\n'
            for name, test, more, number, yes, no, missing in zip(
                names, tests, stats[0], *self._links(), strict=True
            )
        ]
        leaves = [
            f'    {number} [label="leaf={value}{more}"{oval}]\n'
            for more, number, value in zip(stats[1], *self._values(), strict=True)
        ]
        graph = _attributes({"rankdir": "TB", **style.graph}).lstrip()
        return [
            f"digraph {{\n    graph [{graph}]\n{t}}}\n" for t in self._by_tree((splits, leaves))
        ]

    def _tests(
        self,
        plain: list[str],
        by_time: Callable[[float, str | None], str],
        by_set: Callable[[list[Any]], str],
    ) -> list[str]:
        """Rewords the splits on times, at -inf or on categories."""
        times, by_time = self._model.times, cache(by_time)
        at = np.flatnonzero(np.isin(self._features, [*times]) | (self._thresholds == -np.inf))
        for i, threshold, feature in zip(
            at.tolist(), self._thresholds[at].tolist(), self._features[at].tolist(), strict=True
        ):
            plain[i] = "" if threshold != threshold else by_time(threshold, times.get(feature))
        at = np.flatnonzero(np.isnan(self._thresholds))
        for i, listed in zip(at.tolist(), self._asked.categories.values(), strict=True):
            plain[i] = by_set(listed)
        return plain

    def _names(self, escape: Callable[[str], str]) -> list[str]:
        return _pick(map(escape, feature_names(self._model)), self._features)

    def _links(self) -> list[list[str]]:
        """The number of each split, and of where "yes", "no" and a missing value lead."""
        asked, at = self._asked, self._splits
        numbers = asked.numbers[[at, asked.yes[at], asked.no[at], asked.missing[at]]]
        return list(numbers.tolist())

    def _values(self) -> tuple[list[int], list[str]]:
        """The number and value of each leaf."""
        at = self._leaves
        return self._asked.numbers[at].tolist(), _floats(self._forest.nodes["value"][at])

    def _stats(self, gain: str, cover: str) -> Lines:
        nodes, splits, leaves = self._forest.nodes, self._splits, self._leaves
        if not self._with_stats:
            return [""] * len(splits), [""] * len(leaves)
        both = zip(_floats(nodes["gain"][splits]), _floats(nodes["cover"][splits]), strict=True)
        return (
            [f"{gain}{a}{cover}{b}" for a, b in both],
            [cover + each for each in _floats(nodes["cover"][leaves])],
        )

    def _indents(self, step: str) -> Lines:
        indents = [step * depth for depth in range(self._depths.max(initial=0) + 1)]
        return _pick(indents, self._depths[self._splits]), _pick(
            indents, self._depths[self._leaves]
        )

    def _by_tree(self, lines: Lines) -> list[str]:
        each = np.empty(len(self._order), object)
        each[self._splits], each[self._leaves] = lines
        ordered, ends = each[self._order].tolist(), self._forest.sizes.cumsum().tolist()
        return ["".join(ordered[start:end]) for start, end in pairwise([0, *ends])]

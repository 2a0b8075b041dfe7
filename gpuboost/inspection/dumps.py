"""Trees as text, JSON and DOT, laid out as XGBoost's. Every step takes all the trees at once."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.forest import Forest, Model
from gpuboost.inspection.nodes import Questions, Wording, all_trees
from gpuboost.inspection.words import (
    category_text,
    feature_names,
    set_text,
    threshold_text,
    visible,
)
from gpuboost.params.values import choice

_MOST_IN_A_BOX = 12  # categories
_LOWEST = float(np.finfo(np.float64).min)
_IN_DOT = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
_STYLE: dict[str, dict[str, str]] = {
    "graph": {"rankdir": "TB"},
    "split": {"shape": "box"},
    "leaf": {},
    "yes": {"color": "#FF0000"},
    "no": {"color": "#0000FF"},
}

Texts = NDArray[np.object_]
Piece = str | Texts | list[str]  # of a line: the same for every node, or one for each


def dump(model: Model, with_stats: bool, dump_format: str) -> list[str]:
    """A string for each tree."""
    writers = {"text": as_text, "json": as_json, "dot": as_dot}
    write = writers[parameters.check("dump_format", dump_format, choice(*writers))]
    return write(model, all_trees(model), with_stats)


def joined(trees: list[str], dump_format: str) -> str:
    """As one file."""
    if dump_format == "json":
        return "[\n" + ",\n".join(trees) + "\n]\n"
    if dump_format == "dot":
        return "".join(trees)
    return "".join(f"booster[{i}]:\n{tree}" for i, tree in enumerate(trees))


def as_text(model: Model, forest: Forest, with_stats: bool) -> list[str]:
    wording = Wording(
        lambda each: visible(category_text(each)), lambda listed: f"{{{','.join(listed)}}}"
    )
    of = _Pieces(model, forest, wording)
    splits, leaves = of.splits, of.leaves
    tests = of.tests(threshold_text)
    indents = of.by_depth(lambda depth: "\t" * depth)
    split = [indents[splits], of.numbers("{}:[", splits), of.names(visible, "<", ":"), tests]
    split += of.links("] yes={}", ",no={}", ",missing={}")
    leaf = [indents[leaves], of.numbers("{}:leaf=", leaves), of.floats("value", leaves)]
    if with_stats:
        split += [",gain=", of.floats("gain", splits), ",cover=", of.floats("cover", splits)]
        leaf += [",cover=", of.floats("cover", leaves)]
    return of.trees([*split, "\n"], [*leaf, "\n"])


def as_json(model: Model, forest: Forest, with_stats: bool) -> list[str]:
    def quoted(value: Any) -> str:
        return visible(json.dumps(value, ensure_ascii=False))

    def with_time(threshold: float, time: str | None) -> str:
        if threshold == -np.inf:  # which JSON lacks
            return str(_LOWEST)
        return f'{threshold}, "split_time": "{threshold_text(threshold, time)}"'

    of = _Pieces(model, forest, Wording(quoted, lambda listed: f"[{', '.join(listed)}]"))
    splits, leaves = of.splits, of.leaves
    openings = of.by_depth(lambda depth: "  " * depth + '{ "nodeid": ')
    split = [openings[splits], of.numbers("{}", splits)]
    split += [of.by_depth(', "depth": {}, "split": '.format)[splits]]
    split += [of.names(lambda name: quoted(name) + ', "split_condition": ')]
    split += [of.tests(with_time)]
    split += of.links(', "yes": {}', ', "no": {}', ', "missing": {}')
    leaf = [openings[leaves], of.numbers('{}, "leaf": ', leaves), of.floats("value", leaves)]
    if with_stats:
        split += [', "gain": ', of.floats("gain", splits)]
        split += [', "cover": ', of.floats("cover", splits)]
        leaf += [', "cover": ', of.floats("cover", leaves)]
    # A leaf closes its ancestors, back to the depth of the node that comes next.
    in_turn = of.depths[of.order]
    following = np.roll(in_turn, -1).take(of.turns[leaves])
    closings = _each(lambda count: " }" + " ]}" * count, of.depths[leaves] - following)
    commas = _each(lambda goes_on: ",\n" * goes_on, np.sign(following))
    return of.trees([*split, ', "children": [\n'], [*leaf, closings, commas])


def as_dot(
    model: Model, forest: Forest, with_stats: bool, **styles: Mapping[str, Any]
) -> list[str]:
    """`styles` are Graphviz's attributes, for the parts that _STYLE names."""

    def style(part: str) -> str:
        given = {**_STYLE[part], **styles.get(part, {})}
        return "".join(f' {name}="{_dot_text(str(value))}"' for name, value in given.items())

    together = partial(set_text, most=_MOST_IN_A_BOX)
    of = _Pieces(model, forest, Wording(lambda each: _dot_text(category_text(each)), together))
    splits, leaves = of.splits, of.leaves
    tests = of.tests(threshold_text)
    split = [of.numbers('    {} [label="', splits), of.names(_dot_text, " < ", " in "), tests]
    leaf = [of.numbers('    {} [label="leaf=', leaves), of.floats("value", leaves)]
    if with_stats:
        split += ["\\ngain=", of.floats("gain", splits), "\\ncover=", of.floats("cover", splits)]
        leaf += ["\\ncover=", of.floats("cover", leaves)]
    split += [f'"{style("split")}]\n']
    parents = of.numbers("    {} -> ", splits)
    for answer, children in (("yes", of.asked.yes[splits]), ("no", of.asked.no[splits])):
        labels = [f' [label="{answer}{more}"{style(answer)}]\n' for more in ("", ", missing")]
        takes_missing = (children == of.asked.missing[splits]).view(np.uint8)
        split += [parents, of.numbers("{}", children), _each(labels.__getitem__, takes_missing)]
    head = f"digraph {{\n    graph [{style('graph').lstrip()}]\n"
    return [f"{head}{tree}}}\n" for tree in of.trees(split, [*leaf, f'"{style("leaf")}]\n'])]


def _dot_text(text: str) -> str:
    """For between quotes. A line break stays one."""
    return "\\n".join(visible(line).translate(_IN_DOT) for line in text.split("\n"))


def _each(word: Callable[[int], str], numbers: NDArray[np.integer]) -> Texts:
    """Words each small number only once."""
    texts: Texts = _texts(map(word, range(int(numbers.max(initial=0)) + 1)))[numbers]
    return texts


def _texts(texts: Iterable[str]) -> Texts:
    return np.fromiter(texts, object)


class _Pieces:
    """The pieces of the nodes' lines. Joining them all at once beats formatting line by line."""

    def __init__(self, model: Model, forest: Forest, wording: Wording) -> None:
        self._model, self._forest = model, forest
        self.asked = asked = Questions(forest, wording=wording)
        self.splits, self.leaves = np.flatnonzero(asked.is_split), np.flatnonzero(~asked.is_split)
        self.depths, self.turns = asked.depths(), asked.turns()
        self.order = np.empty_like(self.turns)
        self.order[self.turns] = np.arange(len(self.turns))
        self._features = forest.nodes["feature"][self.splits]
        self._has_set = forest.has_set[self.splits]

    def by_depth(self, word: Callable[[int], str]) -> Texts:
        return _each(word, self.depths)

    def numbers(self, form: str, nodes: NDArray[np.intp]) -> Piece:
        numbers = self.asked.numbers[nodes]
        if self._forest.numbers is None:
            return _each(form.format, numbers)
        distinct, places = np.unique(numbers, return_inverse=True)  # a file's may be of any size
        return _each(lambda place: form.format(distinct[place]), places)

    def links(self, *forms: str) -> list[Piece]:
        """Where "yes", "no" and a missing value lead."""
        children = zip(forms, (self.asked.yes, self.asked.no, self.asked.missing), strict=True)
        return [self.numbers(form, each[self.splits]) for form, each in children]

    def floats(self, field: str, nodes: NDArray[np.intp]) -> list[str]:
        """The shortest digits that read back the same, far sooner than `repr` finds them."""
        import orjson

        listed = orjson.dumps(self._forest.nodes[field][nodes], option=orjson.OPT_SERIALIZE_NUMPY)
        return listed[1:-1].decode().split(",") if len(nodes) else []

    def names(self, escape: Callable[[str], str], below: str = "", among: str = "") -> Piece:
        """Each split's feature, and what leads to its threshold or its categories."""
        names = map(escape, feature_names(self._model))
        both = _texts(name + sign for name in names for sign in (below, among))
        picked: Texts = both[2 * self._features + self._has_set]
        return picked

    def tests(self, by_time: Callable[[float, str | None], str]) -> Piece:
        """`by_time` words the thresholds that are times or -inf."""
        tests, times = _texts(self.floats("threshold", self.splits)), self._model.times
        features, thresholds = self._features, self._forest.nodes["threshold"][self.splits]
        at = ~self._has_set & (np.isin(features, [*times]) | (thresholds == -np.inf))
        kinds = map(times.get, features[at].tolist())
        tests[at] = _texts(map(cache(by_time), thresholds[at].tolist(), kinds))
        tests[self._has_set] = self.asked.categories[self._forest.has_set]
        return tests

    def trees(self, split: list[Piece], leaf: list[Piece]) -> list[str]:
        widths = np.where(self.asked.is_split, len(split), len(leaf))[self.order]
        ends = widths.cumsum()
        pieces = np.empty(widths.sum(), object)
        for nodes, line in ((self.splits, split), (self.leaves, leaf)):
            starts = ends[self.turns[nodes]] - len(line)
            for i, piece in enumerate(line):
                pieces[starts + i] = np.asarray(piece, object)
        cuts = ends[self._forest.sizes.cumsum() - 1].tolist()
        return ["".join(pieces[a:b].tolist()) for a, b in pairwise([0, *cuts])]

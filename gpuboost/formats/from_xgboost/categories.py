"""XGBoost's splits on categories, which list the codes that go right, as encodings and sets."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.forest import SET, UNNAMED, Category, Encoding, Forest
from gpuboost.formats.checks import CODE_END, CODES_LIMIT, expect
from gpuboost.formats.from_xgboost.trees import Trees, whole_numbers

Codes = NDArray[np.int32]  # XGBoost's

_MOST_NAMED = 255 - UNNAMED  # codes that one column can tell apart
_SETS_EACH = 7  # past that, a column's code has a bit for each of this many sets
_HAS_BIT = (np.arange(256) - UNNAMED).clip(0) & 1 << np.arange(_SETS_EACH)[:, None] > 0
_UNSIGNED_BITS = {12: 16, 14: 32, 16: 64}  # by XGBoost's number for the type; UBJSON lacks these
_WHOLE_NAMES = (3, 4)  # earlier versions cut pandas' names at characters, as if they were bytes


def with_categories(trees: Trees, types: Any, names: Any, version: tuple[int, ...]) -> Forest:
    """`types` and `names` have an entry for each feature, or are empty."""
    forest = trees.forest
    features = forest.nodes["feature"][forest.has_set].tolist()
    lists = _lists(trees) if features else []
    sets_of: dict[int, list[int]] = {i: [] for i, kind in enumerate(types) if kind == "c"}
    for number, feature in enumerate(features):
        sets_of.setdefault(feature, []).append(number)
    sets, room = np.zeros(len(features), SET), CODES_LIMIT
    encodings: list[Encoding] = []
    places = np.empty(CODE_END if features else 0, np.int32)  # in an encoding, by XGBoost's code
    for feature, own in sorted(sets_of.items()):
        levels = _levels(names[feature], version) if len(names) else []
        own_lists = [lists[number] for number in own]
        members = np.concatenate([np.empty(0, np.int32), *own_lists])
        named = _distinct(members)
        expect(not levels or (named < len(levels)).all(), "a split has a category with no name")
        n_categories = len(levels or named)
        places[named] = named if levels else np.arange(len(named))
        if len(named) <= _MOST_NAMED:
            codes = np.full((1, n_categories), UNNAMED, np.uint8)
            codes[0, places[named]] = UNNAMED + 1 + np.arange(len(named))
            right = np.zeros((len(own), 256), bool)
            owners = np.arange(len(own)).repeat([*map(len, own_lists)])
            right[owners, codes[0, places[members]]] = True
        else:
            distinct, numbers = _without_repeats(own_lists)
            room -= -(-len(distinct) // _SETS_EACH) * n_categories
            expect(
                room >= 0,
                f"feature {feature} has {n_categories:,} categories in {len(own):,} splits, "
                f"which takes the model's encodings past the limit of {CODES_LIMIT:,} bytes",
            )
            codes = _bit_columns(distinct, places, n_categories)
            sets["column"][own], bits = np.divmod(numbers, _SETS_EACH)
            right = _HAS_BIT[bits]
        sets["encoding"][own] = len(encodings)
        sets["right"][own] = np.packbits(right, axis=1, bitorder="little")
        encodings.append(_encoding(feature, levels, named, codes))
    return replace(forest, sets=sets, encodings=tuple(encodings))


def _lists(trees: Trees) -> list[Codes]:
    """The codes that each of the forest's sets sends right."""
    counts, lengths = trees.lengths("categories_nodes"), trees.lengths("categories")
    nodes, starts, sizes = (
        trees.joined(f"categories_{name}") for name in ("nodes", "segments", "sizes")
    )
    codes, ends = trees.joined("categories"), sizes.cumsum()
    expect(
        len(nodes) == len(starts) == len(sizes)
        and ((nodes >= 0) & (nodes < trees.sizes.repeat(counts))).all()
        and ((sizes >= 0) & (sizes <= len(codes))).all()
        and sizes.sum() == len(codes)
        and (starts + (lengths.cumsum() - lengths).repeat(counts) == ends - sizes).all(),
        "the lists of categories do not fit their nodes",
    )
    expect(codes.view(np.uint64).max(initial=0) < CODE_END, "a category's code is out of range")
    has_set, places = trees.forest.has_set, trees.places[nodes + trees.roots.repeat(counts)]
    used = np.flatnonzero((places >= 0) & has_set[places])  # pruning can leave a list behind
    used = used[places[used].argsort()]
    expect(
        np.array_equal(places[used], np.flatnonzero(has_set)),
        "a split on categories needs one list of them",
    )
    codes, spans = codes.astype(np.int32), np.array([ends - sizes, ends]).T[used]
    return [codes[start:end] for start, end in spans.tolist()]


def _distinct(codes: Codes) -> Codes:
    ordered, is_new = np.sort(codes), np.ones(len(codes), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_new]


def _without_repeats(lists: list[Codes]) -> tuple[list[Codes], list[int]]:
    """The distinct lists, and the place of each list among them."""
    seen: dict[bytes, int] = {}
    numbers = [seen.setdefault(each.tobytes(), len(seen)) for each in lists]
    return [np.frombuffer(each, np.int32) for each in seen], numbers


def _bit_columns(lists: list[Codes], places: Codes, n_categories: int) -> NDArray[np.uint8]:
    """[column][category] UNNAMED, plus a bit for each of the column's lists that holds it."""
    codes = np.zeros((-(-len(lists) // _SETS_EACH), n_categories), np.uint8)
    for number, members in enumerate(lists):
        column, bit = divmod(number, _SETS_EACH)
        codes[column][places.take(members).astype(np.intp)] |= 1 << bit
    codes += UNNAMED
    return codes


def _levels(stored: dict[str, Any], version: tuple[int, ...]) -> list[Category]:
    """A feature's categories by their codes. None at all if they can't be trusted."""
    values = whole_numbers([stored["values"]])
    if "offsets" not in stored:
        bits = _UNSIGNED_BITS.get(stored["type"])
        return [each % 2**bits if bits else each for each in values.tolist()]
    text, offsets = values.astype(np.uint8).tobytes(), whole_numbers([stored["offsets"]])
    expect(
        (offsets >= 0).all() and (np.diff(offsets, append=len(text)) >= 0).all(),
        "the offsets of the categories' names are out of order",
    )
    if version < _WHOLE_NAMES and not text.isascii():
        return []
    try:
        return [text[a:b].decode() for a, b in pairwise(offsets.tolist())]
    except UnicodeDecodeError:  # as an earlier version cut them
        return []


def _encoding(
    feature: int, levels: list[Category], named: Codes, codes: NDArray[np.uint8]
) -> Encoding:
    if not levels:
        return Encoding(feature, named.tolist(), codes, "codes")
    order = sorted(range(len(levels)), key=levels.__getitem__)
    reads = "codes or levels" if levels == [*range(len(levels))] else "levels"
    return Encoding(feature, [levels[each] for each in order], codes.take(order, axis=1), reads)

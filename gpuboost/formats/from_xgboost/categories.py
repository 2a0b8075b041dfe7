"""XGBoost's splits on categories, which list the codes that go right, as encodings and sets."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.forest import SET, UNNAMED, Category, Encoding, Forest
from gpuboost.formats.checks import CODE_END, CODES_LIMIT, expect
from gpuboost.formats.from_xgboost.trees import Trees, whole_numbers

Whole = NDArray[np.int64]

_MOST_NAMED = 255 - UNNAMED  # codes that one column can tell apart
_SETS_EACH = 7  # past that, a column's code has a bit for each of this many sets
_UNSIGNED_BITS = {12: 16, 14: 32, 16: 64}  # by XGBoost's number for the type; UBJSON lacks these
_WHOLE_NAMES = (3, 4)  # earlier versions cut pandas' names at characters, as if they were bytes


def with_categories(trees: Trees, types: Any, names: Any, version: tuple[int, ...]) -> Forest:
    """`types` and `names` have an entry for each feature, or are empty."""
    forest, none = trees.forest, np.empty(0, np.int64)
    features = forest.nodes["feature"][forest.has_set]
    owners, members = _members(trees) if len(features) else (none, none)
    own_sets, own_members = _by_value(features), _by_value(features[owners])
    typed = {feature for feature, kind in enumerate(types) if kind == "c"}
    sets, encodings, room = np.zeros(len(features), SET), [], CODES_LIMIT
    ranks = np.empty(len(features), np.int64)  # of each set among its feature's
    for place, feature in enumerate(sorted(typed | own_sets.keys())):
        levels = _levels(names[feature], version) if len(names) else []
        own, its = own_sets.get(feature, none), own_members.get(feature, none)
        if not len(own):
            codes = np.full((1, len(levels)), UNNAMED, np.uint8)
            encodings.append(_encoding(feature, levels, none, codes))
            continue
        ranks[own], named = np.arange(len(own)), _distinct(np.sort(members[its]))
        expect(not levels or (named < len(levels)).all(), "a split has a category with no name")
        pack = _one_column if len(named) <= _MOST_NAMED else _many_columns
        columns, right, marks = pack(len(own), ranks[owners[its]], named.searchsorted(members[its]))
        n_columns = int(columns.max(initial=0)) + 1
        room -= n_columns * len(levels or named)
        expect(
            room >= 0,
            f"feature {feature} has {len(levels or named):,} categories in {len(own):,} splits, "
            f"which takes the model's encodings past the limit of {CODES_LIMIT:,} bytes",
        )
        codes = np.full((n_columns, len(levels or named)), UNNAMED, np.uint8)
        column, category, amount = marks
        cells = column * codes.shape[1] + (named[category] if levels else category)
        np.add.at(codes.ravel(), cells, amount.astype(np.uint8))
        sets["encoding"][own], sets["column"][own], sets["right"][own] = place, columns, right
        encodings.append(_encoding(feature, levels, named, codes))
    return replace(forest, sets=sets, encodings=tuple(encodings))


def _by_value(values: NDArray[np.integer]) -> dict[int, Whole]:
    """The places of each value, ascending."""
    order = values.argsort(kind="stable")
    found = _distinct(ordered := values[order])
    return dict(zip(found.tolist(), np.split(order, ordered.searchsorted(found))[1:], strict=True))


def _distinct(ordered: NDArray[Any]) -> NDArray[Any]:
    found: NDArray[Any] = ordered[np.diff(ordered, prepend=-1) > 0]
    return found


def _members(trees: Trees) -> tuple[Whole, Whole]:
    """Distinct pairs, in order: the number of one of the forest's sets, and a code in it."""
    counts, lengths = trees.lengths("categories_nodes"), trees.lengths("categories")
    nodes, starts, sizes = (
        trees.joined(f"categories_{name}") for name in ("nodes", "segments", "sizes")
    )
    codes = trees.joined("categories")
    expect(
        len(nodes) == len(starts) == len(sizes)
        and ((nodes >= 0) & (nodes < trees.sizes.repeat(counts))).all()
        and ((sizes >= 0) & (sizes <= len(codes))).all()
        and sizes.sum() == len(codes)
        and (starts + (lengths.cumsum() - lengths).repeat(counts) == sizes.cumsum() - sizes).all(),
        "the lists of categories do not fit their nodes",
    )
    expect(((codes >= 0) & (codes < CODE_END)).all(), "a category's code is out of range")
    has_set, places = trees.forest.has_set, trees.places[nodes + trees.roots.repeat(counts)]
    is_used = (places >= 0) & has_set[places]  # pruning can leave a list behind
    expect(
        np.array_equal(np.sort(places[is_used]), np.flatnonzero(has_set)),
        "a split on categories needs one list of them",
    )
    owners = (has_set.cumsum() - 1)[places].repeat(sizes)
    pairs = _distinct(np.sort((owners * CODE_END + codes)[is_used.repeat(sizes)], kind="stable"))
    return pairs // CODE_END, pairs & CODE_END - 1


# Each of these takes pairs of a set and a named category, both counted from 0. It gives each set's
# column and the codes that go right, and what to add to UNNAMED at each [column][category].
Packed = tuple[Whole, NDArray[np.uint8], tuple[Whole, Whole, Whole]]


def _one_column(n_sets: int, owners: Whole, members: Whole) -> Packed:
    right = np.zeros((n_sets, 256), bool)
    right[owners, UNNAMED + 1 + members] = True
    named = np.arange(members.max(initial=-1) + 1)
    marks = np.zeros_like(named), named, named + 1
    return np.zeros(n_sets, np.int64), np.packbits(right, axis=1, bitorder="little"), marks


def _many_columns(n_sets: int, owners: Whole, members: Whole) -> Packed:
    seen: dict[bytes, int] = {}  # equal sets share a bit
    spans = pairwise(owners.searchsorted(np.arange(n_sets + 1)).tolist())
    numbers = np.array([seen.setdefault(members[a:b].tobytes(), len(seen)) for a, b in spans])
    is_first = np.zeros(n_sets, bool)
    is_first[np.unique(numbers, return_index=True)[1]] = True
    columns, bits = np.divmod(numbers, _SETS_EACH)
    has_bit = (np.arange(256) - UNNAMED).clip(0) >> np.arange(_SETS_EACH)[:, None] & 1
    owners, members = owners[is_first[owners]], members[is_first[owners]]
    marks = columns[owners], members, 1 << bits[owners]
    return columns, np.packbits(has_bit, axis=1, bitorder="little")[bits], marks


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
    feature: int, levels: list[Category], named: Whole, codes: NDArray[np.uint8]
) -> Encoding:
    if not levels:
        return Encoding(feature, named.tolist(), codes, "codes")
    order = sorted(range(len(levels)), key=levels.__getitem__)
    reads = "codes or levels" if levels == [*range(len(levels))] else "levels"
    return Encoding(feature, [levels[each] for each in order], codes.take(order, axis=1), reads)

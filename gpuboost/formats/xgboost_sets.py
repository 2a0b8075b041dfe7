"""Categories as XGBoost holds them: a list for each feature, and sets of places in that list."""

from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.forest import Category, Forest, Model
from gpuboost.formats import exporting

MEMBER_LIMIT = 100_000_000  # in all sets together
# Whole numbers below these are their own places, so that XGBoost also takes them in an array.
# It keeps a bit for each place in each split, so only a model without names gets the larger.
OWN_PLACES, OWN_PLACES_WITHOUT_NAMES = 2**17, 2**22
_BATCH = 2**22  # pairs of a split and a category, at once
_INT64 = 15  # XGBoost's number for that type
_SIGNED_ORDER = bytes(byte ^ 128 for byte in range(256))  # XGBoost sorts names as int8

Lists = dict[int, list[Category] | None]  # None for a feature that XGBoost takes only as codes


def lists_of(model: Model) -> Lists:
    """For each feature that has categories, all that XGBoost should know, in its codes' order."""
    nodes, encodings = model.forest.nodes, model.forest.encodings
    numeric = set(np.unique(nodes["feature"][~model.forest.has_set]).tolist())
    coded = {each.feature for each in encodings if each.takes_codes}
    unlisted = {each.feature for each in encodings if each.reads == "codes"}
    limit = OWN_PLACES if model.feature_names else OWN_PLACES_WITHOUT_NAMES
    lists: Lists = {}
    for feature, found in exporting.categories_by_feature(model, "XGBoost").items():
        categories: list[Any] = found
        name = exporting.named(model, [feature])
        if not categories or isinstance(categories[0], str):
            lists[feature] = None if feature in coded else categories
        elif not all(each % 1 == 0 and -(2**63) <= each < 2**63 for each in categories):
            exporting.refuse(
                "XGBoost",
                f"The categories of {name} are neither strings nor 64-bit integers. "
                "Train on them as strings.",
            )
        elif categories[0] >= 0 and categories[-1] < (2**24 if feature in coded else limit):
            is_listed = model.feature_names and feature not in unlisted  # Treelite refuses lists
            lists[feature] = list(range(int(categories[-1]) + 1)) if is_listed else None
        elif not model.feature_names or feature in numeric | coded:
            exporting.refuse(
                "XGBoost",
                f"It would read {name} as codes, from 0 to {limit - 1:,}, but the categories are "
                f"{categories[0]} to {categories[-1]}. Train on such codes, or on a data frame.",
            )
        else:
            lists[feature] = list(map(int, categories))
    return {feature: each for feature, each in lists.items() if each != []}


def block(lists: Lists, n_features: int) -> dict[str, Any]:
    """The `cats` block, by which XGBoost matches a data frame's categories."""
    if not any(lists.values()):
        return {"enc": [], "feature_segments": [], "sorted_idx": []}
    entries: list[dict[str, Any]] = []
    orders = []
    for feature in range(n_features):
        categories: list[Any] = lists.get(feature) or []
        orders.append(np.arange(len(categories)))
        if not categories:
            entries.append({"offsets": [], "values": []})
        elif isinstance(categories[0], str):
            texts = [each.encode() for each in categories]
            keys = [each.translate(_SIGNED_ORDER) for each in texts]
            orders[-1] = np.array(sorted(range(len(keys)), key=keys.__getitem__))
            offsets = np.cumsum([0, *map(len, texts)])
            entries.append({"offsets": offsets, "values": np.frombuffer(b"".join(texts), np.int8)})
        else:
            entries.append({"type": _INT64, "values": categories})
    segments = np.cumsum([0, *map(len, orders)])
    return {"enc": entries, "feature_segments": segments, "sorted_idx": np.concatenate(orders)}


def with_sets(
    model: Model, forest: Forest, lists: Lists
) -> tuple[Forest, NDArray[np.int32], NDArray[np.int64]]:
    """The trees as XGBoost should have them, the codes that their sets send right, and how many.

    XGBoost sends every other code left. So that unseen ones go the way of missing values, a split
    that sends those right is mirrored, unless it was XGBoost's own.
    """
    right = exporting.codes_going_right(forest)
    takes_codes = np.array([each.takes_codes for each in forest.encodings], bool)
    flipped = right[:, 0] & ~takes_codes[forest.sets["encoding"]]
    right ^= flipped[:, None]
    sizes = np.zeros(len(right), np.int64)
    for (place, column), splits in exporting.splits_by_column(forest).items():
        counts = np.bincount(forest.encodings[place].codes[column])
        sizes[splits] = right[splits, : len(counts)] @ counts
    if sizes.sum() > MEMBER_LIMIT:
        worst = np.bincount(forest.nodes["feature"][forest.has_set], sizes).argmax()
        exporting.refuse(
            "XGBoost",
            f"Its splits would list {sizes.sum():,} categories, most of them of "
            f"{exporting.named(model, [int(worst)])}, and the limit is {MEMBER_LIMIT:,}. "
            "Use ONNX, or merge rare categories.",
        )
    # XGBoost refuses an empty set, as when only out-of-fold statistics went right.
    if flipped.any() or not sizes.all():
        forest, kept = _rearranged(forest, flipped, sizes == 0)
        right, sizes = right[kept], sizes[kept]
    return forest, _members(forest, lists, right, sizes), sizes


def _rearranged(
    forest: Forest, flipped: NDArray[np.bool_], skipped: NDArray[np.bool_]
) -> tuple[Forest, NDArray[np.intp]]:
    """Some sets swap their children, and then some give way to the left one. Also the sets kept."""
    at_set, nodes = np.flatnonzero(forest.has_set), forest.nodes.copy()
    children = (nodes["left"] + np.repeat(forest.roots, forest.sizes))[:, None] + [0, 1]
    children[at_set[flipped]] = children[at_set[flipped], ::-1]
    nodes["missing_left"][at_set[flipped]] = 1
    is_split, is_skipped = nodes["feature"] >= 0, np.zeros(len(nodes), bool)
    is_skipped[at_set] = skipped

    levels, level = [], forest.roots
    while len(level):
        while is_skipped[level].any():
            level = np.where(is_skipped[level], children[level, 0], level)
        levels.append(level)
        level = children[level[is_split[level]]].ravel()
    for level, below in reversed(list(pairwise(levels))):  # SHAP needs covers that add up
        nodes["cover"][level[is_split[level]]] = nodes["cover"][below].reshape(-1, 2).sum(axis=1)

    kept = np.concatenate(levels)
    trees = np.repeat(np.arange(len(forest)), forest.sizes)[kept]
    kept = kept[trees.argsort(kind="stable")]
    nodes, is_split, sizes = nodes.take(kept), is_split[kept], np.bincount(trees)
    before = is_split.cumsum() - is_split
    nodes["left"] = is_split * (2 * (before - before[sizes.cumsum() - sizes].repeat(sizes)) + 1)
    sets = at_set.searchsorted(kept[forest.has_set[kept]])
    return Forest(nodes, sizes, forest.sets.take(sets), forest.encodings), sets


def _members(
    forest: Forest, lists: Lists, right: NDArray[np.bool_], sizes: NDArray[np.int64]
) -> NDArray[np.int32]:
    """XGBoost's codes for the categories that go right, one set after another."""
    members, starts = np.empty(sizes.sum(), np.int32), sizes.cumsum() - sizes
    places = cache(lambda each: _places(each.categories, lists.get(each.feature)))
    for (place, column), splits in exporting.splits_by_column(forest).items():
        encoding = forest.encodings[place]
        for some in np.array_split(splits, 1 + len(splits) * len(encoding.categories) // _BATCH):
            is_member, counts = right[some].take(encoding.codes[column], axis=1), sizes[some]
            found = np.broadcast_to(places(encoding), is_member.shape)[is_member]
            moves = starts[some] - (counts.cumsum() - counts)
            members[np.arange(len(found)) + moves.repeat(counts)] = found
    return members


def _places(categories: list[Category], listed: list[Category] | None) -> NDArray[np.int32]:
    if listed is None:
        return np.array(categories, np.int32)
    known = {category: place for place, category in enumerate(listed)}
    return np.array([known[each] for each in categories], np.int32)

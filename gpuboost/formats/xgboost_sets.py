"""Categories as XGBoost holds them: a list for each feature, and sets of places in that list."""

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
_INT64 = 15  # XGBoost's number for that type
_SIGNED_ORDER = bytes(byte ^ 128 for byte in range(256))  # XGBoost sorts names as int8

Lists = dict[int, list[Category] | None]  # None for a feature that XGBoost only knew by codes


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
            lists[feature] = None if feature in unlisted else list(range(int(categories[-1]) + 1))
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


def with_sets(model: Model, forest: Forest, lists: Lists) -> tuple[Forest, list[NDArray[np.int32]]]:
    """The trees as XGBoost should have them, and the codes that each of their sets sends right.

    XGBoost sends every other code left. So that unseen ones go the way of missing values, a split
    that sends those right is mirrored, unless it was XGBoost's own.
    """
    if not len(forest.sets):
        return forest, []
    members, flipped = _members(model, forest, lists)
    at_set, nodes = np.flatnonzero(forest.has_set), forest.nodes.copy()
    left = nodes["left"] + np.repeat(forest.roots, forest.sizes)
    children = np.stack([left, left + 1], axis=1)
    children[at_set[flipped]] = children[at_set[flipped], ::-1]
    nodes["missing_left"][at_set[flipped]] = 1
    # XGBoost refuses an empty set, as when only out-of-fold statistics went right. Skip its split.
    is_idle = np.zeros(len(nodes), bool)
    is_idle[at_set] = [len(each) == 0 for each in members]

    is_split, levels, level = nodes["feature"] >= 0, [], forest.roots
    while len(level):
        while is_idle[level].any():
            level = np.where(is_idle[level], children[level, 0], level)
        levels.append(level)
        level = children[level[is_split[level]]].ravel()
    for level, below in reversed(list(pairwise(levels))):  # SHAP needs covers that add up
        nodes["cover"][level[is_split[level]]] = nodes["cover"][below].reshape(-1, 2).sum(axis=1)

    kept = np.concatenate(levels)
    trees = np.repeat(np.arange(len(forest)), forest.sizes)[kept]
    kept = kept[trees.argsort(kind="stable")]
    result, is_split = Forest(nodes.take(kept), np.bincount(trees)), is_split[kept]
    before = is_split.cumsum() - is_split
    result.nodes["left"] = is_split * (2 * (before - before[result.roots].repeat(result.sizes)) + 1)
    return result, [members[i] for i in at_set.searchsorted(kept[result.has_set]).tolist()]


def _members(
    model: Model, forest: Forest, lists: Lists
) -> tuple[list[NDArray[np.int32]], NDArray[np.bool_]]:
    """The codes that each split on categories sends right once mirrored, and which ones are."""
    right = exporting.codes_going_right(forest)
    takes_codes = np.array([each.takes_codes for each in forest.encodings], bool)
    flipped = right[:, 0] & ~takes_codes[forest.sets["encoding"]]
    right ^= flipped[:, None]
    groups = exporting.splits_by_column(forest)

    counts = dict.fromkeys(model.categorical, 0)
    for (place, column), splits in groups.items():
        encoding = forest.encodings[place]
        sizes = np.bincount(encoding.codes[column], minlength=right.shape[1])
        counts[encoding.feature] += int(right[splits].sum(axis=0) @ sizes)
    if (total := sum(counts.values())) > MEMBER_LIMIT:
        worst = exporting.named(model, [max(counts, key=counts.__getitem__)])
        exporting.refuse(
            "XGBoost",
            f"Its splits would list {total:,} categories, most of them of {worst}, and the limit "
            f"is {MEMBER_LIMIT:,}. Use ONNX, or merge rare categories.",
        )

    places: dict[int, NDArray[np.int32]] = {}
    members = [np.empty(0, np.int32)] * len(right)
    for (place, column), splits in groups.items():
        encoding = forest.encodings[place]
        if place not in places:
            places[place] = _places(encoding.categories, lists.get(encoding.feature))
        codes = encoding.codes[column].astype(np.intp)
        for split in splits.tolist():
            members[split] = places[place][right[split][codes]]
    return members, flipped


def _places(categories: list[Category], listed: list[Category] | None) -> NDArray[np.int32]:
    if listed is None:
        return np.array(categories, np.int32)
    known = {category: place for place, category in enumerate(listed)}
    return np.array([known[each] for each in categories], np.int32)

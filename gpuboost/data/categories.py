"""Finds the categories of a table's features, and matches any table's values with them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import abi
from gpuboost.backend.peers import Peers
from gpuboost.data.table import Table
from gpuboost.forest import UNNAMED, Category, Encoding

CATEGORY_LIMIT = 10_000_000  # of one feature; their numbers fit three bytes
_LARGEST_CODE = 2**53 - 1  # float64 tells all whole numbers apart up to here
_WEIGHT_UNITS = 2**22  # in the largest weight; float64 then adds those of 2^30 rows exactly
_DIRECT_KEYS = 1024  # keys this small, or few times their number, are indices

# By what an encoding reads: what a column must not hold, what it held, and the way out.
_NOT_AS_IN_XGBOOST = {
    "codes": (
        "categories",
        "codes, whose names XGBoost did not save whole",
        "Pass each category's code in the training data as a number, with NaN for missing",
    ),
    "levels": (
        "numbers, which XGBoost would read as codes",
        "named categories",
        "Pass a data frame with the categories themselves, as strings or in a categorical dtype",
    ),
}

Keys = tuple[
    NDArray[np.float64] | None, NDArray[np.uint8], int
]  # as a Lookup's keys, codes, unnamed


def numbered(feature: int, categories: list[Category]) -> Encoding:
    """The encoding that writes each category's number, from 1, in as many bytes as it takes."""
    digits = np.arange(1, len(categories) + 1, dtype="<u4").view(np.uint8).reshape(-1, 4)
    n_digits = max(1, -(-len(categories).bit_length() // 8))
    return Encoding(feature, categories, digits.T[:n_digits].copy())


class CategoryFinder:
    """Finds the values in the rows that have weight. `read` each of the table's parts first."""

    def __init__(self, table: Table, weights: NDArray[np.float32] | None, peers: Peers) -> None:
        self._table, self._weights, self._peers = table, weights, peers
        self._masses: dict[int, Counter[Any]] = {i: Counter() for i in table.categorical}
        if weights is not None and table.categorical:
            self._heaviest = max(peers.gather(float(weights.max(initial=0)))) or 1

    def read(self, first: int, part: Table) -> None:
        units = None
        if self._weights is not None and self._masses:
            weights = self._weights[first : first + part.n_rows].astype(np.float64)
            units = np.ceil(weights / self._heaviest * _WEIGHT_UNITS)
        for feature, masses in self._masses.items():
            masses.update(_weigh_categories(part, feature, units, first))
            require_few(part, feature, len(masses))

    def found(self) -> dict[int, tuple[Encoding, NDArray[np.uint8]]]:
        """By feature, the encoding of its values, and the codes of the commonest."""
        every = self._peers.gather(self._masses)
        return {i: self._encoding(i, [masses[i] for masses in every]) for i in self._masses}

    def _encoding(
        self, feature: int, by_worker: list[Counter[Any]]
    ) -> tuple[Encoding, NDArray[np.uint8]]:
        masses: Counter[Any] = Counter()
        for own in by_worker:
            masses.update(own)
        require_few(self._table, feature, len(masses))
        texts = [each for each in masses if isinstance(each, str)]
        categories = sorted(each for each in masses if not isinstance(each, str)) + sorted(texts)
        encoding = numbered(feature, categories)
        if not categories:
            return encoding, np.ones(1, np.uint8)
        return encoding, encoding.codes[:, np.argmax([masses[each] for each in categories])]


def _weigh_categories(
    table: Table, feature: int, weights: NDArray[np.float64] | None, first_row: int
) -> dict[Any, float]:
    (values,) = table.columns(slice(feature, feature + 1), slice(None))
    counts = values == values if weights is None else (values == values) & (weights > 0)
    if (levels := table.levels.get(feature)) is None:
        bad = counts & ((values != np.floor(values)) | (np.abs(values) > _LARGEST_CODE))
        if bad.any():
            raise ValueError(
                f"{table.describe(feature)} is categorical, so it must hold whole numbers below "
                f"2^53, but row {first_row + bad.argmax()} has {values[bad.argmax()]}. "
                'Give it the type "q".'
            )
    rows = slice(None) if counts.all() else counts
    places = values[rows].astype(np.int64)
    if levels is None and not _are_indices(places):
        distinct, places = np.unique(places, return_inverse=True)
        levels = distinct.tolist()
    mass = np.bincount(places, None if weights is None else weights[rows])
    used = np.flatnonzero(mass)
    require_few(table, feature, len(used))
    found: list[Any] = used.tolist() if levels is None else [levels[i] for i in used.tolist()]
    masses = dict(zip(found, mass[used].tolist(), strict=True))
    masses.pop(None, None)
    return masses


def require_few(table: Table, feature: int, n_categories: int) -> None:
    if n_categories > CATEGORY_LIMIT:
        raise ValueError(
            f"{table.describe(feature)} has {n_categories:,} categories, and the limit is "
            f"{CATEGORY_LIMIT:,}. Leave it out if it is an ID, or merge its rare values."
        )


def _are_indices(keys: NDArray[Any]) -> bool:
    return bool(keys.min(initial=0) >= 0 and keys.max(initial=0) < _DIRECT_KEYS + 4 * len(keys))


def _kinds(categories: Sequence[Category | None]) -> set[bool]:
    """Whether there are strings (True), and whether there are numbers (False)."""
    return {kind is str for kind in set(map(type, categories)) - {type(None)}}


def require_kinds(table: Table, numeric: NDArray[np.int32], encodings: Sequence[Encoding]) -> None:
    """Raises if a feature holds values that could not match any in training."""
    faults = [
        (feature, "categories", "numbers", "Convert it to numbers")
        for feature in (numeric.tolist() if table.levels else ())
        if feature in table.levels
    ]
    wanted: dict[int, set[bool]] = {}
    for encoding in encodings:
        if encoding.reads == ("codes" if encoding.feature in table.levels else "levels"):
            faults.append((encoding.feature, *_NOT_AS_IN_XGBOOST[encoding.reads]))
    for encoding in encodings:  # the categories ascend, so their ends tell
        feature, ends = encoding.feature, encoding.categories[:1] + encoding.categories[-1:]
        wanted.setdefault(feature, set()).update(_kinds(ends))
        is_huge = any(isinstance(each, int) and abs(each) > _LARGEST_CODE for each in ends)
        if is_huge and feature not in table.levels:
            advice = "Numbers can't tell those apart, so give the column a categorical dtype"
            faults.append((feature, "numbers", "categories beyond 2^53", advice))
    for feature, kinds in wanted.items():
        given = _kinds(table.levels[feature]) if feature in table.levels else {False}
        if kinds and not given & kinds:
            now, then = ("numbers", "strings") if True in kinds else ("strings", "numbers")
            advice = "Categories are matched by value, so pass a data frame with the same values"
            faults.append((feature, now, f"categories that are {then}", advice))
    for feature, now, then, advice in faults:
        if not table.is_empty(feature):
            raise ValueError(
                f"{table.describe(feature)} holds {now}, but in training it held {then}. {advice}."
            )


def keys_of_levels(encoding: Encoding, levels: list[Category | None]) -> Keys:
    """For a frame's column, whose values are places in `levels`."""
    known: dict[Any, int] = encoding.places
    places = np.array([known.get(level, -1) for level in levels], np.int64)
    for unseen in np.flatnonzero(places < 0).tolist():
        if isinstance(level := levels[unseen], str):  # version 2 files hold bytes as "b'…'"
            places[unseen] = known.get(str(level.encode(errors="replace")), -1)
    codes = np.zeros((len(encoding.codes), len(levels)), np.uint8)
    codes[:, places >= 0] = encoding.codes[:, places[places >= 0]]
    return None, codes, 0


def keys_of_numbers(encoding: Encoding) -> Keys:
    """For a column whose values are the categories themselves."""
    numbers = [each for each in encoding.categories if not isinstance(each, str)]
    keys, codes = np.array(numbers, np.float64), encoding.codes[:, : len(numbers)]
    unnamed = UNNAMED if encoding.takes_codes else 0
    if not (_are_indices(keys) and (keys == np.floor(keys)).all()):
        return keys, codes, unnamed
    spread = np.full((len(codes), int(keys.max(initial=0)) + 1), unnamed, np.uint8)
    spread[:, keys.astype(np.int64)] = codes
    return None, spread, unnamed


def join_lookups(
    encodings: Sequence[Encoding], columns: NDArray[np.integer], found: Sequence[Keys]
) -> dict[str, NDArray[Any]]:
    """The arrays that bin_categories reads. Keys of None stand for 0, 1, 2 and so on."""
    lookups, first_key, first_code = [], 0, 0
    for encoding, column, (keys, codes, unnamed) in zip(
        encodings, columns.tolist(), found, strict=True
    ):
        start = -1 if keys is None else first_key
        lookups.append((start, first_code, encoding.feature, column, *codes.shape, unnamed))
        first_key, first_code = (
            first_key + (0 if keys is None else len(keys)),
            first_code + codes.size,
        )
    return {  # each with a spare value, so that none is empty
        "lookups": np.array(lookups, abi.dtype("Lookup")),
        "keys": np.concatenate([*(keys for keys, _, _ in found if keys is not None), np.zeros(1)]),
        "codes": np.concatenate([*(codes.ravel() for _, codes, _ in found), np.zeros(1, np.uint8)]),
    }

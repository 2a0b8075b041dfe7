"""Categories from text."""

import functools
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.reading.cells import Cells, every, only, without
from gpuboost.forest import Category


def new(cells: Cells, markers: list[str]) -> Any:
    """A space at the end is part of a value, unless it is padding or splits a category in two."""
    trimmed = without(cells.trimmed, markers)
    spaced = only(pc.utf8_ltrim_whitespace(cells.written), trimmed.is_valid())
    is_padding = every(pc.not_equal(spaced, trimmed))
    splits = pc.count_distinct(trimmed) != pc.count_distinct(spaced)
    return trimmed if is_padding or splits else spaced


def matching(cells: Cells, known: frozenset[Category], markers: list[str]) -> Any:
    """Text that is spelled as a model's categories are."""

    def match(written: str, trimmed: str) -> Category | None:
        for each in (written, trimmed):
            if each in known:
                return each
        if trimmed in markers:
            return None
        if cells.was_typed or re.fullmatch(r"\d+\.0|(?i:true|false)", trimmed):
            return _by_key(known, _value).get(_value(trimmed), trimmed)
        return _by_key(known, str.strip).get(trimmed, trimmed)

    pairs = zip(cells.written.to_pylist(), cells.trimmed.to_pylist(), strict=True)
    return pa.array([match(*pair) for pair in pairs], pa.string())


@functools.lru_cache(maxsize=1024)
def are_numbers(name: str, known: frozenset[Category]) -> bool:
    are_text = {isinstance(each, str) for each in known}
    if len(are_text) == 2:
        raise ValueError(
            f"The model's categories of {name!r} mix numbers and strings, which a file can't "
            "tell apart. Predict in Python, or train again with strings only."
        )
    return False in are_text


def _value(text: str) -> str:
    """One spelling for 7, 007 and 7.0, and one for True and TRUE."""
    return re.sub(r"^0+(?=\d)|\.0$", "", text.strip().lower())


@functools.lru_cache(maxsize=1024)
def _by_key(known: frozenset[Category], key: Callable[[str], str]) -> dict[str, Category]:
    return {key(str(each)): each for each in sorted(known, key=str)}

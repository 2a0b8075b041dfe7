"""A column of text, held as its distinct values so that each is parsed once."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.reading.options import Options

_MARKERS = ["NA", "N/A", "n/a", "#N/A", "<NA>", "?", "NaN", "nan", "NaT", "NULL", "null", r"\N"]
_MARKERS_AMONG_NUMBERS = ["None", "none", "na", "N/a", "NAN", "Null", "-", "--", "."]


def matches(values: Any, pattern: str) -> Any:
    return pc.match_substring_regex(values, f"^(?:{pattern})$")


def every(mask: Any) -> bool:
    return bool(pc.all(mask, min_count=0).as_py())


def only(values: Any, mask: Any) -> Any:
    """The values, with null where the mask is false."""
    return pc.if_else(mask, values, pa.scalar(None, values.type))


def markers(how: Options, among_numbers: bool) -> list[str]:
    """What stands for a missing value."""
    usual = _MARKERS + _MARKERS_AMONG_NUMBERS * among_numbers
    return ["", *(how.missing or ()), *(m for m in usual if m not in (how.not_missing or ()))]


class Cells:
    def __init__(self, name: str, text: Any, how: Options, locate: Callable[[int], str]) -> None:
        """`locate` tells the user where a row is."""
        self.name, self._how, self._locate = name, how, locate
        encoded = text.cast(pa.large_string()).combine_chunks().dictionary_encode()
        self.written, self._places = encoded.dictionary, encoded.indices
        self.trimmed = pc.utf8_trim_whitespace(self.written)
        self.has_gaps = text.null_count > 0
        self.was_typed = text.type not in (pa.string(), pa.large_string())

    @cached_property
    def values(self) -> Any:
        """The distinct values, with null for all that can mean a missing number or time."""
        return self.without(markers(self._how, among_numbers=True))

    def without(self, texts: list[str]) -> Any:
        return only(self.trimmed, pc.invert(pc.is_in(self.trimmed, pa.array(texts, pa.string()))))

    def spread(self, parsed: Any) -> Any:
        """The column, from a result for each distinct value."""
        return parsed.take(self._places)

    def fits(self, parsed: Any) -> bool:
        return bool(parsed.null_count == self.values.null_count)

    def strays(self, parsed: Any) -> Any:
        return pc.and_(parsed.is_null(), self.values.is_valid())

    def first(self, mask: Any) -> tuple[str, str]:
        """The first value that the mask picks, and the start of a message about it."""
        place = pc.index(mask, True).as_py()
        value, row = self.trimmed[place].as_py(), pc.index(self._places, place).as_py()
        return value, f"Column {self.name!r} has {value[:80]!r} in {self._locate(row)}"

"""A column of text, held as its distinct values so that each is parsed once."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.reading.options import Options

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "?", "NaN", "nan", "NaT", "NULL", "null", r"\N"]
_MISSING_NUMBER = ["None", "none", "na", "N/a", "NAN", "Null", "-", "--", "."]


def matches(values: Any, pattern: str) -> Any:
    return pc.match_substring_regex(values, f"^(?:{pattern})$")


def every(mask: Any) -> bool:
    return bool(pc.all(mask, min_count=0).as_py())


def only(values: Any, mask: Any) -> Any:
    """The values, with null where the mask is false."""
    return pc.if_else(mask, values, pa.scalar(None, values.type))


def without(values: Any, texts: list[str]) -> Any:
    return only(values, pc.invert(pc.is_in(values, pa.array(texts, pa.string()))))


def markers(how: Options, among_numbers: bool) -> list[str]:
    """What stands for a missing value."""
    usual = MISSING + _MISSING_NUMBER * among_numbers
    return [*(how.missing or ()), *(each for each in usual if each not in (how.not_missing or ()))]


class Cells:
    def __init__(self, name: str, column: Any, how: Options, locate: Callable[[int], str]) -> None:
        """`locate` tells the user where a row is."""
        self.name, self._locate, self.was_typed = name, locate, column.type != pa.string()
        try:
            encoded = column.cast(pa.string()).dictionary_encode().combine_chunks()
        except pa.ArrowException:
            raise ValueError(
                f"Column {name!r} holds {column.type}, but must hold numbers, text or times."
            ) from None
        self.written, self._places = encoded.dictionary, encoded.indices
        self.trimmed = pc.utf8_trim_whitespace(self.written)
        self.values = without(self.trimmed, markers(how, among_numbers=True))
        self.as_numbers: dict[str, Any] = {}  # by decimal mark, if the values may be numbers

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

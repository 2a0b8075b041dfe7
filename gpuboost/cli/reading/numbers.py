"""Numbers as people and spreadsheets write them."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.reading.cells import every, matches, only

PLAIN = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))"
_THOUSANDS = "[, '\u2019\u00a0\u202f]"
_GROUPED = rf"[+-]?[1-9]\d?\d?(?:,\d\d)*(?:{_THOUSANDS}\d\d\d)+(?:\.\d*)?(?:e-2)?"
_CURRENCY = "[$€£¥₹]"
_SPACE = "[ \u00a0\u202f]?"


def exchange_marks(values: Any) -> Any:
    """Turns decimal commas into points, and the reverse."""
    for old, new in ((".", "\0"), (",", "."), ("\0", ",")):
        values = pc.replace_substring(values, old, new)
    return values


def readings(values: Any) -> dict[str, Any]:
    """The values under each decimal mark, with null for those that are then no numbers."""
    if not pc.any(pc.match_substring_regex(values, r"^\W*(\d|(?i:inf|true|false))")).as_py():
        return dict.fromkeys(".,", pa.nulls(len(values), pa.float64()))
    if every(matches(values, r"-?\d{1,18}")):
        return dict.fromkeys(".,", values.cast(pa.int64()))
    if every(truths := matches(values, "(?i:true|false)")):
        return dict.fromkeys(".,", values.cast(pa.bool_()))
    if not every(matches(values, r"[-\d.,e]*\d")):
        values = _undress(values, truths)
    return {".": with_point(values), ",": with_point(exchange_marks(values))}


def with_point(values: Any) -> Any:
    """The values as numbers with a decimal point, or null."""
    if not every(plain := matches(values, PLAIN)):
        joined = pc.replace_substring_regex(only(values, matches(values, _GROUPED)), _THOUSANDS, "")
        values = pc.if_else(plain, values, joined)
    return values.cast(pa.float64())


def _undress(values: Any, truths: Any) -> Any:
    """Respells true and false, signs, one currency, and percentages if all values are."""
    rules = [("^\u2212", "-"), (r"^\((.*)\)$", r"-\1"), (r"^(.*\d)-$", r"-\1")]
    if pc.any(truths).as_py():
        rules += [("^(?i:true)$", "1"), ("^(?i:false)$", "0")]
    if priced := values.filter(pc.match_substring_regex(values, _CURRENCY))[:1].to_pylist():
        symbol = re.findall(_CURRENCY, priced[0])[0]
        rules += [(f"^([+-]?)[{symbol}]{_SPACE}", r"\1"), (f"{_SPACE}[{symbol}]$", "")]
    percent = pc.ends_with(values, "%")
    if 2 * pc.sum(percent, min_count=0).as_py() > pc.count(values).as_py():
        values, rules = only(values, percent), [*rules, (f"{_SPACE}%$", "e-2")]
    for old, new in rules:
        values = pc.replace_substring_regex(values, old, new)
    return values


def without_markers(column: Any, markers: list[str]) -> Any:
    """A column of numbers, with null for NaN and for markers that are numbers, such as -999."""
    if pa.types.is_floating(column.type) and pc.any(nans := pc.is_nan(column)).as_py():
        column = only(column, pc.invert(nans))
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        for marker in (each for each in markers if re.fullmatch(PLAIN, each)):
            wide = column.cast(pa.float64(), safe=False)
            column = only(column, pc.not_equal(wide, float(marker)))
    return column

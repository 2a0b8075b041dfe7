"""Numbers as people and spreadsheets write them."""

import re
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.reading.cells import every, matches, only, without
from gpuboost.cli.reading.options import NUMBER

_SIGN_OF_A_MARK = re.compile(r"[.,](?!\d{3}\b)|(?<=\b0)[.,]|(?<=\d{4})[.,]")  # not of thousands
_THOUSANDS = "[, '\u2019\u00a0\u202f]"
_GROUPED = rf"[+-]?[1-9]\d?\d?(?:,\d\d)*(?:{_THOUSANDS}\d\d\d)+(?:\.\d*)?(?:e-2)?"
_CURRENCY = "[$€£¥₹]"
_SPACE = "[ \u00a0\u202f]?"


def bare(text: Any, markers: list[str]) -> tuple[Any, str] | None:
    """The quick way, for a column whose first cells leave no doubt: its numbers and decimal mark.

    Whole numbers show no mark. Those of one width may be codes like 007, or dates like 20240131.
    """
    written = [cell for cell in text[:100].to_pylist() if cell]
    cells = [cell for cell in map(str.strip, written) if cell not in markers]
    if not cells or not re.fullmatch(r"[-\d.,eE\n]+", head := "\n".join(cells)):
        return None
    if sign := _SIGN_OF_A_MARK.search(head):
        mark, dtype = sign[0][0], pa.float64()
    elif len(widths := set(map(len, cells))) > 1 or widths == {1}:
        mark, dtype = "", pa.int64()
    else:
        return None

    def cast(column: Any) -> Any:
        if mark == ",":
            column = pa.chunked_array(map(_exchange_marks, column.chunks), column.type)
        return column.cast(dtype)

    if cells == written and not re.search(r"\d", "".join(markers)):
        with suppress(pa.ArrowInvalid):
            return cast(text), mark
    with suppress(pa.ArrowInvalid):
        return cast(without(pc.ascii_trim_whitespace(text), markers)), mark
    return None


def _exchange_marks(values: Any) -> Any:
    """Turns decimal commas into points, and the reverse."""
    *buffers, text = values.buffers()
    text = pa.py_buffer(bytes(text or b"").translate(bytes.maketrans(b".,", b",.")))
    return pa.Array.from_buffers(values.type, len(values), [*buffers, text], offset=values.offset)


def readings(values: Any) -> dict[str, Any]:
    """The values under each decimal mark, with null for those that are then no numbers."""
    if every(matches(values, r"-?\d{1,18}")):
        return dict.fromkeys(".,", values.cast(pa.int64()))
    if every(truths := matches(values, "(?i:true|false)")):
        return dict.fromkeys(".,", values.cast(pa.bool_()))
    if not every(matches(values, r"[-\d.,e]*\d")):
        values = _undress(values, truths)
    return {".": _with_point(values), ",": _with_point(_exchange_marks(values))}


def _with_point(values: Any) -> Any:
    """The values as numbers with a decimal point, or null."""
    if not every(plain := matches(values, NUMBER)):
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


def are_padded(values: Any) -> bool:
    """Whether they are codes like 007: digits of one width, some with a zero in front."""
    if not pc.any(matches(values, r"0\d+")).as_py():
        return False
    return every(matches(values, rf"\d{{{pc.max(pc.binary_length(values)).as_py()}}}"))

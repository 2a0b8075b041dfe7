"""Reads the part of UBJSON that XGBoost writes. Arrays of one type become views of the content.

The libraries for it build a list as long as a damaged count says. Here each value takes a byte.
"""

import re
import struct
from typing import Any

import numpy as np

from gpuboost.formats.checks import check_nesting

_CODES = dict(zip(b"iUIlLdD", "bBhiqfd", strict=True))
_NUMBERS = {marker: struct.Struct(f">{code}") for marker, code in _CODES.items()}
_DTYPES = {marker: np.dtype(f">{code}") for marker, code in _CODES.items()}
_COUNTS = {marker: struct.Struct(f">{_CODES[marker].upper()}") for marker in b"iUIlL"}
_CONSTANTS = dict(zip(b"ZTF", (None, True, False), strict=True))
_STRING, _ARRAY, _ARRAY_END, _OBJECT, _OBJECT_END, _TYPED, _COUNTED = b"S[]{}$#"
_DAMAGED = "it is UBJSON that is cut short or damaged"


def is_object(content: bytes | bytearray) -> bool:
    return re.match(rb"{[iUIlL]", content) is not None


def loads(content: bytes) -> Any:
    try:
        document, end = _value(content, 0, 1)
    except (LookupError, OverflowError, ValueError, struct.error) as error:
        raise ValueError(f"{_DAMAGED} ({error})") from None
    if end != len(content):
        raise ValueError(_DAMAGED)
    return document


# Each of these gives what it read at `at`, and where the next thing starts. They repeat a line or
# two, since calls take most of the time.


def _value(content: bytes, at: int, depth: int) -> tuple[Any, int]:
    marker = content[at]
    if marker == _STRING:
        count = _COUNTS[content[at + 1]]
        start = at + 2 + count.size
        end = start + count.unpack_from(content, at + 2)[0]
        return content[start:end].decode(), end
    if marker == _ARRAY and content[at + 1] == _TYPED and content[at + 3] == _COUNTED:
        count, dtype = _COUNTS[content[at + 4]], _DTYPES[content[at + 2]]
        start = at + 5 + count.size
        array = np.frombuffer(content, dtype, count.unpack_from(content, at + 5)[0], start)
        return array, start + array.nbytes
    if marker in (_ARRAY, _OBJECT):
        check_nesting(depth)
        return (_array if marker == _ARRAY else _object)(content, at + 1, depth + 1)
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at + 1
    number = _NUMBERS[marker]
    return number.unpack_from(content, at + 1)[0], at + 1 + number.size


def _array(content: bytes, at: int, depth: int) -> tuple[Any, int]:
    length = None
    if content[at] == _COUNTED:
        count = _COUNTS[content[at + 1]]
        length, at = count.unpack_from(content, at + 2)[0], at + 2 + count.size
    values: list[Any] = []
    while len(values) != length:
        if length is None and content[at] == _ARRAY_END:
            return values, at + 1
        value, at = _value(content, at, depth)
        values.append(value)
    return values, at


def _object(content: bytes, at: int, depth: int) -> tuple[Any, int]:
    fields = {}
    while (marker := content[at]) != _OBJECT_END:
        count = _COUNTS[marker]
        start = at + 1 + count.size
        end = start + count.unpack_from(content, at + 1)[0]
        fields[content[start:end].decode()], at = _value(content, end, depth)
    return fields, at + 1

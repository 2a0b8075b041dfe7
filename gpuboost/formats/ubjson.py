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


def is_object(content: bytes | bytearray) -> bool:
    return re.match(rb"{[iUIlL]", content) is not None


def loads(content: bytes) -> Any:
    try:
        document, end = _value(content, 0, 1)
        if end == len(content):
            return document
    except (LookupError, OverflowError, struct.error):
        pass
    raise ValueError("it is UBJSON that is cut short or damaged")


# Each of these gives what it read at `at`, and where the next thing starts.


def _count(content: bytes, at: int) -> tuple[int, int]:
    count = _COUNTS[content[at]]
    return count.unpack_from(content, at + 1)[0], at + 1 + count.size


def _string(content: bytes, at: int) -> tuple[str, int]:
    length, at = _count(content, at)
    return content[at : at + length].decode(), at + length


def _value(content: bytes, at: int, depth: int) -> tuple[Any, int]:
    marker = content[at]
    if marker == _ARRAY:
        return _array(content, at + 1, depth)
    if marker == _STRING:
        return _string(content, at + 1)
    if marker == _OBJECT:
        return _object(content, at + 1, depth)
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at + 1
    number = _NUMBERS[marker]
    return number.unpack_from(content, at + 1)[0], at + 1 + number.size


def _array(content: bytes, at: int, depth: int) -> tuple[Any, int]:
    if content[at] == _TYPED and content[at + 2] == _COUNTED:
        dtype = _DTYPES[content[at + 1]]
        count, at = _count(content, at + 3)
        if (end := at + count * dtype.itemsize) > len(content):
            raise IndexError
        return np.frombuffer(content, dtype, count, at), end
    check_nesting(depth)
    count, at = _count(content, at + 1) if content[at] == _COUNTED else (-1, at)
    values: list[Any] = []
    while len(values) != count:
        if count < 0 and content[at] == _ARRAY_END:
            return values, at + 1
        value, at = _value(content, at, depth + 1)
        values.append(value)
    return values, at


def _object(content: bytes, at: int, depth: int) -> tuple[dict[str, Any], int]:
    check_nesting(depth)
    fields = {}
    while content[at] != _OBJECT_END:
        name, at = _string(content, at)
        fields[name], at = _value(content, at, depth + 1)
    return fields, at + 1

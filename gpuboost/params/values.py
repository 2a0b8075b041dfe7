"""The kinds of value that parameters take."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

DEPTH_LIMIT = 64
CLASS_LIMIT = 10_000
LARGEST = 1e30  # of a label or a parameter; g and h must fit float32


@dataclass(frozen=True)
class Values:
    """What a parameter may be. `read` gives a value's plain form, or raises ValueError."""

    description: str
    read: Callable[[Any], Any]


def whole(low: int, high: int) -> Values:
    def read(value: Any) -> int:
        exact = int(value) if isinstance(value, Integral) else real(value)
        if isinstance(value, bool) or not low <= exact <= high or exact != int(exact):
            raise ValueError
        return int(exact)

    return Values(f"a whole number from {low} to {high}", read)


def real(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real | str):
        raise ValueError
    if not abs(number := float(value)) <= LARGEST:
        raise ValueError
    return number


def number(low: float, high: float = LARGEST, ends: str = "[]") -> Values:
    """`ends` says, as in interval notation, whether each limit is itself allowed."""

    def read(value: Any) -> float:
        x = real(value)
        if not low <= x <= high or (x, ends[0]) == (low, "(") or (x, ends[1]) == (high, ")"):
            raise ValueError
        return x

    inside = f"in {ends[0]}{low:g}, {high:g}{ends[1]}"
    return Values(f"a number {f'from {low:g} to {high:g}' if ends == '[]' else inside}", read)


def n_bytes(value: Any) -> int:
    """A kB is 1000 bytes, and a KiB 1024."""
    if isinstance(value, str):
        if not (found := re.fullmatch(r"(.*?) *(?:([kmgt])(i?))?b?", value.strip().lower())):
            raise ValueError
        digits, prefix, is_binary = found.groups()
        value = real(digits) * (1024 if is_binary else 1000) ** " kmgt".index(prefix or " ")
    if not 1 <= real(value) < 2**63:
        raise ValueError
    return round(real(value))


def flag(value: Any) -> bool:
    if (spelt := str(value).lower()) not in ("true", "false", "1", "0"):
        raise ValueError
    return spelt in ("true", "1")


def text(value: Any, pattern: str = r".+") -> str:
    if not isinstance(value, str) or not re.fullmatch(pattern, value):
        raise ValueError
    return value


def listed(value: Any) -> list[Any]:
    """A set is sorted, since its own order changes from one process to the next."""
    if isinstance(value, Set):
        return sorted(value, key=str)
    return list(value) if isinstance(value, list | tuple | np.ndarray) else [value]


def one_or_more(read: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    return lambda value: [read(each) for each in listed(value)]


def choice(*names: str) -> Values:
    quoted = " or ".join(f'"{name}"' for name in names)
    return Values(quoted, lambda value: text(value, "|".join(names)))


def _members(value: Any) -> list[Any]:
    """Of a collection, or of one written as text, such as "(1,0,-1)"."""
    if isinstance(value, str):
        value = json.loads(re.sub(r",\s*]", "]", value.replace("(", "[").replace(")", "]")) or "[]")
    if not isinstance(value, Collection) or isinstance(value, str | bytes | Mapping):
        raise ValueError
    return list(value)


def _feature(value: Any) -> int | str:
    return str(value) if isinstance(value, str) else int(whole(0, 2**31).read(value))


def by_feature(read: Callable[[Any], Any]) -> Callable[[Any], list[Any] | dict[int | str, Any]]:
    def read_all(value: Any) -> list[Any] | dict[int | str, Any]:
        if hasattr(value, "items"):
            return {_feature(feature): read(each) for feature, each in value.items()}
        return [read(each) for each in _members(value)]

    return read_all


def feature_groups(value: Any) -> list[list[int | str]]:
    return [[_feature(each) for each in _members(group)] for group in _members(value)]

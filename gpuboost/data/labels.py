"""What a model is fitted to and scored against: checked, and padded as the kernels read it."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Backend, Buffer, abi, arrays
from gpuboost.backend.peers import agreed_property
from gpuboost.data.numbers import as_numbers
from gpuboost.data.shard import Shard
from gpuboost.params import CLASS_LIMIT, LARGEST

WEIGHT_RANGE = (1e-20, 1e20)  # of the largest weight
_BLOCK_VALUES = 2**16

Test = Callable[[NDArray[Any]], NDArray[np.bool_]]


def padded(n_rows: int) -> int:
    """The stride of per-row arrays: an odd number of row blocks, to spread them over cache sets."""
    block = abi.constants()["kRowBlock"]
    return (-(-n_rows // block) | 1) * block


def pad(values: NDArray[Any], dtype: type = np.float64) -> NDArray[Any]:
    """From [row] or [row][column] to [stride] or [column][stride], filled up with zeros."""
    result: NDArray[Any] = np.zeros((*values.shape[1:], padded(len(values))), dtype)
    result[..., : len(values)] = values.T
    return result


def row_numbers(backend: Backend, shard: Shard) -> Buffer | None:
    """What the kernels' `row_number` takes."""
    return None if shard.is_whole else backend.upload(pad(shard.numbers(), np.int32))


def require(good: NDArray[np.bool_], values: NDArray[Any], name: str, rule: str) -> None:
    """Raises, with the count and the first offender, unless every value is good."""
    if not good.all():
        at, count = np.unravel_index(good.argmin(), good.shape), good.size - np.count_nonzero(good)
        value = repr(str(values[at])) if isinstance(values[at], str) else values[at]
        where = ", ".join(map(str, at))
        raise ValueError(f"{rule}, but {name}[{where}] is {value} ({count:,} in all).")


def blocks_of(values: NDArray[Any]) -> list[NDArray[Any]]:
    """Runs of rows so short that NumPy's work on one stays in cache."""
    step = max(1, _BLOCK_VALUES // max(1, math.prod(values.shape[1:])))
    return [values[first : first + step] for first in range(0, max(1, len(values)), step)]


def require_that(test: Test, values: NDArray[Any], name: str, rule: str) -> None:
    """As `require(test(values), ...)`, for a test that takes each row by itself."""
    if not all(test(block).all() for block in blocks_of(values)):
        require(test(values), values, name, rule)


def host_numbers(values: Any, name: str) -> NDArray[Any]:
    """A single column comes back 1-D."""
    array = arrays.to_host(as_numbers(values, name))
    return array[:, 0] if array.shape[1:] == (1,) else array


def per_row(values: Any, n_rows: int, name: str, most_columns: int = 1) -> NDArray[Any]:
    array = host_numbers(values, name)
    has_columns = array.ndim == 2 and 1 <= array.shape[1] <= most_columns
    if array.shape[:1] != (n_rows,) or not (array.ndim == 1 or has_columns):
        each = "one value" if most_columns == 1 else f"1 to {most_columns:,} values"
        raise ValueError(
            f"{name} must have {each} for each of the {n_rows:,} rows, "
            f"but its shape is {array.shape}."
        )
    return array


def read_labels(values: Any, n_rows: int, name: str = "y") -> NDArray[np.float64]:
    result = pad(per_row(values, n_rows, name, CLASS_LIMIT))
    what = "Labels" if name == "y" else name
    rule = f"{what} must be finite and at most {LARGEST:g} in size"
    require_that(lambda y: np.abs(y) <= LARGEST, result.T, name, rule)
    return result


def check_weights(weights: NDArray[Any], are_all: bool = True) -> None:
    """Unless they `are_all`, the largest may be another worker's."""
    good = np.isfinite(weights) & (weights >= 0)
    require(good, weights, "weight", "Weights must be finite and not negative")
    (low, high), largest = WEIGHT_RANGE, float(weights.max(initial=0))
    if largest > high or (are_all and len(weights) and largest < low):
        raise ValueError(
            f"The largest weight must be from {low:g} to {high:g}, but is {largest or 'zero'}."
        )


def read_weights(values: Any, n_rows: int, are_all: bool = True) -> NDArray[np.float32]:
    """None gives every row weight 1."""
    if values is None:
        return pad(np.broadcast_to(np.float32(1), n_rows), np.float32)
    weights = per_row(values, n_rows, "weight")
    check_weights(weights, are_all)
    return pad(weights, np.float32)


class Extent(NamedTuple):
    """Of the rows of all workers."""

    n_present: int  # that have weight
    lightest: float  # of those
    heaviest: float
    low: NDArray[np.float64]  # each column's least label in those
    high: NDArray[np.float64]
    least: float  # label in any row
    most: float


@dataclass(frozen=True)
class Labelled:
    """All about the rows but their features. A row of weight 0 counts as absent."""

    shard: Shard
    labels: NDArray[np.float64]  # [stride], or [column][stride]; bounds alone leave no columns
    weights: NDArray[np.float32]  # [stride]; in a group, the group's weight or 0
    base_margin: NDArray[np.float64] | None = None  # [row][output]
    lower: NDArray[np.float64] | None = None  # [stride], of a censored label
    upper: NDArray[np.float64] | None = None
    group_starts: NDArray[np.int32] | None = None  # [n_groups + 1]
    group_weights: NDArray[np.float32] | None = None  # [n_groups], whenever there are groups

    @property
    def n_rows(self) -> int:
        return self.shard.n_rows

    @property
    def y(self) -> NDArray[np.float64]:
        """[row], or [row][column]."""
        return self.labels[..., : self.n_rows].T

    @property
    def n_columns(self) -> int:
        return len(self.labels) if self.labels.ndim == 2 else 1

    def bounds(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Padded. A label that has none is its own."""
        if self.lower is None or self.upper is None:
            return self.labels, self.labels
        return self.lower, self.upper

    def only(self, mask: NDArray[np.bool_]) -> "Labelled":
        """The same rows, with weight 0 outside the mask."""
        weights = self.weights * pad(mask[: self.n_rows], np.bool_)
        if self.group_starts is None:
            return replace(self, weights=weights)
        group_weights = np.maximum.reduceat(weights, self.group_starts[:-1])
        return replace(self, weights=weights, group_weights=group_weights)

    def require_columns(self, name: str, who: str, most: int = 1) -> None:
        """Raises unless the labels, called `name`, exist and have at most that many columns."""
        if self.n_columns == 0:
            raise ValueError(f"{who} needs labels, but in place of {name} there are only bounds.")
        if self.n_columns > most:
            raise ValueError(f"{who} needs one label a row, but {name} has shape {self.y.shape}.")

    @agreed_property
    def extent(self) -> Extent:
        columns, is_present = np.atleast_2d(self.y.T), self.weights[: self.n_rows] > 0
        rows = slice(self.n_rows) if is_present.all() else np.flatnonzero(is_present)
        weights, present = self.weights[rows], columns[:, rows]
        own = Extent(
            len(weights),
            float(weights.min(initial=np.inf)),
            float(weights.max(initial=0)),
            present.min(axis=1, initial=np.inf),
            present.max(axis=1, initial=-np.inf),
            columns.min(initial=np.inf),
            columns.max(initial=-np.inf),
        )
        counts, lightest, heaviest, low, high, least, most = zip(
            *self.shard.peers.gather(own), strict=True
        )
        ends = np.min(low, axis=0) + 0.0, np.max(high, axis=0) + 0.0  # -0.0 and 0.0 are alike
        return Extent(sum(counts), min(lightest), max(heaviest), *ends, min(least), max(most))

    def label_range(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Of each column, over the rows that have weight."""
        return self.extent.low, self.extent.high

    def checksum(self) -> int:
        """Of the labels, as one worker would hold them all."""
        if self.shard.is_whole:
            return zlib.crc32(self.labels.data)
        n_rows, checksum = self.shard.n_all_rows, 0
        padding = np.zeros(padded(n_rows) - n_rows)
        for column in np.atleast_2d(self.labels):
            checksum = zlib.crc32(padding.data, self.shard.checksum(column, checksum))
        return checksum

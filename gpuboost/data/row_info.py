"""What a matrix knows of its rows besides their features, under XGBoost's names."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import arrays
from gpuboost.data.labels import (
    Labelled,
    check_weights,
    host_numbers,
    pad,
    padded,
    per_row,
    read_labels,
    read_weights,
    require,
)
from gpuboost.data.shard import Shard
from gpuboost.params import unknown

FLOAT_FIELDS = ("label", "weight", "base_margin", "label_lower_bound", "label_upper_bound")


def read_base_margin(values: Any, n_rows: int) -> NDArray[np.float64]:
    """[row][output]. As in XGBoost, it may be given flat."""
    array = host_numbers(values, "base_margin")
    if array.ndim == 1 and len(array) > n_rows > 0 and len(array) % n_rows == 0:
        array = array.reshape(n_rows, -1)
    return np.atleast_2d(read_labels(array, n_rows, "base_margin"))[:, :n_rows].T


def read_positions(values: Any, n_rows: int) -> NDArray[np.int64]:
    rows = host_numbers(values, "rindex")
    if rows.ndim != 1 or rows.dtype == bool:
        raise ValueError("rindex must list rows' positions. For a mask, use np.flatnonzero(mask).")
    good = (rows >= 0) & (rows < n_rows) & (rows == np.floor(rows))
    require(good, rows, "rindex", f"Positions must be whole numbers from 0 to {n_rows - 1:,}")
    return rows.astype(np.int64)


def _read_bound(values: Any, n_rows: int, name: str) -> NDArray[np.float64]:
    result = pad(per_row(values, n_rows, name))
    require(~np.isnan(result), result, name, "A bound must be a number, or infinite if unknown")
    return result


def _starts_of_sizes(values: Any, n_rows: int) -> NDArray[np.int32]:
    sizes = host_numbers(values, "group")
    if sizes.ndim != 1:
        raise ValueError(f"group must list the groups' sizes, but its shape is {sizes.shape}.")
    good = (sizes >= 1) & (sizes <= n_rows) & (sizes == np.floor(sizes))
    require(good, sizes, "group", f"Group sizes must be whole numbers from 1 to {n_rows:,}")
    starts = np.append(0, sizes.astype(np.int64).cumsum())
    if starts[-1] != n_rows:
        raise ValueError(
            f"Group sizes must add up to the {n_rows:,} rows, but their sum is {starts[-1]:,}. "
            "For a query id on each row, use qid."
        )
    return starts.astype(np.int32)


def _starts_of_ids(values: Any, n_rows: int) -> NDArray[np.int32]:
    """Ids may be of any type that sorts."""
    ids = arrays.to_host(values)
    if ids.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"qid must have one value for each of the {n_rows:,} rows, "
            f"but its shape is {ids.shape}."
        )
    ids, is_start = ids.reshape(n_rows), np.ones(n_rows, bool)
    try:
        require(ids == ids, ids, "qid", "Every row needs a query id")
        is_start[1:] = ids[1:] != ids[:-1]
        starts = np.flatnonzero(is_start)
        _, firsts = np.unique(ids[starts], return_index=True)
    except TypeError:
        raise ValueError("qid must be all numbers or all strings, with none missing.") from None
    is_start[starts[firsts]] = False
    rule = "The rows of a query must be next to each other (sort them by qid)"
    require(~is_start, ids, "qid", rule)
    return np.append(starts, n_rows).astype(np.int32)


@dataclass(frozen=True)
class RowInfo:
    """Checked copies of what the user gave. A change makes a new one, so an error loses nothing."""

    n_rows: int
    label: NDArray[np.float64] | None = None  # padded
    weight: NDArray[np.float32] | None = None  # for each group if there are any, else each row
    base_margin: NDArray[np.float64] | None = None  # [row][output]
    label_lower_bound: NDArray[np.float64] | None = None  # padded
    label_upper_bound: NDArray[np.float64] | None = None
    group_starts: NDArray[np.int32] | None = None
    shared: Shard | None = None  # if these rows are one worker's

    @property
    def shard(self) -> Shard:
        return self.shared or Shard.whole(self.n_rows)

    def updated(self, group: Any = None, qid: Any = None, **given: Any) -> "RowInfo":
        """With those of the groups and of FLOAT_FIELDS that aren't None. Empty ones are unset."""
        info, n_rows = self, self.n_rows
        given = {name: values for name, values in given.items() if values is not None}
        if group is not None and qid is not None:
            raise ValueError("Pass either group or qid, not both.")
        if group is not None or qid is not None:
            starts = _starts_of_sizes(group, n_rows) if qid is None else _starts_of_ids(qid, n_rows)
            info = replace(self, group_starts=starts)
            given.setdefault("weight", self.row_weights())
        read: dict[str, Any] = {name: info._read(name, values) for name, values in given.items()}
        return replace(info, **read)

    def _read(self, name: str, values: Any) -> NDArray[Any] | None:
        _require_field(name)
        if values is None or (self.n_rows and _is_empty(values)):
            return None
        if name == "label":
            return read_labels(values, self.n_rows)
        if name == "weight":
            return self._read_weight(values)
        if name == "base_margin":
            return read_base_margin(values, self.n_rows)
        return _read_bound(values, self.n_rows, name)

    def _read_weight(self, values: Any) -> NDArray[np.float32]:
        if self.group_starts is None:
            return read_weights(values, self.n_rows, self.shard.is_whole)[: self.n_rows]
        weights, sizes = host_numbers(values, "weight"), np.diff(self.group_starts)
        if weights.shape not in (sizes.shape, (self.n_rows,)):
            raise ValueError(
                f"weight must have one value for each of the {len(sizes):,} groups, "
                f"but its shape is {weights.shape}."
            )
        check_weights(weights, self.shard.is_whole)
        if weights.shape != sizes.shape:
            by_row, weights = weights, weights[self.group_starts[:-1]]
            rule = "The rows of a group must have the same weight"
            require(by_row == weights.repeat(sizes), by_row, "weight", rule)
        return weights.astype(np.float32)

    def get(self, name: str) -> NDArray[Any]:
        """A copy of one of FLOAT_FIELDS, or an empty array."""
        _require_field(name)
        values: NDArray[Any] | None = getattr(self, name)
        if values is None:
            return np.empty(0)
        if name.startswith("label"):
            values = values[..., : self.n_rows].T
        return (values[:, 0] if values.shape[1:] == (1,) else values).copy()

    def row_weights(self) -> NDArray[np.float32] | None:
        if self.weight is None or self.group_starts is None:
            return self.weight
        return self.weight.repeat(np.diff(self.group_starts))

    def take(self, rows: NDArray[np.int64]) -> "RowInfo":
        """Of those rows. Each run of rows from one group becomes a group."""
        given = {name: values[rows] for name, values in self._by_row().items()}
        if self.group_starts is not None:
            groups = self.group_starts.searchsorted(rows, "right")
            given["qid"] = np.cumsum(np.diff(groups, prepend=0) != 0)
        return RowInfo(len(rows)).updated(**given)

    def gathered(self) -> "RowInfo":
        """Of the rows of all workers."""
        shard = self.shard
        given = {name: shard.gather(values) for name, values in self._by_row().items()}
        if self.group_starts is not None:
            is_start = np.zeros(self.n_rows, bool)
            is_start[self.group_starts[:-1]] = True
            given["qid"] = shard.gather(is_start).cumsum()
        return RowInfo(shard.n_all_rows).updated(**given)

    def _by_row(self) -> dict[str, NDArray[Any]]:
        known = {name: self.get(name) for name in FLOAT_FIELDS if getattr(self, name) is not None}
        weights = self.row_weights()
        return known if weights is None else known | {"weight": weights}

    def labelled(self, what: str) -> Labelled:
        """For training. `what` names the matrix in errors."""
        lower, upper, starts = self.label_lower_bound, self.label_upper_bound, self.group_starts
        shard = self.shard
        if shard.n_all_rows == 0 or (self.label is None and lower is None and upper is None):
            raise ValueError(f"{what} has no {'labels' if shard.n_all_rows else 'rows'}.")
        if (lower is None) != (upper is None):
            raise ValueError(f"{what} needs both label_lower_bound and label_upper_bound.")
        labels = np.empty((0, padded(self.n_rows))) if self.label is None else self.label
        weights = read_weights(self.row_weights(), self.n_rows, shard.is_whole)
        by_group = None if starts is None else weights[starts[:-1]]
        data = Labelled(shard, labels, weights, self.base_margin, lower, upper, starts, by_group)
        if not shard.is_whole:  # asking now also spares later checks a wait for the peers
            check_weights(np.array([data.extent.heaviest]))
        return data


def _is_empty(values: Any) -> bool:
    return not values if isinstance(values, list) else getattr(values, "shape", None) == (0,)


def _require_field(name: str) -> None:
    if name not in FLOAT_FIELDS:
        raise unknown("field", name, FLOAT_FIELDS)


class RowAccessors(ABC):
    """XGBoost's getters and setters. A getter gives a copy, which is empty if nothing is set."""

    _info: RowInfo

    @abstractmethod
    def set_info(self, **fields: Any) -> None: ...

    def set_float_info(self, field: str, data: Any) -> None:
        self.set_info(**{field: data})

    def set_label(self, label: Any) -> None:
        self.set_info(label=label)

    def set_weight(self, weight: Any) -> None:
        self.set_info(weight=weight)

    def set_base_margin(self, margin: Any) -> None:
        self.set_info(base_margin=margin)

    def set_group(self, group: Any) -> None:
        self.set_info(group=group)

    def get_float_info(self, field: str) -> NDArray[Any]:
        return self._info.get(field)

    def get_uint_info(self, field: str) -> NDArray[Any]:
        """The field "group_ptr" is each group's first row, and then the number of rows."""
        if field != "group_ptr":
            raise unknown("field", field, ["group_ptr"])
        starts = self._info.group_starts
        return np.array([] if starts is None else starts, np.uint32)

    def get_label(self) -> NDArray[Any]:
        return self._info.get("label")

    def get_weight(self) -> NDArray[Any]:
        return self._info.get("weight")

    def get_base_margin(self) -> NDArray[Any]:
        return self._info.get("base_margin")

    def get_group(self) -> NDArray[Any]:
        return np.diff(self.get_uint_info("group_ptr"))

    @property
    def base_margin(self) -> NDArray[np.float64] | None:
        """For prediction: [row][output]."""
        return self._info.base_margin

    @property
    def shard(self) -> Shard:
        return self._info.shard

    def labelled(self, what: str) -> Labelled:
        return self._info.labelled(what)

    def labelled_on_all_workers(self) -> Labelled:
        return self._info.gathered().labelled("The data")

"""A file's labelled rows, and errors about them in the file's own terms."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpuboost.cli.reading.stored import Stored
from gpuboost.data.classes import encode_classes
from gpuboost.data.frames import is_row_label
from gpuboost.data.sources import Sparse
from gpuboost.inspection.words import counted

_ARGUMENTS = {"y": "target", "weight": "weight", "qid": "group"}  # a matrix's, and their roles


@dataclass
class Examples:
    path: str
    table: Any  # an Arrow table, or a `Stored` one
    roles: Mapping[str, str]  # the columns that are the "target", the "weight" and the "group"
    kept: NDArray[np.intp] | None = None  # the rows' places in the file, if some were dropped
    sparse: Sparse | None = None  # the features, if the table has just the roles

    def __len__(self) -> int:
        return len(self.table)

    def _features(self) -> dict[str, Any]:
        """As a matrix takes them."""
        if self.sparse is not None:
            return {"data": self.sparse}
        labels = filter(is_row_label, self.table.column_names)
        table = self.table.drop_columns(list({*self.roles.values(), *labels}))
        data = table.stream() if isinstance(table, Stored) else table
        return {"data": data, "feature_names": table.column_names}

    @cached_property
    def target(self) -> pa.ChunkedArray:
        column = self.table[self.roles["target"]]
        if pa.types.is_decimal(column.type):  # by way of text, which is rounded correctly
            return column.cast(pa.string()).cast(pa.float64())
        return column

    def complete(self, drop_unlabelled: bool) -> "Examples":
        """The rows to use. Each must have a target, and a weight and a group if any has."""
        for field in self.table.schema:
            if pa.types.is_nested(field.type):
                raise ValueError(
                    f"Column {field.name!r} holds {field.type}, but a cell must hold one value. "
                    "Leave it out with --ignore."
                )
        result = self
        if drop_unlabelled:
            is_kept = ~_is_missing(self.target)
            table = self.table.filter(is_kept)
            kept = np.flatnonzero(is_kept)
            result = Examples(
                self.path, table, self.roles, kept, self.sparse and self.sparse.take(kept)
            )
        if not len(result):
            raise ValueError(f"{self.path} has no rows{' with a target' if len(self) else ''}.")
        for role, name in self.roles.items():
            if (is_missing := _is_missing(result.table[name])).any():
                way_out = " To leave them out, pass --drop-unlabelled." if role == "target" else ""
                raise ValueError(
                    f"Every row needs a {role}, but {name!r} is missing in "
                    f"{counted(int(is_missing.sum()), 'row')}, first in "
                    f"{result.row(is_missing.argmax())}.{way_out}"
                )
        return result

    def row(self, index: Any) -> str:
        """Rows count from 1, below the header."""
        return f"row {1 + (index if self.kept is None else self.kept[index]):,} of {self.path}"

    def labels(self) -> NDArray[Any]:
        """The target's distinct values."""
        values: NDArray[Any] = pc.unique(self.target).to_numpy(zero_copy_only=False)
        return values

    def _numbers(self, role: str) -> NDArray[Any]:
        column = self.table[name := self.roles[role]]
        if not is_numeric(column):
            raise ValueError(
                f"The {role} must be a number, but {name!r} is {str(column[0])!r} in {self.row(0)}."
            )
        values: NDArray[Any] = column.to_numpy()
        return values

    def arguments(self, classes: NDArray[Any] | None) -> dict[str, Any]:
        """Those of a matrix."""
        y = self._numbers("target") if classes is None else self._class_numbers(classes)
        weight = self._numbers("weight") if "weight" in self.roles else None
        qid = self.table[self.roles["group"]].to_numpy() if "group" in self.roles else None
        return self._features() | {"label": y, "weight": weight, "qid": qid}

    def _class_numbers(self, classes: NDArray[Any]) -> NDArray[np.int16]:
        labels = self.labels()
        places = pc.index_in(self.target, pc.unique(self.target)).to_numpy()
        known = set(classes.tolist())
        if (is_new := np.array([each not in known for each in labels.tolist()])).any():
            first = is_new[places].argmax()
            raise ValueError(
                f"{self.roles['target']!r} is {self.target[first].as_py()!r} in {self.row(first)}, "
                "but no training row has that class."
            )
        codes: NDArray[np.int16] = encode_classes(labels, classes)[places]
        return codes

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Turns "y[17] is -3" in an error into the column's name and the file's row."""

        def cell(found: re.Match[str]) -> str:
            return f"{self.roles[_ARGUMENTS[found[1]]]!r} in {self.row(int(found[2]))}"

        try:
            yield
        except ValueError as error:
            pattern = r"(?<=but )(?:\w+'s )?(y|weight|qid)\[([0-9]+)\]"
            raise ValueError(re.sub(pattern, cell, str(error))) from None

    def fingerprint(self) -> str:
        """Of the names and values, however the file was named, stored or read in pieces."""
        digest = hashlib.sha256(ascii([self.table.column_names, self.roles]).encode())
        for column in self.table.itercolumns():
            if pa.types.is_temporal(column.type):
                column = column.cast(f"int{column.type.bit_width}")
            elif not pa.types.is_integer(column.type) and not pa.types.is_floating(column.type):
                levels = pc.unique(column)
                digest.update(ascii(levels.to_pylist()).encode())
                column = pc.index_in(column, levels)
            digest.update(column.to_numpy().tobytes())
        if self.sparse is not None:
            for part in ("indptr", "indices", "data"):
                digest.update(getattr(self.sparse.by_row, part).data)
        return digest.hexdigest()


def is_numeric(column: pa.ChunkedArray) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(column.type) for test in tests)


def _is_missing(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = column.is_null(nan_is_null=True).to_numpy()
    return found

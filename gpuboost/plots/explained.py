"""An explanation, ours or the shap package's, as the arrays that the pictures need."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.inspection.words import threshold_text
from gpuboost.plots.lettering import brief, number, output_text
from gpuboost.shap.explanation import MISSING

_CHUNK = 2**18  # numbers


@dataclass(frozen=True)
class Column:
    """One feature's values in some rows."""

    name: str
    numbers: NDArray[np.float64]  # NaN is missing; a time is in seconds; a category has a code
    kind: str  # "number", "category", "datetime" or "duration"
    categories: dict[float, Any]  # by code
    absent: str  # what NaN stands for: a model takes a new category as missing

    def text(self, value: float, most: int = 30) -> str:
        if np.isnan(value):
            return self.absent
        if self.kind == "category":
            return brief(self.categories[value], most)
        if self.kind == "number":
            may_be_year = value.is_integer() and 0 < value < 1e4
            return f"{value:.0f}" if may_be_year else number(value, digits=5)
        return threshold_text(float(value), self.kind, brief=True)


class Explained:
    def __init__(self, explanation: Any) -> None:
        if not all(hasattr(explanation, each) for each in ("values", "base_values", "data")):
            raise TypeError(
                f"This picture needs an explanation, but got {type(explanation)}. "
                "Make one with model.explain(X)."
            )
        names, outputs = explanation.feature_names, explanation.output_names
        if isinstance(names, str):
            raise ValueError(f"Pass the explanation of all features, and not just of {names!r}.")
        self.data = np.atleast_2d(explanation.data)  # a single row may lack its axis
        n_rows, n_features = self.data.shape
        if not self.data.size:
            raise ValueError("The explanation has no rows.")
        values = np.asarray(explanation.values)
        self.values = values.reshape(n_rows, n_features, -1)  # [row][feature][output]
        n_outputs = self.values.shape[2]
        bases = np.reshape(explanation.base_values, (-1, n_outputs))
        self.bases = np.broadcast_to(bases, (n_rows, n_outputs))
        self.names = [f"f{i}" for i in range(n_features)] if names is None else [*map(str, names)]
        outputs = range(n_outputs) if outputs is None or n_outputs == 1 else outputs
        self.outputs = list(map(str, outputs))
        self._shown = None if (shown := explanation.display_data) is None else np.atleast_2d(shown)

    @property
    def n_rows(self) -> int:
        return len(self.data)

    def feature(self, wanted: str | int) -> int:
        """A name, or a position."""
        if isinstance(wanted, Integral):
            positions = parameters.whole(0, len(self.names) - 1)
            return int(parameters.check("feature", wanted, positions))
        if wanted not in self.names:
            raise parameters.unknown("feature", wanted, self.names)
        return self.names.index(str(wanted))

    def output(self, wanted: Any, default: int = 0) -> int:
        """A class's label. A position will do too, unless the labels are whole numbers."""
        if wanted is None:
            return default
        if len(self.outputs) == 1:
            raise ValueError(
                "The explanation has one output, so leave output unset. With two classes, it "
                "is the margin of the second."
            )
        return find_output(self.outputs, wanted)

    def suffix(self, output: int) -> str:
        return f" for {output_text(self.outputs[output])}" * (len(self.outputs) > 1)

    def sizes(self, outputs: slice = slice(None)) -> NDArray[np.float64]:
        """The mean absolute value over all rows, as [feature][output]."""
        values = self.values[:, :, outputs]
        step = max(1, _CHUNK // values[0].size)
        parts = (abs(values[at : at + step]).sum(axis=0) for at in range(0, len(values), step))
        return np.asarray(sum(parts) / len(values), float)

    def margins(self, rows: Any = slice(None)) -> NDArray[np.float64]:
        return np.asarray(self.bases[rows] + self.values[rows].sum(axis=-2))

    def sample(self, most: int | None) -> NDArray[np.intp]:
        """All rows, or `most` of them, the same ones each time. Their order is random too."""
        count = min(most or self.n_rows, self.n_rows)
        return np.random.default_rng(0).choice(self.n_rows, count, replace=False)

    def column(self, feature: int, rows: Any) -> Column:
        numbers = self.data[rows, feature].astype(float)
        shown = numbers if self._shown is None else self._shown[rows, feature]
        there = np.flatnonzero(~np.isnan(numbers))
        kind, categories, absent = _kind(shown[there], numbers[there]), {}, "missing"
        if kind == "category":
            categories = dict(zip(numbers[there].tolist(), shown[there], strict=True))
        absentees = np.delete(shown, there)
        if new := [each for each in absentees if each not in (None, MISSING) and each == each]:
            absent = f"{brief(new[0], 24)} (new)" if len(shown) == 1 else "missing or new"
        return Column(self.names[feature], numbers, kind, categories, absent)


def find_output(outputs: list[str], wanted: Any) -> int:
    if str(wanted) in outputs:
        return outputs.index(str(wanted))
    wholes = [each.removesuffix(".0") for each in outputs if re.fullmatch(r"-?\d+(\.0)?", each)]
    if len(wholes) == len(outputs) and str(wanted) in wholes:
        return wholes.index(str(wanted))
    if not wholes and str(wanted).isdecimal() and int(wanted) < len(outputs):
        return int(wanted)
    raise parameters.unknown("output", wanted, outputs)


def _kind(shown: NDArray[Any], numbers: NDArray[np.float64]) -> str:
    if shown.dtype != object or not len(shown):
        return "number"
    if isinstance(shown[0], date | np.datetime64):
        return "datetime"
    if isinstance(shown[0], timedelta | np.timedelta64):
        return "duration"
    are_floats = all(isinstance(each, float) for each in shown)
    return "number" if are_floats and (shown == numbers).all() else "category"

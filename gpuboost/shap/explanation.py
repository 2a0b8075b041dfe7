"""SHAP values together with the rows that they explain."""

import warnings
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import arrays
from gpuboost.backend.memory import require_room
from gpuboost.data.table import Table
from gpuboost.forest import Model
from gpuboost.inspection.words import feature_names, output_names

MISSING = "missing"  # among strings, where None would make shap's plots drop the names at random
_YEAR_1, _YEAR_10000 = -62_135_596_800, 253_402_300_800  # in seconds


@dataclass(frozen=True, eq=False)
class Explanation:
    """For each row, `base_values` and the sum of `values` make the margin.

    The fields are those of `shap.Explanation`. With one output, the axis of outputs is left out.
    """

    values: NDArray[np.float64]  # [row][feature][output]
    base_values: NDArray[np.float64]  # [row][output]
    data: NDArray[np.float64]  # [row][feature], as the model sees it; NaN is missing
    display_data: NDArray[np.object_] | None  # as people do, if there are categories or times
    feature_names: list[str]
    output_names: list[str] | None

    @classmethod
    def of(cls, model: Model, table: Table, contributions: Any) -> "Explanation":
        """`contributions` is [row][output][feature], with the base value last."""
        found = arrays.to_host(contributions).swapaxes(1, 2)
        outputs = output_names(model) if model.n_outputs > 1 else None
        found = found if outputs else found[..., 0]
        names = model.feature_names or table.names or feature_names(model)
        return cls(found[:, :-1], found[:, -1], *_data_of(model, table), list(names), outputs)

    def for_shap(self) -> Any:
        """As a `shap.Explanation` if that package is installed, for its plots take no other."""
        if not find_spec("shap"):
            return self
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "IProgress not found")  # for a bar that we never show
            shap = import_module("shap")
        return shap.Explanation(**vars(self))


def require_room_to_explain(model: Model, table: Table) -> None:
    """A cell has its values and its datum, and perhaps an object, which is as big as four."""
    each = model.n_outputs + 1 + 4 * bool(model.categorical or table.levels or table.times)
    require_room((table.n_rows, table.n_features, each), 0, "The explanation")


def _data_of(model: Model, table: Table) -> tuple[NDArray[np.float64], NDArray[np.object_] | None]:
    """A frame's category counts as its place among the model's, so that all frames agree."""
    data = table.columns(slice(None), slice(None)).astype(np.float64, copy=False).T
    special = {*model.categorical, *table.levels, *table.times}
    if not special:
        return data, None
    shown = data.astype(object)
    for feature in special:
        rows = np.flatnonzero(~np.isnan(data[:, feature]))
        values, shown[:, feature] = data[rows, feature], None
        if feature in table.times:
            shown[rows, feature] = _times_of(values, table.times[feature])
        elif (levels := table.levels.get(feature)) is None:
            shown[rows, feature] = [int(x) if x.is_integer() else x for x in values.tolist()]
        else:
            own = [each for each in model.forest.encodings if each.feature == feature]
            known = dict.fromkeys(category for each in own for category in each.categories)
            places: dict[Any, int] = {category: place for place, category in enumerate(known)}
            codes = values.astype(np.intp)
            if any(isinstance(each, str) for each in levels):
                shown[:, feature] = MISSING
            shown[rows, feature] = np.array(levels, object)[codes]
            data[rows, feature] = np.array([places.get(each, np.nan) for each in levels])[codes]
    return data, shown


def _times_of(seconds: NDArray[np.float64], time: str) -> NDArray[np.object_]:
    """Python's objects, or NumPy's past the years that those can hold."""
    kind = "datetime64" if time == "datetime" else "timedelta64"
    is_far = (seconds < _YEAR_1) | (seconds >= _YEAR_10000)
    microseconds = (np.where(is_far, 0, seconds) * 1e6).round()
    times = microseconds.astype(np.int64).view(f"{kind}[us]").astype(object)
    times[is_far] = np.fromiter(seconds[is_far].astype(np.int64).view(f"{kind}[s]"), object)
    return times

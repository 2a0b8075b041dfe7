"""What a column can be read as."""

import enum
from typing import Any

from gpuboost.forest import Category, Model


class Kind(enum.Enum):
    NUMBER = "number"  # true and false are 1 and 0
    CATEGORY = "category"  # text as it is written, unless it is blank
    DATETIME = "date"
    DURATION = "duration"  # or a time of day
    RAW = "text"  # a CSV's text as it is written, or a Parquet file's own type


# A set holds a model's categories, for the values to match. None asks for what the values show.
Reading = Kind | frozenset[Category] | None


def kind_of(dtype: Any) -> Kind:
    """The kind of an Arrow type."""
    from pyarrow import types

    if types.is_timestamp(dtype) or types.is_date(dtype):
        return Kind.DATETIME
    if types.is_duration(dtype) or types.is_time(dtype):
        return Kind.DURATION
    is_number = types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype)
    return Kind.NUMBER if is_number or types.is_boolean(dtype) else Kind.CATEGORY


def kinds_of_table(table: Any) -> dict[str, Reading]:
    """How to read another file like the one that this Arrow table came from."""
    return {
        field.name: frozenset(table[field.name].unique().drop_null().to_pylist())
        if field.type == "string"
        else kind_of(field.type)
        for field in table.schema
    }


def kinds_of_model(model: Model) -> dict[str, Reading]:
    """How to read each of a model's features, in order."""
    if model.feature_names is None:
        raise ValueError("The model has no feature names to match with the file's columns.")
    kinds: list[Reading] = [Kind.NUMBER] * model.n_features
    for feature, time in model.times.items():
        kinds[feature] = Kind.DATETIME if time == "datetime" else Kind.DURATION
    known: dict[int, frozenset[Category]] = {}
    for encoding in model.forest.encodings:
        found = known.get(encoding.feature, frozenset()).union(encoding.categories)
        kinds[encoding.feature] = known[encoding.feature] = found
    return dict(zip(model.feature_names, kinds, strict=True))


def describe(column: Any) -> str:
    """How an Arrow column was read, in a word."""
    if column.null_count == len(column):
        return "empty"
    return "true/false" if column.type == "bool" else kind_of(column.type).value

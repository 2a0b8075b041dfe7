"""What the exporters share: the splits on categories, and how a model is refused."""

from collections.abc import Iterable
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from gpuboost.forest import Category, Forest, Model

_MOST_NAMED = 5


def refuse(format_name: str, reasons: str) -> NoReturn:
    raise ValueError(f"{format_name} can't hold this model exactly. {reasons}")


def named(model: Model, features: Iterable[int]) -> str:
    """Such as "features 'age', 'city'"."""
    names = [repr(model.feature_names[i] if model.feature_names else i) for i in features]
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return f"feature{'s' * (len(names) > 1)} {', '.join(names[:_MOST_NAMED])}{more}"


def categories_by_feature(model: Model, format_name: str) -> dict[int, list[Category]]:
    """Each categorical feature's, from all of its encodings, ascending."""
    found: dict[int, list[Category]] = {}
    for encoding in model.forest.encodings:
        found.setdefault(encoding.feature, []).extend(encoding.categories)
    for feature, categories in found.items():
        if len({kind is str for kind in set(map(type, categories))}) > 1:
            refuse(
                format_name,
                f"The categories of {named(model, [feature])} are both numbers and strings. "
                "Train on strings alone.",
            )
    return {feature: sorted(dict.fromkeys(found[feature])) for feature in sorted(found)}


def codes_going_right(forest: Forest) -> NDArray[np.bool_]:
    """[split on categories][code]. Code 0, for missing values, goes their way."""
    right = np.unpackbits(forest.sets["right"], axis=1, bitorder="little").view(bool)
    right[:, 0] = forest.nodes["missing_left"][forest.has_set] == 0
    return right


def splits_by_column(forest: Forest) -> dict[tuple[int, int], NDArray[np.intp]]:
    """For each encoding and column of it that is split on, those splits' places in `sets`."""
    keys = forest.sets["encoding"].astype(np.int64) << 32 | forest.sets["column"]
    order = keys.argsort(kind="stable")
    used, starts = np.unique(keys[order], return_index=True)
    groups = zip(used.tolist(), np.split(order, starts)[1:], strict=True)
    return {divmod(key, 2**32): splits for key, splits in groups}

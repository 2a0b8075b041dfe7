"""Checks of the arguments that several pictures take."""

from typing import Any

from gpuboost import params as parameters
from gpuboost.booster import Booster

_COUNT = parameters.whole(1, 2**31 - 1)


def booster(model: Any) -> Booster:
    found = model.get_booster() if hasattr(model, "get_booster") else model
    if not isinstance(found, Booster):
        raise TypeError(
            f"This picture needs a gpuboost Booster or estimator, but got {type(model)}. "
            "Booster(model_file=...) opens a file, or a model of XGBoost's."
        )
    return found


def limit(name: str, most: int | None) -> int | None:
    return None if most is None else int(parameters.check(name, most, _COUNT))

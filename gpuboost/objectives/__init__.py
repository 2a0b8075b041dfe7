"""The objectives, by name."""

from gpuboost.objectives import ordered, pointwise
from gpuboost.objectives.base import Objective
from gpuboost.params import unknown

OBJECTIVES = {each.name: each for each in (*pointwise.OBJECTIVES, *ordered.OBJECTIVES)}

__all__ = ["OBJECTIVES", "Objective", "find_objective"]


def find_objective(name: str) -> Objective:
    name = "reg:squarederror" if name == "reg:linear" else name  # its old name in XGBoost
    if name not in OBJECTIVES:
        raise unknown("objective", name, OBJECTIVES)
    return OBJECTIVES[name]

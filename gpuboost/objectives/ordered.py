"""The objectives whose gradients depend on the order of rows."""

from gpuboost.objectives.base import Objective

OBJECTIVES: tuple[Objective, ...] = ()

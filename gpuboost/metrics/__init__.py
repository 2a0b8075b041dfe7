"""The metrics, by name."""

from gpuboost.metrics import ordered, pointwise
from gpuboost.metrics.base import Metric
from gpuboost.objectives import Objective
from gpuboost.params import unknown

METRICS = {each.name: each for each in (*pointwise.METRICS, *ordered.METRICS)}

__all__ = ["METRICS", "Metric", "find_metrics"]


def find_metrics(names: list[str] | None, objective: Objective) -> list[Metric]:
    fitting = [each.name for each in METRICS.values() if each.suits(objective)]
    for name in names or ():
        if name not in METRICS:
            raise unknown("metric", name, fitting)
        if name not in fitting:
            raise ValueError(
                f'eval_metric="{name}" does not suit objective="{objective.name}". '
                f"Use one of: {', '.join(fitting)}."
            )
    return [METRICS[name] for name in names or [objective.metric]]

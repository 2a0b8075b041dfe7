"""The metrics, by name."""

import re

from gpuboost.metrics import ordered, pointwise
from gpuboost.metrics.base import Metric
from gpuboost.objectives import Objective
from gpuboost.objectives.base import Params
from gpuboost.params import unknown

METRICS = {each.name: each for each in (*pointwise.METRICS, *ordered.METRICS)}

__all__ = ["METRICS", "Metric", "find_metrics", "stem_of"]


def find_metrics(names: list[str] | None, objective: Objective, params: Params) -> list[Metric]:
    """The named metrics, or else the objective's own unless the parameters disable it."""
    if not names and not params["disable_default_eval_metric"]:
        names = [objective.default_metric(params)]
    return [_find_metric(name, objective) for name in names or ()]


def stem_of(name: str) -> str:
    """A metric's name without its argument, such as "@10-"."""
    return re.sub(r"@.*|-$", "", name)


def _find_metric(name: str, objective: Objective) -> Metric:
    stem = stem_of(name)
    fitting = [each.name for each in METRICS.values() if each.suits(objective)]
    if stem not in METRICS:
        raise unknown("metric", stem, fitting)
    if stem not in fitting:
        raise ValueError(
            f'eval_metric="{name}" does not suit objective="{objective.name}". '
            f"Use one of: {', '.join(fitting)}."
        )
    return METRICS[stem] if name == stem else METRICS[stem].with_argument(name[len(stem) :])

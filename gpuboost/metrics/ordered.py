"""The metrics that depend on the order of rows."""

from gpuboost.metrics.base import Metric

METRICS: tuple[Metric, ...] = ()

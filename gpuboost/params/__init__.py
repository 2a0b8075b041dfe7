"""Parameters: the one table of them, and how they are read."""

from gpuboost.params.config import config_context, get_config, set_config
from gpuboost.params.parsing import check, parse, unknown, with_defaults
from gpuboost.params.table import BY_NAME, IN_MODEL, PARAMETERS
from gpuboost.params.values import CLASS_LIMIT, DEPTH_LIMIT, LARGEST, Values, number, whole

__all__ = [
    "BY_NAME",
    "CLASS_LIMIT",
    "DEPTH_LIMIT",
    "IN_MODEL",
    "LARGEST",
    "PARAMETERS",
    "Values",
    "check",
    "config_context",
    "get_config",
    "number",
    "parse",
    "set_config",
    "unknown",
    "whole",
    "with_defaults",
]

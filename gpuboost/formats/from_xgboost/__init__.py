"""Reads XGBoost's models. See docs/importing.md."""

from gpuboost.formats.from_xgboost.learner import read

__all__ = ["read"]

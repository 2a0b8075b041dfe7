"""Model files."""

from gpuboost.formats.opening import ModelSource, load, loads

__all__ = ["ModelSource", "load", "loads"]

"""The training loop, and what watches it."""

from gpuboost.training.loop import train

__all__ = ["train"]

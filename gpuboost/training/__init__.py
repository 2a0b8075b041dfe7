"""`train` and `cv`, and the parts that they share."""

from gpuboost.training.cross_validation import cv
from gpuboost.training.loop import train

__all__ = ["cv", "train"]

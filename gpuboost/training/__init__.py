"""`train` and `cv`, and the parts that they share."""

from gpuboost.training.cross_validation import cv
from gpuboost.training.loop import train
from gpuboost.training.plan import refuse_unshared

__all__ = ["cv", "refuse_unshared", "train"]

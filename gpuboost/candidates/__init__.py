"""Why this split? A node's tree is grown again, and training's own judge scores each candidate."""

from gpuboost.candidates.table import candidate_splits

__all__ = ["candidate_splits"]

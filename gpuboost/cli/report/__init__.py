"""The page that `gpuboost explain` writes."""

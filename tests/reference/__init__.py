"""Boosting in plain float64 NumPy, to check the kernels against. Nothing here imports gpuboost."""

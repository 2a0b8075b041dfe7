"""The stages of `gpuboost train`. They load PyArrow, so the command imports them when it runs."""

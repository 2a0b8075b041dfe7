"""The callbacks, which users import from `gpuboost.callback`."""

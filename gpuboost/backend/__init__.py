"""Allocate, copy, launch and replay. Only this package imports CuPy or ctypes."""

from gpuboost.backend.abi import Buffer
from gpuboost.backend.base import Backend, DeviceError, Launch, Step

__all__ = ["Backend", "Buffer", "DeviceError", "Launch", "Step"]

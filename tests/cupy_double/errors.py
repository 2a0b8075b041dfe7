"""CuPy's errors, and one for what CUDA would not report."""

from enum import IntEnum


class Violation(AssertionError):
    """Undefined on a GPU. It is no RuntimeError, so that gpuboost can't take it for CUDA's."""


class Status(IntEnum):
    InvalidValue = 1
    MemoryAllocation = 2
    InitializationError = 3
    InsufficientDriver = 35
    DevicesUnavailable = 46
    NoDevice = 100
    InvalidDevice = 101
    InvalidKernelImage = 200
    NoKernelImageForDevice = 209
    InvalidResourceHandle = 400
    IllegalState = 401
    SymbolNotFound = 500
    IllegalAddress = 700
    StreamCaptureUnsupported = 900
    StreamCaptureInvalidated = 901


class _CudaError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"cudaError{Status(status).name}: status {int(status)}")
        self.status = int(status)


class CUDARuntimeError(_CudaError):
    pass


class CUDADriverError(_CudaError):
    pass


class NVRTCError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"NVRTC status {status}")
        self.status = status

"""Asks the NVIDIA driver about itself. This is quick, and doesn't start CUDA or need CuPy."""

import ctypes
from functools import cache

FORK_ADVICE = 'CUDA does not survive a fork; start processes with multiprocessing\'s "spawn" method'


@cache
def driver_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports, or None if there is no driver."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    if library.cuDriverGetVersion(ctypes.byref(version)) != 0:
        return None
    return version.value // 1000, version.value % 1000 // 10


def needed_extra() -> str | None:
    """The pip extra that suits the driver, or None if there is no driver or it is too old."""
    major = (driver_version() or (0, 0))[0]
    return f"cuda{min(major, 13)}" if major >= 12 else None


if __name__ == "__main__":  # the Makefile asks before anything is installed
    print(needed_extra() or "")

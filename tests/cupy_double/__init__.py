"""A strict stand-in for the parts of CuPy that gpuboost calls, on a host build of the kernels.

It is less forgiving than a GPU. A stream does nothing until something waits for it, freeing memory
waits for nothing, and new and freed memory is poisoned. What CUDA refuses raises CUDA's error.
What CUDA would let pass with undefined results raises `Violation`.
"""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import pytest

from gpuboost import backend, devices, self_check
from gpuboost.backend import driver as nvidia_driver
from tests.cupy_double import arrays, driver, machine, memory, nccl, nvrtc, runtime, streams
from tests.cupy_double.errors import Violation
from tests.cupy_double.machine import Machine

__all__ = ["EXPORTS", "Machine", "Violation", "forget_gpus", "installed"]


def _named(module: ModuleType, *names: str) -> dict[str, object]:
    return {name: getattr(module, name) for name in names}


EXPORTS = {
    "cupy": {
        **_named(arrays, "asarray", "copyto", "empty", "from_dlpack", "ndarray"),
        **arrays.ELEMENTWISE,
        **_named(memory, "get_default_memory_pool"),
    },
    "cupy.cuda": {
        **_named(driver, "Function", "Module"),
        **_named(memory, "Memory", "MemoryPointer", "MemoryPool"),
        **_named(runtime, "Device"),
        **_named(streams, "Event", "Graph", "Stream", "get_current_stream"),
    },
    "cupy.cuda.driver": _named(driver, *driver.EXPORTS),
    "cupy.cuda.nccl": _named(nccl, *nccl.EXPORTS),
    "cupy.cuda.nvrtc": _named(nvrtc, *nvrtc.EXPORTS),
    "cupy.cuda.runtime": _named(runtime, *runtime.EXPORTS),
    "cupyx": _named(memory, "empty_pinned"),
}


def forget_gpus(patch: pytest.MonkeyPatch) -> None:
    """Leaves gpuboost knowing only what a new process would."""
    for name, value in {"_gpus": {}, "_cuda_pid": None, "_warned_pid": None}.items():
        patch.setattr(devices, name, value)


def _replace_modules(patch: pytest.MonkeyPatch) -> None:
    for path, names in EXPORTS.items():
        module = ModuleType(path)
        vars(module).update(names)
        patch.setitem(sys.modules, path, module)
        parent, _, child = path.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)
    # These import CuPy, so they must be imported afresh, and dropped again afterwards.
    for name in ("compiler", "cuda"):
        for table, key in ((sys.modules, f"{backend.__name__}.{name}"), (vars(backend), name)):
            patch.setitem(table, key, None)
            del table[key]


@contextmanager
def installed(library: ctypes.CDLL, cache: Path, trusted: bool = True) -> Iterator[Machine]:
    """Makes `import cupy` find a new machine with two GPUs, whose kernels `library` runs.

    The false cubins go to `cache`. A trusted machine passes the self-check without running it.
    """
    with pytest.MonkeyPatch.context() as patch:
        new = Machine(library)
        patch.setattr(machine, "_installed", new)
        patch.setattr(nvidia_driver, "driver_version", lambda: new.driver_version)
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        patch.setenv("GPUBOOST_CACHE_DIR", str(cache))
        if trusted:
            patch.setattr(self_check, "first_difference", lambda tested, trusted: None)
        forget_gpus(patch)
        _replace_modules(patch)
        try:
            yield new
        finally:
            if new.held_bytes():
                gc.collect()  # so that finalizers meet the machine that they belong to
        assert not new.violations, "a violation was swallowed"

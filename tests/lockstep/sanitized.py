"""A program that runs one sanitized build. Start it in `build.sanitizer_environment()`."""

import ctypes
import sys
from functools import partial

from gpuboost import self_check
from gpuboost.backend import abi
from gpuboost.backend.cpu import CpuBackend, load_library
from tests import lockstep
from tests.lockstep import build, fits
from tests.lockstep.memory import ExactBackend


def cpu_library() -> ctypes.CDLL:
    flags = (*build.SANITIZED, "-fopenmp", "-march=native", "-O0")  # -O1 takes long to compile
    return load_library(str(build.build(abi.source_folder() / "platform" / "cpu.cpp", flags)))


def run_fits(library: ctypes.CDLL) -> None:
    def new_backend(memory: int) -> CpuBackend:
        return fits.squeezed(ExactBackend(2, library), memory, memory)

    assert self_check.first_difference(ExactBackend(2, library), CpuBackend(1)) is None
    for name, fit in fits.extreme_fits().items():
        print(name, flush=True)
        expected = fit.results(lambda: CpuBackend(1))
        for memory in (1, 1 << 30):
            assert fit.results(partial(new_backend, memory)) == expected


def overrun(library: ctypes.CDLL) -> None:
    """Gives a kernel a buffer that is one value short."""
    backend = ExactBackend(1, library)
    buffers = {"margins": backend.empty(63, "double"), "base": backend.zeros(1, "double")}
    backend.run(backend.launch("start_margins", 1, stride=64, n_outputs=1, **buffers))


if __name__ == "__main__":
    which, task = sys.argv[1:]
    loaded = cpu_library() if which == "cpu" else lockstep.library(sanitize=True)
    {"fits": run_fits, "overrun": overrun}[task](loaded)
    print("finished")

"""Runs every kernel on small cases on the current GPU, for compute-sanitizer to watch.

It goes around `gpuboost.devices`, since a GPU that fails the self-check is the one to look at.
"""

import sys

from gpuboost import self_check
from gpuboost.backend.cpu import CpuBackend
from gpuboost.backend.cuda import CudaBackend, Gpu, current_gpu


def main() -> int:
    differences = 0
    with CpuBackend(1) as cpu, CudaBackend(Gpu(current_gpu())) as gpu:
        for (name, expected), (_, found) in zip(*map(self_check.evidence, (cpu, gpu)), strict=True):
            differences += found != expected
            print(f"{name}: {'equal to' if found == expected else 'NOT'} the CPU's")
    return int(differences > 0)


if __name__ == "__main__":
    sys.exit(main())

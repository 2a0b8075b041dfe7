"""Runs every kernel on small cases on the current GPU, for compute-sanitizer to watch.

It goes around `gpuboost.devices`, since a GPU that fails the self-check is the one to look at.
"""

import sys

from gpuboost import self_check
from gpuboost.backend.cpu import CpuBackend
from gpuboost.backend.cuda import CudaBackend, Gpu, current_gpu


def main() -> int:
    with CpuBackend(1) as cpu:
        expected = dict(self_check.evidence(cpu))
    differences = 0
    with CudaBackend(Gpu(current_gpu())) as gpu:
        for name, found in self_check.evidence(gpu):
            differences += found != expected[name]
            print(f"{name}: {'equal to' if found == expected[name] else 'NOT'} the CPU's")
    return int(differences > 0)


if __name__ == "__main__":
    sys.exit(main())

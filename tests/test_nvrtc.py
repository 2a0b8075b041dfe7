"""Compiles the kernels as the product does, and reads the machine code. No GPU is needed."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata

import pytest

from gpuboost.backend import abi

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CuPy is installed on Linux only")

# The most shared memory that one block may ask for, in KiB.
SHARED_LIMITS = {75: 64, 86: 99, 90: 227, 120: 99}


@dataclass(frozen=True)
class Compiled:
    """One kernel, with the routines that it calls."""

    registers: int
    stack_bytes: int  # which include spills
    shared_bytes: int  # static
    opcodes: frozenset[str]  # with their modifiers, as in ATOMS.ADD

    def matching(self, pattern):
        return {opcode for opcode in self.opcodes if re.match(pattern, opcode)}


def nvdisasm():
    try:
        files = metadata.files("nvidia-cuda-nvdisasm")
    except metadata.PackageNotFoundError:
        return shutil.which("nvdisasm") or pytest.fail("pip install nvidia-cuda-nvdisasm")
    return next(file.locate() for file in files if file.name == "nvdisasm")


def compile_and_read(architecture, folder):
    from gpuboost.backend.compiler import compile_kernels

    cubin, log = compile_kernels(architecture)
    (folder / "kernels.cubin").write_bytes(cubin)
    listing = subprocess.check_output([nvdisasm(), "-c", folder / "kernels.cubin"], text=True)
    code = by_name(r"^\.text\.(\w+):", listing)
    return {
        name: Compiled(
            registers=int(re.search(r"Used (\d+) registers", report)[1]),
            stack_bytes=int(re.search(r"(\d+) bytes stack frame", report)[1]),
            shared_bytes=sum(map(int, re.findall(r"(\d+) bytes smem", report))),
            opcodes=frozenset(re.findall(r"\*/\s+(?:@\S+\s+)?([A-Z][\w.]*)", code[name])),
        )
        for name, report in by_name(r"Compiling entry function '(\w+)'", log).items()
    }


def by_name(heading, text):
    _, *parts = re.split(heading, text, flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@pytest.fixture(scope="module", params=SHARED_LIMITS, ids="sm_{}".format)
def architecture(request):
    return request.param


@pytest.fixture(scope="module")
def kernels(architecture, tmp_path_factory):
    return compile_and_read(architecture, tmp_path_factory.mktemp("cubin"))


# Opcodes that no kernel may use.
FORBIDDEN = {
    "local memory": r"(LDL|STL)\b",
    "compare and swap": r"ATOM.*\.CAS",
    # Integer division truncates a reciprocal with F2I.FTZ, whatever the options say.
    "flush to zero": r"(?!U?F2I\.FTZ\.U32\.TRUNC).*\.FTZ",
    "generic addressing": r"(LD|ST|ATOM)\b",
}


def test_every_kernel_is_present(kernels):
    assert kernels.keys() == abi.kernels().keys()
    assert all("EXIT" in kernel.opcodes for kernel in kernels.values())


def test_no_kernel_spills_or_has_a_stack(kernels):
    assert {name: each.stack_bytes for name, each in kernels.items() if each.stack_bytes} == {}


@pytest.mark.parametrize("fault", FORBIDDEN)
def test_no_kernel_uses(kernels, fault):
    found = {name: kernel.matching(FORBIDDEN[fault]) for name, kernel in kernels.items()}
    assert {name: opcodes for name, opcodes in found.items() if opcodes} == {}


def test_a_multiply_and_an_add_stay_apart(kernels):
    """Division is made of fused operations, so look at a kernel with x * y + z and no division."""
    assert kernels["quantise"].matching("DMUL")
    assert not kernels["quantise"].matching("DFMA")


def test_histograms_use_native_shared_atomics(kernels):
    assert kernels["build_histograms"].matching("ATOMS") == {"ATOMS.ADD"}


def test_histograms_leave_registers_for_1024_threads(kernels):
    assert kernels["build_histograms"].registers * 1024 <= 65_536


def test_shared_memory_fits(kernels, architecture):
    assert kernels["partition_rows"].shared_bytes > 0
    for name, kernel in abi.kernels().items():
        needed = kernels[name].shared_bytes + kernel.shared_bytes
        assert needed <= SHARED_LIMITS[architecture] << 10, name


PLANTED = """
extern "C" __global__ void planted(float* x, double* y, int* at, int n) {
  __shared__ double sums[32];
  int local[64];
  for (int i = 0; i < n; ++i) local[at[i]] = i;
  atomicAdd(sums + local[*at], y[0] * y[1] + y[2]);
  __syncthreads();
  x[0] *= x[1];
  x[2] = (n > 1 ? sums : y)[threadIdx.x];
}
"""


def test_planted_faults_are_found(architecture, tmp_path, monkeypatch):
    from gpuboost.backend import compiler

    (tmp_path / "platform").mkdir()
    (tmp_path / "platform" / "cuda.cu").write_text(PLANTED)
    monkeypatch.setattr(abi, "source_folder", lambda: tmp_path)
    monkeypatch.setattr(compiler, "_OPTIONS", ("--ftz=true", "-Xptxas=-v"))
    planted = compile_and_read(architecture, tmp_path)["planted"]
    assert [fault for fault, pattern in FORBIDDEN.items() if not planted.matching(pattern)] == []
    assert planted.matching("DFMA")
    assert (planted.stack_bytes, planted.shared_bytes) == (64 * 4, 32 * 8)

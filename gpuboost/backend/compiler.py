"""Compiles the kernels with NVRTC. This needs CuPy, but no GPU.

CuPy's RawModule would flush denormals to zero whatever it is told, and so disagree with the CPU.
"""

from cupy.cuda import nvrtc

from gpuboost.backend import abi, cache
from gpuboost.backend.base import DeviceError

_OPTIONS = ("--std=c++17", "-default-device", "--ftz=false", "--fmad=false", "-Xptxas=-v")


def compile_kernels(architecture: int) -> tuple[bytes, str]:
    """The cubin for sm_`architecture`, and the log that lists each kernel's registers."""
    program = nvrtc.createProgram('#include "platform/cuda.cu"', "gpuboost.cu", (), ())
    try:
        options = (f"-arch=sm_{architecture}", f"-I{abi.source_folder()}", *_OPTIONS)
        nvrtc.compileProgram(program, options)
        # CuPy drops a cubin's last byte, taking it for the end of a string.
        return nvrtc.getCUBIN(program) + b"\0", nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        log = nvrtc.getProgramLog(program)
        raise DeviceError(f"NVRTC could not compile for sm_{architecture}: {log}") from error
    finally:
        nvrtc.destroyProgram(program)


def _target(architecture: int) -> int:
    """What to compile for. A GPU also runs cubins for the earlier minor versions of its kind."""
    known = nvrtc.getSupportedArchs()
    if usable := [each for each in known if architecture // 10 * 10 <= each <= architecture]:
        return int(max(usable))
    too_old = architecture < min(known)
    advice = "use the cuda12 extra in place of cuda13" if too_old else "install a newer NVRTC"
    major, minor = nvrtc.getVersion()
    raise DeviceError(f"NVRTC {major}.{minor} can't compile for sm_{architecture}; {advice}")


def cached_cubin(architecture: int) -> bytes:
    architecture = _target(architecture)
    paths = sorted(path for path in abi.source_folder().rglob("*") if path.is_file())
    sources = [path.read_bytes() for path in paths]
    name = f"sm_{architecture}-{cache.key(sources, _OPTIONS, nvrtc.getVersion())}.cubin"
    if (cubin := cache.read(name)) is None:
        cubin, _ = compile_kernels(architecture)
        cache.write(name, cubin)
    return cubin

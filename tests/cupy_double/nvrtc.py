"""cupy.cuda.nvrtc. Its "cubin" only records the target, since a host build runs the kernels."""

from types import SimpleNamespace

from tests.cupy_double.errors import NVRTCError
from tests.cupy_double.machine import current

EXPORTS = (
    "NVRTCError", "compileProgram", "createProgram", "destroyProgram", "getCUBIN", "getProgramLog",
    "getSupportedArchs", "getVersion",
)  # fmt: skip

_INVALID_OPTION = 5


def getVersion():
    return (13, 0)


def getSupportedArchs():
    return (75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121)


def createProgram(src, name, headers, include_names):
    return SimpleNamespace(cubin=None, log="")


def compileProgram(prog, options):
    machine = current()
    prog.log = "the compiler's log"
    machine.call("compileProgram")
    settings = dict(option.partition("=")[::2] for option in options)
    if settings.get("--ftz") != "false" or settings.get("--fmad") != "false":
        machine.violate("these options would round differently from the CPU")
    architecture = int(settings["-arch"].removeprefix("sm_"))
    if architecture not in getSupportedArchs():
        raise NVRTCError(_INVALID_OPTION)
    prog.cubin = b"sm_%d\0" % architecture


def getCUBIN(prog):
    return prog.cubin[:-1]  # CuPy drops the last byte too


def getProgramLog(prog):
    return prog.log


def destroyProgram(prog):
    prog.cubin = prog.log = None

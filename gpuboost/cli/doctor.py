"""`gpuboost doctor`: says what this machine offers, and what to install."""

import os
import platform
import re
import subprocess
from importlib import metadata
from typing import Annotated

import typer

from gpuboost import devices
from gpuboost.backend import DeviceError, cache, cpu, driver
from gpuboost.cli.output import facts_table, new_console

_CUPY = r"cupy(-cuda\d+x?|-rocm.*)?"
_NVRTC = r"nvidia-cuda-nvrtc(-cu\d+)?"
_WHEELS_FOR_DRIVER = {  # a driver also runs older CUDA; plain "cupy" is from conda or source
    "cuda12": {"cupy", "cupy-cuda12x"},
    "cuda13": {"cupy", "cupy-cuda12x", "cupy-cuda13x"},
}
_OLDEST_FOR_CUDA_13 = 75  # architecture


def doctor(
    require_gpu: Annotated[
        bool, typer.Option("--require-gpu", help="Fail also if there is no NVIDIA driver.")
    ] = False,
) -> None:
    """Say what GPU, driver and CuPy were found, and what to install."""
    console = new_console()
    cupy, cuda = _installed(_CUPY), driver.driver_version()
    cpu_works, cpu_build = _cpu_build()
    with console.status("Checking the GPU"):
        gpu_works, self_check = _self_check() if cpu_works else (False, "it needs the CPU build")
    facts = {
        "gpuboost": _installed("gpuboost").get("gpuboost", "not installed"),
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "CPU build": cpu_build,
        "GPU": _gpus() if cuda else "none found",
        "Driver": f"supports CUDA {cuda[0]}.{cuda[1]}" if cuda else "none found",
        "CuPy": _listed(cupy) or "not installed",
        "NVRTC": _listed(_installed(_NVRTC)) or "no wheel installed",
        "Cache": _cache(),
        "Self-check": self_check if gpu_works else f"not passed: {self_check}",
    }
    if not cpu_works:
        advice = "Build the kernels again. " + _commands("pip install .")
    elif gpu_works and len(cupy) <= 1:
        advice = "Ready: gpuboost trains on the GPU."
    else:
        advice = _gpu_advice(sorted(cupy), self_check)
    console.print(facts_table(facts), "")
    console.print(advice, soft_wrap=True)
    if not cpu_works or ((cuda or require_gpu) and not gpu_works):
        raise typer.Exit(1)


def _installed(pattern: str) -> dict[str, str]:
    """The version of each package whose name matches."""
    return {
        name: package.version
        for package in reversed(list(metadata.distributions()))  # the first on the path wins
        if re.fullmatch(pattern, name := (package.name or "").lower().replace("_", "-"))
    }


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in sorted(versions.items()))


def _cpu_build() -> tuple[bool, str]:
    try:
        cpu.load_build(build := cpu.widest_build())
    except (ImportError, OSError) as error:
        return False, f"did not load: {error}"
    return True, f"{build}, threads: {cpu.thread_count()}"


def _self_check() -> tuple[bool, str]:
    try:
        gpu = devices.checked_gpu()
    except DeviceError as error:
        return False, str(error)
    return True, f"passed on cuda:{gpu.index} ({gpu.name}, sm_{gpu.architecture})"


def _gpus() -> str:
    """Asks the driver's own tool, which works without CuPy."""
    query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return "unknown, as nvidia-smi did not run"
    return (answer.stdout or answer.stderr).strip() or "none found"


def _cache() -> str:
    folder = cache.folder().absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return str(folder)
    return f"{folder} is not writable; set GPUBOOST_CACHE_DIR to keep compiled kernels"


def _gpu_advice(wheels: list[str], problem: str) -> str:
    """The first thing to put right, given the installed CuPy wheels and why the GPU failed."""
    if driver.driver_version() is None:
        return (
            "Ready: gpuboost trains on the CPU.\n"
            "For an NVIDIA GPU, install driver 525 or later. In Docker, pass --gpus all."
        )
    if (extra := driver.needed_extra()) is None:
        return "Update the NVIDIA driver to version 525 or later."
    install, remove = f'pip install ".[{extra}]"', f"pip uninstall -y {' '.join(wheels)}"
    if not wheels:
        return "Install CuPy. " + _commands(install)
    if len(wheels) > 1:
        return "CuPy's wheels overwrite each other. " + _commands(remove, install)
    if wheels[0] not in _WHEELS_FOR_DRIVER[extra]:
        return f"{wheels[0]} does not suit this driver. " + _commands(remove, install)
    if refused := re.search(r"could not compile for sm_(\d+)", problem):
        if wheels == ["cupy-cuda13x"] and int(refused[1]) < _OLDEST_FOR_CUDA_13:
            return "CUDA 13 has dropped this GPU. " + _commands(remove, 'pip install ".[cuda12]"')
    elif "nvrtc" in problem.lower():
        matching = 'pip install ".[cuda12]"' if wheels == ["cupy-cuda12x"] else install
        return "NVRTC, which compiles the kernels, is missing. " + _commands(matching)
    elif "CuPy did not load" in problem:
        return "Install CuPy again. " + _commands(remove, install)
    return 'The GPU can\'t be used, for the reason above. device="auto" trains on the CPU.'


def _commands(*commands: str) -> str:
    return "\n    ".join(["In the gpuboost checkout, run:", *commands])

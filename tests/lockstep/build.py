"""Compiles a lockstep library, once for each version of its sources."""

import fcntl
import os
import shlex
import subprocess
from pathlib import Path

from gpuboost.backend import abi, cache

HERE = Path(__file__).parent
_BUILT = HERE.parents[1] / "build" / "lockstep"
_FLAGS = (
    "-std=c++17",
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    "-ffp-contract=off",
    "-fcf-protection=none",  # a shadow stack would object to the fibers
)
FAST = ("-O2",)
SANITIZED = (
    "-O1",
    "-g1",
    "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
)


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX", "c++"))


def build(main: Path, flags: tuple[str, ...]) -> Path:
    """The library for one .cpp file, which may include this folder's headers and the kernels."""
    command = [*compiler(), *_FLAGS, *flags]
    kernels = sorted(path for path in abi.source_folder().rglob("*") if path.is_file())
    sources = [main, *sorted(HERE.glob("*.h")), *kernels]
    key = cache.key(command, [path.read_bytes() for path in sources])
    library = _BUILT / f"{main.stem}-{key}.so"
    _BUILT.mkdir(parents=True, exist_ok=True)
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # a second builder waits, then finds the library
        if not library.exists():
            partial = library.with_suffix(".partial")
            paths = [f"-I{abi.source_folder()}", str(main), "-o", str(partial)]
            subprocess.run([*command, *paths, "-ldl"], check=True)
            partial.replace(library)
    return library


def sanitizer_environment() -> dict[str, str]:
    """The environment of a process that is to load a sanitized library."""
    runtimes = [
        subprocess.check_output([*compiler(), f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")  # the first intercepts parts of the second
    ]
    return os.environ | {
        "LD_PRELOAD": " ".join(runtimes),
        "OMP_THREAD_LIMIT": "1",  # blocks take turns, as these launches are too small to share
        # Python never frees everything, and a fiber's frames must stay on its own stack.
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0",
    }

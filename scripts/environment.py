"""Makes the virtual environment for a make target, and keeps it up to date.

This runs before anything is installed, perhaps on a Python that is too old for gpuboost.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MAIN, BENCH = ROOT / ".venv", ROOT / ".venv-bench"  # apart, since their XGBoosts differ
_OLDEST_PYTHON = {MAIN: (3, 11), BENCH: (3, 12)}  # XGBoost 3.4 needs 3.12
# Pairs of extras whose packages overwrite each other: each extra, and its package.
_RIVALS = (
    {"cuda12": "cupy-cuda12x", "cuda13": "cupy-cuda13x"},
    {"nccl12": "nvidia-nccl-cu12", "nccl13": "nvidia-nccl-cu13"},
    {"xgboost": "xgboost", "xgboost-cpu": "xgboost-cpu"},
)


def prepare(target: str) -> Path:
    """The Python of an environment that has the checkout installed, with what `target` needs."""
    with_peers = target == "bench" or (target == "gpu-check" and _can_make(BENCH))
    folder = BENCH if with_peers else MAIN
    python = _create(folder)
    cuda = os.environ.get("CUDA_EXTRA") or _extra_for_driver(python)
    if cuda not in ("", *_RIVALS[0]):
        sys.exit(f"CUDA_EXTRA must be cuda12 or cuda13, but is {cuda!r}.")
    extras = {cuda} if cuda else set()
    if target != "demo":
        extras.add(target)
    if target == "test":
        extras |= {"lint", "notebooks"}  # which saves each of those targets a build
    if target == "test" and not cuda and sys.platform == "linux":
        extras.add("cuda13")  # NVRTC compiles the kernels without a GPU
    if target == "gpu-check" and cuda:
        extras |= {"dask", cuda.replace("cuda", "nccl")}
    if with_peers:
        extras |= {"bench", "xgboost" if cuda or sys.platform != "linux" else "xgboost-cpu"}
    _install(python, extras, folder / "gpuboost-install.json")
    return python


def _create(folder: Path) -> Path:
    python, oldest = folder / "bin/python", _OLDEST_PYTHON[folder]
    if not (folder / "bin/pip").exists():
        if (base := _find_python(oldest)) is None:
            sys.exit(
                f"This needs Python {oldest[0]}.{oldest[1]} or later, and none was found. "
                "Install one, or name it: make PYTHON=/path/to/python ..."
            )
        _run(base, "-m", "venv", folder)
    if not _is_at_least(python, oldest):
        sys.exit(f"The Python in {folder} is too old or is gone. Delete that folder and try again.")
    return python


def _can_make(folder: Path) -> bool:
    return (folder / "bin/pip").exists() or _find_python(_OLDEST_PYTHON[folder]) is not None


def _find_python(oldest: tuple[int, int]) -> str | None:
    """This Python if it will do. Otherwise the oldest that will, since wheels for it exist."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv"))
    candidates = [sys.executable]
    for minor in range(oldest[1], 20):
        candidates += filter(None, [shutil.which(f"python3.{minor}")])
        candidates += map(str, sorted(pyenv.glob(f"versions/3.{minor}.*/bin/python")))
    return next((each for each in candidates if _is_at_least(each, oldest)), None)


def _is_at_least(python: str | Path, version: tuple[int, int]) -> bool:
    """Runs it to see, because pyenv puts commands on the path that refuse to run."""
    check = [str(python), "-c", f"import sys; sys.exit(sys.version_info < {version})"]
    return os.path.exists(python) and subprocess.run(check, capture_output=True).returncode == 0


def _extra_for_driver(python: Path) -> str:
    # -I keeps the script's folder off sys.path, where its modules would hide others.
    ask = [str(python), "-I", str(ROOT / "gpuboost/backend/driver.py")]
    return subprocess.check_output(ask, text=True).strip()


def _install(python: Path, extras: set[str], record: Path) -> None:
    """Installs, unless `record` shows the same sources and at least these extras."""
    last = json.loads(record.read_text()) if record.exists() else {"sources": "", "extras": []}
    had, sources = set(last["extras"]), _digest_of_sources()
    if sources == last["sources"] and extras <= had:
        return
    for rivals in _RIVALS:
        if extras & rivals.keys() and (outgoing := (had - extras) & rivals.keys()):
            _run(python, "-m", "pip", "uninstall", "--quiet", "--yes", *rivals.values())
            had -= outgoing
    wanted = sorted(had | extras)
    requirement = f".[{','.join(wanted)}]" if wanted else "."
    print(f"Building and installing {requirement} in {record.parent.name}", flush=True)
    record.write_text(json.dumps({"sources": "", "extras": wanted}))  # in case this is cut short
    _run(
        python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", requirement
    )
    record.write_text(json.dumps({"sources": sources, "extras": wanted}))


def _digest_of_sources() -> str:
    """Covers what an editable install copies or compiles, and where the checkout is."""
    paths = [ROOT / "CMakeLists.txt", ROOT / "pyproject.toml", *sorted(ROOT.glob("kernels/**/*"))]
    contents = [(str(path), path.read_bytes()) for path in paths if path.is_file()]
    return hashlib.sha256(repr(contents).encode()).hexdigest()


def _run(*command: str | Path) -> None:
    if subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(f"Set-up failed at: {' '.join(map(str, command))}")


if __name__ == "__main__":
    prepare(sys.argv[1])

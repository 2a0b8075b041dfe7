"""Everything that needs a real GPU, in one run: python -m scripts.gpu_check FOLDER."""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from scripts import environment
from scripts.steps import Step, run_steps

SECONDS = 520  # which leaves some of 9 minutes for starting and stopping
_NEEDED = (
    "cupy",
    "hypothesis",
    "narwhals",
    "pip",
    "pyarrow",
    "pytest",
    "rich",
    "scikit_build_core",
    "sklearn",
    "typer",
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the results go")
    out = parser.parse_args().folder.expanduser().resolve()
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name in ("benchmark.json", "features.json"):
            (out / name).unlink(missing_ok=True)
    except OSError as error:
        parser.error(str(error))
    os.chdir(environment.ROOT)
    for ending in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):  # so that the step ends too
        signal.signal(ending, lambda number, _: sys.exit(128 + number))

    with tempfile.TemporaryDirectory() as scratch:
        env = dict(
            os.environ,
            GPUBOOST_CACHE_DIR=f"{scratch}/cache",  # empty, so the self-check really runs
            GPUBOOST_REQUIRE_GPU="1",
            PYTHONUNBUFFERED="1",
            COLUMNS="120",
        )
        if _has_everything():
            python, site = sys.executable, f"{scratch}/site"
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [site, env.get("PYTHONPATH")]))
            steps = [_offline_install(python, site)]
        else:
            python, steps = str(environment.prepare("gpu-check")), []
        passed = run_steps(steps + _checks(python, out), SECONDS, out, env)
    print(f"{'No step' if passed else 'Some steps'} failed. The results are in {out}.")
    return 0 if passed else 1


def _has_everything() -> bool:
    """Whether this Python can build and check gpuboost without a download."""
    has_cmake = bool(shutil.which("cmake") or find_spec("cmake"))
    return sys.version_info >= (3, 11) and has_cmake and all(map(find_spec, _NEEDED))


def _offline_install(python: str, site: str) -> Step:
    """Builds into a folder of its own, and so leaves this Python as it was."""
    install = [python, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-deps"]
    return Step("install", "install.txt", 70, lambda _: [*install, "--target", site, "."])


def _checks(python: str, out: Path) -> list[Step]:
    def module(line: str) -> list[str]:
        return [python, "-m", *line.split()]

    def sanitize(tool: str) -> list[str]:
        # Libraries probe the driver with calls that may fail. Our own failed calls raise.
        options = f"--tool {tool} --error-exitcode 1 --print-limit 20 --report-api-errors no"
        return [_find_sanitizer(python), *options.split(), *module("scripts.every_kernel")]

    def benchmark(line: str, results: str, limit: float) -> list[str]:
        # Its own budget only stops it from starting more fits, so leave time for the last one.
        command = module(f"benchmarks.{line} --device cuda --seconds {0.6 * limit:.0f}")
        return [*command, "--json", str(out / results)]

    tests = module("pytest -m gpu -v --tb=short --durations=10 --continue-on-collection-errors")
    return [
        Step("doctor", "doctor.txt", 45, lambda _: module("gpuboost doctor --require-gpu")),
        Step("tests", "tests.txt", 130, lambda _: tests),
        Step("streaming", "streaming.txt", 15, lambda _: module("scripts.scaling_out streaming")),
        Step("NCCL", "nccl.txt", 35, lambda _: module("scripts.scaling_out nccl")),
        Step("Dask", "dask.txt", 35, lambda _: module("scripts.scaling_out dask")),
        Step("memcheck", "sanitizer.txt", 40, lambda _: sanitize("memcheck")),
        Step("racecheck", "sanitizer.txt", 60, lambda _: sanitize("racecheck")),
        Step("profile", "profile.txt", 45, lambda _: module("benchmarks.profile --device cuda")),
        Step(
            "features", "features.txt", 70, partial(benchmark, "features --quick", "features.json")
        ),
        Step("SHAP", "shap.txt", 35, lambda _: module("benchmarks.uses explaining_gpu")),
        # Last, as it can use any time left.
        Step("benchmark", "benchmark.txt", 100, partial(benchmark, "fit", "benchmark.json")),
    ]


def _find_sanitizer(python: str) -> str:
    """Looks on the path, in a CUDA toolkit, and among NVIDIA's wheels."""
    name, toolkit = "compute-sanitizer", os.environ.get("CUDA_HOME", "/usr/local/cuda")
    in_wheels = Path(python).parent.parent.glob(f"lib/*/site-packages/nvidia/**/{name}")
    places = [name, f"{toolkit}/bin/{name}", *map(str, in_wheels)]
    return next(filter(None, map(shutil.which, places)), name)


if __name__ == "__main__":
    sys.exit(main())

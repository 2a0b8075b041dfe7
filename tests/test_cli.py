"""The `gpuboost` command, and the advice that `doctor` gives for each kind of machine."""

import os
import re
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from gpuboost import DeviceError, devices
from gpuboost.backend import cpu, driver
from gpuboost.cli import app, doctor


def run(*arguments):
    with patch.object(cpu, "usable_cores", return_value=1):  # quick on a busy machine too
        return CliRunner().invoke(app, arguments, env={"COLUMNS": "200"}, catch_exceptions=False)


def fact(name, output):
    return re.search(rf"^{name}  +(.*?) *$", output, re.MULTILINE)[1]


@pytest.fixture
def machine(monkeypatch):
    """Pretends to have a driver, some packages, and a GPU that works or has a problem."""

    def pretend(cuda, packages=(), problem=None):
        def checked_gpu(index=None):
            if problem:
                raise DeviceError(problem)
            return SimpleNamespace(index=0, name="Test GPU", architecture=90)

        found = [SimpleNamespace(name=name, version="14.3.0") for name in packages]
        monkeypatch.setattr(driver, "driver_version", lambda: cuda)
        monkeypatch.setattr(devices, "checked_gpu", checked_gpu)
        monkeypatch.setattr(devices, "_warned_pid", None)
        monkeypatch.setattr(doctor.metadata, "distributions", lambda: found)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return pretend


@pytest.fixture(scope="module")
def cpu_demo():
    result = run("demo", "--device", "cpu")
    assert result.exit_code == 0
    return result.stdout


def test_demo_reports_a_good_model_and_credits_its_data(cpu_demo):
    assert fact("Device", cpu_demo).startswith("cpu")
    assert re.fullmatch(r"[\d.]+ s for 2,000 trees", fact("Time", cpu_demo))
    assert float(fact("Test accuracy", cpu_demo).partition("%")[0]) > 95
    assert "Alpaydin" in cpu_demo


def test_demo_gives_the_same_model_through_an_ascii_pipe(cpu_demo):
    command = [sys.executable, "-m", "gpuboost", "demo", "--device", "cpu"]
    env = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONIOENCODING": "ascii"}
    result = subprocess.run(command, capture_output=True, text=True, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    assert fact("Model hash", result.stdout) == fact("Model hash", cpu_demo)


@pytest.mark.gpu
def test_demo_gives_the_same_model_on_a_gpu(cpu_demo):
    result = run("demo", "--device", "cuda")
    assert result.exit_code == 0, result.stderr
    assert fact("Device", result.stdout).startswith("cuda:")
    assert fact("Model hash", result.stdout) == fact("Model hash", cpu_demo)


def test_demo_warns_in_one_line_and_goes_on_when_the_gpu_is_unusable(machine):
    machine((13, 0), problem="it is [bold]busy")
    result = run("demo")
    assert result.stderr == "Warning: gpuboost is using the CPU: it is [bold]busy.\n"
    assert fact("Device", result.stdout).startswith("cpu")


@pytest.mark.parametrize(
    ("device", "cause"), [("cuda", "no NVIDIA driver"), ("[/red]:dog:", "is '[/red]:dog:'")]
)
def test_an_error_is_one_literal_line(machine, device, cause):
    machine(None, problem="no NVIDIA driver was found")
    result = run("demo", "--device", device)
    assert (result.exit_code, result.stdout) == (1, "")
    assert re.fullmatch(rf"Error: .*{re.escape(cause)}.*\n", result.stderr)


CUPY_12, CUPY_13 = "cupy-cuda12x", "cupy-cuda13x"
INSTALL_12, INSTALL_13 = 'pip install ".[cuda12]"', 'pip install ".[cuda13]"'
REMOVE = "pip uninstall -y "


@pytest.mark.parametrize(
    ("cuda", "packages", "problem", "words", "commands"),
    [
        ((13, 0), [CUPY_13], None, "trains on the GPU", []),
        ((13, 0), [CUPY_12], None, "trains on the GPU", []),
        ((11, 8), [], "too old", "Update the NVIDIA driver", []),
        ((12, 4), [], "CuPy did not load", "Install CuPy", [INSTALL_12]),
        ((14, 0), ["cupy-xarray"], "CuPy did not load", "Install CuPy", [INSTALL_13]),
        ((12, 4), [CUPY_13], "insufficient", "does not suit", [REMOVE + CUPY_13, INSTALL_12]),
        (
            (13, 0),
            [CUPY_13, CUPY_12],
            None,
            "overwrite",
            [f"{REMOVE}{CUPY_12} {CUPY_13}", INSTALL_13],
        ),
        ((13, 0), [CUPY_13], "CuPy did not load", "CuPy again", [REMOVE + CUPY_13, INSTALL_13]),
        ((13, 0), [CUPY_13], "no libnvrtc.so.13", "is missing", [INSTALL_13]),
        ((13, 0), [CUPY_12], "no libnvrtc.so.12", "is missing", [INSTALL_12]),
        (
            (13, 0),
            [CUPY_13],
            "NVRTC could not compile for sm_70",
            "dropped",
            [REMOVE + CUPY_13, INSTALL_12],
        ),
        ((13, 0), [CUPY_13], "NVRTC could not compile for sm_90", "can't be used", []),
        ((13, 0), [CUPY_13], "its trees differ [/x]", "its trees differ [/x]", []),
    ],
)
def test_doctor_advises(machine, cuda, packages, problem, words, commands):
    machine(cuda, packages, problem)
    result = run("doctor")
    assert words in result.stdout
    assert re.findall(r"^    (pip .*)", result.stdout, re.MULTILINE) == commands
    assert result.exit_code == (1 if problem else 0)


def test_doctor_accepts_a_machine_without_a_gpu_unless_one_is_required(machine):
    machine(None, problem="no NVIDIA driver was found")
    result = run("doctor")
    assert result.exit_code == 0
    assert "trains on the CPU" in result.stdout
    assert fact("CPU build", result.stdout).startswith(cpu.widest_build())
    assert run("doctor", "--require-gpu").exit_code == 1


def test_doctor_names_the_gpu_without_cupy(machine, monkeypatch, tmp_path):
    machine((13, 0), problem="CuPy did not load")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "nvidia-smi did not run" in fact("GPU", run("doctor").stdout)
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Test GPU, [N/A], 580.1'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert fact("GPU", run("doctor").stdout) == "Test GPU, [N/A], 580.1"


def test_doctor_reports_a_cache_that_cannot_be_written(machine, monkeypatch, tmp_path):
    machine((13, 0), [CUPY_13])
    monkeypatch.setenv("GPUBOOST_CACHE_DIR", str(tmp_path / "parent/[red]cache"))
    assert fact("Cache", run("doctor").stdout) == str(tmp_path / "parent/[red]cache")
    (tmp_path / "parent").write_text("a file is in the way")
    assert "is not writable" in fact("Cache", run("doctor").stdout)


def test_doctor_reports_a_missing_cpu_build(machine, monkeypatch):
    machine((13, 0), [CUPY_13])
    monkeypatch.setattr(cpu, "load_build", lambda _: cpu.load_library("absent.so"))
    result = run("doctor")
    assert result.exit_code == 1
    assert fact("CPU build", result.stdout).startswith("did not load")
    assert "Build the kernels again" in result.stdout

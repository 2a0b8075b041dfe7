"""The logic behind the make targets: what gets installed, and how gpu-check survives a step."""

import os
import subprocess
import sys

import pytest

from scripts import environment
from scripts.steps import Step, run_steps
from tests.conftest import NOT_FOR_GPU_TESTS


@pytest.fixture
def pip_calls(tmp_path, monkeypatch):
    """Prepares a target in a pretend checkout, and returns what pip was asked to do."""
    (tmp_path / "kernels").mkdir()
    monkeypatch.delenv("CUDA_EXTRA", raising=False)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(environment, "ROOT", tmp_path)
    monkeypatch.setattr(environment, "MAIN", tmp_path)
    monkeypatch.setattr(environment, "BENCH", tmp_path)
    monkeypatch.setattr(environment, "_create", lambda folder: folder / "python")

    def prepare(target, driver=""):
        calls = []
        monkeypatch.setattr(environment, "_extra_for_driver", lambda _: driver)
        monkeypatch.setattr(environment, "_run", lambda *words: calls.append(words))
        environment.prepare(target)
        return [f"{words[3]} {words[-1]}" for words in calls]

    return prepare


def test_the_install_is_redone_only_for_new_extras_or_sources(pip_calls, tmp_path):
    assert pip_calls("demo") == ["install ."]
    assert pip_calls("test") == ["install .[cuda13,lint,notebooks,test]"]
    assert pip_calls("demo") == pip_calls("notebooks") == []
    (tmp_path / "kernels/new.cu").write_text("")
    assert pip_calls("demo") == ["install .[cuda13,lint,notebooks,test]"]
    (tmp_path / "kernels/new.cu").unlink()
    assert pip_calls("demo") == ["install .[cuda13,lint,notebooks,test]"]


def test_rival_wheels_are_never_installed_together(pip_calls):
    assert pip_calls("bench") == ["install .[bench,xgboost-cpu]"]
    assert pip_calls("bench", "cuda12") == [
        "uninstall xgboost-cpu",
        "install .[bench,cuda12,xgboost]",
    ]
    assert pip_calls("bench", "cuda13") == [
        "uninstall cupy-cuda13x",
        "install .[bench,cuda13,xgboost]",
    ]


def test_gpu_check_gets_the_nccl_of_its_cuda(pip_calls, monkeypatch):
    monkeypatch.setattr(environment, "_can_make", lambda _: False)
    assert pip_calls("gpu-check", "cuda12") == ["install .[cuda12,dask,gpu-check,nccl12]"]


def test_what_gpu_check_runs_imports_without_the_libraries_that_it_does_not_ask_for():
    absent = [*NOT_FOR_GPU_TESTS.split("|"), "psutil", "shap"]
    modules = "gpuboost.cli, scripts.every_kernel, scripts.scaling_out, benchmarks.profile"
    modules += ", benchmarks.features"
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import {modules}"
    subprocess.run([sys.executable, "-c", code], cwd=environment.ROOT, check=True)


def python_step(name, code, share=1):
    return Step(name, f"{name}.txt", share, lambda _: [sys.executable, "-c", code])


def test_every_step_runs_whatever_becomes_of_the_others(tmp_path):
    steps = [
        Step("absent", "absent.txt", 1e6, lambda _: [str(tmp_path / "absent")]),
        python_step("fails", "raise SystemExit(3)", 1e6),
        python_step("hangs", "import time; time.sleep(600)", 1e-3),
        python_step("works", "print(6 * 7)"),
    ]
    assert not run_steps(steps, 300, tmp_path, os.environ)
    absent, fails, hangs, works = (tmp_path / "summary.txt").read_text().splitlines()
    assert "FAILED: could not start" in absent
    assert "FAILED: exit status 3" in fails
    assert "FAILED: stopped at its limit" in hangs
    assert works.endswith("passed")
    assert run_steps(steps[-1:], 300, tmp_path, os.environ)
    assert (tmp_path / "works.txt").read_text().count("42\n") == 1


def test_a_step_that_cannot_run_says_so(tmp_path):
    assert run_steps([python_step("lacks", "raise SystemExit(77)")], 300, tmp_path, os.environ)
    assert "NOT RUN" in (tmp_path / "summary.txt").read_text()


def test_a_step_leaves_no_process_behind(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    leaves_a_child = ["sh", "-c", 'exec 3>"$0"; (sleep 20; echo survived >&3) &', str(pipe)]
    step = Step("parent", "log.txt", 1, lambda _: leaves_a_child)
    assert run_steps([step], 300, tmp_path, os.environ)
    os.set_blocking(reader, True)
    with open(reader) as lines:
        assert lines.read() == ""

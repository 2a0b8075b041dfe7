"""Choosing a device: the self-check, its cache, and machines where CUDA can't be used."""

import ctypes
import re
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

import gpuboost as gb
from gpuboost import devices, self_check
from gpuboost.backend import abi, cache, cpu, driver
from tests import cupy_double, lockstep
from tests.cupy_double.errors import CUDARuntimeError, NVRTCError, Status
from tests.cupy_double.fits import model_bytes, table, train

X, y = table(100)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def machine(folder, monkeypatch):
    """Its self-check ends after the first fit, as these tests run it again and again."""
    whole = self_check.evidence
    monkeypatch.setattr(self_check, "evidence", lambda backend: islice(whole(backend), 3))
    with cupy_double.installed(cpu.load_build("baseline"), folder, trusted=False) as machine:
        yield machine


@pytest.fixture
def restart(machine):
    """Acts as a new process, and tells whether it compiled, and whether it ran the self-check."""

    def start(device="cuda"):
        with pytest.MonkeyPatch.context() as patch:
            cupy_double.forget_gpus(patch)
            machine.calls.clear()
            devices.open_backend(device).close()
        return "compileProgram" in machine.calls, "graphLaunch" in machine.calls

    return start


def fail_on(machine, call, error):
    def on_call(name):
        if name == call:
            raise error

    machine.on_call = on_call


def assert_unusable(reason, warns=True):
    """Asking for CUDA is an error, and "auto" uses the CPU after at most one warning."""
    with pytest.raises(gb.DeviceError, match=f'device="cuda" cannot be used: .*{reason}'):
        train("cuda", X, y)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert model_bytes("auto", X, y) == model_bytes("cpu", X, y)
    assert [each.category for each in caught] == [RuntimeWarning] * warns
    if warns:
        assert re.search(f"using the CPU: .*{reason}", str(caught[0].message))
        assert caught[0].filename == train.__code__.co_filename


# ---- The self-check ----


def test_the_lockstep_build_passes_a_check_that_reaches_every_kernel(folder):
    with cupy_double.installed(lockstep.library(), folder, trusted=False) as machine:
        ran = set()
        machine.after_kernel = lambda name, arguments: ran.add(name)
        assert devices.checked_gpu().name == "Double 90"
        assert ran == set(abi.kernels())
        assert machine.held_bytes() == 0


def test_it_runs_once_and_is_remembered(machine, restart):
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(devices.checked_gpu, [0] * 3))) == 1
    assert machine.calls.count("compileProgram") == machine.calls.count("moduleLoad") == 1
    assert restart() == (False, False)


def test_it_runs_again_for_another_gpu_or_driver(machine, restart):
    assert restart() == restart("cuda:1") == (True, True)
    machine.cards[0].name = "Another 90"
    assert restart() == (False, True)
    machine.driver_version = (13, 1)
    assert restart() == (False, True)


def test_changed_kernels_are_compiled_again(machine, restart, tmp_path, monkeypatch):
    restart()
    sources = shutil.copytree(abi.source_folder(), tmp_path / "kernels")
    monkeypatch.setattr(abi, "source_folder", lambda: sources)
    assert restart() == (False, False)
    with (sources / "platform" / "cuda.cuh").open("a") as header:
        header.write("\n")
    assert restart()[0]


def test_one_wrong_bit_fails_it_for_good(machine, restart, folder):
    def flip(name, arguments):
        if name == "apply_link":
            ctypes.c_uint8.from_address(int(arguments["out"])).value ^= 1

    machine.after_kernel = flip
    assert_unusable("Double 90 failed the self-check.*predictions differ.*delete")
    machine.after_kernel = lambda name, arguments: None
    with pytest.raises(gb.DeviceError, match="failed the self-check") as caught:
        restart()
    assert "graphLaunch" not in machine.calls

    (verdict,) = folder.glob("*.check")
    assert str(verdict) in str(caught.value)
    verdict.unlink()
    assert restart() == (False, True)


def test_results_that_make_no_sense_fail_it(machine):
    def overflow(name, arguments):
        if name == "end_round":
            offset = abi.dtype("Counters").fields["overflowed"][1]
            ctypes.c_int.from_address(int(arguments["counters"]) + offset).value = 1

    machine.after_kernel = overflow
    assert_unusable("failed the self-check")
    assert machine.held_bytes() == 0


def test_ctrl_c_leaves_no_verdict(machine, folder):
    fail_on(machine, "graphLaunch", KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        devices.checked_gpu()
    assert not list(folder.glob("*.check")) and machine.used_bytes(0) == 0
    machine.on_call = lambda name: None
    assert devices.checked_gpu().index == 0


# ---- The cache ----


def test_where_the_cache_is(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("GPUBOOST_CACHE_DIR", str(tmp_path / "chosen"))
    assert cache.folder() == tmp_path / "chosen"
    monkeypatch.delenv("GPUBOOST_CACHE_DIR")
    assert cache.folder() == tmp_path / "xdg/gpuboost"
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert cache.folder() == tmp_path / "home/.cache/gpuboost"


def test_the_cache_can_be_moved(restart, folder):
    restart()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPUBOOST_CACHE_DIR", str(folder.rename(folder.with_name("moved"))))
        assert restart() == (False, False)


def test_a_home_that_cannot_be_written_costs_only_time(restart, tmp_path):
    (tmp_path / "file").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("GPUBOOST_CACHE_DIR")
        patch.delenv("XDG_CACHE_HOME", raising=False)
        patch.setenv("HOME", str(tmp_path / "file"))
        assert restart() == restart() == (True, True)


@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: old[:-1], lambda old: old[:-2] + b"??"]
)
def test_damaged_entries_are_replaced(restart, folder, damage):
    restart()
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert restart() == (True, True)
    assert restart() == (False, False)


def test_two_writers_never_show_half_an_entry(folder, monkeypatch):
    monkeypatch.setenv("GPUBOOST_CACHE_DIR", str(folder))
    contents = [bytes([i]) * (100_000 + i) for i in range(2)]

    def write_and_read(content):
        return {cache.write("entry", content) or cache.read("entry") for _ in range(20)}

    with ThreadPoolExecutor(2) as pool:
        assert set().union(*pool.map(write_and_read, contents)) <= set(contents)
    assert [path.name for path in folder.iterdir()] == ["entry"]


# ---- Machines where CUDA can't be used ----


@pytest.mark.parametrize(
    ("version", "extra"),
    [(None, None), ((11, 8), None), ((12, 0), "cuda12"), ((13, 1), "cuda13"), ((14, 0), "cuda13")],
)
def test_the_extra_suits_the_driver(machine, version, extra):
    machine.driver_version = version
    assert driver.needed_extra() == extra


def test_the_driver_script_needs_nothing_installed():
    printed = subprocess.check_output([sys.executable, "-I", "-S", driver.__file__], text=True)
    assert printed == f"{driver.needed_extra() or ''}\n"


def test_no_driver(machine):
    machine.driver_version = None
    assert_unusable("no NVIDIA driver", warns=False)
    assert machine.calls == []


def test_a_driver_with_no_gpu(machine):
    machine.cards.clear()
    assert_unusable("cudaErrorNoDevice", warns=False)


@pytest.mark.parametrize("visible", ["", "-1"])
def test_hidden_gpus_are_left_alone(machine, monkeypatch, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert devices.open_backend("auto").device == "cpu"
    assert machine.calls == []


def test_an_old_driver(machine):
    machine.driver_version = (11, 8)
    assert_unusable("too old.*525")


def test_no_cupy(machine):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", None)
        assert_unusable(r'CuPy did not load.*pip install "\.\[cuda13\]"')


def test_a_cupy_too_new_for_the_driver(machine):
    machine.driver_version = (12, 4)
    fail_on(machine, "getDevice", CUDARuntimeError(Status.InsufficientDriver))
    assert_unusable(r'InsufficientDriver.*pip install "\.\[cuda12\]"')


def test_no_nvrtc(machine):
    fail_on(machine, "compileProgram", RuntimeError('Failure finding "libnvrtc.so.13"\nin /lib'))
    assert_unusable(r'libnvrtc.*pip install "\.\[cuda13\]"')


def test_a_fork_after_other_code_started_cuda(machine):
    fail_on(machine, "getDevice", CUDARuntimeError(Status.InitializationError))
    assert_unusable('"spawn"')


@pytest.mark.parametrize(
    ("architecture", "reason"),
    [(61, "capability 6.1.*7.0 or later"), (70, "sm_70.*cuda12 extra"), (150, "a newer NVRTC")],
)
def test_a_gpu_too_old_or_too_new(machine, architecture, reason):
    machine.cards[0].architecture = architecture
    assert_unusable(reason)


def test_a_gpu_a_little_newer_than_nvrtc_works(machine):
    machine.cards[0].architecture = 125
    assert model_bytes("cuda", X, y) == model_bytes("cpu", X, y)


def test_a_gpu_that_is_not_there(machine):
    with pytest.raises(gb.DeviceError, match="no GPU 2; CUDA sees 2"):
        train("cuda:2", X, y)


@pytest.mark.parametrize(
    ("call", "error", "reason"),
    [
        ("compileProgram", NVRTCError(6), "could not compile for sm_90: the compiler's log"),
        ("graphLaunch", CUDARuntimeError(Status.IllegalAddress), "IllegalAddress"),
    ],
)
def test_a_lasting_failure_is_not_tried_again(machine, call, error, reason):
    fail_on(machine, call, error)
    assert_unusable(reason)
    assert machine.calls.count(call) == 1


@pytest.mark.parametrize(
    ("call", "status", "reason"),
    [
        ("moduleLoad", Status.MemoryAllocation, "MemoryAllocation"),
        ("setDevice", Status.DevicesUnavailable, "DevicesUnavailable"),
        ("malloc", Status.MemoryAllocation, "MiB free"),
    ],
)
def test_a_busy_gpu_is_used_once_it_is_free(machine, call, status, reason):
    fail_on(machine, call, CUDARuntimeError(status))
    assert_unusable(reason)
    machine.on_call = lambda name: None
    with devices.open_backend("auto") as backend:
        assert backend.device == "cuda:0"

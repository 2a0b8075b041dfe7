"""Every build gives the same bytes, and the lockstep build notices what it is meant to."""

import re
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

from gpuboost import devices, self_check
from gpuboost.backend import Launch, abi
from gpuboost.backend.cpu import BUILDS, CpuBackend, load_build, widest_build
from gpuboost.data import rounding
from gpuboost.forest import NODE, UNNAMED
from tests import lockstep
from tests.lockstep import build, fits
from tests.lockstep.memory import ExactBackend

EVERYDAY, EXTREME = fits.everyday_fits(), fits.extreme_fits()
FITS = EVERYDAY | EXTREME
RUNNABLE_BUILDS = BUILDS[: BUILDS.index(widest_build()) + 1]
PIECE_BYTES = 256 * 2 * 32 * 8


@cache
def expected(name):
    return FITS[name].results(lambda: CpuBackend(1, load_build("baseline")))


# ---- The same bytes ----


@pytest.mark.parametrize("name", EVERYDAY)
@pytest.mark.parametrize("instruction_set", RUNNABLE_BUILDS)
def test_instruction_sets_and_thread_counts_agree(name, instruction_set):
    for n_threads in (1, 2, 5):
        new_backend = partial(ExactBackend, n_threads, load_build(instruction_set))
        assert FITS[name].results(new_backend) == expected(name), f"{n_threads} threads"


@pytest.mark.parametrize("name", EVERYDAY)
@pytest.mark.parametrize("blocks", [1, 3, 264])
def test_lockstep_agrees_with_the_cpu(name, blocks):
    assert FITS[name].results(partial(lockstep.backend, blocks)) == expected(name)


@pytest.mark.gpu
@pytest.mark.parametrize("name", FITS)
def test_cuda_agrees_with_the_cpu(name):
    assert FITS[name].results(partial(devices.open_backend, "cuda")) == expected(name)


@pytest.mark.parametrize("name", ["softmax", "three groups", "deep", "forest", "best first"])
@pytest.mark.parametrize(
    ("pool_bytes", "batch_bytes"),
    [(1, 1), (1, 1 << 30), (7 * PIECE_BYTES, 1 << 30), (1 << 30, 1), (1 << 30, 1 << 30)],
)
def test_the_pool_and_the_batch_change_no_byte(new_backend, name, pool_bytes, batch_bytes):
    found = FITS[name].results(lambda: fits.squeezed(new_backend(), pool_bytes, batch_bytes))
    assert found == expected(name)


def test_fibers_for_other_processors_agree():
    flags = ("-O0", "-DLOCKSTEP_PORTABLE")
    portable = lockstep.load(build.build(build.HERE / "kernels.cpp", flags))
    name = "full, 65 rows, depth 1"
    assert FITS[name].results(partial(ExactBackend, 2, portable)) == expected(name)


# ---- What the fits reach ----


def test_the_extreme_fits_grow_the_largest_and_the_deepest_trees():
    full = EXTREME["full, 65 rows, depth 64"].train(CpuBackend(1)).model.forest
    assert full.sizes[0] == 2 * 65 - 1
    chain = EXTREME["chain of histograms"].train(CpuBackend(1)).model.forest
    assert chain.depths(64)[0] == 64


@pytest.mark.parametrize("name", ["squared error", "three groups", "few bins"])
def test_histogram_atomics_have_no_bank_conflicts(name):
    lockstep.take_counts()
    FITS[name].train(lockstep.backend())
    counts = lockstep.take_counts()
    assert counts.bank_passes == counts.histogram_atomics > 0


def test_the_self_check_reaches_carries_and_every_kernel_on_several_blocks():
    backend, most_blocks = lockstep.backend(264), dict.fromkeys(abi.kernels(), 0)
    record = backend.record

    def note_blocks(launches):
        for each in launches:
            most_blocks[each.kernel.name] = max(most_blocks[each.kernel.name], each.blocks)
        return record(launches)

    backend.record = note_blocks
    lockstep.take_counts()
    assert self_check.first_difference(backend, CpuBackend(1)) is None
    counts = lockstep.take_counts()
    assert counts.g_carries > 0 and counts.h_carries > 0
    assert min(most_blocks.values()) == 1
    single = {name for name, blocks in most_blocks.items() if blocks == 1}
    sources = "".join(path.read_text() for path in abi.source_folder().rglob("*.cu"))
    single -= set(re.findall(r"One block.*\n(?://.*\n)*KERNEL\((\w+)", sources))
    # These have work only for each query, output or tile, of which the check has few.
    assert single == {
        *("total_by_query", "scan_ratios", "total_areas", "scan_totals", "finish_totals"),
        *("clear_gradients", "find_spreads", "move_members"),
    }


def test_the_self_check_reaches_the_rounding_to_float32():
    found = dict(self_check.evidence(CpuBackend(1)))

    def thresholds(name):
        nodes = np.frombuffer(found[f"{name} trees"], NODE)
        return nodes["threshold"][(nodes["feature"] >= 0) & np.isfinite(nodes["threshold"])]

    assert rounding.are_round(thresholds("few values")).any()
    exact = thresholds("exact float64")
    assert not rounding.are_boundaries(exact).all()  # one lies between values that float32 merges
    assert any(0 < 0.5 - each % 1 < 1e-6 for each in exact)  # and one has left a round midpoint
    assert rounding.are_boundaries(thresholds("approx float64")).all()
    codes = np.frombuffer(found["codes"], np.uint8).reshape(17, -1)
    assert codes[:, -4:].T.tolist() == [
        [300 * c % 256 for c in range(17)],  # 0 as float32
        [(300 * c + 1) % 256 for c in range(17)],  # 2
        *[[UNNAMED] * 17] * 2,
    ]


# ---- Sanitizers ----

needs_preload = pytest.mark.skipif(sys.platform != "linux", reason="preloads GCC's libasan")


def run_sanitized(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "tests.lockstep.sanitized", *arguments],
        cwd=Path(__file__).parents[1],
        env=build.sanitizer_environment(),
        capture_output=True,
        text=True,
    )


@needs_preload
@pytest.mark.parametrize("which", ["lockstep", "cpu"])
def test_extreme_fits_pass_the_sanitizers(which):
    done = run_sanitized(which, "fits")
    assert done.stdout.endswith("finished\n"), done.stdout[-100:] + done.stderr


@needs_preload
def test_the_sanitizers_notice_a_buffer_one_value_short():
    assert "heap-buffer-overflow" in run_sanitized("lockstep", "overrun").stderr


# ---- Planted faults ----

RIGHT = list(range(64))


@cache
def faults():
    return lockstep.load(build.build(build.HERE / "faults.cpp", build.FAST))


def run_planted(name, faulty):
    fields = np.dtype([("out", "u8"), ("faulty", "i4")], align=True)
    record = abi.Record(name, {"out": "int*", "faulty": "int"}, fields)
    with ExactBackend(1, faults()) as backend:
        out = backend.empty(len(RIGHT), "int")
        arguments = record.pack({"out": out, "faulty": faulty})
        backend.run(Launch(abi.Kernel(name, len(RIGHT), 0, record), 1, arguments))
        return backend.download(out).tolist()


@pytest.mark.parametrize(
    "name",
    [
        "missing_barrier",
        "missing_barrier_in_warp",
        "unset_static_shared",
        "unset_dynamic_shared",
        "interrupted_atomics",
    ],
)
def test_a_planted_race_or_unset_value_changes_the_result(name):
    assert run_planted(name, faulty=False) == RIGHT
    assert run_planted(name, faulty=True) != RIGHT


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("return_before_barrier", r"63 threads wait at the barrier at faults.cpp:\d+, and 1 have"),
        ("two_barriers", "divergent barrier"),
        ("partial_shuffle", "only lanes 0xfffffffd of warp 1"),
        ("two_warp_operations", "divergent warp operation"),
    ],
)
def test_planted_divergence_is_an_error_that_names_the_kernel(name, message):
    with pytest.raises(lockstep.LockstepError, match=f"{name}.*{message}"):
        run_planted(name, faulty=True)
    assert run_planted(name, faulty=False) == RIGHT


@pytest.mark.parametrize(("faulty", "passes"), [(False, 1), (True, 2)])
def test_a_planted_bank_conflict_is_counted(faulty, passes):
    lockstep.take_counts(faults())
    assert run_planted("bank_conflict", faulty) == RIGHT
    counts = lockstep.take_counts(faults())
    assert (counts.histogram_atomics, counts.bank_passes) == (2, 2 * passes)

"""What only the double can show of the CUDA backend, and that the double is strict and faithful."""

import ctypes
import gc
import importlib
import inspect
import multiprocessing
import re
from dataclasses import replace

import numpy as np
import pytest

import gpuboost as gb
from gpuboost import devices
from gpuboost.backend import abi, arrays, cpu
from gpuboost.boosting import Boosting
from gpuboost.data import bins
from tests import cupy_double
from tests.cupy_double import Violation, streams
from tests.cupy_double.fits import model_bytes, table, train
from tests.cupy_double.machine import POISON
from tests.limits import arrangements, needed

X, y = table()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """On the CPU build, which is quicker: test_gpu.py runs the lockstep build."""
    monkeypatch.setattr(bins, "CHUNK_CELLS", 5 * 90)
    with cupy_double.installed(cpu.load_build("baseline"), tmp_path) as machine:
        yield machine


@pytest.fixture
def cupy(machine):
    return importlib.import_module("cupy")


@pytest.fixture
def backend(machine):
    with devices.open_backend("cuda") as backend:
        yield backend


@pytest.fixture
def count(backend):
    """A launch that adds one to a counter, and a function that reads the counter."""
    counters = backend.zeros(1, "Counters")
    launch = backend.launch("end_round", 1, counters=counters)
    return launch, lambda: int(backend.download(counters)["round"][0])


def assert_violates(machine, message, action):
    with pytest.raises(Violation, match=message):
        action()
    machine.violations.clear()


# ---- The backend ----


def test_rounds_are_graph_launches_with_no_wait_between(machine, monkeypatch):
    boost, seen = Boosting.boost, {}

    def watched(self, n_rounds, rates):
        for batch in (1, 20):
            machine.calls.clear()
            boost(self, batch)
            seen[batch] = [call for call in machine.calls if call != "setDevice"]
        return boost(self, n_rounds, rates)

    monkeypatch.setattr(Boosting, "boost", watched)
    data = gb.DMatrix(X, y)
    gb.train({"device": "cuda"}, data, 1, [(data, "train"), (gb.DMatrix(X[:50], y[:50]), "test")])
    collecting = seen[1][1:]
    assert set(collecting) == {"memcpyAsync", "memsetAsync", "streamSynchronize"}
    assert seen[20] == ["graphLaunch"] * 20 + collecting


def test_uploads_take_turns_in_two_pinned_buffers(machine):
    gb.QuantileDMatrix(X, y, device="cuda")
    marks = [i for i, call in enumerate(machine.calls) if call == "eventRecord"]
    assert (len(marks), machine.calls.count("hostAlloc")) == (5, 2)
    assert "streamSynchronize" not in machine.calls[marks[0] : marks[-1]]


def test_a_larger_chunk_may_follow_one_that_is_still_uploading(backend):
    for rows in (10, 20, 5, 40, 40, 40):
        staged = backend.stage(X[:rows])
    assert backend.download(staged["data"]).tobytes() == X[:40].tobytes()


def test_gpu_input_is_read_where_it_lies(machine, cupy):
    gb.GPUBoostRegressor(n_estimators=1).fit(cupy.asarray(X), y).predict(cupy.asarray(X))
    assert "graphLaunch" in machine.calls and "hostAlloc" not in machine.calls


def test_auto_prefers_the_gpu_with_the_data_and_then_the_current_one(machine, cupy):
    with cupy.cuda.Device(1):
        given = cupy.asarray(X)
        from_host = gb.QuantileDMatrix(X, y)
    from_gpu = gb.QuantileDMatrix(given, y)
    assert machine.used_bytes(0) == 0
    for data in (from_host, from_gpu):
        booster = gb.train({"device": "cuda:0", "max_depth": 3}, data, 2)
        assert booster.save_raw() == model_bytes("cpu", X, y)


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_memory_comes_back_whichever_call_is_interrupted(machine, error):
    def work():
        train("cuda", X[:200], y[:200], 1, max_depth=1).predict(X[:9])

    def fail_after(n_calls):
        def on_call(name):
            if len(machine.calls) > n_calls:
                machine.on_call = lambda name: None
                raise error("planted")

        machine.calls.clear()
        machine.on_call = on_call

    work()
    machine.calls.clear()
    work()
    # An interruption just as `close` begins is left to the finalizer, which is tested below.
    calls = list(machine.calls)
    points = [i for i, call in enumerate(calls) if call not in ("free", "setDevice")]
    assert len(points) > 80
    for n_calls in points:
        fail_after(n_calls)
        with pytest.raises((error, gb.DeviceError), match="planted") as caught:
            work()
        assert caught.tb is not None and machine.used_bytes(0) == 0, calls[n_calls]
    del caught
    gc.collect()
    assert machine.held_bytes() == 0  # pinned memory too


def test_an_interrupted_close_is_finished_when_the_backend_is_dropped(machine):
    def interrupt(name):
        machine.on_call = lambda name: None
        raise KeyboardInterrupt

    backend = devices.open_backend("cuda")
    backend.zeros(100, "int")
    machine.on_call = interrupt
    with pytest.raises(KeyboardInterrupt):
        backend.close()
    assert machine.held_bytes() == 400
    del backend
    assert machine.held_bytes() == 0


def test_a_fit_that_runs_out_of_memory_says_so_and_frees_it(machine):
    def take_memory(name):
        if name == "launchKernel":  # as another program might, after the fit was planned
            machine.cards[0].memory_bytes = 1 << 20

    machine.on_call = take_memory
    with pytest.raises(MemoryError, match=r"cuda:0 has 0 MiB free, but \d MiB more") as caught:
        train("cuda", *table(20_000))
    assert caught.tb is not None and machine.held_bytes() == 0


def test_a_fit_that_cannot_fit_allocates_nothing(machine):
    machine.cards[0].memory_bytes = 640_000
    with pytest.raises(MemoryError, match=r'needs .* on cuda:0.* has 600 kB free.*device="cpu"'):
        train("cuda", *table(20_000))
    assert "malloc" not in machine.calls


@pytest.mark.parametrize("matrix", [gb.DMatrix, gb.QuantileDMatrix])
def test_bins_larger_than_the_gpu_are_paged_unasked(machine, matrix):
    X, y = table(20_000, 150)
    machine.cards[0].memory_bytes = X.size * 9 // 10
    found = gb.train({"max_depth": 2}, matrix(X, y), 1)
    assert found.save_raw() == model_bytes("cpu", X, y, 1, max_depth=2)
    assert machine.calls.count("streamWaitEvent") > 40 and machine.held_bytes() == 0


def test_a_quantile_matrix_on_the_gpu_counts_towards_the_limit(machine):
    X, y = table(20_000, 20)
    data = gb.QuantileDMatrix(X, y, device="cuda")
    on_gpu, on_host = (
        lambda limit, each=each: gb.train({"memory_limit": limit, "max_depth": 3}, each, 2)
        for each in (data, gb.DMatrix(X, y))
    )
    with arrangements() as seen:
        assert on_gpu(2e6).save_raw() == on_host(2e6).save_raw()
    assert seen[0][0].limit <= 2e6 - X.size and seen[1][0].limit == 2e6


def test_a_python_objective_finds_room_for_its_answers(machine):
    data = gb.DMatrix(*table(20_000, 20))

    def fit(limit, device="cuda"):
        params = {"device": device, "memory_limit": limit, "max_depth": 2}
        return gb.train(params, data, 2, obj=lambda z, d: (z - d.get_label(), 1 + 0 * z)).save_raw()

    assert fit(needed(fit) + 200_000) == fit(None, "cpu")


@pytest.mark.parametrize("lost", ["copy's wait", "kernels' wait"])
def test_the_double_notices_a_page_that_is_not_waited_for(backend, cupy, monkeypatch, lost):
    def pages_seen():
        conveyor, seen = backend.conveyor(8), backend.zeros(6 * 8, "u8")
        for page in range(6):
            conveyor.send(page % 2, lambda to, page=page: ctypes.memset(to.address, page, to.size))
            backend.run(bins.copy_launch(backend, conveyor.slots[page % 2], seen[8 * page :]))
        return backend.download(seen)[::8].tolist()

    assert pages_seen() == [0, 1, 2, 3, 4, 5]
    wait = cupy.cuda.Stream.wait_event

    def forget(stream, event):
        if (stream is backend._stream) != (lost == "kernels' wait"):
            wait(stream, event)

    with monkeypatch.context() as patch:
        patch.setattr(cupy.cuda.Stream, "wait_event", forget)
        assert pages_seen() != [0, 1, 2, 3, 4, 5]


def test_memory_that_cupy_has_pooled_is_reclaimed(machine):
    machine.cards[0].pooled_bytes = machine.cards[0].memory_bytes - 1000
    assert model_bytes("cuda", X, y) == model_bytes("cpu", X, y)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_frees_nothing(machine):
    held = [gb.QuantileDMatrix(X, y, device="cuda")]

    def child():
        machine.calls.clear()
        held.clear()
        assert machine.calls == []

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


# ---- Faults planted in the backend ----


def test_a_pinned_buffer_reused_early_fails(machine, monkeypatch):
    monkeypatch.setattr(streams.Event, "synchronize", lambda self: None)
    assert_violates(machine, "pinned memory changed", lambda: train("cuda", X, y))


def test_a_missing_event_fails(machine, monkeypatch):
    monkeypatch.setattr(streams.Event, "record", lambda self, stream: None)
    assert_violates(machine, "pinned memory changed", lambda: train("cuda", X, y))


def test_a_freed_graph_buffer_fails(machine, monkeypatch):
    backend_class = importlib.import_module("gpuboost.backend.cuda").CudaBackend
    record = backend_class.record

    def record_and_free(self, launches):
        replay = record(self, launches)
        self.wait()
        self._owned.memory.pop(-2)
        return replay

    monkeypatch.setattr(backend_class, "record", record_and_free)
    assert_violates(machine, "points to freed memory", lambda: train("cuda", X, y))


def test_not_waiting_for_the_callers_stream_changes_the_result(cupy, monkeypatch):
    booster = train("cuda", X, y)
    monkeypatch.setattr(arrays, "settle", lambda array: None)
    assert booster.predict(cupy.asarray(X)).get().tobytes() != booster.predict(X).tobytes()


def test_not_asking_for_shared_memory_fails(cupy, monkeypatch):
    monkeypatch.setattr(cupy.cuda.driver, "funcSetAttribute", lambda *arguments: None)
    with pytest.raises(cupy.cuda.driver.CUDADriverError, match="InvalidValue"):
        train("cuda", X, y)


def test_the_wrong_current_device_fails(machine, cupy, monkeypatch):
    with devices.open_backend("cuda:1") as backend:
        buffer = backend.empty(1, "int")
        monkeypatch.setattr(backend, "_current", lambda: cupy.cuda.Device(0))
        assert_violates(machine, "GPU 0 is current", lambda: backend.clear(buffer))


# ---- The double's rules ----


def test_work_waits_and_memory_starts_and_ends_poisoned(machine, backend):
    buffer = backend.zeros(8, "u8")
    raw = machine.block_at(buffer.address).bytes
    assert set(raw) == {POISON}
    backend.wait()
    assert set(raw) == {0}
    backend.close()
    assert set(raw) == {POISON}


def test_a_capture_runs_nothing_and_freezes_its_arguments(backend, count):
    launch, read = count
    replay = backend.record([launch])
    launch.arguments["counters"] = 1
    assert read() == 0
    replay(2)
    assert read() == 2


def test_a_capture_allows_no_host_copy_and_no_wait(machine, cupy, backend):
    buffer = backend.zeros(1, "int")
    backend._stream.begin_capture()
    assert_violates(machine, "captured", lambda: backend.download(buffer))
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="CaptureUnsupported"):
        backend.wait()
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="CaptureInvalidated"):
        backend._stream.end_capture()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((), "takes 1 arguments"), ((np.int32(0),), "not int32"), ((0.0,), "not float64")],
)
def test_arguments_must_match_the_kernels(machine, arguments, message):
    end_round = devices.checked_gpu().functions["end_round"]
    assert_violates(machine, message, lambda: end_round((1,), (32,), arguments))


def test_an_empty_grid_is_refused(machine, backend, count):
    assert_violates(machine, "can't run", lambda: backend.run(replace(count[0], blocks=0)))


def test_pointers_must_be_memory_of_the_same_gpu(machine, backend):
    host = np.zeros(1, abi.dtype("Counters"))
    with devices.open_backend("cuda:1") as other:
        for buffer in (other.upload(host), abi.Buffer(host.ctypes.data, 1, host.dtype)):
            backend.run(backend.launch("end_round", 1, counters=buffer))
            assert_violates(machine, "not memory of GPU 0", backend.wait)


def test_a_copy_must_stay_inside_its_allocation(machine, backend):
    longer = replace(backend.zeros(4, "int"), size=5)
    assert_violates(machine, "past the end", lambda: backend.download(longer))


def test_arrays_do_not_turn_into_numpy_by_themselves(cupy):
    with pytest.raises(TypeError, match=r"\.get\(\)"):
        np.asarray(cupy.asarray(X))


# ---- The double against the installed CuPy ----


def real(path):
    found = pytest.importorskip(path.partition(".")[0])
    for name in path.split(".")[1:]:
        found = getattr(found, name)
    return found


def parameters(function):
    """Names and defaults, as text. Cython leaves a compiled signature in the docstring."""
    try:
        text = ", ".join(
            str(each.replace(annotation=each.empty))
            for each in inspect.signature(function).parameters.values()
        )
    except ValueError:
        text = re.match(r"[\w.]+\((.*?)\)(?: ->.*)?$", function.__doc__.splitlines()[0])[1]
    parts = (each.partition("=") for each in text.replace("<class 'float'>", "float").split(","))
    named = [(name.split()[-1], default) for name, _, default in parts if name.strip()]
    return [each for each in named if each[0] != "self"]


def exported():
    for module, names in cupy_double.EXPORTS.items():
        if module.endswith("nccl") and not pytest.importorskip(module).available:
            continue  # CuPy's wrapper loads only beside the library
        for name, value in names.items():
            yield f"{module}.{name}", value
            if isinstance(value, type) and not issubclass(value, Exception):
                own = vars(value).items()
                yield from ((f"{module}.{name}.{key}", each) for key, each in own if key[0] != "_")


def test_every_name_and_signature_is_cupys():
    made_only_by_cupy = ("Function", "Graph", "MemoryPool", "ndarray")
    compared = 0
    for path, double in exported():
        original = real(path)
        if isinstance(double, property):
            assert not callable(original), path
        elif not callable(double):
            assert double == original, path
        elif isinstance(double, type) and issubclass(double, Exception):
            assert issubclass(original, RuntimeError), path
        elif double in cupy_double.arrays.ELEMENTWISE.values():
            assert callable(original), path
        elif not path.endswith(made_only_by_cupy):
            own, theirs = parameters(double), parameters(original)
            assert own == theirs[: len(own)], path
            assert all(default or name == "*" for name, default in theirs[len(own) :]), path
            compared += 1
    assert compared > 35


def test_error_statuses_are_cudas():
    for status in cupy_double.errors.Status:
        error = real("cupy.cuda.runtime.CUDARuntimeError")(status)
        assert error.status == status
        assert str(error).startswith(f"cudaError{status.name}:")


def test_cupy_accepts_every_kernels_arguments():
    """CuPy converts the arguments first, and only then finds that there is nothing to launch."""
    function = real("cupy.cuda.Function").__new__(real("cupy.cuda.Function"))
    errors = (real("cupy.cuda.runtime.CUDARuntimeError"), real("cupy.cuda.driver.CUDADriverError"))
    assert hasattr(function, "ptr")
    for kernel in abi.kernels().values():
        arguments = tuple(np.zeros(1, kernel.arguments.dtype)[0])
        with pytest.raises(errors):
            function((1,), (32,), arguments, shared_mem=0, stream=real("cupy.cuda.Stream.null"))

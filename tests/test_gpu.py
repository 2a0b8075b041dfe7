"""The public API on CUDA gives the CPU's bytes.

Each scenario runs on the double over the lockstep build and, marked `gpu`, on a real GPU.
"""

import gc
import importlib
import multiprocessing
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuboost as gb
from gpuboost import devices, inference
from gpuboost.backend import arrays
from gpuboost.data import bins, cuts
from gpuboost.shap import explainer
from tests import cupy_double, lockstep
from tests.batches import Listed, cut
from tests.cupy_double.fits import model_bytes, table, train
from tests.limits import arrangements, needed

real_only = pytest.mark.parametrize(
    "cupy", [pytest.param("real", marks=pytest.mark.gpu)], indirect=True
)

LAYOUTS = {
    "C": lambda put, X: put(X),
    "F": lambda put, X: put(np.asfortranarray(X)),
    "strided": lambda put, X: put(X.repeat(2, axis=0).repeat(3, axis=1))[1::2, ::3],
    "reversed": lambda put, X: put(X[::-1, ::-1].copy())[::-1, ::-1],
}


class Tensor:
    """Another library's array. Like PyTorch's, it lends its memory only once it is detached."""

    def __init__(self, array, is_detached=False):
        self._array, self._is_detached = array, is_detached

    def detach(self):
        return Tensor(self._array, is_detached=True)

    def __dlpack__(self, **options):
        assert self._is_detached
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


@pytest.fixture(params=["double", pytest.param("real", marks=pytest.mark.gpu)])
def cupy(request, tmp_path):
    if request.param == "real":
        devices.checked_gpu()
        yield importlib.import_module("cupy")
    else:
        with cupy_double.installed(lockstep.library(), tmp_path):
            yield importlib.import_module("cupy")


@pytest.fixture(params=["numpy", "cupy"])
def put(request, cupy):
    """Turns a NumPy array into the input under test."""
    return np.asarray if request.param == "numpy" else cupy.asarray


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(bins, "CHUNK_CELLS", 5 * 90)
    monkeypatch.setattr(inference, "CHUNK_CELLS", 5 * 11)


@pytest.fixture
def allocations(cupy, monkeypatch):
    """The allocations that the backend has made and not yet freed."""
    live, allocate = weakref.WeakSet(), cupy.cuda.Memory

    class Watched:
        def __init__(self, size):
            self._memory = allocate(size)
            self.ptr = self._memory.ptr
            live.add(self)

    monkeypatch.setattr(cupy.cuda, "Memory", Watched)
    return live


def assert_same(found, expected):
    found = arrays.to_host(found)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_in_several_chunks(put, layout, small_chunks):
    X, y = table()
    expected, given = train("cpu", X, y), LAYOUTS[layout](put, X)
    booster = gb.train({"device": "cuda", "max_depth": 3}, gb.QuantileDMatrix(given, put(y)), 2)
    assert booster.save_raw() == expected.save_raw()
    predictions = booster.predict(given)
    assert type(predictions) is type(given)
    assert_same(predictions, expected.predict(X))


@pytest.mark.parametrize("dtype", [np.float64, np.float16, np.int64, np.int8, bool])
def test_any_dtype(put, dtype, small_chunks):
    X, y = table(dtype=np.float64)
    X = (np.nan_to_num(X) * 3).clip(0).astype(dtype)
    assert model_bytes("cuda", put(X), y, 1) == model_bytes("cpu", X, y, 1)


@pytest.mark.parametrize(
    ("objective", "edges"), [("binary:logistic", [0]), ("multi:softprob", [-1, 1])]
)
def test_weights_evaluation_sets_and_early_stopping(put, objective, edges):
    X, y = table(600)
    y, weights = np.digitize(y, edges), np.linspace(0, 2, 300)
    y[300:] = y[:299:-1].copy()  # so that the score soon gets worse

    def fit(device, put):
        data = gb.DMatrix(put(X[:300]), put(y[:300]), weight=put(weights))
        evals, scores = [(data, "train"), (gb.DMatrix(put(X[300:]), put(y[300:])), "test")], {}
        params = {"device": device, "objective": objective, "max_depth": 2}
        booster = gb.train(params, data, 9, evals, early_stopping_rounds=2, evals_result=scores)
        return booster.save_raw(), scores, booster.best_iteration

    found = fit("cuda", put)
    assert found == fit("cpu", np.asarray)
    assert found[2] < 6


@pytest.mark.parametrize(("kept", "trained"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_bins_kept_on_either_device(put, kept, trained):
    X, y = table()

    def fit(kept, trained, put):
        data, scores = gb.QuantileDMatrix(put(X[:300]), y[:300], device=kept), {}
        test = gb.QuantileDMatrix(put(X[300:]), y[300:], ref=data)
        params = {"device": trained, "max_depth": 2}
        return gb.train(params, data, 2, [(test, "test")], evals_result=scores).save_raw(), scores

    assert fit(kept, trained, put) == fit("cpu", "cpu", np.asarray)


def test_a_sample_of_rows_that_misses_a_value(put, monkeypatch):
    monkeypatch.setattr(cuts, "SAMPLE_ROWS", 64)
    monkeypatch.setattr(cuts, "SAMPLE_ROWS_PER_BIN", 1)
    X, y = table()
    X[:, 2] = 0
    rare = np.setdiff1d(np.arange(len(X)), cuts.sample_rows(len(X), 64))[0]
    X[rare, 2], y[rare] = 1, 100
    booster = train("cuda", put(X), y, 1, max_bin=16)
    assert booster.model.forest.nodes["feature"][0] == 2
    assert booster.save_raw() == model_bytes("cpu", X, y, 1, max_bin=16)


def test_batches_on_the_gpu_or_the_host(put, cupy, small_chunks):
    X, y = table()
    batches = cut([0, 130, 131], data=X, label=y)
    for each in batches[:-1]:
        each.update(data=put(each["data"]), label=put(each["label"]))
    booster = gb.train({"device": "cuda"}, data := gb.DMatrix(Listed(batches)), 2)
    expected = gb.train({"device": "cpu"}, gb.DMatrix(X, y), 2)
    assert booster.save_raw() == expected.save_raw()
    predicted = booster.predict(data)
    assert arrays.on_gpu(predicted) == arrays.on_gpu(put(X))
    assert arrays.to_host(predicted).tolist() == expected.predict(X).tolist()


@pytest.mark.parametrize(
    ("dtype", "edit"), [("f2", np.fliplr), ("f4", np.flipud), ("f8", np.negative)]
)
def test_a_batch_on_the_gpu_that_changes(cupy, dtype, edit):
    X = np.random.default_rng(0).normal(size=(50, 4)).astype(dtype)
    first, same, other = (
        [{"data": cupy.asarray(each), "label": X[:, 0]}]
        for each in (X, X.copy("F"), edit(X).copy())
    )
    assert gb.QuantileDMatrix(Listed(first, lambda _: same), device="cpu").num_row() == len(X)
    with pytest.raises(ValueError, match="differs in its values"):
        gb.QuantileDMatrix(Listed(first, lambda _: other), device="cpu")


def test_a_marker_for_missing_values(put, small_chunks):
    X, y = table()
    given = put(np.nan_to_num(X, nan=-999))
    expected, booster = train("cpu", X, y), train("cuda", given, y, missing=-999)
    assert booster.model.forest.nodes.tobytes() == expected.model.forest.nodes.tobytes()
    assert_same(booster.inplace_predict(given, missing=-999), expected.predict(X))
    assert not np.isnan(arrays.to_host(given)).any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("marker", [0.0, -0.0, 1e-40, 0.1, 1e300])
def test_markers_match_as_in_numpy(put, dtype, marker):
    values = np.array([[0.0, -0.0, 1e-40, -1e-40, 2e-40, 0.1, np.inf, np.nan]], dtype)
    marked = put(values.copy())
    arrays.mark_missing(marked, marker)
    with np.errstate(over="ignore"):
        expected = np.where(values == marker, np.nan, values)
    np.testing.assert_array_equal(arrays.to_host(marked), expected)


@pytest.mark.parametrize("missing", [None, 0])
def test_denormal_features_on_the_gpu_are_not_zero(cupy, missing):
    X, y = table()
    X *= np.float32(1e-40)
    found = model_bytes("cuda", cupy.asarray(X), y, 1, missing=missing)
    assert found == model_bytes("cpu", X, y, 1, missing=missing)


def test_regressor(put):
    X, y = table()

    def fit(device, put):
        model = gb.GPUBoostRegressor(n_estimators=2, max_depth=2, device=device)
        return model.fit(put(X), put(y), put(np.abs(y)), eval_set=[(put(X[:70]), put(y[:70]))])

    found, expected = fit("cuda", put), fit("cpu", np.asarray)
    assert found.evals_result() == expected.evals_result()
    predictions = found.predict(put(X))
    assert type(predictions) is type(put(X))
    assert_same(predictions, expected.predict(X))
    assert_same(pickle.loads(pickle.dumps(found)).predict(X), expected.predict(X))


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_classifier(put, edges):
    X, y = table()
    y = 10 * np.digitize(y, edges)
    found = gb.GPUBoostClassifier(n_estimators=2, max_depth=2, device="cuda").fit(put(X), put(y))
    expected = gb.GPUBoostClassifier(n_estimators=2, max_depth=2, device="cpu").fit(X, y)
    for method in ("predict", "predict_proba"):
        predictions = getattr(found, method)(put(X))
        assert type(predictions) is type(put(X))
        assert_same(predictions, getattr(expected, method)(X))
    assert found.score(put(X), put(y), put(y + 1)) == (expected.predict(X) == y) @ (y + 1) / sum(
        y + 1
    )


def test_tensors_stay_where_they_are(cupy, put):
    X, y = table()
    booster = gb.train({"device": "cuda"}, gb.QuantileDMatrix(Tensor(put(X)), Tensor(put(y))), 3)
    expected = gb.train({"device": "cpu"}, gb.DMatrix(X, y), 3)
    assert booster.save_raw() == expected.save_raw()
    lent = put(X)
    assert arrays.address(arrays.adopt(Tensor(lent))) == arrays.address(lent)
    predicted = booster.predict(Tensor(lent))
    assert type(predicted) is type(lent)
    assert arrays.to_host(predicted).tolist() == expected.predict(X).tolist()
    classifier = gb.GPUBoostClassifier(n_estimators=2).fit(Tensor(lent), Tensor(put(y > y.mean())))
    assert type(classifier.predict_proba(Tensor(lent))) is type(lent)


@real_only
def test_pytorch_tensors_from_a_stream_of_their_own(cupy):
    torch, (X, y) = pytest.importorskip("torch"), table()
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.tensor(X, device="cuda", requires_grad=True) * 1
        booster = gb.train({}, gb.DMatrix(tensor, torch.tensor(y, device="cuda")), 3)
        predicted = booster.predict(tensor)
    assert booster.save_raw() == gb.train({"device": "cpu"}, gb.DMatrix(X, y), 3).save_raw()
    assert_same(torch.from_dlpack(predicted).cpu().numpy(), booster.predict(X))


def test_named_gpu_columns_are_matched(cupy):
    X, y = table()
    names = [f"x{i}" for i in range(X.shape[1])]
    booster = gb.train({}, gb.DMatrix(X, y, feature_names=names), 3)
    turned = gb.DMatrix(cupy.asarray(X[:, ::-1].copy()), feature_names=names[::-1])
    assert booster.predict(turned).get().tolist() == booster.predict(X).tolist()


def test_gpu_arrays_with_the_cpu_as_device(cupy):
    X, y = table()
    expected, booster = train("cpu", X, y), train("cpu", cupy.asarray(X), cupy.asarray(y))
    predictions = booster.predict(cupy.asarray(X))
    assert isinstance(predictions, cupy.ndarray)
    assert_same(predictions, expected.predict(X))


def test_no_rows_to_predict(put):
    X, y = table()
    assert train("cuda", X, y, 1).predict(put(X[:0])).shape == (0,)


def test_a_dmatrix_keeps_its_own_copy(cupy):
    X, y = table()
    data = gb.DMatrix(given := cupy.asarray(X), y)
    cupy.copyto(given, 0.0, where=cupy.asarray(X > 0))
    assert gb.train({"max_depth": 3}, data, 2).save_raw() == model_bytes("cpu", X, y)


def test_input_still_queued_on_the_callers_stream(cupy, small_chunks):
    X, y = table()
    expected = train("cpu", X, y)
    with cupy.cuda.Stream(non_blocking=True):
        booster = train("cuda", cupy.asarray(X).astype(np.float64), y)
        predictions = booster.predict(cupy.asarray(X).astype(np.float64)).get()
    assert booster.save_raw() == expected.save_raw()
    assert_same(predictions, expected.predict(X))


def test_threads_fit_and_predict_at_once(put):
    X, y = table()
    given = put(X)

    def predict(device, data, depth):
        return arrays.to_host(train(device, data, y, max_depth=depth).predict(data)).tobytes()

    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda depth: predict("cuda", given, depth), (1, 2, 3)))
    assert found == [predict("cpu", X, depth) for depth in (1, 2, 3)]


@pytest.mark.parametrize("device", ["cuda", "cuda:0", "cuda:1"])
def test_data_on_the_second_gpu(cupy, device):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    X, y = table()
    with cupy.cuda.Device(1):
        given = cupy.asarray(np.nan_to_num(X, nan=9))
    predictions = train(device, given, y, missing=9).inplace_predict(given, missing=9)
    assert (predictions.device.id, cupy.cuda.runtime.getDevice()) == (1, 0)
    assert_same(predictions, train("cpu", X, y).predict(X))


def test_a_fit_and_a_prediction_give_their_memory_back(put, allocations):
    X, y = table()
    data = gb.QuantileDMatrix(put(X), y, device="cuda")
    of_the_matrix = len(allocations)
    gb.train({"device": "cuda", "max_depth": 2}, data, 1).predict(put(X))
    assert len(allocations) == of_the_matrix > 0
    del data
    assert not allocations


def test_a_fit_that_diverges_gives_its_memory_back(cupy, allocations):
    X, y = table()
    with pytest.raises(ValueError, match="overflowed") as caught:
        train("cuda", X, y * 1e14, 9, learning_rate=1e14, max_depth=1)
    assert caught.tb is not None and not allocations


@pytest.mark.parametrize("launch", ["compute_gradients", "choose_splits", "end_round"])
def test_ctrl_c_during_a_capture(cupy, allocations, monkeypatch, launch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    X, y = table()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as caught:
        patch.setitem(devices.checked_gpu().functions, launch, interrupt)
        train("cuda", X, y)
    assert caught.tb is not None and not allocations
    assert model_bytes("cuda", X, y, 1) == model_bytes("cpu", X, y, 1)


def test_a_spoilt_capture_falls_back_to_plain_launches(cupy, monkeypatch):
    functions = devices.checked_gpu().functions
    end_round, calls = functions["end_round"], []

    def spoil_once(*args, stream, **kwargs):
        if not calls:
            with pytest.raises(cupy.cuda.runtime.CUDARuntimeError):
                stream.synchronize()
        calls.append(stream)
        end_round(*args, stream=stream, **kwargs)

    monkeypatch.setitem(functions, "end_round", spoil_once)
    X, y = table()
    assert model_bytes("cuda", X, y, 2) == model_bytes("cpu", X, y, 2)
    assert len(calls) == 3


def test_pages_stream_through_a_memory_limit(cupy, put):
    X, y = table(6000, 12)
    X[:, 2] = np.floor(50 * y) + 1000  # too many categories for a set
    params = {"objective": "multi:softprob", "max_depth": 3, "max_bin": 16, "subsample": 0.8}
    fields = {"label": np.digitize(y, [0]), "feature_types": ["q", "q", "c"] + 9 * ["q"]}
    earlier = gb.train(params | {"device": "cpu"}, gb.DMatrix(X, **fields), 1)

    def fit(limit, device="cuda", put=put):
        evals, scores = [(gb.DMatrix(put(X[::-1].copy()), **fields), "other")], {}
        given, data = (
            params | {"device": device, "memory_limit": limit},
            gb.DMatrix(put(X), **fields),
        )
        booster = gb.train(given, data, 1, evals, evals_result=scores, xgb_model=earlier)
        return booster.save_raw(), scores

    limit = needed(fit) + 30_000
    with arrangements() as seen:
        assert fit(limit) == fit(None, "cpu", np.asarray)
    backend, layout = seen[0]
    assert backend.device.startswith("cuda") and backend.peak <= limit
    assert layout.kept_bytes // 13 + 5 * layout.page_rows < len(X)  # so each slot is used again


@real_only
def test_large_pages_overlap_their_kernels(cupy):
    X, y = table(2_000_000, 100)
    with arrangements() as seen:
        limited = model_bytes("cuda", X, y, 5, max_depth=8, memory_limit="200MB")
    assert seen[0][1].page_rows and seen[0][0].peak <= 200e6
    assert limited == model_bytes("cuda", X, y, 5, max_depth=8)


def test_the_gpu_still_works_after_running_out_of_memory(cupy):
    message = r'cuda:0 has [\d,]+ MiB free, but 16,777,216 MiB more are needed.*device="cpu"'
    with devices.open_backend("cuda:0") as backend, pytest.raises(MemoryError, match=message):
        backend.empty(2**44, "u8")
    X, y = table()
    assert model_bytes("cuda", X, y, 1) == model_bytes("cpu", X, y, 1)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_told_why_and_uses_the_cpu(cupy):
    X, y = table()
    held, expected = [gb.QuantileDMatrix(X, y, device="cuda")], model_bytes("cpu", X, y)

    def child():
        with pytest.raises(gb.DeviceError, match='"spawn"'):
            train("cuda", X, y)
        with pytest.warns(RuntimeWarning, match="using the CPU.*fork"):
            assert model_bytes("auto", X, y) == expected
        with pytest.raises(gb.DeviceError, match='"spawn"'):
            gb.train({"device": "cpu"}, held[0], 1)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    assert gb.train({"device": "cuda", "max_depth": 3}, held[0], 2).save_raw() == expected


@real_only
@pytest.mark.parametrize(
    ("shape", "n_classes", "depth"),
    [
        ((1_000_003, 28), 0, 8),
        ((1_000_003, 28), 2, 8),
        ((200_000, 10), 0, 20),
        ((50_000, 54), 100, 6),
        ((20_000, 1_000), 2, 6),
        ((2, 2), 0, 6),
    ],
)
def test_large_fits(put, shape, n_classes, depth):
    X, y = table(*shape)
    params = {"max_depth": depth}
    if n_classes:
        y = y.argsort().argsort() * n_classes // len(y)
        params["objective"] = "binary:logistic" if n_classes == 2 else "multi:softprob"
    expected, booster = train("cpu", X, y, 3, **params), train("cuda", put(X), y, 3, **params)
    assert booster.save_raw() == expected.save_raw()
    assert_same(booster.predict(put(X)), expected.predict(X))


@real_only
def test_many_rounds_with_many_bins(cupy):
    X, y = table(30_000, 8, np.float64)
    settings = {"rounds": 600, "max_bin": 1000, "max_depth": 5}
    assert model_bytes("cuda", X, y, **settings) == model_bytes("cpu", X, y, **settings)


@real_only
def test_the_driver_sees_the_memory_come_back(cupy):
    X, y = table(1_000_000, 28)  # each fit holds about 100 MiB
    train("cuda", X, y)
    gc.collect()
    before = cupy.cuda.runtime.memGetInfo()[0]
    for _ in range(5):
        train("cuda", X, y)
    assert before - cupy.cuda.runtime.memGetInfo()[0] < 32 << 20


# ---- Custom objectives and metrics ----


def squared_error(z, data):
    residual = z - data.get_label()
    return residual, 0 * residual + 1


def mean_square(z, data):
    return "square", float(((z - data.get_label()) ** 2).sum()) / data.num_row()


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_functions_on_the_device_get_its_arrays(cupy, n_outputs):
    X, y = table()
    data, seen = gb.DMatrix(X, y if n_outputs == 1 else np.column_stack([y, y * y])), []

    def watched(function):
        def call(z, data):
            seen.extend([z, data.get_label()])
            return function(z, data)

        return gb.on_device(call)

    def fit(device, objective, metric):
        scores, params = {}, {"device": device, "max_depth": 2}
        functions = {"obj": objective, "custom_metric": metric}
        booster = gb.train(params, data, 3, [(data, "train")], evals_result=scores, **functions)
        return booster.save_raw(), pytest.approx(scores["train"]["square"], rel=1e-12)

    expected = fit("cpu", None, mean_square)
    for functions in (squared_error, mean_square), (watched(squared_error), watched(mean_square)):
        model, scores = fit("cuda", *functions)
        assert model == expected[0] and scores.expected == expected[1]
    assert all(map(arrays.on_gpu, seen))
    assert len({each.data.ptr for each in seen[::2]}) == 1  # the margins themselves, every time
    margins = gb.Booster(model_file=model).predict(X)
    assert np.array_equal(arrays.to_host(seen[-2]), margins)  # which outlast the fit


def test_a_function_on_the_device_sees_its_fold(cupy):
    data, params = gb.DMatrix(*table()), {"max_depth": 2}
    functions = {"obj": gb.on_device(squared_error), "custom_metric": gb.on_device(mean_square)}
    found = gb.cv(params | {"device": "cuda"}, data, 2, nfold=2, **functions)
    expected = gb.cv(params | {"device": "cpu"}, data, 2, nfold=2, custom_metric=mean_square)
    assert list(found["test-square-mean"]) == pytest.approx(list(expected["test-square-mean"]))


def test_a_derived_loss_is_evaluated_on_the_device(cupy):
    sympy = pytest.importorskip("sympy")
    loss = gb.from_loss(lambda y, z: sympy.log(sympy.cosh(z - y)) + sympy.Max(z - y, 0))
    X, y = table()
    data, scores = gb.DMatrix(X, y, weight=np.arange(len(y)) % 3), {"cpu": {}, "cuda": {}}
    for device, found in scores.items():
        params = {"device": device, "max_depth": 2}
        gb.train(params, data, 3, [(data, "train")], obj=loss, evals_result=found)
    assert scores["cuda"]["train"]["loss"] == pytest.approx(scores["cpu"]["train"]["loss"], 1e-5)


def test_shap_values_are_those_of_the_cpu(put, cupy, monkeypatch):
    X, y = table()
    booster = gb.train({"device": "cpu", "max_depth": 3}, gb.DMatrix(X, y), 5)
    monkeypatch.setattr(explainer, "_GPU_CHUNK", (1, 2000))
    for kind in ("pred_contribs", "pred_interactions"):
        booster.set_param("device", "cpu")
        expected = booster.predict(X[:300], base_margin=y[:300], **{kind: True})
        booster.set_param("device", "cuda")
        found = booster.predict(put(X[:300]), base_margin=y[:300], **{kind: True})
        assert isinstance(found, np.ndarray) == (put is np.asarray)
        assert arrays.to_host(found).tobytes() == expected.tobytes()
    explained = booster.explain(put(X[:9]), plain=True)
    np.testing.assert_array_equal(explained.data, X[:9])


def test_leaves_and_shapes_stay_on_the_device(cupy):
    X, y = table()
    booster = train("cuda", X, y)
    for options in {"pred_leaf": True}, {"iteration_range": (1, 2)}:
        found = booster.predict(cupy.asarray(X), strict_shape=True, **options)
        assert np.array_equal(found.get(), booster.predict(X, strict_shape=True, **options))

"""However an array is stored, it gives the model of its plain copy."""

import numpy as np
import pytest

import gpuboost as gb
from gpuboost.backend.cpu import CpuBackend
from tests.models import assert_same_model, fit
from tests.reference.compare import assert_equal
from tests.reference.problems import Problem

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "g", "O"]
DTYPES += [">f4", ">f8", ">i4"]


class Subclass(np.ndarray):
    pass


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def record_field(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("flag", "u1")])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 3, axis=-1)[..., ::3],
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "unaligned": unaligned,
    "record field": record_field,
    "subclass": lambda array: array.view(Subclass),
    "masked": lambda array: np.ma.array(np.nan_to_num(array), mask=np.isnan(array)),
    "list": np.ndarray.tolist,
}


def check_like_plain_copy(X, y, weights, plain):
    expected = fit(plain.X, plain.y, weight=plain.weights)
    for matrix in (gb.DMatrix, gb.QuantileDMatrix):
        assert_same_model(gb.train({}, matrix(X, y, weight=weights), 5), expected)
    assert_equal(expected.predict(X), expected.predict(plain.X))


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes(dtype):
    p = Problem(levels=2 if dtype == "?" else 100)
    p.y = p.X[:, 0]
    check_like_plain_copy(*(each.astype(dtype) for each in (p.X, p.y, p.weights)), p)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_layouts(layout, dtype):
    p = Problem(missing=0.1, weighted=True)
    p.X = p.X.astype(dtype)
    check_like_plain_copy(*map(LAYOUTS[layout], (p.X, p.y, p.weights)), p)


def test_broadcast_rows_and_column_labels():
    p = Problem(n_features=1)
    wide = np.broadcast_to(p.X, (p.n_rows, 5))
    p.X = wide.copy()
    check_like_plain_copy(wide, p.y[:, None], np.broadcast_to(1.0, (p.n_rows, 1)), p)


@pytest.mark.parametrize(
    ("marker", "dtype"),
    [(-999, "i4"), (0, "u1"), (-999.9, "f4"), (-999.9, "f8"), (-999.9, "f2"), (np.inf, "f4")],
)
def test_a_missing_marker_equals_nan(marker, dtype):
    p = Problem(missing=0.2, levels=9)
    p.X += 1
    marked = np.where(np.isnan(p.X), marker, p.X).astype(dtype)
    before, expected = marked.copy(), fit(p.X, p.y)
    booster = fit(marked, p.y, missing=marker)
    assert booster.model.forest.nodes.tobytes() == expected.model.forest.nodes.tobytes()
    assert_equal(booster.predict(marked), expected.predict(p.X))  # it remembers the marker
    estimator = gb.GPUBoostRegressor(n_estimators=5, missing=marker).fit(marked, p.y)
    for predicted in (
        expected.predict(gb.DMatrix(marked, missing=marker)),
        expected.inplace_predict(marked, missing=marker),
        estimator.predict(marked),
    ):
        assert_equal(predicted, expected.predict(p.X))
    assert_equal(marked, before)


def test_a_marker_too_large_for_the_dtype_is_not_infinity():
    p = Problem(missing=0.2, levels=9)
    X = np.where(p.X == 8, np.inf, p.X).astype(np.float16)
    marked, plain = fit(X, p.y, missing=99999), fit(X, p.y)
    assert marked.model.forest.nodes.tobytes() == plain.model.forest.nodes.tobytes()


def test_a_dmatrix_is_a_snapshot():
    p = Problem(weighted=True)
    expected = fit(p.X, p.y, weight=p.weights)
    predicted, data = expected.predict(p.X), gb.DMatrix(p.X, p.y, weight=p.weights)
    p.X[:] = p.y[:] = p.weights[:] = data.get_label()[:] = 0
    assert_same_model(gb.train({}, data, 5), expected)
    assert_equal(expected.predict(data), predicted)


def test_a_quantile_dmatrix_bins_at_once_and_copies_no_values():
    p = Problem()
    expected, data = fit(p.X, p.y), gb.QuantileDMatrix(p.X, p.y)
    p.X[:] = 0
    assert_same_model(gb.train({}, data, 5), expected)
    assert_equal(expected.predict(data), expected.predict(p.X))


@pytest.mark.parametrize("matrix", [gb.DMatrix, gb.QuantileDMatrix])
def test_a_matrix_serves_several_fits_and_new_labels(matrix):
    p = Problem()
    data = matrix(p.X, p.y)
    assert_same_model(gb.train({}, data, 5), gb.train({}, data, 5))
    data.set_label(-p.y)
    assert_same_model(gb.train({}, data, 5), fit(p.X, -p.y))


def test_new_weights_give_a_quantile_dmatrix_new_cuts():
    p = Problem(weighted=True)
    data = gb.QuantileDMatrix(p.X, p.y, weight=p.X[:, 0] > 0)
    data.set_weight(p.weights)
    fresh = gb.QuantileDMatrix(p.X, p.y, weight=p.weights)
    assert_same_model(gb.train({}, data), gb.train({}, fresh))


class Tensor:
    """Like PyTorch's, it lends its memory only if it is dense and of a type that NumPy has."""

    def __init__(self, array, dtype="float32", is_sparse=False):
        self._array, self.dtype, self._is_sparse = array, dtype, is_sparse

    def float(self):
        return Tensor(self._array, is_sparse=self._is_sparse)

    def __dlpack__(self, **options):
        if self._is_sparse or self.dtype != "float32":
            raise BufferError("Can't export this tensor")
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_tensors_on_the_host():
    p = Problem(weighted=True)
    check_like_plain_copy(Tensor(p.X, "torch.bfloat16"), Tensor(p.y), Tensor(p.weights), p)
    with pytest.raises(TypeError, match=r"must be dense.*Can't export this tensor.*to_dense"):
        gb.DMatrix(Tensor(p.X, is_sparse=True))


@pytest.mark.parametrize(
    "part", [np.s_[:], np.s_[::-2], np.s_[:, 3:-1], np.s_[:, ::2], np.s_[:1]], ids=str
)
def test_threads_copy_rows_of_any_layout(part):
    source = np.random.default_rng(0).random((4001, 301), np.float32)[part]
    CpuBackend(3).copy_rows(target := np.zeros(source.shape, np.float32), source)
    np.testing.assert_array_equal(target, source)

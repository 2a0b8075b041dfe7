"""However a data frame stores its categories, they are matched by value."""

import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gpuboost as gb
from tests.models import assert_same_model, fit
from tests.reference import categories
from tests.reference.compare import assert_equal

pl = pytest.importorskip("polars")


def columns(n_rows=1500, seed=0, n_shops=400):
    rng = np.random.default_rng(seed)
    colours, shops = rng.integers(6, size=n_rows), rng.integers(n_shops, size=n_rows)
    x = rng.normal(size=n_rows)
    data = {
        "colour": [["", "rot", "grün", "1", "nan", None][i] for i in colours],
        "x": x,
        "shop": [f"shop {i}" if i else None for i in shops],
    }
    return data, colours % 3 + shops % 5 + x


def levels(values):
    """In an order of their own, with some that no row has."""
    return ["unused", *sorted(set(values) - {None}, reverse=True), "zero"]


def strings_as(convert):
    return lambda data: {k: convert(v) if isinstance(v, list) else v for k, v in data.items()}


def in_two_chunks(values):
    halves = values[: len(values) // 2], values[len(values) // 2 :]
    return pa.chunked_array([pa.array(each, pa.string()).dictionary_encode() for each in halves])


KINDS = {
    "pandas object": (pd.DataFrame, lambda v: pd.Series(v, dtype=object)),
    "pandas string": (pd.DataFrame, lambda v: pd.Series(v, dtype="string")),
    "pandas category": (pd.DataFrame, lambda v: pd.Categorical(v, levels(v))),
    "pandas ordered": (pd.DataFrame, lambda v: pd.Categorical(v, levels(v), ordered=True)),
    "polars string": (pl.DataFrame, lambda v: pl.Series(v, dtype=pl.String)),
    "polars categorical": (pl.DataFrame, lambda v: pl.Series(v, dtype=pl.Categorical)),
    "polars enum": (pl.DataFrame, lambda v: pl.Series(v, dtype=pl.Enum(levels(v)))),
    "arrow string": (pa.table, lambda v: pa.array(v, pa.large_string())),
    "arrow dictionary": (pa.table, in_two_chunks),
}


def frame(kind, data):
    make, convert = KINDS[kind]
    return make(strings_as(convert)(data))


@pytest.fixture(scope="module")
def booster():
    data, y = columns()
    return fit(pd.DataFrame(data), y)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_one_model_and_is_matched_by_value(booster, kind):
    data, y = columns()
    for matrix in (gb.DMatrix, gb.QuantileDMatrix):
        assert_same_model(gb.train({}, matrix(frame(kind, data), y), 5), booster)
    model = booster.model
    assert model.forest.encodings[0].categories == ["", "1", "grün", "nan", "rot"]

    new, _ = columns(60, seed=1, n_shops=500)
    expected = categories.margins(
        model.forest, model.base_margins, np.array(list(new.values()), object).T
    )[:, 0]
    assert_equal(booster.predict(frame(kind, new)), expected)
    for rows in (slice(0), slice(7, 8), slice(new["colour"].index(None), None, 99)):
        assert_equal(
            booster.predict(frame(kind, {k: v[rows] for k, v in new.items()})), expected[rows]
        )
    assert_equal(booster.predict(frame(kind, new)[5:9]), expected[5:9])


def test_numeric_categories_equal_an_array_of_them():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.choice([-5, 3, 10, 200, 7], 300), rng.normal(size=300)])
    y, X[::9, 0] = X[:, 0] % 3 + X[:, 1], np.nan
    expected = fit(X, y, feature_names=["a", "b"], feature_types=["c", "q"])
    plain = pd.DataFrame(X, columns=["a", "b"])
    typed = plain.astype({"a": "category"})
    assert_same_model(fit(typed, y), expected)
    assert_same_model(fit(plain, y, feature_types=["c", "float"]), expected)
    for each in (plain, typed, plain.astype({"a": "Int64"}).astype({"a": "category"})):
        assert_equal(expected.predict(each), expected.predict(X))


@pytest.mark.parametrize(
    "values",
    [
        [2**62, 2**62 + 1],
        [True, False],
        [0.5, np.inf],
        [1, "1"],
        pd.to_datetime(["2024-01-03", "2024-01-04"]),
        pd.IntervalIndex.from_breaks([0, 1, 2]),
    ],
    ids=["huge", "boolean", "float", "mixed", "date", "interval"],
)
def test_categories_of_any_type_survive_saving(values):
    y = np.arange(40) % 2
    data = pd.DataFrame({"a": pd.Categorical.from_codes(y, values)})
    booster = gb.Booster(model_file=fit(data, y, {"eta": 1}).save_raw())
    assert_equal(booster.predict(data).round(), y)


@pytest.mark.parametrize("names", [["i", "f"], ["i", "f", "b", "s"]])
def test_nullable_numbers_and_a_marker(names):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(9, size=200), rng.normal(size=200), rng.random(200) < 0.5])
    y, X[rng.random(X.shape) < 0.1] = X.sum(axis=1), np.nan
    data = pd.DataFrame(X, columns=list("ifb")).astype({"i": "Int64", "b": "boolean"})
    data["s"] = ["a", "b"] * 100  # the marker is one of its codes
    X = np.column_stack([X, [5, 6] * 100])[:, : len(names)]
    y += np.arange(200) % 2
    types = ["q", "q", "q", "c"][: len(names)]
    expected = fit(X, y, missing=1, feature_types=types).predict(X)
    for each in (data[names], pl.from_pandas(data[names]), pa.table(data[names])):
        assert_equal(fit(each, y, missing=1).predict(each), expected)


def test_a_dmatrix_of_a_frame_is_a_snapshot_that_can_be_sliced(booster):
    data, y = columns()
    table = pd.DataFrame(data)
    matrix, expected = gb.DMatrix(table, y), booster.predict(table)
    table.iloc[:, 1], table.iloc[:, 0] = 0.0, "rot"
    assert matrix.feature_types == ["c", "q", "c"]
    assert_equal(booster.predict(matrix.slice([9, 2, 2])), expected[[9, 2, 2]])


def test_huge_whole_numbers_match_only_as_categories():
    y = np.arange(40) % 4
    data = pd.DataFrame({"id": 2**60 + y})
    booster = fit(data.astype("category"), y, {"eta": 1})
    assert_equal(booster.predict(data.astype("category")).round(), y)
    with pytest.raises(ValueError, match=r"'id' holds numbers.*beyond 2\^53"):
        booster.predict(data)


def test_a_column_of_nulls_suits_any_feature(booster):
    nothing = {"colour": [None], "x": [None], "shop": [None]}
    expected = booster.predict(np.full((1, 3), np.nan))
    for each in (pd.DataFrame(nothing), pl.DataFrame(nothing), pa.table(nothing)):
        assert_equal(booster.predict(each), expected)
    data = pd.DataFrame({"a": pd.Series([None] * 4, dtype="string"), "b": [0, 0, 1, 1]})
    assert_equal(fit(data, data["b"]).predict(data.assign(a="new")).round(), data["b"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"colour": 1}, "'colour' holds numbers, but in training it held categories that are str"),
        ({"colour": pd.Categorical([1] * 5)}, "'colour' holds numbers"),
        ({"x": "1.5"}, "'x' holds categories, but in training it held numbers"),
        ({"x": pd.Timestamp(0)}, "'x' holds datetimes, but in training it held numbers"),
    ],
)
def test_values_that_cannot_match_are_refused(booster, change, message):
    with pytest.raises(ValueError, match=message):
        booster.predict(pd.DataFrame(columns(5)[0]).assign(**change))


def test_contradictions_are_refused():
    data, y = columns(20)
    table = pd.DataFrame(data)
    with pytest.raises(ValueError, match="'shop' holds categories, but its type is given as 'q'"):
        gb.DMatrix(table, feature_types=["c", "q", "q"])
    with pytest.raises(ValueError, match=r"(?s)names must differ.*'x'"):
        gb.DMatrix(table[["x", "x"]])
    with pytest.raises(ValueError, match="'shop' is categorical, so it can't be monotone"):
        fit(table, y, {"monotone_constraints": {"shop": 1}})


class CudfSeries:
    """What narwhals and gpuboost ask of cuDF. As there, nothing reaches the host by itself."""

    def __init__(self, on_host):
        self._on_host = on_host

    def __getattr__(self, name):
        if name not in ("dtype", "name", "shape"):
            raise AttributeError(name)
        return getattr(self._on_host, name)

    def __len__(self):
        return len(self._on_host)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a host NumPy array is not allowed")

    def to_cupy(self):
        raise TypeError("String columns can't be converted")

    def to_pandas(self):
        return self._on_host

    def to_arrow(self):
        return pa.array(self._on_host)


class CudfFrame:
    def __init__(self, on_host):
        self._on_host, self.columns = on_host, on_host.columns

    def __len__(self):
        return len(self._on_host)

    def items(self):
        return ((name, CudfSeries(column)) for name, column in self._on_host.items())


def test_a_stand_in_for_cudf(monkeypatch):
    cudf = ModuleType("cudf")
    vars(cudf).update(__version__="26.4.0", DataFrame=CudfFrame, Series=CudfSeries, Index=pd.Index)
    monkeypatch.setitem(sys.modules, "cudf", cudf)
    data, y = columns()
    table, labels = pd.DataFrame(data), pd.Series(np.where(y > 2, "high", "low"))
    weights = pd.Series(np.arange(len(y)) % 3)
    expected = gb.GPUBoostClassifier(n_estimators=3).fit(table, labels, weights)
    model = gb.GPUBoostClassifier(n_estimators=3)
    model.fit(CudfFrame(table), CudfSeries(labels), CudfSeries(weights))
    assert_same_model(model.get_booster(), expected.get_booster())
    assert model.score(CudfFrame(table), CudfSeries(labels)) == expected.score(table, labels)


def test_bytes_match_the_text_that_version_2_files_hold_for_them():
    levels = [b"a", "ä".encode(), b"\xff", b"it's"] * 20
    as_stored, y = pd.DataFrame({"c": list(map(str, levels))}), np.arange(80) % 4
    booster, as_bytes = fit(as_stored, y), pd.DataFrame({"c": pd.Categorical(levels)})
    assert len(set(booster.predict(as_stored))) == 4
    assert_equal(booster.predict(as_bytes), booster.predict(as_stored))


@pytest.mark.parametrize("convert", [pa.table, lambda frame: pl.from_arrow(pa.table(frame))])
def test_pandas_row_labels_are_no_feature_in_another_library(convert):
    x = np.random.default_rng(0).normal(size=(2, 100))
    frame = pd.DataFrame({"x": x[0]}, index=x[1].argsort().argsort())
    assert convert(frame).shape == (100, 2)
    assert_same_model(fit(convert(frame), x.sum(axis=0)), fit(frame, x.sum(axis=0)))

"""A column of any type, from any library, gives the model of its plain numbers or strings."""

import datetime as dt
import enum
import tracemalloc
import uuid
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal as assert_equal

import gpuboost as gb
from gpuboost.data.table import Table
from tests.models import assert_same_model, fit

pl = pytest.importorskip("polars")

UTC, LIMA = dt.UTC, dt.timezone(dt.timedelta(hours=-5))
NAN = np.nan


def in_pandas(values, dtype=None):
    return pd.DataFrame({"a": pd.Series(values, dtype=dtype)})


def in_polars(values, dtype=None):
    return pl.DataFrame({"a": pl.Series(values, dtype=dtype)})


def in_arrow(values, dtype=None):
    column = pa.array(values, dtype)
    return pa.table({"a": pa.chunked_array([column[:1], column[1:]])})


def in_numpy(values, dtype=None):
    return np.array(values, dtype)[:, None]


def read(data):
    """The column as the kernels get it, by every way that it can reach them."""
    table = Table(data)
    (whole,) = table.columns(slice(None), slice(None))
    backwards = np.arange(table.n_rows)[::-1]
    assert_equal(table.columns(slice(0, 1), backwards)[0], whole[::-1])
    assert_equal(np.concatenate([chunk[:, 0] for _, chunk in table.chunks(2)]), whole)
    assert_equal(table.take(backwards).columns(slice(None), slice(None))[0], whole[::-1])
    assert isinstance(data, list) or Table(data[:0]).take(slice(None)).n_rows == 0
    if levels := table.levels.get(0):
        return [None if np.isnan(place) else levels[int(place)] for place in whole]
    return whole.astype(np.float64), table.times.get(0)


WHOLE, FLAGS = [3, None, 1], [True, None, False]
PRICES = [Decimal("0.07"), None, Decimal("1234567.89")]
NUMBERS = {
    "pandas Int8": (in_pandas(WHOLE, "Int8"), WHOLE),
    "pandas UInt64": (in_pandas(WHOLE, "UInt64"), WHOLE),
    "pandas Float32": (in_pandas(WHOLE, "Float32"), WHOLE),
    "pandas on Arrow": (in_pandas(WHOLE, "int32[pyarrow]"), WHOLE),
    "pandas object": (in_pandas([3, pd.NA, 1.0], object), WHOLE),
    "pandas exotic objects": (in_pandas([Fraction(3), pd.NA, Decimal(1)], object), WHOLE),
    "pandas beyond int64": (in_pandas([2**70, None, 1], object), [2**70, None, 1]),
    "pandas sparse": (in_pandas(WHOLE, pd.SparseDtype(float, 1)), WHOLE),
    "pandas boolean": (in_pandas(FLAGS, "boolean"), FLAGS),
    "pandas object boolean": (in_pandas([True, NAN, False], object), FLAGS),
    "pandas decimal": (in_pandas(PRICES), PRICES),
    "polars Int128": (in_polars(WHOLE, pl.Int128), WHOLE),
    "polars boolean": (in_polars(FLAGS), FLAGS),
    "polars decimal": (in_polars(PRICES), PRICES),
    "arrow uint8": (in_arrow(WHOLE, pa.uint8()), WHOLE),
    "arrow half": (in_arrow(np.array([3, NAN, 1], np.float16)), WHOLE),
    "arrow boolean": (in_arrow(FLAGS), FLAGS),
    "arrow decimal": (in_arrow(PRICES, pa.decimal256(50, 9)), PRICES),
    "numpy text": (in_numpy(["3", "nan", "1e0"]), WHOLE),
    "list": ([[3], [None], [True]], WHOLE),
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_numbers(kind):
    data, values = NUMBERS[kind]
    found, time = read(data)
    assert_equal(found, np.array([NAN if each is None else float(each) for each in values]))
    assert time is None


DAYS = [dt.date(2024, 1, 3), None, dt.date(1, 1, 1)]
INSTANTS = [dt.datetime(2024, 1, 3, 4, 5, 6, 7000), None, dt.datetime(1969, 12, 31, 0, 0, 0, 1000)]
ZONED = [each and each.replace(tzinfo=UTC).astimezone(LIMA) for each in INSTANTS]
SPANS = [dt.timedelta(hours=1, milliseconds=1), None, dt.timedelta(0)]
CLOCK = [dt.time(1, 0, 0, 1000), None, dt.time(0)]
TIMES = {
    **{f"pandas {u}": (in_pandas(INSTANTS, f"M8[{u}]"), INSTANTS) for u in ("ms", "us", "ns")},
    **{f"numpy {u}": (in_numpy(INSTANTS, f"M8[{u}]"), INSTANTS) for u in ("ms", "ns")},
    "pandas zoned": (in_pandas(ZONED), INSTANTS),
    "pandas objects": (in_pandas(INSTANTS, object), INSTANTS),
    "pandas dates and instants": (in_pandas([DAYS[0], INSTANTS[0]]), [DAYS[0], INSTANTS[0]]),
    "pandas dates": (in_pandas(DAYS), DAYS),
    "pandas duration": (in_pandas(SPANS), SPANS),
    "pandas clock": (in_pandas(CLOCK), SPANS),
    "polars": (in_polars(INSTANTS, pl.Datetime("ns")), INSTANTS),
    "polars zoned": (in_polars(ZONED, pl.Datetime("us", "America/Lima")), INSTANTS),
    "polars dates": (in_polars(DAYS), DAYS),
    "polars duration": (in_polars(SPANS), SPANS),
    "polars clock": (in_polars(CLOCK), SPANS),
    "arrow zoned": (in_arrow(ZONED), INSTANTS),
    "arrow date64": (in_arrow(DAYS, pa.date64()), DAYS),
    "arrow time32": (in_arrow(CLOCK, pa.time32("ms")), SPANS),
    "arrow interval": (
        in_arrow(
            [(0, 1, 1_000_000 - 23 * 3600 * 10**9), None, (1, -30, 0)], pa.month_day_nano_interval()
        ),
        SPANS,
    ),
    "numpy days": (in_numpy(DAYS, "M8[D]"), DAYS),
    "numpy duration": (in_numpy(SPANS, "m8[ms]"), SPANS),
    "numpy masked": (np.ma.array(in_numpy(DAYS[:1] * 2 + DAYS[2:], "M8[D]"), mask=[0, 1, 0]), DAYS),
    "list": ([[each] for each in INSTANTS], INSTANTS),
}


def seconds(value):
    if value is None:
        return NAN
    if type(value) is dt.date:
        value = dt.datetime.combine(value, dt.time())
    span = value if isinstance(value, dt.timedelta) else value - dt.datetime(1970, 1, 1)
    return span.days * 86400 + span.seconds + span.microseconds / 1e6


@pytest.mark.parametrize("kind", TIMES)
def test_times_are_seconds(kind):
    data, values = TIMES[kind]
    found, time = read(data)
    assert_equal(found, np.array([seconds(each) for each in values]))
    assert time == ("duration" if values is SPANS else "datetime")


class Size(enum.Enum):
    S, L = 1, 2


WORDS = ["b", None, "ä"]
IDS = [uuid.UUID(int=1), None, uuid.UUID(int=2)]
CATEGORIES = {
    "pandas objects": (in_pandas(["b", NAN, "ä"], object), WORDS),
    "pandas enum": (in_pandas([Size.L, None, Size.S]), ["Size.L", None, "Size.S"]),
    "pandas uuid": (in_pandas(IDS), [each and str(each) for each in IDS]),
    "pandas period": (
        in_pandas(["2024-01", None, "2023-12"], "period[M]"),
        ["2024-01", None, "2023-12"],
    ),
    "pandas intervals": (in_pandas(pd.cut([2, NAN, 1], [0, 1, 2])), ["(1, 2]", None, "(0, 1]"]),
    "pandas pairs": (in_pandas([(1, 2), None, (1, "b")], "category"), ["(1, 2)", None, "(1, 'b')"]),
    "polars binary": (in_polars([b"b", None, "ä".encode()]), WORDS),
    "polars object": (in_polars(WORDS, pl.Object), WORDS),
    "arrow view": (in_arrow(WORDS, pa.string_view()), WORDS),
    "arrow batch": (pa.record_batch({"a": WORDS}), WORDS),
    "arrow null level": (pa.table({"a": pa.array(WORDS).dictionary_encode("encode")}), WORDS),
    "arrow null levels": (
        pa.concat_tables(
            [
                pa.table({"a": pa.array(each).dictionary_encode("encode")})
                for each in (WORDS, WORDS[1:])
            ]
        ),
        WORDS + WORDS[1:],
    ),
    "numpy unicode": (in_numpy(["b", "1"]), ["b", "1"]),
    "numpy bytes": (in_numpy([b"b", b"a"]), ["b", "a"]),
    "numpy variable": (in_numpy(WORDS, np.dtypes.StringDType(na_object=None)), WORDS),
    "numpy masked": (np.ma.array(in_numpy(["b", "c", "ä"]), mask=[0, 1, 0]), WORDS),
    "list": ([[each] for each in WORDS], WORDS),
}


@pytest.mark.parametrize("kind", CATEGORIES)
def test_categories(kind):
    data, values = CATEGORIES[kind]
    assert read(data) == values


def mixed_table(n_rows=300):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "shop": rng.choice(["a", "b", "c"], n_rows),
            "open": rng.random(n_rows) < 0.5,
            "when": pd.Timestamp("2024-01-03")
            + pd.to_timedelta(rng.integers(9, size=n_rows), "ms"),
            "price": rng.normal(size=n_rows),
        }
    )
    return data, (data["when"].dt.microsecond // 1000 % 2 + (data["shop"] == "b")).to_numpy()


def test_every_container_gives_one_model():
    data, y = mixed_table()
    booster = fit(data, y, {"eta": 1, "lambda": 0, "max_depth": 12})
    assert_equal(booster.predict(data).round(), y)  # so milliseconds are told apart
    expected, arrow = fit(data, y), pa.table(data)
    for each in (
        arrow,
        arrow.to_reader(),
        pl.from_pandas(data),
        data.to_dict("list"),
        data.to_records(False),
    ):
        assert_same_model(fit(each, y), expected)
    for each in (data.to_numpy(), data.to_numpy().tolist()):
        assert_same_model(fit(each, y, feature_names=list(data)), expected)
        assert_equal(expected.predict(each), expected.predict(data))
    assert gb.Booster(model_file=expected.save_raw()).model.times == {2: "datetime"}


def test_the_columns_of_a_dict_keep_their_types():
    data, y = mixed_table()
    data["size"] = pd.Categorical(y * 7)
    data["when"] = data["when"].dt.tz_localize("America/Lima")
    for columns in (data.to_dict("series"), {name: pa.table(data)[name] for name in data}):
        assert_same_model(fit(columns, y), fit(data, y))


def test_the_missing_marker_applies_to_numbers_and_numeric_categories_only():
    data = pd.DataFrame({"c": pd.Categorical([0, 1, 2] * 9), "t": pd.to_timedelta([1, 0, 2] * 9)})
    model = fit(data, np.arange(27) % 3, missing=0).model
    assert model.forest.encodings[0].categories == [1, 2]
    assert not Table(data[1:2], missing=0).is_empty(1)


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        (
            [1.5] * 200 + ["?"],
            ValueError,
            r"'a' of X mixes numbers, such as 1.5, .*'\?' in row 200",
        ),
        (["x"] * 200 + [7], ValueError, "'a' of X mixes numbers, such as 7"),
        ([[1], [2]], TypeError, r"'a' of X must hold numbers, but row 0 has \[1\]"),
        ([1j], ValueError, "'a' of X must hold real numbers"),
    ],
)
def test_a_column_without_one_meaning_is_named(values, error, message):
    with pytest.raises(error, match=message):
        gb.DMatrix(in_pandas(values))


def test_a_type_settles_what_is_ambiguous():
    y = np.arange(40) % 2
    for data, levels in (
        (in_pandas([1, "?"] * 20), [1, "?"]),
        (in_numpy(["01", "1"] * 20), ["01", "1"]),
    ):
        booster = fit(data, y, {"eta": 1}, feature_types=["c"])
        assert booster.model.forest.encodings[0].categories == levels
        assert_equal(booster.predict(data).round(), y)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ("table.csv", TypeError, "not a file's name"),
        (in_polars([1]).lazy(), TypeError, "lazy frame"),
        (in_polars([[1]]), TypeError, "'a' of X must hold numbers"),
        (pl.Series([1, 2]), ValueError, "2-D"),
        ({"a": [1], "b": [1, 2]}, ValueError, "equally long"),
        (pa.table([[1], [2]], ["a", "a"]), ValueError, "(?s)must differ.*'a'"),
        (pd.DataFrame([[1, "x"]], columns=[1, "1"]), ValueError, "'1' is repeated"),
    ],
)
def test_what_is_not_a_table(data, error, message):
    with pytest.raises(error, match=message):
        gb.DMatrix(data)


def test_labels_and_weights_may_be_any_column():
    data, y = mixed_table()
    expected = fit(data, y, weight=y + 1)
    for convert in (pl.Series, pa.array, lambda v: pd.Series(v, dtype="Int8"), pd.Categorical):
        assert_same_model(fit(data, convert(y), weight=convert(y + 1)), expected)
    for labels in (
        pd.Series([1, None], dtype="boolean"),
        pl.Series([1, None]),
        pa.array([1, None]),
    ):
        with pytest.raises(ValueError, match=r"y\[1\] is nan \(1 in all\)"):
            gb.DMatrix(data[:2], labels)


def test_a_snapshot_outlasts_the_memory_behind_a_column():
    values = np.arange(9)
    matrix = gb.DMatrix(pa.table({"a": pa.array(values, mask=values == 3), "b": ["x"] * 9}))
    values[:] = 0
    assert matrix.table.columns(slice(1), slice(None))[0, -1] == 8


def test_a_frame_is_never_converted_whole(monkeypatch):
    monkeypatch.setattr("gpuboost.data.bins.CHUNK_CELLS", 2**16)
    n_rows, n_columns = 2**21, 16
    column = pa.array(np.arange(n_rows) % 100, pa.int8(), mask=np.arange(n_rows) % 7 == 0)
    data, in_arrow = (
        pa.table({str(i): column for i in range(n_columns)}),
        pa.total_allocated_bytes(),
    )
    tracemalloc.start()
    matrix = gb.QuantileDMatrix(data, device="cpu")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak + pa.total_allocated_bytes() - in_arrow < 2 * matrix.num_row() * n_columns

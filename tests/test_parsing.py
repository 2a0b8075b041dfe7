"""How the command line types a file's cells, against pandas, polars and Arrow."""

import datetime as dt
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpuboost as gb
from gpuboost import formats
from gpuboost.cli import reading
from gpuboost.cli.reading import Kind, Options, Source, times
from tests.data_files import lines, read, stream, write


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def column(cells, **options):
    return read(lines(cells), **options)["x"].to_pylist()


def fit(frame, labels):
    return gb.train({"max_depth": 5}, gb.DMatrix(frame, labels), 8)


def model_of(booster):
    return formats.loads(bytes(booster.save_raw()), "model")


NOON = dt.datetime(2024, 1, 13, 12, 30)
DAYS = [dt.datetime(2024, 2, 1), dt.datetime(2024, 1, 13)]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1", "+2.5", "1e3", "-inf", "None", "-"], {}, [1, 2.5, 1000, -np.inf, None, None]),
        (["9007199254740993", "1"], {}, [9007199254740993, 1]),
        (["1,5", "2", "1.234,5"], {}, [1.5, 2, 1234.5]),
        (["1,234,567", "12,34,567.5", "1'000"], {}, [1234567, 1234567.5, 1000]),
        (["1 234,5", "1\u202f000"], {}, [1234.5, 1000]),
        (["1,234", "5"], {"decimal": "."}, [1234, 5]),
        (["1,234", "5"], {"decimal": ","}, [1.234, 5]),
        (["1.234", "5"], {"decimal": ","}, [1234, 5]),
        (["1.234", "5"], {}, [1.234, 5]),
        (["$1,200.50", "-$3", "($4)", "\u22125", "6-"], {}, [1200.5, -3, -4, -5, -6]),
        (["12.3%", "7 %"], {}, [0.123, 0.07]),
        (["True", "false", ""], {}, [True, False, None]),
        (["t", "f"], {}, ["t", "f"]),
        (["020", "120", "NA"], {}, ["020", "120", None]),
        (["020", "120"], {"numeric": ["x"]}, [20, 120]),
        (["1", "2", "3+", "?"], {"categorical": ["x"]}, ["1", "2", "3+", None]),
        (["None", "Brick", "NA"], {}, ["None", "Brick", None]),
        (["NA", "DE", ""], {}, [None, "DE", None]),
        (["NA", "DE"], {"not_missing": ["NA"]}, ["NA", "DE"]),
        (["-9,9", "0,5"], {"missing": ["-9,9"]}, [None, 0.5]),
        (["Feb-2024"], {"date_format": "%b-%Y"}, DAYS[:1]),
        (["?", "Brick"], {"not_missing": ["?"]}, ["?", "Brick"]),
        (["WD ", "New"], {}, ["WD ", "New"]),
        (["WD ", "WD", " New"], {}, ["WD", "WD", "New"]),
        (["a", "b", "7"], {}, ["a", "b", "7"]),
        (["1.2.3", "1.2.10"], {}, ["1.2.3", "1.2.10"]),
        (["", "NA"], {}, [None, None]),
        (["2024-02-01", "2024/1/13"], {}, DAYS),
        (["01/02/2024", "13/01/2024"], {}, DAYS),
        (["2/1/24", "1/13/24"], {}, DAYS),
        (["1 Feb 2024", "January 13, 2024"], {}, DAYS),
        (["01.02.2024"], {}, DAYS[:1]),
        (["01/02/2024", "2024-01-13"], {"date_format": "%d/%m/%Y"}, DAYS),
        (["2024-01-02", "2024-13-01"], {"date_format": "%Y-%d-%m"}, DAYS),
        (["2024/1/13 12:30 PM", "2024.01.13 12:30"], {}, [NOON, NOON]),
        (["20240201", "20240113"], {"date_format": "%Y%m%d"}, DAYS),
        (["2024-01-13T12:30:00Z", "2024-01-13 18:00:00+05:30"], {}, [NOON, NOON]),
        (["2024-01-13 12:30", "2024-01-13T13:30:00+0100"], {}, [NOON, NOON]),
        (["1/13/2024 12:30 PM", "1/13/2024 12:30:00"], {}, [NOON, NOON]),
        (["9:30", "-1 days +23:00:00.5"], {}, [dt.timedelta(0, 34200), dt.timedelta(0, -3599.5)]),
    ],
)
def test_values(cells, options, expected):
    found = column(cells, **options)
    assert found == expected
    assert list(map(type, found)).count(bool) == list(map(type, expected)).count(bool)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2.5", "oops"], "'x' has 'oops' in row 3 of t.csv.*--missing=oops.*--categorical x"),
        (["0"] * 40 + ["a", "b"], "'a' in row 41"),
        (["1.5", "2.5", "3,5"], "'3,5' in row 3"),
        (["1", "2", "3%"], "'3%' in row 3"),
        (["$1", "$2", "\u20ac3"], "in row 3"),
        (["true", "false", "maybe"], "'maybe' in row 3"),
        (["1,234", "5"], "'1,234' in row 1.*1234 with --decimal . and 1.234 with --decimal ,"),
        (["01/02/2024", "03/04/2024"], "'01/02/2024'.*%d/%m/%Y or %m/%d/%Y.*--date-format"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "'01/15/2024' in row 3"),
        (["2024-01-13", "2024-01-14", "soon"], "'soon' in row 3"),
    ],
)
def test_doubtful_values_are_named(cells, message):
    with pytest.raises(ValueError, match=message):
        column(cells)


def test_the_decimal_mark_is_the_files():
    assert read(write("a;b\n1.234;0,5\n"))["a"].to_pylist() == [1234]
    assert read(write("a;b\n1.234;0.5\n"))["a"].to_pylist() == [1.234]
    assert read(write('a,b\n"1,234",0.5\n'))["a"].to_pylist() == [1234]
    for content in ("a;b\n1.234;5\n", 'a,b\n"1,2",0.5\n'):
        with pytest.raises(ValueError, match="--decimal"):
            read(write(content))


@pytest.mark.parametrize(("last", "value"), [("2.5", 2.5), ("NA", None), ("1,234.5", 1234.5)])
def test_the_last_row_counts(last, value):
    expected = [*range(300_000), value]
    path = lines([*expected[:-1], last])
    assert read(path)["x"].to_pylist() == expected
    batches = list(Source(path, Options()).batches({"x": Kind.NUMBER}))
    assert len(batches) > 1
    assert [each for batch in batches for each in batch["x"].to_pylist()] == expected


def test_quoted_decimal_commas_and_late_markers():
    path = write("a,b\n" + '"0,5",1\n' * 300 + "NA,2\n")
    assert read(path)["a"].to_pylist() == [0.5] * 300 + [None]
    [table] = Source(path, Options()).batches([("a", Kind.NUMBER), ("a", Kind.RAW)])
    assert [each[0].as_py() for each in table.columns] == [0.5, "0,5"]


def test_a_stray_word_in_the_last_row_is_named():
    path = lines([*range(300_000), "oops"])
    with pytest.raises(ValueError, match="'oops' in row 300,001"):
        read(path)
    with pytest.raises(ValueError, match=r"'oops' in row 300,001.*as in training"):
        stream(path, {"x": Kind.NUMBER})


def test_a_second_file_is_read_like_the_first():
    kinds = reading.kinds_of_table(read(lines(["WD ", "NA", "01", "New"]), not_missing=["NA"]))
    assert stream(lines(["01", "NA", "?", "WD"]), kinds)["x"].to_pylist() == [
        "01",
        "NA",
        None,
        "WD ",
    ]


def test_markers_apply_to_parquet():
    pq.write_table(pa.table({"a": [-9, 1], "b": ["?", "none"]}), "t.parquet")
    found = read("t.parquet", missing=["-9", "none"])
    assert found.to_pydict() == {"a": [None, 1], "b": ["?", None]}


def mixed_frame(n_rows=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "real": rng.normal(size=n_rows) * 10.0 ** rng.integers(-20, 20, n_rows),
            "count": pd.array(rng.integers(-5, 50, n_rows), "Int64"),
            "flag": pd.array(rng.random(n_rows) < 0.5, "boolean"),
            "word": rng.choice(["None", "yes", "no", 'a, "b"\nc', "01"], n_rows),
            "code": rng.choice(["007", "020", "120"], n_rows),
            "when": pd.to_datetime(rng.integers(2 * 10**15, size=n_rows), unit="us", utc=True),
            "day": pd.to_datetime(rng.integers(20_000, size=n_rows), unit="D"),
            "wait": pd.to_timedelta(rng.integers(-(10**12), 10**12, n_rows), unit="us"),
        }
    )
    labels = sum(frame[name].rank(pct=True) for name in frame).to_numpy(float)
    return frame.mask(rng.random(frame.shape) < 0.1), labels


WRITERS = {
    "pandas.csv": lambda frame, path: frame.to_csv(path),
    "pandas.de.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", na_rep="NA"),
    "pandas.parquet": lambda frame, path: frame.to_parquet(path),
    "polars.parquet": lambda frame, path: pl.from_pandas(frame).write_parquet(path),
}


@pytest.mark.parametrize("path", WRITERS)
def test_a_file_gives_its_frames_model(path):
    frame, labels = mixed_frame()
    WRITERS[path](frame, path)
    assert fit(read(path), labels).save_raw() == fit(frame, labels).save_raw()


@pytest.mark.parametrize("path", WRITERS)
def test_a_file_gives_its_frames_predictions(path):
    frame, labels = mixed_frame()
    frame["count"] = (frame["count"] % 7).astype("category")
    frame["code"] = " " + frame["code"]
    frame["constant"], frame["empty"] = "one", None
    frame["sure"] = frame["flag"].astype("category")
    booster = fit(frame, labels)
    kinds = reading.kinds_of_model(model_of(booster))
    gaps = [frame[frame[name].isna()].head(1) for name in frame]
    for rows in (frame, frame[frame["word"] == "01"], frame[:0], *gaps):
        WRITERS[path](rows[rows.columns[::-1]], path)
        np.testing.assert_array_equal(booster.predict(stream(path, kinds)), booster.predict(rows))


def test_other_types_match_the_models():
    known = frozenset({"007", "12", "True", "NA"})
    types = {"a": [7, 12], "b": [12.0, 0.5], "c": [True, None], "d": ["1.5", "?"], "e": [[1], []]}
    pq.write_table(pa.table(types), "t.parquet")
    found = stream("t.parquet", {"a": known, "b": known, "c": known, "d": Kind.NUMBER})
    assert found.to_pydict() == {
        "a": ["007", "12"],
        "b": ["12", "0.5"],
        "c": ["True", None],
        "d": [1.5, None],
    }
    found = stream(lines(["7", " 007", "12.0", "NA", "?"]), {"x": known})
    assert found["x"].to_pylist() == ["7", "007", "12", "NA", None]
    with pytest.raises(ValueError, match="'e' holds list"):
        stream("t.parquet", {"e": Kind.NUMBER})
    with pytest.raises(ValueError, match=r"'a' has '7' in row 1.*should be a date"):
        stream("t.parquet", {"a": Kind.DATETIME})


def test_ids_are_as_written_and_unused_columns_unread():
    path = write("id,x,junk\n007,1,1\n1.50,2,01/02/2024\nNA,3,oops\n,,\n")
    [table] = Source(path, Options()).batches([("id", Kind.RAW), ("x", Kind.RAW), ("x", None)])
    assert [each.to_pylist() for each in table.columns] == [
        ["007", "1.50", "NA", None],
        ["1", "2", "3", None],
        [1, 2, 3, None],
    ]


def test_a_model_without_names_is_refused():
    model = replace(model_of(fit(np.eye(2), [0, 1])), feature_names=None)
    with pytest.raises(ValueError, match="no feature names"):
        reading.kinds_of_model(model)


@pytest.mark.parametrize("zone", ["", "Z", "-03:30"])
def test_plain_timestamps_are_read_as_among_other_dates(zone):
    texts = ["1969-12-31T23:59:59.5", "2024-02-29 00:00:00", "9000-01-01 12:30:01.123456"]
    texts = [None, *(each + zone for each in texts)]
    alone, among = (times.dates(pa.array(each), None) for each in (texts, [*texts, "1 May 2020"]))
    for order, instants in alone.items():
        assert instants.null_count == 1
        assert instants.equals(among[order][:-1])

"""The command line's reading of files, against pandas, polars and Arrow."""

import contextlib
import datetime as dt
import gzip
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import typer
from typer.testing import CliRunner

import gpuboost as gb
from gpuboost import formats
from gpuboost.cli import reading
from gpuboost.cli.reading import Kind, Options, Source

CLEAN = "size,price,town,sold\n3,1234.5,Graz,yes\n,0.25,,no\n12,-7.0,Bad Ischl,no\n"
TABLE = {
    "size": [3, None, 12],
    "price": [1234.5, 0.25, -7.0],
    "town": ["Graz", None, "Bad Ischl"],
    "sold": ["yes", "no", "no"],
}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(content, path="t.csv"):
    with open(path, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return path


def read(path, expected=(), **options):
    source = Source(path, Options(**options), expected)
    return source.read(dict.fromkeys(source.names))


def stream(path, columns, **options):
    return pa.concat_tables(Source(path, Options(**options), list(columns)).batches(columns))


def lines(cells):
    return write("id\tx\n" + "".join(f"{row}\t{cell}\n" for row, cell in enumerate(cells)))


def column(cells, **options):
    return read(lines(cells), **options)["x"].to_pylist()


def fit(frame, labels):
    return gb.train({"max_depth": 5}, gb.DMatrix(frame, labels), 8)


def model_of(booster):
    return formats.loads(bytes(booster.save_raw()), "model")


LAYOUTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "comma and space": CLEAN.replace(",", ", "),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n"),
    "padding": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "title": "Sales\n\n" + CLEAN,
    "title with a comma": "Sales, 2024\n" + CLEAN,
    "title from a spreadsheet": "Sales,,,\nBy:,Ana,today,\n,,,\n" + CLEAN,
    "lines of spaces": CLEAN.replace("\n", "\n \t\n", 2) + " ",
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "a title with another line end": "Sales\n" + CLEAN.replace("\n", "\r\n"),
    "title, bom, crlf and blank lines": "\ufeffSales\r\n\r\n" + CLEAN.replace("\n", "\r\n\r\n"),
    "empty rows": CLEAN + ",,,\n,,,\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "row labels": ",size,price,town,sold\n" + "".join(f"7,{r}\n" for r in CLEAN.split("\n")[1:-1]),
    "quotes": "".join('"' + row.replace(",", '","') + '"\n' for row in CLEAN.splitlines()),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    **{m: CLEAN.replace(",0.25,", f"{m},0.25,{m}") for m in ("NA", "?", "#N/A", "null", "NaN")},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_the_clean_table(layout):
    assert read(write(LAYOUTS[layout]), ["sold"]).to_pydict() == TABLE


@pytest.mark.parametrize(
    ("content", "path", "options"),
    [
        (gzip.compress(CLEAN.encode(), mtime=0), "T.CSV.GZ", {}),
        (pa.compress(CLEAN.encode(), "zstd", asbytes=True), "t.csv.zst", {}),
        (gzip.compress(CLEAN.encode("utf-16"), mtime=0), "t.gz", {"encoding": "utf-16"}),
        (CLEAN, "it's [1] *?.csv", {}),
        (CLEAN, "a\\b{1,2}.csv", {}),
        (CLEAN.replace(",", "::"), "t.txt", {"separator": "::"}),
        (CLEAN.replace(",", "'"), "t.txt", {"separator": "'"}),
        (CLEAN.replace(",", "\t"), "t.txt", {"separator": "tab"}),
        ("1,2,3,4\n" + CLEAN, "t.csv", {"skip": 1}),
        (CLEAN, "t.csv", {"names": "size,price,town,sold"}),
        (CLEAN.replace("town", ""), "t.csv", {"names": "size,price,town,sold", "header": True}),
        ("\ufeff" + CLEAN.partition("\n")[2], "t.csv", {"names": "size, price, town, sold"}),
        (CLEAN.replace(",0.25,", "-9,0.25,it's"), "t.csv", {"missing": ["-9", "it's"]}),
    ],
    ids=range(13),
)
def test_files_and_options_give_the_clean_table(content, path, options, tmp_path):
    write("decoy\n1\n", "it's 1 ab.csv")
    assert read(write(content, path), ["sold"], **options).to_pydict() == TABLE
    assert len(list(tmp_path.iterdir())) == 2


def test_encoding_is_asked_for():
    path = write("a,b\n1,caf\u00e9\n".encode("latin-1"))
    assert read(path, encoding="latin-1")["b"].to_pylist() == ["caf\u00e9"]
    with pytest.raises(ValueError, match="--encoding"):
        read(path)


def test_expected_names_settle_the_header():
    assert read(write("0,1,y\n0.5,1.5,a\n"), ["y"]).column_names == ["0", "1", "y"]
    assert read(write("0,1\n0.5,1.5\n"), ["0", "1"]).num_rows == 1
    assert read(write("?,a\n1,b\n2,c\n"), ["column1"]).to_pydict() == {
        "column0": [None, 1, 2],
        "column1": ["a", "b", "c"],
    }
    assert read(write("5,,\n0,1,7\n3,4,5\n"), ["0"])["column0"].to_pylist() == [5, 0, 3]


@pytest.mark.parametrize("title", ["Sales\n", "Sales, all\n\n", "Sales;;\n;;\n"])
def test_years_may_name_the_columns_below_a_title(title):
    found = read(write(title + "2023;2024;y\n1.5;2;a\n3.5;4;b\n"), ["y"])
    assert found.to_pydict() == {"2023": [1.5, 3.5], "2024": [2, 4], "y": ["a", "b"]}


def test_names_stay_as_written():
    names = ["a", "A", 'x"); --', "c0", "two\nlines"]
    frame = pd.DataFrame([range(5), range(1, 6)], columns=names)
    frame.to_csv("t.csv", index=False)
    frame.set_axis([4, 9]).rename_axis(None).to_parquet("t.parquet", index=True)
    assert read("t.csv").to_pydict() == read("t.parquet").to_pydict() == frame.to_dict("list")


def test_a_repeated_name_matters_only_if_used():
    assert stream(write("a,b,a\n1,2,3\n"), {"b": Kind.NUMBER})["b"].to_pylist() == [2]
    with pytest.raises(ValueError, match="2 columns named 'a'"):
        read("t.csv")


def test_hashes_and_apostrophes_hide_no_rows():
    table = read(write("a,b\n1,'x\n#2,y'\n3,z\n"), categorical=["a,b"])
    assert table.to_pydict() == {"a": ["1", "#2", "3"], "b": ["'x", "y'", "z"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "1,2,a,no,5\n", "line 5 doesn't have the table's 4 col.*'1,2,a,no,5'"),
        (CLEAN + "1,2,a,no,5\n" * 9, "line 5 doesn't have"),
        (CLEAN + "1,2\n" + "1,2,a,no\n", "line 5 doesn't have"),
        (CLEAN + "1,2,a,no\n" * 30_000 + "1,2", "line 30005 doesn't have"),
        (CLEAN + "1,2,a,no\n" * 30_000 + "1,2,a,no,5", "line 30005 doesn't have"),
        (CLEAN + '1,2,"a,no\n1,2,b,no\n', "quote"),
        (CLEAN + "1,2,a,no\n" * 3000 + '1,2,"a,no\n1,2,b,no\n', "line 3005 has a quote"),
        (CLEAN + "  \n1,2,a\n", "line '1,2,a' doesn't have"),
        (CLEAN + "1,2,a,no,5\r\n" + "1,2,a,no\n" * 9, "line '1,2,a,no,5' doesn't have"),
        (CLEAN + "1,2,a,no,,5\r\n" + "1,2,a,no\n" * 9, "line '1,2,a,no,' doesn't have"),
        (CLEAN + "1,2,a,no\r\n" * 300 + '1,2,a,"no\n1,2,b,no\n', "quote"),
        (CLEAN.replace("yes", "sold").replace(",sold", ",y", 1), "no column 'sold'"),
        (CLEAN + CLEAN, "'size' in row 4 of t.csv, so a header is among the rows"),
        ("1,5;2,5\n2,5;3,5\n", "--separator"),
        (CLEAN.replace("sold", "Sold"), "no column 'sold'. Did you mean 'Sold'"),
        ("", "t.csv is empty"),
        (b"PK\x03\x04\x14\x00\xff\xfe\x00\x80", "Can't read t.csv"),
    ],
    ids=range(17),
)
def test_damage_is_named(content, message):
    with pytest.raises(ValueError, match=message) as caught:
        source = Source(write(content), Options(), ["sold"])
        source.read(dict.fromkeys([*source.names, "sold"]))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("untidy", [" \n", "\r\n"])
def test_a_stream_keeps_each_row_once_past_an_untidy_line(untidy):
    lines = [f"{i},{'x' * 40}\n" for i in range(600_000)]
    source = Source(write("".join(["a,b\n", *lines[:-9], untidy, *lines[-9:]])), Options())
    found = pa.concat_tables(source.batches({"a": Kind.NUMBER}))
    assert found["a"].to_pylist() == list(range(600_000))


@pytest.mark.parametrize("path", ["t.csv.gz", "t.csv.zst", "t.parquet"])
def test_a_cut_off_file_is_refused(path):
    table = pa.table({"x": np.random.default_rng(0).integers(10**6, size=100_000)})
    if path.endswith("parquet"):
        pq.write_table(table, path)
    else:
        with pa.output_stream(path) as file:
            file.write(table.to_pandas().to_csv(index=False).encode())
    with open(path, "r+b") as file:
        file.truncate(file.seek(0, 2) // 2)
    with pytest.raises(ValueError, match=f"Can't read {path}"):
        read(path)


def test_only_files_are_read():
    for path, message in {"no*.csv": "No file matches", ".": "is a folder"}.items():
        with pytest.raises(OSError, match=message):
            read(path)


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


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize("title", ["", "Sales, 2024\n\n"])
def test_decimal_commas_are_not_taken_for_separators(separator, title):
    frame = pd.DataFrame(np.random.default_rng(0).random((60, 4)), columns=list("abcd"))
    path = write(title + frame.to_csv(sep=separator, decimal=",", index=False))
    assert read(path, ["a"]).to_pydict() == frame.to_dict("list")


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("1,5;2,5\n2,5;3,5\n", {"separator": ";", "header": False}, [1.5, 2.5]),
        ("1,5;a;b\n2,5;c;d\n", {"header": False}, [1.5, 2.5]),
        ("-,1\n2,3\n", {"header": False}, [None, 2]),
        ("0,1,2\n0.5,1.5,2.5\n", {"header": True}, [0.5]),
        ("Sales\n1,2\n3,4\n", {"skip": 1}, [1, 3]),
        ("1,2\n3,4\n5,6,7\n", None, None),
    ],
)
def test_without_names_to_go_by_no_row_is_lost(content, options, expected):
    with contextlib.suppress(ValueError):
        assert read(write(content))[0].to_pylist() == expected
    if options is not None:
        assert read("t.csv", **options)[0].to_pylist() == expected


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


@pytest.mark.parametrize("row", [0, 100, 3000, 5000])
@pytest.mark.parametrize("ends", [("\n", "\r\n"), ("\r\n", "\n")])
def test_mixed_line_ends_give_the_same_rows(row, ends):
    path = write(f"a,b{ends[0]}" + "".join(f"{i},x{ends[i >= row]}" for i in range(6000)))
    assert read(path).to_pydict() == {"a": list(range(6000)), "b": ["x"] * 6000}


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


def test_a_glob_is_one_table():
    write("a,b,c\n1,7,\n", "1.csv")
    write("Title\nc;b;a\n;x;2.5\nu;y;3\n", "2.csv")
    write("b,a,c\n", "3.csv")
    expected = {"a": [1, 2.5, 3], "b": ["7", "x", "y"], "c": [None, None, "u"]}
    assert read("*.csv").to_pydict() == expected
    write("a,b,c\n4,z,\nfour,z,\n", "4.csv")
    with pytest.raises(ValueError, match=r"'four' in row 2 of 4\.csv"):
        read("*.csv")
    write("a,b\n1,2\n", "4.csv")
    with pytest.raises(ValueError, match=r"4\.csv has no column 'c'"):
        read("*.csv")


def test_files_that_spell_numbers_differently_join():
    write("a;b\n1,234;0,5\n", "1.csv")
    write("a;b\n1.000,5;2\n", "2.csv")
    assert read("*.csv")["a"].to_pylist() == [1.234, 1000.5]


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


def test_parquet_files_of_different_types_join():
    pq.write_table(pa.table({"a": [1], "b": [None]}), "1.parquet")
    pq.write_table(pa.table({"b": ["NA"], "a": [2.5]}), "2.parquet")
    assert read("*.parquet").to_pydict() == {"a": [1, 2.5], "b": [None, "NA"]}


def test_partitions_are_columns_only_under_a_wildcard():
    table = pa.table({"x": [1, 2], "year": [2023, 2024], "town": ["a/b", None]})
    pq.write_to_dataset(table, "run=1", ["year", "town"], basename_template="{i}.parquet")
    assert read("run=1/**/*.parquet").to_pydict() == table.to_pydict()
    assert read("run=1/year=2023/town=a%2Fb/0.parquet").column_names == ["x"]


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


def test_options_reach_the_command():
    app, seen = typer.Typer(), []

    @app.command()
    @reading.with_options
    def command(path: str, *, how: Options) -> None:
        seen.append((path, how))

    CliRunner().invoke(app, ["t.csv", "--no-header", "--missing", "a", "--missing=-", "--skip=2"])
    assert seen == [("t.csv", Options(header=False, missing=["a", "-"], skip=2))]


@pytest.mark.parametrize(
    "options",
    [{"decimal": ";"}, {"skip": -1}, {"separator": ""}, {"encoding": "x"}, {"date_format": "%Q"}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=f"--{min(options).replace('_', '-')} must"):
        read(write(CLEAN), **options)


def test_the_options_load_no_duckdb():
    code = "import sys, gpuboost.cli.reading; print({'duckdb', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

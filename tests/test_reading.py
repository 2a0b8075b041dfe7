"""How the command line finds a table in files: their layouts, damage, globs and options."""

import contextlib
import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import typer
from typer.testing import CliRunner

from gpuboost.cli import reading
from gpuboost.cli.reading import Kind, Options, Source
from tests.data_files import read, stream, write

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


@pytest.mark.parametrize("row", [0, 100, 3000, 5000])
@pytest.mark.parametrize("ends", [("\n", "\r\n"), ("\r\n", "\n")])
def test_mixed_line_ends_give_the_same_rows(row, ends):
    path = write(f"a,b{ends[0]}" + "".join(f"{i},x{ends[i >= row]}" for i in range(6000)))
    assert read(path).to_pydict() == {"a": list(range(6000)), "b": ["x"] * 6000}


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


def test_parquet_files_of_different_types_join():
    pq.write_table(pa.table({"a": [1], "b": [None]}), "1.parquet")
    pq.write_table(pa.table({"b": ["NA"], "a": [2.5]}), "2.parquet")
    assert read("*.parquet").to_pydict() == {"a": [1, 2.5], "b": [None, "NA"]}


def test_partitions_are_columns_only_under_a_wildcard():
    table = pa.table({"x": [1, 2], "year": [2023, 2024], "town": ["a/b", None]})
    pq.write_to_dataset(table, "run=1", ["year", "town"], basename_template="{i}.parquet")
    assert read("run=1/**/*.parquet").to_pydict() == table.to_pydict()
    assert read("run=1/year=2023/town=a%2Fb/0.parquet").column_names == ["x"]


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

"""A matrix from Parquet files or an Arrow stream, whether it is held or read in batches."""

import os
import resource
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gpuboost as gb
from gpuboost.data import arrow
from tests.batches import orders
from tests.models import assert_same_model, fit
from tests.reference.compare import assert_equal

X, Y = orders()
WEIGHT = 1 + np.arange(len(Y)) // 30 % 3
TABLE = pa.table(X.assign(y=Y, w=WEIGHT))


@pytest.fixture(autouse=True, params=["held", "streamed"])
def is_held(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.param == "streamed":
        monkeypatch.setattr(arrow, "HELD_CELLS", 1000)
        monkeypatch.setattr(arrow, "rows_each", lambda _: 128)
    pq.write_table(TABLE, "all.parquet", row_group_size=300)
    return request.param == "held"


def write_parts():
    """Each with its own types and order of columns, beside what Spark leaves."""
    os.mkdir("parts")
    parts = [TABLE[:200], TABLE[:0], TABLE[200:500], TABLE[500:].select([5, 4, 3, 2, 1, 0])]
    parts[0] = parts[0].set_column(0, "city", pa.nulls(200))
    parts[2] = parts[2].set_column(3, "price", parts[2]["price"].cast("int8"))
    for number, part in enumerate(parts):
        pq.write_table(part, f"parts/{number}.parquet")
    Path("parts/_SUCCESS").touch()


SOURCES = {
    "file": lambda: Path("all.parquet"),
    "folder": lambda: "parts",
    "glob": lambda: "parts/*.parquet",
    "list": lambda: [f"parts/{number}.parquet" for number in range(4)],
    "reader": lambda: TABLE.to_reader(50),
    "query": lambda: duckdb.sql("SELECT * FROM 'all.parquet'"),
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_model_is_that_of_the_frame(source):
    write_parts()
    data = gb.QuantileDMatrix(SOURCES[source](), label="y", weight="w")
    assert_same_model(booster := gb.train({}, data, 5), fit(X, Y, weight=WEIGHT))
    assert_equal(booster.predict(data), booster.predict(X))
    assert_equal(booster.predict(SOURCES[source]()), booster.predict(X))


def test_folders_add_columns_as_in_pandas():
    pq.write_to_dataset(TABLE, "hive", ["w", "city"], basename_template="{i}.parquet")
    frame = pq.read_table("hive")
    expected = fit(frame.drop_columns("y"), frame["y"])
    assert_same_model(fit("hive", "y"), expected)
    chosen = fit("hive", "y", weight="w", feature_names=["city"])
    assert_same_model(chosen, fit(frame.select(["city"]), frame["y"], weight=frame["w"]))


def test_chosen_columns_several_labels_and_queries():
    frame = X.assign(
        y=Y.round(), z=-Y, query=[f"q{i // 100}" for i in range(900)], tags=[[1]] * 900
    )
    frame.set_axis(np.arange(900)[::-1].tolist()).to_parquet("wide.data")
    names, ranking = ["price", "city"], {"objective": "rank:pairwise"}
    both = fit("wide.data", ["y", "z"], feature_names=names)
    assert_same_model(both, fit(X[names], frame[["y", "z"]]))
    assert_equal(both.predict("wide.data"), both.predict(X))
    assert_same_model(
        fit("wide.data", "y", ranking, qid="query", feature_names=names),
        fit(X[names], frame["y"], ranking, qid=frame["query"]),
    )


def test_a_reader_with_labels_beside_it_serves_every_method():
    for params in ({"tree_method": "exact"}, {"max_bin": 16}):
        reader = pa.table(X).to_reader(100)
        assert_same_model(fit(reader, Y, params, weight=WEIGHT), fit(X, Y, params, weight=WEIGHT))


def test_a_matrix_outlasts_the_memory_behind_a_reader():
    values = Y.copy()
    data = gb.DMatrix(pa.table({"a": values, "b": values}).to_reader(), Y)
    values[:] = 0
    assert_same_model(gb.train({}, data, 5), fit(pd.DataFrame({"a": Y, "b": Y}), Y))


def test_a_file_that_changes(is_held):
    data = gb.DMatrix("all.parquet", label="y", weight="w")
    pq.write_table(TABLE.take(np.arange(900)[::-1]), "all.parquet")
    if is_held:
        return assert_same_model(gb.train({}, data, 5), fit(X, Y, weight=WEIGHT))
    with pytest.raises(ValueError, match="not the same as when the matrix was made"):
        gb.train({}, data, 5)


@pytest.mark.parametrize("is_held", ["streamed"], indirect=True)
def test_no_room_for_a_stream():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError, match="Set TMPDIR"):
            gb.DMatrix(TABLE.to_reader(), label="y")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_no_rows():
    pq.write_table(TABLE[:0], "none.parquet")
    for source in ("none.parquet", TABLE[:0].to_reader()):
        data = gb.DMatrix(source, label="y", weight="w")
        assert (data.num_row(), data.feature_names) == (0, list(X))


@pytest.mark.parametrize(
    ("path", "arguments", "error", "message"),
    [
        ("absent.parquet", {}, FileNotFoundError, "No file matches absent.parquet"),
        ("cut.parquet", {}, ValueError, "Can't read .*cut.parquet as Parquet"),
        ("all.parquet", {"label": "prize"}, ValueError, "Did you mean 'price'"),
        ("all.parquet", {"feature_names": ["shops"]}, ValueError, "Did you mean 'shop'"),
        ("all.parquet", {"label": "shop"}, ValueError, "label must hold numbers"),
        ("all.parquet", {"label": "price"}, ValueError, r"y\[0\] is nan \(200 in all"),
        ("all.parquet", {"group": "w"}, ValueError, "as qid"),
        ("all.parquet", {"label": "y", "feature_names": ["y"]}, ValueError, "'y' is both"),
    ],
)
def test_bad_files_and_names(path, arguments, error, message):
    Path("cut.parquet").write_bytes(Path("all.parquet").read_bytes()[:-100])
    with pytest.raises(error, match=message):
        gb.DMatrix(path, **arguments)

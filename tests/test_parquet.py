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
from gpuboost.data import arrow, parquet
from tests.batches import orders
from tests.commands import succeed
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


@pytest.mark.parametrize("path", ["hive", "hive/**/*.parquet"])
def test_folders_add_columns_as_on_the_command_line(path):
    frame = X[200:].assign(y=Y[200:], w=WEIGHT[200:], code=[f"0{each}" for each in WEIGHT[200:]])
    frame["month"] = frame["day"].dt.to_period("M").dt.start_time.dt.date
    frame = frame[["shop", "day", "price", "y", "w", "code", "month", "city"]]
    frame = frame.sort_values(["w", "month", "city"], ignore_index=True)
    pq.write_to_dataset(pa.table(frame), "hive", list(frame)[4:], use_threads=False)
    assert_same_model(booster := fit(path, "y"), fit(frame.drop(columns="y"), frame["y"]))
    succeed("train 'hive/**/*.parquet' -t y -o model.json -n 5 --holdout 0")
    assert_equal(gb.Booster(model_file="model.json").predict(path), booster.predict(frame))
    chosen = fit(path, "y", weight="w", feature_names=frame.columns[-1:])
    assert_same_model(chosen, fit(frame[["city"]], frame["y"], weight=frame["w"]))


def test_a_column_that_is_in_the_files_and_in_their_folders():
    for w in (1, 2, 3):
        os.makedirs(f"hive/w={w}")
        pq.write_table(TABLE.filter(w == WEIGHT), f"hive/w={w}/0.parquet")
    rows = WEIGHT.argsort(kind="stable")
    expected = fit(X.iloc[rows], Y[rows], weight=WEIGHT[rows])
    assert_same_model(fit("hive", "y", weight="w"), expected)


def test_a_wide_file_is_read_a_few_columns_at_a_time(monkeypatch):
    monkeypatch.setattr(parquet, "_MOST_COLUMNS", 5)
    monkeypatch.setattr(parquet, "_TURN_COLUMNS", 4)
    assert_same_model(fit("all.parquet", "y", weight="w"), fit(X, Y, weight=WEIGHT))


def test_a_stream_whose_dictionaries_outgrow_their_indices_together():
    small = pa.dictionary(pa.int8(), pa.string())
    parts = [TABLE[start : start + 100] for start in range(0, 900, 100)]
    parts = [each.set_column(1, "shop", each["shop"].cast(small)) for each in parts]
    reader = pa.concat_tables(parts).to_reader()
    assert_same_model(fit(reader, "y", weight="w"), fit(X, Y, weight=WEIGHT))


def test_estimators_take_files():
    X.to_parquet("features.parquet")
    models = [gb.GPUBoostRegressor(n_estimators=3) for _ in range(2)]
    models[0].fit("features.parquet", Y, eval_set=[("all.parquet", Y)], verbose=False)
    models[1].fit(X, Y, eval_set=[(X.copy(), Y)], verbose=False)
    assert models[0].evals_result() == models[1].evals_result()
    assert_equal(models[0].predict("all.parquet"), models[1].predict(X))
    with pytest.raises(ValueError, match="y must hold the labels"):
        gb.GPUBoostClassifier().fit("all.parquet", "w")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (TABLE.drop_columns("shop"), "every batch must have the column 'shop'"),
        (TABLE.drop_columns("y"), "Unknown column 'y'"),
        (TABLE.set_column(3, "price", TABLE["shop"]), "'price' holds categories"),
    ],
)
def test_the_file_that_differs_is_named(other, message):
    pq.write_table(other, "other.parquet")
    with pytest.raises(ValueError, match=f"other.parquet: .*{message}"):
        gb.DMatrix("*.parquet", label="y")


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

"""`gpuboost predict` and `gpuboost export`, and how their files are written."""

import csv
import errno
import io
import os
import stat
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
import xgboost

import gpuboost as gb
from gpuboost import files
from gpuboost.cli import inputs
from gpuboost.cli.writing import Writer
from tests.commands import fail, features, start, succeed, work_in

X, SCORE = features()
NUMBERS = np.random.default_rng(0).normal(size=(300, 3)).round(2)
LEVELS = np.digitize(NUMBERS[:, 0], [-0.5, 0.5])
PREDICT = "predict model.json data.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    work_in(tmp_path, monkeypatch)
    X[X.columns[::-1]].assign(id=[f"{i:05}" for i in range(300)]).to_csv("data.csv", index=False)
    pd.DataFrame(NUMBERS, columns=[*"abc"]).to_csv("numbers.csv", index=False)
    gb.GPUBoostRegressor(n_estimators=3).fit(X, SCORE).save_model("model.json")


def predicted(line):
    succeed(f"{line} -o out.parquet")
    return pd.read_parquet("out.parquet")


def cells(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="\t" if path.endswith("tsv") else ","))


@pytest.mark.parametrize(
    ("classes", "names"),
    [
        (["b", "a, c", "d"], ["a, c", "b", "d"]),
        ([-1, 7], ["-1", "7"]),
        ([False, True], ["false", "true"]),
        (["only"], ["only"]),
    ],
)
def test_a_classifier_gives_its_own_labels_and_their_probabilities(classes, names):
    y = np.array(classes)[SCORE.argsort().argsort() * len(classes) // 300]
    (model := gb.GPUBoostClassifier(n_estimators=3).fit(X, y)).save_model("model.json")
    found = predicted(PREDICT)
    assert list(found) == ["prediction", *(f"probability_{name}" for name in names)]
    assert found.pop("prediction").tolist() == model.predict(X).tolist()
    assert np.array_equal(found, model.predict_proba(X))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "A.CSV.GZ", "a.tsv.zst"])
def test_text_formats_keep_every_digit(name):
    succeed(f"{PREDICT} -o {name} --id id --id rooms")
    codec = {"gz": "gzip", "zst": "zstd"}.get(name.lower().split(".")[-1])
    text = io.BytesIO(pa.input_stream(name, codec).read())
    found = pd.read_csv(text, sep="\t" if "tsv" in name else ",", dtype=str)
    assert found["id"].tolist() == [f"{i:05}" for i in range(300)]
    assert found["rooms"].tolist() == X["rooms"].astype(str).tolist()
    expected = gb.Booster(model_file="model.json").predict(X)
    assert list(map(float, found["prediction"])) == expected.tolist()


def test_many_batches_and_files_keep_their_order(monkeypatch):
    monkeypatch.setattr(inputs, "_MOST_RESULTS", 70_000)
    many = pd.DataFrame(np.random.default_rng(1).normal(size=(600_000, 3)), columns=[*"abc"])
    many["id"] = np.arange(len(many), dtype=np.uint64) + 2**63
    many[:400_000].to_parquet("part1.parquet", row_group_size=50_000)
    many[400_000:].to_parquet("part2.parquet")
    (booster := gb.train({}, gb.DMatrix(NUMBERS, LEVELS), 2)).save_model("model.json")
    found = predicted("predict model.json 'part*.parquet' --id id")
    assert found["id"].equals(many["id"])
    assert np.array_equal(found["prediction"], booster.predict(many[[*"abc"]].to_numpy()))


@pytest.mark.parametrize(
    ("params", "y", "names"),
    [
        ({"objective": "reg:logistic"}, LEVELS / 2, "prediction"),
        ({"objective": "binary:hinge"}, LEVELS > 0, "prediction"),
        ({}, NUMBERS[:, :2], "prediction_0 prediction_1"),
        (
            {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]},
            LEVELS,
            "prediction_0.1 prediction_0.9",
        ),
        ({"objective": "binary:logistic"}, LEVELS > 0, "prediction probability_0 probability_1"),
        (
            {"objective": "binary:logistic"},
            NUMBERS[:, :2] > 0,
            "prediction_0 prediction_1 probability_0 probability_1",
        ),
        (
            {"objective": "multi:softmax"},
            LEVELS,
            "prediction probability_0 probability_1 probability_2",
        ),
    ],
)
def test_models_from_train_without_names_or_classes(params, y, names, capfd):
    (booster := gb.train(params, gb.DMatrix(NUMBERS, y), 3)).save_model("model.json")
    found, expected = predicted("predict model.json numbers.csv"), booster.predict(NUMBERS)
    assert list(found) == names.split()
    expected = expected.reshape(300, -1)
    if params.get("objective") == "binary:logistic":
        assert np.array_equal(found.iloc[:, -expected.shape[1] :], expected)
        expected = expected > 0.5
    assert np.array_equal(found.filter(like="prediction"), expected)
    Path("empty.csv").write_text("a,b,c\n")
    assert succeed("predict model.json empty.csv").output == ""
    assert capfd.readouterr().out == names.replace(" ", ",") + "\n"
    assert "3 features without names" in fail(PREDICT)


def test_a_base_margin_comes_from_a_column():
    data = gb.DMatrix(NUMBERS[:, :2], LEVELS, base_margin=NUMBERS[:, 2])
    (booster := gb.train({}, data, 3)).save_model("model.json")
    assert "--base-margin" in fail("predict model.json numbers.csv --ignore c")
    found = predicted("predict model.json numbers.csv --base-margin c")
    assert np.array_equal(found["prediction"], booster.predict(data))
    assert "1 output" in fail("predict model.json numbers.csv --base-margin b,c")
    Path("gap.csv").write_text("a,b,c\n1,2,3\n1,2,\n")
    assert "'c' is missing or infinite in row 2" in fail(
        "predict model.json gap.csv --base-margin c"
    )


@pytest.mark.parametrize("name", ["theirs.json", "theirs.ubj"])
def test_xgboosts_models(name):
    frame = X[["size", "rooms", "town"]].astype({"town": "category", "rooms": "category"})
    model = xgboost.XGBClassifier(n_estimators=3, enable_categorical=True, n_jobs=1)
    model.fit(frame, np.digitize(SCORE, [-1, 1])).save_model(name)
    found = predicted(f"predict {name} data.csv")
    assert np.array_equal(found.pop("prediction"), model.predict(frame))
    assert np.allclose(found, model.predict_proba(frame), atol=1e-5)


def test_xgboosts_categories_without_names_are_read_as_codes():
    codes = np.column_stack([LEVELS, np.zeros(300)])  # no split names a code of the second
    data = xgboost.DMatrix(codes, NUMBERS[:, 0], feature_types=["c", "c"], enable_categorical=True)
    (booster := xgboost.train({"nthread": 1}, data, 3)).save_model("theirs.json")
    pd.DataFrame(codes, columns=["a", "b"]).to_csv("codes.csv", index=False)
    found = predicted("predict theirs.json codes.csv")["prediction"]
    assert np.allclose(found, booster.predict(data), atol=1e-5)


def test_an_id_whose_type_changes_between_files_needs_csv():
    X[:2].assign(id=[1, 2]).to_parquet("part1.parquet")
    X[:2].assign(id=["03", "x"]).to_parquet("part2.parquet")
    line = "predict model.json 'part*.parquet' --id id -o"
    assert "'id' holds int64 in one file" in fail(f"{line} out.parquet")
    succeed(f"{line} out.csv")
    assert [row[0] for row in cells("out.csv")] == ["id", "1", "2", "03", "x"]


def test_columns_are_read_as_in_training():
    Path("codes.csv").write_text("code,y\n" + "007,1.5\n7,5.5\nA1,9.5\n" * 20)
    Path("new.csv").write_text("code\n7\n007\n")
    succeed("train codes.csv -t y -o model.json --categorical code")
    found = predicted("predict model.json new.csv")["prediction"]
    assert found.tolist() == pytest.approx([5.5, 1.5], abs=0.01)


def test_a_clash_of_names_is_settled_by_a_prefix():
    X.assign(prediction="old").to_csv("data.csv", index=False)
    assert "--prefix" in fail(f"{PREDICT} --id prediction -o out.csv")
    assert list(predicted(f"{PREDICT} --id prediction --prefix new_")) == [
        "prediction",
        "new_prediction",
    ]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_only_formulas_are_changed(name):
    formulas = ["=1+1", " =A1", "+SUM(A1)", "-2+3", "@cmd|'x'!A0", "\t=1", "=A1\n"]
    plain = ["-1", "+1.5e-3", "-", "@ann", "-x_1", "+44 20 7946", "a=b", 'a,"b"\tc\nd', " a ", ""]
    table = pa.table({"=name": formulas + plain, "n": [-1] * 17})
    with pytest.warns(UserWarning, match="8 cells"):
        Writer(name).write(iter([table]))
    expected = [f"'{each}" for each in ("=name", *formulas)] + plain
    assert [row[0] for row in cells(name)] == expected
    Writer(name, verbatim=True).write(iter([table]))
    assert [row[0] for row in cells(name)] == ["=name", *formulas, *plain]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("predict model.json numbers.csv -o out.csv", "'size'"),
        ("predict model.json bad.csv -o out.csv", "'many'"),
        ("predict data.csv data.csv -o out.csv", "data.csv cannot be loaded"),
        ("predict absent.json data.csv -o out.csv", "absent.json: No such file"),
        (f"{PREDICT} -o out.csv --id di", "'di'"),
        (f"{PREDICT} -o out.xlsx", ".parquet"),
        (f"{PREDICT} -o link.csv", "also an input"),
        ("export model.json -o model.json", "also an input"),
        ("export model.json -o out.csv", "--format"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(line, words):
    X.assign(rooms=[*X["rooms"][1:], "many"]).to_csv("bad.csv", index=False)
    Path("out.csv").write_text("old")
    Path("link.csv").symlink_to("data.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert words in fail(line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "Full")])
def test_a_failure_halfway_keeps_the_old_output(name, error):
    def tables():
        yield pa.table({"a": [1]})
        raise error

    Path(name).write_text("old")
    before = os.listdir()
    with pytest.raises(type(error)):
        Writer(name).write(tables())
    assert (Path(name).read_text(), os.listdir()) == ("old", before)


def test_standard_output_is_appended_to_and_not_replaced():
    Path("log").write_text("before\n")
    with open("log", "a") as log, start(f"{PREDICT} -o /dev/stdout", stdout=log) as process:
        assert process.wait(60) == 0
    lines = Path("log").read_text().splitlines()
    assert (lines[:2], len(lines)) == (["before", "prediction"], 302)


def test_a_reader_that_leaves_causes_no_message():
    with start(PREDICT, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_terminal_gets_no_control_characters():
    screen, program = os.openpty()
    with open(screen, "rb", 0) as shown, open(program, "wb"):
        Writer(f"/dev/fd/{program}").write(iter([pa.table({"\x1b[2J": ["a"]})]))
        assert shown.read(99).startswith(rb"\x1b[2J")


def test_a_named_pipe_stays_one():
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        files.check_writable("pipe")
        files.write_atomically("pipe", b"content")
        assert reader.read() == b"content"
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)


def test_exports_run_in_their_own_tools():
    (booster := gb.train({}, gb.DMatrix(NUMBERS, LEVELS), 3)).save_model("model.json")
    for output in ("out.json", "out.onnx", "other.bin --format onnx"):
        succeed(f"export model.json -o {output}")
    assert Path("other.bin").read_bytes() == Path("out.onnx").read_bytes()
    expected = booster.predict(NUMBERS)
    theirs = xgboost.Booster(model_file="out.json").inplace_predict(NUMBERS)
    assert np.allclose(theirs, expected, atol=1e-5)
    session = onnxruntime.InferenceSession("out.onnx")
    [found] = session.run(None, {session.get_inputs()[0].name: NUMBERS})
    assert np.allclose(found.ravel(), expected, atol=1e-5)


def test_an_approximate_export_must_be_asked_for():
    gb.train({}, gb.DMatrix(NUMBERS, LEVELS, missing=-9), 1).save_model("model.json")
    assert "--no-strict" in fail("export model.json -o out.json")
    assert succeed("export model.json -o out.json --no-strict").stderr.startswith("Warning: ")
    assert xgboost.Booster(model_file="out.json").num_boosted_rounds() == 1


def test_a_number_that_meant_missing_in_training_still_does():
    x = np.where(np.arange(300) % 5, NUMBERS[:, 0], np.nan)
    frame = pd.DataFrame({"x": x, "y": np.nan_to_num(x, nan=9)})
    frame.fillna(-999).to_csv("gaps.csv", index=False)
    succeed("train gaps.csv --target y --missing=-999 -o gaps.json")
    expected = gb.GPUBoostRegressor().fit(frame[["x"]], frame["y"]).predict(frame[["x"]])
    assert predicted("predict gaps.json gaps.csv")["prediction"].tolist() == expected.tolist()
    assert predicted("predict gaps.json gaps.csv --not-missing=-999")["prediction"][0] < 0

"""`gpuboost train` gives the estimators' models, honest scores and clear errors."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

import gpuboost as gb
from gpuboost.cli.options import read_params
from gpuboost.cli.output import reporting_errors
from gpuboost.cli.training import holdout
from tests.commands import fail, features, invoke, start, succeed, work_in

X, SCORE = features()
TARGETS = {
    "number": SCORE,
    "text": np.array(["low", "mid", "high"])[np.digitize(SCORE, [-1, 1])],
    "flag": SCORE > 0,
    "gapped": np.array([-1, 3, 40])[np.digitize(SCORE, [-1, 1])],
}
TRAIN = "train data.csv -t y -o model.json -n 5"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    work_in(tmp_path, monkeypatch)
    write(SCORE)


def write(y, frame=X, path="data.csv", **more):
    frame.assign(y=y, **more).to_csv(path, index=False)


def saved():
    return Path("model.json").read_bytes()


def raw(estimator):
    return bytes(estimator.get_booster().save_raw())


def reported(line=TRAIN):
    succeed(f"{line} --report report.json")
    return json.loads(Path("report.json").read_text())


@pytest.mark.parametrize("kind", TARGETS)
def test_the_model_is_the_estimators_from_every_library(kind):
    write(y := TARGETS[kind])
    X.assign(y=y).to_parquet("data.parquet")
    succeed("train data.csv -t y -o model.json -p subsample=0.8")
    from_csv = saved()
    succeed("train data.parquet -t y -o model.json -p subsample=0.8")
    assert saved() == from_csv
    estimator = gb.GPUBoostRegressor if kind == "number" else gb.GPUBoostClassifier
    for read in (pd.read_parquet, pl.read_parquet, pq.read_table):
        frame = read("data.parquet", columns=list(X.columns))
        assert raw(estimator(subsample=0.8).fit(frame, y)) == from_csv


@pytest.mark.parametrize(
    ("options", "params"),
    [
        ("-p objective=count:poisson", {"objective": "count:poisson"}),
        ("--task regression -p eta=0.1 -p n_estimators=5", {"learning_rate": 0.1}),
        ("--task regression -p missing=3", {"missing": 3}),
        (
            "-p objective=reg:quantileerror -p quantile_alpha=0.1,0.9",
            {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]},
        ),
    ],
)
def test_options_are_the_regressors_parameters(options, params):
    write(y := np.digitize(SCORE, [-1, 0, 1]), w=X["rooms"] / 2, id=range(300), note="x")
    succeed(f"{TRAIN} {options} --weight w --ignore id,note")
    expected = gb.GPUBoostRegressor(n_estimators=5, **params).fit(
        X, y, sample_weight=X["rooms"] / 2
    )
    assert saved() == raw(expected)


@pytest.mark.parametrize(
    ("text", "value"), [("balanced", "balanced"), ('{"40": 3}', {40: 3}), ("{40: 3}", {40: 3})]
)
def test_class_weights(text, value):
    write(y := TARGETS["gapped"])
    assert "classes weighted" in succeed(f"{TRAIN} -p 'class_weight={text}'").stdout
    assert saved() == raw(gb.GPUBoostClassifier(n_estimators=5, class_weight=value).fit(X, y))


def test_classes_that_a_float_cannot_tell_apart_are_not_merged():
    write(y := np.array([str(2**64 + i) for i in range(3)])[np.digitize(SCORE, [-1, 1])])
    assert "--categorical y" in fail(TRAIN)
    assert reported(f"{TRAIN} --categorical y")["classes"] == sorted({*y})


def test_parquets_own_types():
    y = np.digitize(SCORE, [-1, 1]) / 10
    X.assign(y=[Decimal(str(each)) for each in y], tags=[[1]] * 300).to_parquet("data.parquet")
    line = "train data.parquet -t y -o model.json -n 5"
    assert "--ignore" in fail(line)
    succeed(f"{line} --ignore tags")
    assert saved() == raw(gb.GPUBoostRegressor(n_estimators=5).fit(X, y))


def test_times_that_python_cannot_hold_are_shown_and_checkpointed():
    steps = np.arange(300)
    times = {
        "fine": pa.array(steps * 10**14 + 1, pa.timestamp("ns", "UTC")),
        "far": pa.array(steps.astype(np.int32) * 10_000, pa.date32()),
        "span": pa.array(steps, pa.duration("ns")),
    }
    pq.write_table(pa.table({**times, "y": SCORE}), "data.parquet")
    line = "train data.parquet -t y -o model.json -n 5 --checkpoints saved"
    with start(line, stdout=subprocess.PIPE, text=True) as process:  # which has no pandas
        assert "1970-01-01 to 1970-12-13" in process.stdout.read()
    assert process.returncode == 0


def test_the_model_is_saved_though_the_reader_of_the_messages_leaves():
    with start(TRAIN, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0
    assert saved() == raw(gb.GPUBoostRegressor(n_estimators=5).fit(X, SCORE))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_log_fails_no_command():
    with open("/dev/full", "w") as full:
        for line in (TRAIN, "predict model.json data.csv -o out.csv"):
            assert start(line, stdout=full).wait(60) == 0
        assert start("predict model.json data.csv", stdout=full).wait(60) == 1
    assert len(pd.read_csv("out.csv")) == 300


def test_ranking_beats_a_constant_even_if_the_file_is_sorted_by_relevance():
    query = np.arange(300) // 10
    order = np.lexsort([-SCORE, query])
    write(y := np.digitize(SCORE, [0, 2])[order], X.iloc[order], query=[f"q{i}" for i in query])
    score = reported(f"{TRAIN} --group query")["score"]
    assert saved() == raw(gb.GPUBoostRanker(n_estimators=5).fit(X.iloc[order], y, qid=query))
    [both] = score["metrics"].values()
    assert (score["rows"], both["model"] > both["constant"]) == (60, True)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("8", 8),
        ("9007199254740993", 2**53 + 1),
        ("reg:gamma", "reg:gamma"),
        ("auc, error@0.7", ["auc", "error@0.7"]),
        ("['auc']", ["auc"]),
        ("(1,0,-1)", [1, 0, -1]),
        ('{"a,b": 1}', {"a,b": 1}),
        ("[[0, 1], [2]]", [[0, 1], [2]]),
        ("[['a', 'b c'], ['d']]", [["a", "b c"], ["d"]]),
        ("{'area': 1}", {"area": 1}),
        ("None", None),
        (".5", 0.5),
        ("{1, 2}", "{1, 2}"),
    ],
)
def test_values_of_parameters(text, value):
    assert read_params([f"name={text}"]) == [("name", value)]


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (np.arange(300) % 2 * 7.0, "classification"),
        (np.arange(300) % 7, "classification"),
        (np.arange(300) % 3 / 2, "regression"),
        (np.arange(300) % 60 + 18, "regression"),
        (np.repeat(range(5), [200, 70, 20, 8, 2]), "regression"),
        (np.array([100, 250, 180, 420, 100]), "regression"),
        (np.array(["a", "b", "a", "b", "c"]), "classification"),
        (np.array(["a"]), "classification"),
    ],
)
def test_the_task_follows_from_the_target(y, task):
    write(y, X[: len(y)])
    report = reported()
    assert report["task"] == task
    assert (report["score"] is None) == (len(y) < 10)


def test_a_validation_file_is_scored_as_scikit_learn_scores_it():
    other, score = features(200, seed=1)
    write(SCORE > 0, w=1 + (SCORE > 1))
    write(y := score > 0, other[other.columns[::-1]], "valid.csv", w=(w := other["rooms"]))
    found = reported(f"{TRAIN} --valid valid.csv --weight w")["score"]["metrics"]
    p = gb.Booster(model_file="model.json").predict(other)
    mean = np.full(200, np.average(SCORE > 0, weights=1 + (SCORE > 1)))
    for who, guess in {"model": p, "constant": mean}.items():
        assert {name: both[who] for name, both in found.items()} == pytest.approx(
            {
                "logloss": metrics.log_loss(y, guess, sample_weight=w),
                "auc": metrics.roc_auc_score(y, guess, sample_weight=w),
                "error": 1 - metrics.accuracy_score(y, guess > 0.5, sample_weight=w),
            }
        )


def test_the_held_out_score_knows_nothing_of_its_rows():
    write(np.random.default_rng(5).normal(size=300))
    score = reported("train data.csv -t y -o model.json -n 100")["score"]
    assert (score["rows"], score["training_rows"]) == (60, 240)
    assert score["metrics"]["rmse"]["model"] > score["metrics"]["rmse"]["constant"] > 0.7


@pytest.mark.parametrize(("share", "sample"), [(0.2, 1), (0.9, 1), (0.2, 0.25)])
def test_a_holdout_divides_every_class_and_keeps_the_rare_ones_for_training(share, sample):
    y = np.repeat([0, 1, 2, 3], [800, 200, 2, 1])
    data = gb.DMatrix(np.zeros((1003, 1)), y, weight=np.arange(1003))  # which tell the rows apart
    kept, held = holdout.split(data, True, share, sample, seed=-3)
    assert {*kept.get_label()} == {0, 1, 2, 3}
    assert not {*kept.get_weight()} & {0, *held.get_weight()}
    assert np.sum(held.get_label() == 1) == round(200 * share * sample)


def test_early_stopping_follows_the_validation_file_or_else_the_holdout():
    other, y = features(200, seed=1)
    write(y, other, "valid.csv")
    line = "train data.csv -t y -o model.json --early-stopping 3 -n 100"
    succeed(f"{line} --valid valid.csv")
    expected = gb.GPUBoostRegressor(n_estimators=100, early_stopping_rounds=3)
    assert saved() == raw(expected.fit(X, SCORE, eval_set=[(other, y)]))
    n_rounds = reported(line)["rounds"]
    assert 2 < n_rounds < 50
    assert saved() == raw(gb.GPUBoostRegressor(n_estimators=n_rounds).fit(X, SCORE))
    assert "more --rounds" in succeed(f"{line} -n 2").stderr
    assert succeed(line).stderr == ""


def test_by_default_it_chooses_as_an_estimator_does_and_says_so():
    other, y = features(200, seed=1)
    write(y, other, "valid.csv")
    line, model = "train data.csv -t y -o model.json -p eta=0.2", gb.GPUBoostRegressor(eta=0.2)
    for more, sets in (("", None), ("--valid valid.csv", [(other, y)])):
        report, model = reported(f"{line} {more}"), model.fit(X, SCORE, eval_set=sets)
        assert saved() == raw(model)
        assert {"n_estimators": report["rounds"]} | report["chosen"] == model.chosen_params_
        assert report["score"]["metrics"]["rmse"]["model"] == pytest.approx(model.validation_score_)
    shown = " ".join(succeed(f"{line} -n auto").stdout.split())
    assert "Chosen max_depth=" in shown and "on 300 rows in 5 folds" in shown
    score = reported(f"{line} --holdout 0.3 -p eval_metric=mphe")["score"]
    assert "mphe" in score["metrics"]
    assert (score["on"], score["rows"], score["training_rows"]) == ("holdout", 90, 210)


def test_a_chosen_fit_resumes_from_its_checkpoint():
    line = "train data.csv -t y -o model.json -p eta=0.2 --checkpoints saved"
    succeed(line)
    expected = saved()
    max(Path("saved").iterdir(), key=lambda path: path.stat().st_size).unlink()
    assert "Resumed" in succeed(f"{line} --resume").stdout
    assert saved() == expected
    assert "other parameters" in fail(f"{line} --resume -n 500")


def test_rows_without_a_target_are_refused_or_dropped():
    write(y := np.where(np.arange(300) % 100 == 7, np.nan, SCORE))
    assert "3 rows, first in row 8 of data.csv" in fail(TRAIN)
    assert reported(f"{TRAIN} --drop-unlabelled")["dropped_rows"] == 3
    known = ~np.isnan(y)
    assert saved() == raw(gb.GPUBoostRegressor(n_estimators=5).fit(X[known], y[known]))
    write(np.where(np.arange(300) == 20, -4, abs(y)))
    error = fail(f"{TRAIN} --drop-unlabelled -p objective=count:poisson")
    assert "'y' in row 21 of data.csv is -4" in error


def test_it_says_how_it_read_each_column():
    write(SCORE, **{"[red]\x1b[2J名": 1, "id": [f"r{i}" for i in range(300)], "note": "x"})
    result = succeed(f"{TRAIN} --ignore note")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    for expected in ("size number 18", "town category 14 5:", "is new true/false", "built date"):
        assert any(line.startswith(expected) for line in lines)
    assert {"note ignored", r"[red]\x1b[2J名 number 1"} <= {*lines}
    assert "own text in id" in result.stderr
    assert succeed(f"{TRAIN} --ignore id -q").output == ""


def test_a_wide_table_is_summed_up_and_the_report_has_it_all():
    write(SCORE[:20], pd.DataFrame(np.eye(20, 300)).add_prefix("x").assign(town=X["town"]))
    output = succeed(f"{TRAIN} --report report.json").stdout
    assert len(output.splitlines()) < 30
    assert "town" in output
    assert len(json.loads(Path("report.json").read_text())["columns"]) == 302


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-t twon", "'town'"),
        ("--ignore roms", "'rooms'"),
        ("-p max_dept=3", "'max_depth'"),
        ("-p max_depth", "name=value"),
        ("-p n_estimators=6", "both 5 and 6"),
        ("-t built", "dates"),
        ("-t id", "--task classification"),
        ("-t id --task regression", "'id' is 'r0' in row 1"),
        ("--task classification", "--task regression"),
        ("-p objective=multi:softprob", "Use an objective for regression"),
        ("--task classification -p objective=reg:gamma", "not for classification"),
        ("-p class_weight=balanced", "--weight"),
        ("--task ranking", "--group"),
        ("--weight id", "weight must be a number"),
        ("--weight size", "'size' is missing in 18 rows"),
        ("--weight debt", "'debt' in row 2 of data.csv is -1"),
        ("--weight y", "different columns"),
        ("--group rooms", "next to each other"),
        ("--ignore 'size,rooms,town,is new,built,id,debt'", "no column left"),
        ("-t rooms --valid valid.csv", "is 99"),
        ("--holdout 0 --early-stopping 5", "--valid"),
        ("--holdout 1", "--holdout must be"),
        ("--resume", "--checkpoints"),
        ("--valid absent.csv", "absent.csv"),
        ("-o data.csv", "also an input"),
        ("--report ./model.json", "also another output"),
        ("--report absent/report.json", "absent/report.json: No such file"),
        ("-o .", "Is a directory"),
        ("-o model.onnx", "gpuboost export"),
    ],
)
def test_an_error_is_one_line_and_keeps_the_old_model(options, words):
    more = {"id": [f"r{i}" for i in range(300)], "debt": -np.arange(300)}
    write(SCORE, **more)
    write(SCORE, X.assign(rooms=99), "valid.csv", **more)
    Path("model.json").write_bytes(b"old")
    assert words in fail(f"{TRAIN} {options}")
    assert saved() == b"old"
    assert sorted(os.listdir()) == ["data.csv", "model.json", "valid.csv"]


def test_an_unwritable_output_is_found_before_the_work():
    assert invoke(f"{TRAIN} -o absent/model.json").stdout == ""


@pytest.mark.parametrize("options", ["", "--early-stopping 4", "--early-stopping 4 --valid v.csv"])
def test_resuming_gives_the_bytes_of_an_unbroken_run(options):
    write(TARGETS["text"])
    write(TARGETS["text"][:99], X[:99].assign(rooms=1, size=X["size"] + 1), "v.csv")
    line = f"train data.csv -t y -o model.json -n 20 -p subsample=0.7 {options}"
    succeed(line)
    whole = saved()
    line += " --checkpoints saved --resume"
    assert "Resumed" not in succeed(line).stdout
    for path in Path("saved").iterdir():
        if not path.name.endswith("_2.json"):
            path.unlink()
    assert "after round 2" in succeed(f"{line} -p nthread=1").stdout
    assert saved() == whole


def test_resuming_refuses_other_data_and_parameters():
    line = f"{TRAIN} --checkpoints saved --resume"
    succeed(line)
    assert "other parameters" in fail(f"{line} -p eta=0.1")
    assert "other data" in fail(f"{line} --ignore rooms")
    assert "more than the 3" in fail(f"{line} -n 3")
    succeed(f"{line} -n 8")
    assert saved() == raw(gb.GPUBoostRegressor(n_estimators=8).fit(X, SCORE))
    write(SCORE, X.replace({"Ely": "Eye"}))
    assert "other data" in fail(line)


@pytest.fixture
def ctrl_c():
    """Background jobs ignore it, as nohup does SIGHUP, and so would their children."""
    usual = {signal.SIGINT: signal.default_int_handler, signal.SIGHUP: signal.SIG_DFL}
    before = {number: signal.signal(number, handler) for number, handler in usual.items()}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15), (signal.SIGHUP, -15)]
)
def test_a_signal_leaves_a_checkpoint_that_resumes(number, status, ctrl_c):
    line = "train data.csv -t y -o model.json --holdout 0 -p max_depth=1 --checkpoints saved"
    with start(f"{line} -n 99999999 --checkpoint-every 499", stderr=subprocess.PIPE) as process:
        try:
            deadline = time.monotonic() + 60
            while not list(Path().glob("saved/*.json")) and time.monotonic() < deadline:
                time.sleep(0.01)
            process.send_signal(number)
            errors = process.communicate(timeout=60)[1].decode()
        finally:
            process.kill()
    assert (process.returncode, errors.count("\n"), "--resume" in errors) == (status, 1, True)
    assert not Path("model.json").exists()
    n_rounds = 3 + max(int(path.stem.split("_")[1]) for path in Path("saved").iterdir())
    succeed(f"{line} -n {n_rounds} --resume")
    assert saved() == raw(gb.GPUBoostRegressor(n_estimators=n_rounds, max_depth=1).fit(X, SCORE))


def test_ctrl_c_while_duckdb_reads_is_no_error(ctrl_c):
    def read():
        connection = duckdb.connect(config={"threads": 1})  # a worker would finish its task first
        rows = connection.sql("SELECT sum(range % 7) FROM range(20000000000)")
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        rows.to_arrow_table()

    with pytest.raises(KeyboardInterrupt):
        reporting_errors(read)()


def test_commands_load_only_what_they_need():
    script = """
import sys
from gpuboost.cli import main
assert not {"duckdb", "pyarrow"} & {*sys.modules}
sys.argv[1:] = "train data.csv -t y -o model.json --report -".split()
try:
    main()
finally:
    assert not {"pandas", "sklearn"} & {*sys.modules}
"""
    write(TARGETS["text"], **{"名": 1})
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, env=env)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["classes"] == ["high", "low", "mid"]

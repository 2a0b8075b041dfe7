"""`gpuboost train` does and says the same whether it holds a table or streams it."""

import json
import os
import re
import shutil
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from gpuboost.cli.reading import source, stored
from gpuboost.cli.training import fitting, holdout
from gpuboost.data import arrow
from tests.commands import fail, features, invoke, succeed, work_in
from tests.data_files import write

X, SCORE = features()
FRAME = X.assign(y=SCORE, grade=np.digitize(SCORE, [-1, 1]), query=np.arange(300) // 10)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    work_in(tmp_path, monkeypatch)
    FRAME.to_parquet("data.parquet", row_group_size=100)


@pytest.fixture
def stream(monkeypatch):
    """Makes every later table a large one."""

    def from_now_on():
        monkeypatch.setattr(source, "HELD_CELLS", -1)
        monkeypatch.setattr(stored, "_TURN_CELLS", 1)
        monkeypatch.setattr(arrow, "rows_each", lambda _: 64)

    return from_now_on


def outcome(line):
    """All that the command says and writes, but for the time."""
    result = invoke(f"train {line} -o model.json -n 3 --report report.json --checkpoints saved")
    report = {} if result.exit_code else json.loads(Path("report.json").read_text())
    checkpoints = sorted(os.listdir("saved"))
    shutil.rmtree("saved")
    said = re.sub(r"Time .*", "", result.stdout), result.stderr
    return result.exit_code, said, report | {"seconds": None}, checkpoints


@pytest.mark.parametrize(
    "line",
    [
        "data.parquet -t y",
        "data.csv -t y --weight rooms -p missing=1 -p tree_method=exact",
        "data.parquet -t town --drop-unlabelled --missing 3 --categorical grade --ignore built",
        "data.parquet -t grade --group query --ignore y --early-stopping 2",
        "data.parquet -t grade --valid data.csv -p class_weight=balanced --early-stopping 2",
        "data.csv -t grade --valid data.parquet",
        "'parts/*/*' -t y",
        "'parts/*/*.parquet' -t y",
        "gaps.parquet -t y --drop-unlabelled",
    ],
)
def test_models_scores_and_checkpoints(line, stream, monkeypatch):
    monkeypatch.setattr(holdout, "_SAMPLE_ROWS", 50)
    FRAME.to_csv("data.csv", index=False)
    for year in range(3):
        os.makedirs(f"parts/year={year}")
    FRAME[:90].astype({"rooms": float}).to_parquet("parts/year=0/a.parquet")
    FRAME[:0].to_parquet("parts/year=1/a.parquet")
    FRAME[90:200].assign(town=None).iloc[:, ::-1].to_parquet("parts/year=1/b.parquet")
    FRAME[200:].to_csv("parts/year=2/a.csv", index=False)
    gaps = FRAME.assign(price=[Decimal(i) / 10 for i in range(300)], none=None)
    gaps = gaps.assign(y=FRAME["y"].mask(X["rooms"] == 2)).drop(index=[5, 64, 65])
    gaps.reindex(range(300)).to_parquet("gaps.parquet")
    held = outcome(line)
    stream()
    assert held[0] == 0
    assert outcome(line) == held


@pytest.mark.parametrize(
    ("cell", "other", "status"),
    [
        ("1,234", "0,5", 0),  # a later column settles the decimal mark
        ("1,234", "0.5", 0),
        ("1,234", "7", 1),
        ("1,5", "0.5", 1),
        ("oops", "7", 1),
        ("NA", "", 0),
    ],
)
def test_the_last_row_counts_towards_a_column_s_type(cell, other, status, stream):
    rows = [f"{i};{i % 7};{i % 2}\n" for i in range(3000)]
    write("".join(["a;b;y\n", *rows, f"{cell};{other};1\n", ";;\n"]))
    held = outcome("t.csv -t y")
    stream()
    assert held[0] == status
    assert outcome("t.csv -t y") == held


def test_no_rows(stream):
    FRAME[:0].to_parquet("data.parquet")
    stream()
    assert "has no rows" in fail("train data.parquet -t y -o model.json")


def test_a_streamed_run_resumes_a_held_one(stream):
    line = "train data.parquet -t y -o model.json --checkpoints saved --resume"
    succeed("train data.parquet -t y -o whole.json -n 5")
    succeed(f"{line} -n 2")
    stream()
    assert "after round 2" in succeed(f"{line} -n 5").stdout
    assert Path("model.json").read_bytes() == Path("whole.json").read_bytes()


def test_a_file_that_changes_during_the_run(stream, monkeypatch):
    def rewrite_and_fit(*arguments, fit=fitting.train, **options):
        FRAME[::-1].to_parquet("data.parquet")
        return fit(*arguments, **options)

    stream()
    monkeypatch.setattr(fitting, "train", rewrite_and_fit)
    assert "data.parquet has changed" in fail("train data.parquet -t y -o model.json")
    assert not Path("model.json").exists()

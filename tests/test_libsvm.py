"""A LIBSVM file is its table, whatever its indices count from and wherever they end."""

import bz2
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import gpuboost as gb
from tests.commands import fail, invoke, succeed, work_in
from tests.models import assert_same_model, fit
from tests.reference.compare import assert_close, assert_equal

rng = np.random.default_rng(0)
X = rng.integers(-9, 9, (400, 12)) * (rng.random((400, 12)) < 0.15) / 4
Y = X[:, 0] + X[:, 5] - X[:, -1]


def text(values=X, y=Y, **arguments):
    dump_svmlight_file(values, y[: len(values)], file := io.BytesIO(), **arguments)
    return file.getvalue()


@pytest.fixture
def save(tmp_path):
    def write(content, name="rows.txt"):
        (tmp_path / name).write_bytes(content)
        return str(tmp_path / name)

    return write


@pytest.fixture
def read(save):
    return lambda content, more="": gb.DMatrix(f"{save(content)}?format=libsvm{more}")


@pytest.mark.parametrize(
    "as_saved",
    [
        bytes,
        gzip.compress,
        bz2.compress,
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: b"# made by hand\n\n" + text.replace(b" ", b"\t").rstrip(),
    ],
)
def test_a_file_as_people_save_it(read, as_saved):
    assert_same_model(gb.train({}, read(as_saved(text())), 5), fit(X, Y))


@pytest.mark.filterwarnings("ignore:.*Text file input")
def test_an_index_is_a_feature_as_in_xgboost(read, save):
    xgboost = pytest.importorskip("xgboost")
    content = text(zero_based=False)
    theirs = xgboost.DMatrix(f"{save(content)}?format=libsvm")
    assert read(content).num_col() == theirs.num_col() == 13
    trained = xgboost.train({}, theirs, 3)
    booster = gb.Booster(model_file=trained.save_raw("json"))
    assert_close(booster.predict(read(content)), trained.predict(theirs), atol=1e-5)


@pytest.mark.parametrize("zero_based", [True, False])
def test_other_files_may_end_sooner_or_later(read, zero_based):
    narrow = X * np.isin(np.arange(12), [1, 2, 3, 4, 5])
    wide = np.column_stack([X, X[:, 1]])
    data, *others = (read(text(each, zero_based=zero_based)) for each in (X, narrow, wide))
    evals, scores = list(zip(others, ["narrow", "wide"], strict=True)), {}
    booster, dense = (
        gb.train({}, data, 5, evals, evals_result=scores, verbose_eval=False),
        fit(X, Y),
    )
    for (matrix, name), values in zip(evals, (narrow, X), strict=True):
        assert_equal(booster.predict(matrix), dense.predict(values))
        error = np.sqrt(np.mean((dense.predict(values) - Y) ** 2))
        assert_close(scores[name]["rmse"][-1], error, atol=1e-6)


def test_a_file_that_counts_from_1_is_not_misread_by_a_model_that_counts_from_0(read):
    booster, content = fit(X, Y), text(zero_based=False)
    with pytest.raises(ValueError, match="add &indexing_mode=1"):
        booster.predict(read(content))
    assert_equal(booster.predict(read(content, "&indexing_mode=1")), booster.predict(X))


def test_queries(read):
    qid, y, params = np.arange(400) // 20, Y > 0, {"objective": "rank:ndcg"}
    data = read(text(y=y.astype(int), query_id=qid))
    assert_same_model(gb.train(params, data, 5), fit(X, y, params, qid=qid))


@pytest.mark.parametrize(
    ("content", "more", "message"),
    [
        (b"1 1:2\n0 3:1 2:1\n1 1:1\n", "", "line 2 of .*rows.txt.*ascending"),
        (b"1 1:2\n\n0 2:x\n", "", "line 3 of"),
        (b"a,b\n1,2\n", "", "line 1 of"),
        (b"1 0:2\n", "&indexing_mode=1", "line 1 of"),
        (b"1 99999999999:2\n", "", "line 1 of"),
        (b"1 999999999:2\n", "", "up to .* features"),
        (b"1 qid:1 1:2\n0 2:1\n", "", "Only 1 of the 2 rows"),
        (gzip.compress(text())[:-99], "", "cut short"),
        (bz2.compress(text())[:50] + b"x" * 999, "", "damaged"),
        (b"1 1:2\n", "#cache", "must end in"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused(read, content, more, message):
    with pytest.raises(ValueError, match=message):
        read(content, more)


# ---- The command line ----


@pytest.fixture
def folder(tmp_path, monkeypatch):
    work_in(tmp_path, monkeypatch)
    return tmp_path


@pytest.mark.parametrize("option", ["", "--first-index 1"])
def test_train_predict_and_explain(folder, save, option):
    y, narrow = np.where(Y > 0, 1, -1), X * (np.arange(12) < 7)
    save(gzip.compress(text(y=y, zero_based=False)), "train.gz")
    save(text(narrow[:150], y, zero_based=False), "test-1")
    save(text(narrow[150:], y[150:], zero_based=False), "test-2")
    shown = succeed(f"train train.gz --valid test-1 -o model.json -n 5 {option}").output
    assert "LIBSVM" in shown and "classification" in shown
    succeed("predict model.json 'test-*' --id label -o out.csv")
    found = pd.read_csv("out.csv")
    expected = gb.GPUBoostClassifier(n_estimators=5).fit(X, y)
    assert_equal(found["label"].to_numpy(), y)
    assert_close(found.iloc[:, -1].to_numpy(), expected.predict_proba(narrow)[:, 1], atol=1e-6)
    if option:
        succeed("explain model.json test-1 --row 3 --sample 50 -o page.html")
        assert "Row 3:" in (folder / "page.html").read_text()


def test_queries_make_a_ranking_unless_the_task_is_another(folder, save):
    save(text(y=(Y > 0).astype(int), query_id=np.arange(400) // 20), "rows.txt")
    for option, objective in (("", "rank:ndcg"), ("--task regression", "reg:squarederror")):
        succeed(f"train rows.txt -o model.json -n 2 {option}")
        assert gb.Booster(model_file="model.json").model.params["objective"] == objective


def test_a_checkpoint_is_only_for_the_same_entries(folder, save):
    command = "train rows.svm -o model.json -n 4 --holdout 0 --checkpoints kept --resume"
    save(text(), "rows.svm")
    succeed(command)
    assert "Resumed" in succeed(command).output
    save(text(2 * X), "rows.svm")
    assert "other data" in fail(command)


def test_what_a_libsvm_file_lacks_is_refused(folder, save):
    save(text(), "rows.svm"), save(b"a,b\n1,2\n", "rows.csv"), save(b"1 2:1 1:1\n", "bad.txt")
    for more, message in {
        "rows.svm -t price": "no column 'price'",
        "rows.svm --ignore f1": "don't apply",
        "rows.svm --decimal ,": "--decimal doesn't apply",
        "rows.svm --valid rows.csv": "or neither",
        "bad.txt": "line 1 of bad.txt",
    }.items():
        assert message in fail(f"train {more} -o model.json")
    result = invoke("train rows.csv -o model.json")
    assert result.exit_code == 2 and "--target" in result.stderr

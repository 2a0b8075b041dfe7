"""Importances, dumps, the data frame of nodes and the summary."""

import html
import io
import json
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from sklearn.feature_selection import RFE, SelectFromModel

import gpuboost as gb
from gpuboost.forest import NODE, Forest
from gpuboost.inspection import nodes, words
from tests.models import fit
from tests.reference.compare import assert_close
from tests.reference.problems import Problem

TYPES = ["weight", "gain", "cover", "total_gain", "total_cover"]
NAMES = ["a<b", "$x$", '"q"', "[b]", "back\\slash\\", "two\nlines", "長さ &amp; \\N"]
LINE = re.compile(
    r"\t*(\d+):(?:leaf=.*|\[(\w+)(?:<(.*)|:\{(.*)\})\] yes=(\d+),no=(\d+),missing=(\d+))"
)


@pytest.fixture(scope="module")
def mixed():
    """A model on every kind of feature, and rows that also have categories it never saw."""
    rng, n = np.random.default_rng(0), 3000
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "gaps": np.where(rng.random(n) < 0.3, np.nan, 1),
            "town": rng.choice([*"abcdefgh", None], n),
            "shop": rng.integers(400, size=n).astype(str),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**7, size=n), "s"),
            "wait": pd.to_timedelta(rng.integers(-(10**8), 10**8, size=n), "ms"),
        }
    )
    y = frame["x"] + frame["gaps"].isna() + frame["town"].isin([*"ace"]) + rng.normal(size=n) / 9
    y += frame["shop"].astype(int) % 2 + (frame["day"].dt.month == 2) + frame["wait"].dt.days
    rows = frame[:200].copy()
    rows.loc[:20, "town"], rows.loc[10:40, "shop"] = "new", "new"
    return fit(frame, y, rounds=4), rows


@pytest.fixture(scope="module")
def imported():
    """Grown best first, so that XGBoost's numbers of nodes and of trees are not our places."""
    xgboost, problem = pytest.importorskip("xgboost"), Problem("multi:softprob", missing=0.2)
    X = np.column_stack([problem.X, np.arange(300) % 5 + problem.y])
    data = xgboost.DMatrix(X, problem.y, feature_types=[*"qqqqc"], enable_categorical=True)
    shape = {"grow_policy": "lossguide", "max_leaves": 7, "num_parallel_tree": 2, "subsample": 0.8}
    theirs = xgboost.train(problem.params | shape, data, 2)
    return gb.Booster(model_file=theirs), theirs


@pytest.fixture(scope="module")
def hostile():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(500, len(NAMES))), columns=NAMES)
    y = frame.sum(axis=1) + 3 * ((level := rng.integers(2 * len(NAMES), size=500)) < len(NAMES))
    frame["<i>kind"] = np.array([*NAMES, *(f"{i}" for i in range(len(NAMES)))])[level]
    frame.loc[np.flatnonzero(level == 13), "<i>kind"] = None  # so that the names' side is listed
    return fit(frame, y, {"max_depth": 7}, 1)


def flat(tree):
    """A JSON dump's nodes, depth first."""
    waiting = [json.loads(tree, parse_constant=pytest.fail)]
    while waiting:
        waiting += reversed((node := waiting.pop()).pop("children", []))
        yield node


# ---- Importance ----


@pytest.mark.parametrize("kind", TYPES)
def test_scores_are_xgboosts(imported, kind):
    ours, theirs = (each.get_score(importance_type=kind) for each in imported)
    assert ours == pytest.approx(theirs, rel=1e-5)
    assert imported[0].get_fscore() == imported[1].get_fscore()


def test_importances_serve_scikit_learn():
    X = np.random.default_rng(0).normal(size=(300, 5))
    X[:, 4], y = 1, 3 * X[:, 1] + 2 * X[:, 3]
    model = gb.GPUBoostRegressor(n_estimators=5)
    assert not hasattr(model, "feature_importances_")
    for selector in (SelectFromModel(model), RFE(model, n_features_to_select=2)):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [1, 3]
    assert "f4" not in model.fit(X, y).get_booster().get_score()
    for kind in (None, *TYPES):
        scores = model.get_booster().get_score(importance_type=kind or "gain")
        expected = np.array([scores.get(f"f{i}", 0) for i in range(5)])
        model.set_params(importance_type=kind)
        assert_close(model.feature_importances_, expected / expected.sum())
    assert model.fit(X, 0 * y).feature_importances_.tolist() == [0] * 5


def test_estimators_explain_what_they_predict():
    problem = Problem("multi:softprob")
    frame = pd.DataFrame(problem.X.round(), columns=[*"abcd"]).assign(qid=np.arange(300) // 30)
    model = gb.GPUBoostRanker(n_estimators=3, missing=0).fit(frame, problem.y)
    found = model.explain(frame, plain=True, iteration_range=(0, 2))
    expected = model.predict(frame, iteration_range=(0, 2))
    assert_close(found.values.sum(axis=1) + found.base_values, expected, atol=1e-6)


# ---- Dumps ----


def test_following_the_text_by_hand_reaches_the_leaf(mixed):
    booster, rows = mixed
    assert len(booster.get_score()) == rows.shape[1]
    readers = {"day": pd.Timestamp, "wait": read_duration}
    for text, leaves in zip(
        booster.get_dump(), booster.predict(rows, pred_leaf=True).T, strict=True
    ):
        lines = {found[1]: found.groups()[1:] for found in map(LINE.fullmatch, text.splitlines())}
        for row, leaf in zip(rows.to_dict("records"), leaves, strict=True):
            at = "0"
            while lines[at][0]:
                name, threshold, listed, yes, no, missing = lines[at]
                if pd.isna(row[name]):
                    at = missing
                elif threshold:
                    at = yes if row[name] < readers.get(name, float)(threshold) else no
                else:
                    at = yes if row[name] in listed.split(",") else no
            assert int(at) == leaf


def read_duration(text):
    return -pd.Timedelta(text[1:]) if text.startswith("-") else pd.Timedelta(text)


def test_json_and_the_frame_say_what_the_text_says(mixed):
    booster = mixed[0]
    frame = booster.trees_to_dataframe().set_index("ID")
    dumps = zip(booster.get_dump(), booster.get_dump("", True, "json"), strict=True)
    for tree, (text, nested) in enumerate(dumps):
        for line, node in zip(text.splitlines(), flat(nested), strict=True):
            number, name, threshold, listed, *links = LINE.fullmatch(line).groups()
            row = frame.loc[f"{tree}-{number}"]
            assert (node["nodeid"], node["cover"]) == (int(number), row["Cover"])
            if name is None:
                assert node["leaf"] == row["Gain"] == float(line.split("=")[1])
                continue
            assert (node["split"], node["gain"]) == (name, row["Gain"])
            assert node["depth"] == line.count("\t") and row["Feature"] == name
            assert [str(node[each]) for each in ("yes", "no", "missing")] == links
            assert row[["Yes", "No", "Missing"]].tolist() == [f"{tree}-{each}" for each in links]
            if listed:
                assert node["split_condition"] == row["Category"] == listed.split(",")
            else:
                assert node["split_condition"] == np.nan_to_num(row["Split"])
                assert node.get("split_time") == threshold or float(threshold) == row["Split"]


def test_thresholds_are_printed_in_full():
    x = 1e9 + np.arange(8.0)[:, None] / 2**23
    (text,) = fit(x, np.arange(8) > 2, rounds=1).get_dump()
    assert (x[:, 0] < float(LINE.match(text)[3])).tolist() == [True] * 3 + [False] * 5


def test_dumps_are_xgboosts(imported):
    ours, theirs = imported
    assert ours.model.forest.numbers is not None and len(ours.model.forest.sets)
    pairs = zip(*(each.get_dump("", True, "json") for each in imported), strict=True)
    for mine, other in (both for trees in pairs for both in zip(*map(flat, trees), strict=True)):
        assert mine.keys() == other.keys() and mine.pop("split", "") == other.pop("split", "")
        assert_close(
            *(np.hstack([*each.values()]) for each in (mine, other)), rtol=1e-6, atol=1e-44
        )
    mine, other = (
        re.sub(r"(<|leaf=|gain=|cover=)[-+.\de]+", r"\1", "".join(each.get_dump(with_stats=True)))
        for each in imported
    )
    assert mine == other

    mine, other = ours.trees_to_dataframe(), theirs.trees_to_dataframe()
    if "Target" in other:  # from version 3.4
        pd.testing.assert_frame_equal(mine, other, rtol=1e-6)
    assert mine["ID"].tolist() == other["ID"].tolist()
    assert_close(mine["Gain"].astype(float), other["Gain"].astype(float), rtol=1e-6)


def test_names_stay_text(hostile):
    assert set(hostile.get_score()) == {*NAMES, "<i>kind"}
    found = list(flat(hostile.get_dump(dump_format="json")[0]))
    assert {node["split"] for node in found if "split" in node} == {*NAMES, "<i>kind"}
    assert set(found[0]["split_condition"]) == set(NAMES)
    (text,) = hostile.get_dump()
    assert len(text.splitlines()) == len(found)
    assert all(f"[{name}<".replace("\n", "\\n") in text for name in NAMES)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's programs")
def test_graphviz_draws_names_as_typed(hostile):
    (source,) = hostile.get_dump(with_stats=True, dump_format="dot")
    svg = subprocess.run(["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True)
    drawn = "\n".join(
        each.text for each in ElementTree.fromstring(svg.stdout).findall(".//{*}text")
    )
    assert all(f"\n{name} < " in drawn for name in NAMES)
    assert drawn.startswith("<i>kind in {" + ", ".join(sorted(NAMES)) + "}")


def test_dot_has_every_edge(mixed):
    pytest.importorskip("graphviz")
    booster = mixed[0]
    source = gb.to_graphviz(booster, tree_idx=2).source
    assert source == booster.get_dump(dump_format="dot")[2]
    edges = re.findall(r'(\d+) -> (\d+) \[label="(yes|no)(, missing)?"', source)
    rows = booster.trees_to_dataframe().query("Tree == 2").set_index("Node")
    assert len(edges) == len(rows) - 1
    for parent, child, answer, takes_missing in edges:
        assert rows[answer.title()][int(parent)] == f"2-{child}"
        assert (rows["Missing"][int(parent)] == f"2-{child}") == bool(takes_missing)
    with pytest.raises(TypeError, match="Booster or estimator"):
        gb.to_graphviz("model.json")
    with pytest.raises(ValueError, match="feature map files"):
        gb.to_graphviz(booster, fmap="names.txt")
    styled = gb.to_graphviz(
        booster, rankdir="LR", no_color="gray", leaf_node_params={"shape": "egg"}
    )
    assert all(
        each in styled.source for each in ('rankdir="LR"', '"no" color="gray"', 'shape="egg"')
    )


def test_dump_model(hostile, mixed, tmp_path):
    hostile.dump_model(tmp_path / "trees.json", dump_format="json")
    written = json.loads((tmp_path / "trees.json").read_text("utf-8"))
    assert written == [json.loads(each) for each in hostile.get_dump(dump_format="json")]
    mixed[0].dump_model(file := io.StringIO(), with_stats=True)
    assert re.split(r"booster\[\d]:\n", file.getvalue())[1:] == mixed[0].get_dump(with_stats=True)


def test_a_tree_of_depth_1000():
    chain = np.zeros(2001, NODE)
    chain["feature"] = -1
    chain["feature"][:-1:2], chain["left"][:-1:2] = 0, np.arange(1, 2000, 2)
    booster = fit(np.eye(2), [0, 1])
    booster.model = replace(booster.model, forest=Forest(chain, np.array([2001])))
    assert booster.get_dump()[0].endswith("\t" * 1000 + "2000:leaf=0.0\n")
    assert booster.get_dump(dump_format="json")[0].endswith("0.0 }" + " ]}" * 1000)
    assert booster.get_dump(dump_format="dot")[0].count("->") == 2000
    assert len(booster.trees_to_dataframe()) == 2001
    assert nodes.describe(booster.model, 0)[-1].depth == 1000


def test_no_trees_and_no_splits():
    empty, stumps = (fit(np.eye(3), [1, 1, 1], rounds=n) for n in (0, 2))
    assert (empty.get_dump(), empty.get_score(), len(empty.trees_to_dataframe())) == ([], {}, 0)
    assert stumps.get_dump(dump_format="json") == ['{ "nodeid": 0, "leaf": 0.0 }'] * 2
    assert "0 trees" in empty._repr_html_() and "depth up to 0" in stumps._repr_html_()


def test_bad_arguments(mixed, monkeypatch):
    booster = mixed[0]
    with pytest.raises(ValueError, match=r"importance_type must be .*total_cover"):
        booster.get_score(importance_type="split")
    with pytest.raises(ValueError, match="later arguments by keyword"):
        booster.get_score("gain")
    with pytest.raises(ValueError, match="dump_format must be"):
        booster.get_dump(dump_format="xml")
    with pytest.raises(ValueError, match="This Booster is empty"):
        gb.Booster().get_dump()
    monkeypatch.setattr(nodes, "LISTED_LIMIT", 100)
    with pytest.raises(ValueError, match="more categories than the limit, 100"):
        booster.get_dump()


# ---- Words ----


@pytest.mark.parametrize(
    ("threshold", "time", "expected"),
    [
        (2018.5, None, "2018.5"),
        (34.125, None, "34.13"),  # 34.12 is below both
        (-34.125, None, "-34.12"),
        (4.999999761581421, None, "5"),  # XGBoost's 5
        (-7.006492321624085e-46, None, "0"),  # and its 0
        (0.35000000894069677, None, "0.35"),
        (1.23456e-9, None, "1.235e-09"),
        (1e300, "datetime", "1e+300"),
        (86_400.0, "datetime", "1970-01-02"),
        (-0.5 - 3600, "datetime", "1969-12-31 23:00:00"),
        (-90.5, "duration", "-0:01:30"),
    ],
)
def test_brief_thresholds(threshold, time, expected):
    assert words.threshold_text(threshold, time, brief=True) == expected


def test_described_nodes_list_the_shorter_side():
    x = np.arange(100) % 10
    frame = pd.DataFrame(
        {"c": np.array([*"abcdefghi", "j,k"])[x], "m": np.where(x == 0, np.nan, 1)}
    )
    booster = fit(frame, np.isin(x, [2, 9]), rounds=1)
    root, *_ = described = nodes.describe(booster.model, 0)
    assert root.question == 'c in {c, "j,k"}'
    reached = booster.predict(frame[2:4], pred_leaf=True).tolist()
    assert [described[root.yes].number, described[root.no].number] == reached
    assert nodes.describe(fit(frame[["m"]], x, rounds=1).model, 0)[0].question == "m is missing"


# ---- The summary ----


def printed(value):
    console = Console(file=io.StringIO(), width=200)
    console.print(value)
    return console.file.getvalue()


def test_the_summary_shows_names_as_typed():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), columns=NAMES[:4])
    y = np.where(X.sum(axis=1) > 0, "<b>yes", "[red]no")
    model = gb.GPUBoostClassifier(n_estimators=3, max_depth=4, early_stopping_rounds=5)
    assert "GPUBoostClassifier(" in printed(model)
    booster = model.fit(X, y, eval_set=[(X, y)]).get_booster()
    assert repr(booster) == "<Booster of 3 trees on 4 features, binary:logistic>"
    page = booster._repr_html_()
    assert model._repr_mimebundle_()["text/html"].endswith(page)
    for text in (html.unescape(re.sub("<.*?>", " ", page)), printed(booster), printed(model)):
        wanted = [*NAMES[:4], "<b>yes, [red]no", "max_depth=4", "best_iteration 2"]
        assert [each for each in wanted if each not in text] == []


def test_an_empty_booster_has_a_summary():
    booster = gb.Booster()
    assert all("empty" in text for text in (repr(booster), booster._repr_html_(), printed(booster)))

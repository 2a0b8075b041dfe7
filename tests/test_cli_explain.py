"""`gpuboost explain`, and the page that it writes."""

import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuboost as gb
from gpuboost.cli import inputs, reading
from gpuboost.cli.report import sampling
from tests.commands import fail, features, succeed, work_in


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    work_in(tmp_path, monkeypatch)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(source)
        self.text = "\n".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


def explain(options="", data="data.csv"):
    succeed(f"explain model.json {data} -o report.html {options}")
    return Page(Path("report.html").read_text("utf-8"))


def save(X, y, model=gb.GPUBoostRegressor, base_margin=None, **params):
    fitted = model(**{"n_estimators": 3, "max_depth": 2} | params)
    fitted.fit(X, y, base_margin=base_margin).save_model("model.json")
    pd.DataFrame(X).to_csv("data.csv", index=False)
    return fitted


def test_the_page_stands_alone_and_shows_names_as_typed(capfd):
    names = ["a<b", "$x$", '"q"', "_x", "a\\b", "</script>", "価格", "<!--", '<g id="x">']
    random = np.random.default_rng(0)
    X = pd.DataFrame({"<b>": random.choice(names, 300), "&amp;": random.normal(size=300)})
    y = np.where(X["<b>"].map(len) + X["&amp;"] > 4, "<u>yes", "$no$")
    save(X, y, gb.GPUBoostClassifier)
    Path("data.csv").rename("<i>.csv")
    result = succeed("explain model.json '<i>.csv' -o -")
    page = Page(capfd.readouterr().out)
    assert result.stderr.startswith("Wrote") and result.stderr.count("\n") == 1
    assert {*names, "<b>", "&amp;", "model.json on <i>.csv"} <= set(page.texts)
    assert "log-odds of class <u>yes" in page.text and "reveals" in page.text
    assert "Booster of 3 trees" in page.text and page.tags.count("svg") == 7
    assert not {"script", "link", "b", "i", "u"} & set(page.tags)
    assert page.links and all(each.startswith(("#", "data:")) for each in page.links)


def test_a_process_loads_no_shap_and_writes_the_same_bytes():
    X, y = features()
    model = save(X[["size"]], y)
    predicted = model.predict(X[["size"]])
    page = explain()
    for row in (predicted.argmax(), predicted.argmin()):
        title = f"Row {row + 1}: predicted {predicted[row]:.4g}".replace("-", "\N{MINUS SIGN}")
        assert title in page.texts
    line = "-X importtime -m gpuboost explain model.json data.csv -o again.html"
    done = subprocess.run([sys.executable, *line.split()], capture_output=True, check=True)
    assert not re.search(rb"\| +(shap|sklearn|matplotlib.pyplot)\n", done.stderr)
    assert Path("again.html").read_bytes() == Path("report.html").read_bytes()


def test_classes_and_rows_can_be_chosen():
    X, score = features()
    X, y = X[["size"]], np.array(list("abcd"))[np.digitize(score, [-3, -1, 2])]
    p = save(X, y, gb.GPUBoostClassifier, objective="multi:softmax").predict_proba(X)
    page = explain("--class d --row 300 --row 2 --sample 20")
    assert "20 rows drawn at random from the table's 300" in page.text
    titles = [each for each in page.texts if each.startswith("Row ")]
    assert titles == [f"Row {row}: {p[row - 1, 3]:.1%} for d" for row in (2, 300)]
    headings = re.findall("What moves the margin for (.)", explain("--row 1").text)
    assert headings == list(pd.Series(list("abcd"))[p.argmax(axis=1)].value_counts().index[:3])


def test_the_tree_is_the_chosen_classs_in_a_forest():
    X, score = features()
    y = np.array(list("abc"))[np.digitize(score, [-1, 2])]
    save(X[["size"]], y, gb.GPUBoostClassifier, n_estimators=1, num_parallel_tree=3)
    assert re.search(r"Tree \d of 9, for b", explain("--class b --row 1").text)


def test_unnamed_features_a_base_margin_and_a_model_without_splits():
    X = np.arange(50.0)[:, None]
    model = save(X, X[:, 0] % 3, base_margin=X / 50, objective="count:poisson", gamma=1e9)
    pd.DataFrame({"id": 0, "x": X[:, 0], "start": X[:, 0] / 50}).to_parquet("data.parquet")
    page = explain("--ignore id --base-margin start --row 40", "data.parquet")
    assert f"Row 40: predicted {model.predict(X, base_margin=X / 50)[39]:.4g}" in page.texts
    assert "logarithm" in page.text and "Feature importance" not in page.texts


def test_the_sample_is_even_however_the_table_is_divided(monkeypatch):
    X = pd.DataFrame({"x": np.arange(1, 20_001), "kind": ["a", "b", "c", "d"] * 5000})
    booster = save(X, X["x"] * (X["kind"] > "b")).get_booster()
    X[:7000].astype({"x": "float32", "kind": "category"}).to_parquet("1.parquet")
    X[7000:].to_parquet("2.parquet")

    def sample(path):
        table = inputs.Inputs(booster.model, reading.Source(path, reading.Options()), [], [], [])
        return sampling.explain(booster, sampling.draw(table, 500, [])[0])

    whole = sample("data.csv")
    monkeypatch.setattr(inputs, "_MOST_RESULTS", 999)
    parts = sample("*.parquet")
    assert len(set(whole.numbers)) == 500 and list(parts.numbers) == list(whole.numbers)
    assert stats.kstest(whole.numbers / 20_000, "uniform").pvalue > 0.01
    expected = booster.explain(X.iloc[whole.numbers - 1], plain=True)
    for name in ("values", "base_values", "data", "display_data"):
        np.testing.assert_array_equal(getattr(parts.explanation, name), getattr(expected, name))


def test_a_spreadsheets_empty_rows_leave_the_page_as_it_was():
    X, y = features()
    save(X, y, n_estimators=1, max_depth=1)
    page = explain("--sample 50")
    with open("data.csv", "a") as file:
        file.write(f"{',' * (X.shape[1] - 1)}\n" * 900)
    result = succeed("explain model.json data.csv -o report.html --sample 50")
    assert "Left out 900 rows" in result.stdout
    assert Page(Path("report.html").read_text("utf-8")).text == page.text


def test_failures_keep_the_inputs_and_an_earlier_page():
    X, y = features()
    save(X, y)
    Path("report.html").write_text("earlier")
    X[:0].to_csv("empty.csv", index=False)
    X.drop(columns="town").to_csv("narrow.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for options, message in {
        "data.csv -o data.csv": "also an input",
        "data.csv -o model.json": "also an input",
        "data.csv -o absent/report.html": "No such file",
        "empty.csv -o report.html": "no rows",
        "narrow.csv -o report.html": "no column 'town'",
        "data.csv -o report.html --row 301": "has 300 rows",
        "data.csv -o report.html --class a": "one output",
    }.items():
        assert message in fail(f"explain model.json {options}")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before

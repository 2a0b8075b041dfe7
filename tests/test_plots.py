"""What the pictures draw, read back from their artists and from saved files."""

import io
import itertools
import re
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, font_manager, pyplot
from matplotlib.colors import to_rgb
from sklearn.metrics import r2_score

import gpuboost as gb
from gpuboost.plots import style
from gpuboost.shap.explanation import Explanation
from tests.commands import features

ODD = ["a<b", "$x$", '"q"', "_x", "a\\b", "</script>", "\\$5$"]


@pytest.fixture(autouse=True)
def closing():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def houses():
    X, y = features(400)
    y = y + (X["built"] > "2020-02-01")
    booster = gb.train({"max_depth": 6, "nthread": 1}, gb.DMatrix(X, y), 5)
    return X, booster, booster.explain(X, plain=True)


def made_up(n_rows, n_features, outputs=None):
    """Later features matter more."""
    data = np.random.default_rng(0).normal(size=(n_rows, n_features))
    values, bases = data * np.arange(1, n_features + 1), np.ones(n_rows)
    if outputs:
        factors = np.arange(1, len(outputs) + 1)
        values, bases = values[..., None] * factors, bases[:, None] * factors
    return Explanation(values, bases, data, None, [f"f{i}" for i in range(n_features)], outputs)


def saved_text(ax):
    """The strings in the saved figure. Maths would be in pieces."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.BytesIO(), format="svg")
    return [each.text for each in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")]


def rows_of(ax):
    return [label.get_text() for label in ax.get_yticklabels()][::-1]


def texts_of(ax):
    return [each.get_text() for each in ax.texts]


def boxes_of(ax):
    return [each for each in ax.texts if each.get_bbox_patch()]


def test_matplotlib_loads_on_first_use():
    code = "import sys, gpuboost.cli; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("maths", [True, False])
def test_names_appear_as_typed_and_no_setting_changes(maths):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(200, len(ODD))), columns=ODD)
    X["$c$"] = random.choice(ODD, 200)
    y = X[ODD].sum(axis=1)
    booster = gb.train({"nthread": 1}, gb.DMatrix(X, y), 3)
    explanation = booster.explain(X, plain=True)
    with matplotlib.rc_context({"text.parse_math": maths}):
        settings = dict(matplotlib.rcParams)
        for ax in (
            gb.plot_importance(booster),
            gb.plot_summary(explanation),
            gb.plot_summary(made_up(5, 2, ODD)),
            gb.plot_dependence(explanation, "$c$"),
            gb.plot_learning_curves({name: {"rmse": [2, 1]} for name in ODD}),
        ):
            assert set(ODD) <= set(saved_text(ax))
        texts = saved_text(gb.plot_dependence(explanation, "$x$", color_by="$c$"))
        assert texts.count("$x$") >= 2 and "$c$" in texts and len({*texts} & {*ODD}) >= 5
        texts = saved_text(gb.plot_waterfall(explanation))
        assert set(ODD) <= {each.split(" = ")[0] for each in texts}
        texts = saved_text(gb.plot_tree(booster, max_depth=None))
        assert set(ODD) <= {each.split(" < ")[0] for each in texts}
        assert dict(matplotlib.rcParams) == settings


def test_a_font_that_has_the_script_is_found():
    """Of the fonts that come with matplotlib, only STIX has this letter."""
    name = "\N{HIRAGANA LETTER NO}"
    (label,) = gb.plot_importance({name: 1}).get_yticklabels()
    font = font_manager.get_font(font_manager.findfont(label.get_fontfamily()[-1]))
    assert ord(name) in font.get_charmap() and "Last" not in font.family_name


def test_long_names_keep_both_ends_and_stay_in_the_figure():
    ax = gb.plot_importance({"start" + "W" * 5000 + "end": 2, "two\nlines": 1})
    assert re.fullmatch("startW+…W+end", rows_of(ax)[0]) and rows_of(ax)[1] == "two\\nlines"
    assert ax.figure.bbox.contains(*ax.get_tightbbox().min)


def test_a_given_axes_is_drawn_on_and_its_figure_is_left_alone(houses):
    _, booster, explanation = houses
    figure, axes = pyplot.subplots(5, figsize=(3, 9))
    places = [ax.get_position().bounds for ax in axes]
    assert gb.plot_tree(booster, ax=axes[0]) is axes[0]
    assert gb.plot_importance(booster, ax=axes[1]) is axes[1]
    assert gb.plot_summary(explanation, ax=axes[2]) is axes[2]
    assert gb.plot_dependence(explanation, "size", ax=axes[3]) is axes[3]
    assert gb.plot_waterfall(explanation, ax=axes[4]) is axes[4]
    assert pyplot.get_fignums() == [figure.number] and list(figure.get_size_inches()) == [3, 9]
    assert [ax.get_position().bounds for ax in axes] == places


@pytest.mark.parametrize(("rankdir", "size"), [("TB", None), ("LR", None), ("TB", (7, 3))])
def test_a_trees_boxes_never_overlap(rankdir, size):
    random = np.random.default_rng(0)
    X = pd.DataFrame({f"{'a_long_name_' * i}{i}": random.normal(size=2000) for i in (0, 1, 9)})
    codes = random.integers(60, size=2000)
    y = X.sum(axis=1) + codes % 3
    X["kind"] = [f"a category with a long name, {each}" for each in codes]
    booster = gb.train({"max_depth": 4, "nthread": 1}, gb.DMatrix(X, y), 1)
    ax = gb.plot_tree(booster, rankdir=rankdir, with_stats=rankdir == "LR")
    natural = ax.figure.get_size_inches().copy()
    if size:
        ax.figure.set_size_inches(size)
    ax.figure.canvas.draw()
    boxes = [each.get_bbox_patch().get_window_extent() for each in boxes_of(ax)]
    assert len(boxes) == len(booster.model.forest.nodes) >= 29
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*at) for box in boxes for at in box.corners())
    assert natural[0] < 13 and (size or boxes_of(ax)[0].get_fontsize() == pytest.approx(9))


def test_xgboosts_ways_to_call_plot_tree_work(houses):
    with pytest.warns(UserWarning, match="ignores leaf_node_params"):
        ax = gb.plot_tree(houses[1], fmap="", num_trees=2, leaf_node_params={"shape": "box"})
    ax.figure.set_size_inches(5 * ax.figure.get_size_inches())
    ax.figure.draw_without_rendering()
    assert boxes_of(ax)[0].get_fontsize() == pytest.approx(45)


def test_following_the_drawn_tree_gives_the_prediction(houses):
    X = houses[0].drop(columns="built")
    booster = gb.train({"max_depth": 4, "base_score": 0}, gb.DMatrix(X, features(400)[1]), 1)
    ax = gb.plot_tree(booster)
    boxes = {each.get_position(): each.get_text() for each in boxes_of(ax)}
    edges, rings = ax.collections[0].get_segments(), ax.lines[0].get_xydata().tolist()
    for row, predicted in zip(X.to_dict("records"), booster.predict(X), strict=True):
        at = next(iter(boxes))
        while ways := sorted(e.tolist() for e in edges if tuple(e[0]) == at):
            name, test, other = re.fullmatch(r"(?s)(.*)\s(<|in) (.*)", boxes[at]).groups()
            if pd.isna(value := row[name]):
                (way,) = (each for each in ways if each[2] in rings)
            else:
                way = ways[not (value < float(other) if test == "<" else value in other)]
            at = tuple(way[-1])
        assert float(boxes[at].replace("\N{MINUS SIGN}", "-")) == pytest.approx(predicted, rel=0.01)


def test_a_deep_tree_is_cut_and_its_branches_can_be_drawn(houses):
    _, booster, _ = houses
    ax = gb.plot_tree(booster, 1, max_depth=2)
    assert "cut at depth 2 of 6" in texts_of(ax)[-1] and ax.get_title() == "Tree 1 of 5"
    mean, count, node = next(each for each in texts_of(ax) if "leaves" in each).split("\n")
    below = gb.plot_tree(booster, num_trees=1, node=int(node.split()[1]), with_stats=True)
    leaves = [each.get_text().split() for each in boxes_of(below) if "gain" not in each.get_text()]
    values, covers = (
        [float(each[i].replace("\N{MINUS SIGN}", "-")) for each in leaves] for i in (0, -1)
    )
    assert count == f"{len(leaves)} leaves"
    drawn = float(mean[1:].replace("\N{MINUS SIGN}", "-"))
    assert drawn == pytest.approx(np.average(values, weights=covers), abs=0.01)


def test_a_tree_of_one_leaf_and_a_tree_too_large():
    X = np.arange(2000.0)[:, None]
    stump = gb.train({"gamma": 1e9}, gb.DMatrix(X, X[:, 0] % 2), 1)
    assert len(boxes_of(gb.plot_tree(stump))) == 1
    with pytest.raises(ValueError, match="no tree has a split"):
        gb.plot_importance(stump)
    large = gb.train({"max_depth": 10, "tree_method": "exact", "lambda": 0}, gb.DMatrix(X, X), 1)
    with pytest.raises(ValueError, match="at most 511 nodes"):
        gb.plot_tree(large, max_depth=None)


@pytest.mark.parametrize("kind", ["weight", "gain", "total_cover"])
def test_importance_has_the_bars_of_xgboosts(kind, tmp_path):
    xgboost = pytest.importorskip("xgboost")
    X = np.random.default_rng(0).normal(size=(300, 8))
    theirs = xgboost.train({"nthread": 1}, xgboost.DMatrix(X, X @ np.arange(8) ** 2), 3)
    options = {"importance_type": kind, "max_num_features": 4, "xlim": (0, 9), "title": None}
    options |= {"height": 0.5, "color": "red", "values_format": "{v:.0e}"}
    one = gb.plot_importance(gb.Booster(model_file=theirs), **options)
    other = xgboost.plot_importance(theirs, **options)
    for read in (
        rows_of,
        lambda ax: texts_of(ax)[:4],
        lambda ax: (ax.get_xlim(), ax.get_title(), ax.get_xlabel(), ax.get_ylabel()),
        lambda ax: [bar.get_facecolor() for bar in ax.patches],
    ):
        assert read(one) == read(other)
    bounds = [[bar.get_bbox().bounds for bar in ax.patches] for ax in (one, other)]
    np.testing.assert_allclose(*bounds, rtol=1e-5)


def test_many_features_are_cut_with_that_said():
    ax = gb.plot_importance({f"f{i}": i for i in range(1000)})
    assert rows_of(ax)[:2] == ["f999", "f998"] and "top 30 of 1,000 features" in texts_of(ax)
    ax = gb.plot_summary(made_up(3000, 100), max_num_features=3, max_rows=50)
    assert "top 3 of 100 features · a sample of 50 from 3,000 rows" in texts_of(ax)


def marked(ax):
    return tuple(ax.lines[-1].get_xydata()[0])


@pytest.fixture(scope="module")
def noisy():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 4))
    y = (X[:, 0] + X[:, 1] + random.normal(size=400) > 0).astype(int)
    return X[:200], y[:200], X[200:], y[200:]


@pytest.mark.parametrize("metrics", [["auc", "logloss"], ["logloss", "auc"], ["error@0.6"]])
def test_the_marked_round_is_the_one_of_early_stopping(noisy, metrics):
    train, valid, scores = gb.DMatrix(*noisy[:2]), gb.DMatrix(*noisy[2:]), {}
    params = {"objective": "binary:logistic", "eval_metric": metrics, "nthread": 1}
    options = {"early_stopping_rounds": 5, "verbose_eval": False}
    booster = gb.train(
        params, train, 99, [(train, "a"), (valid, "b")], evals_result=scores, **options
    )
    ax = gb.plot_learning_curves(scores)
    assert marked(ax) == (booster.best_iteration, booster.best_score)
    assert list(ax.lines[0].get_ydata()) == scores["a"][metrics[-1]]

    stopped = gb.cv(params, train, 30, **options)
    for table in (stopped, gb.cv(params, train, len(stopped) + 5, as_pandas=False)):
        ax = gb.plot_learning_curves(table)
        assert marked(ax)[0] == len(stopped) - 1
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    mean, deviation = (np.array(table[f"test-{metrics[-1]}-{each}"]) for each in ("mean", "std"))
    assert band.max() == (mean + deviation).max()


def test_an_estimators_curves_follow_its_own_early_stopping(noisy):
    X, y, *valid = noisy
    earlier = gb.GPUBoostClassifier(n_estimators=2, n_jobs=1).fit(X, y)
    stop = gb.callback.EarlyStopping(9, "logloss", "validation_0", min_delta=0.03)
    model = gb.GPUBoostClassifier(eval_metric=["logloss", "auc"], callbacks=[stop], n_jobs=1)
    model.fit(X, y, eval_set=[(X, y), tuple(valid)], xgb_model=earlier, verbose=False)
    ax = gb.plot_learning_curves(model)
    assert marked(ax) == (model.best_iteration, model.best_score)
    assert ax.get_ylabel() == "logloss" and ax.lines[0].get_xdata()[0] == 2
    aucs = model.evals_result()["validation_1"]["auc"]
    ax = gb.plot_learning_curves(model, metric="auc", data_name="validation_1")
    assert marked(ax) == (2 + np.argmax(aucs), max(aucs))


def test_the_best_score_on_another_set_or_a_sliced_table_moves_no_round(noisy):
    X, y, *valid = noisy
    stop = gb.callback.EarlyStopping(3, data_name="validation_0")
    model = gb.GPUBoostClassifier(eval_metric="error", callbacks=[stop], n_jobs=1)
    model.fit(X, y, eval_set=[tuple(valid), (X, y)], verbose=False)
    model.evals_result()["validation_1"]["error"][-1] = model.best_score
    ax = gb.plot_learning_curves(model)
    assert marked(ax) == (model.best_iteration, model.best_score)
    assert ax.lines[0].get_xdata()[0] == 0
    table = pd.DataFrame({"test-rmse-mean": [4, 3, 1, 2], "test-rmse-std": 0})
    assert marked(gb.plot_learning_curves(table[1:])) == (2, 1)


def test_which_way_a_metric_goes():
    series = [2, np.nan, 3, 1, 3]
    for metric, best in {"ndcg@5-": 2, r2_score.__name__: 2, "log_loss": 3, "loss": 3}.items():
        assert marked(gb.plot_learning_curves({"valid": {metric: series}}))[0] == best
    scores = {"valid": {"mine": series}}
    assert marked(gb.plot_learning_curves(scores, maximize=True)) == (2, 3)
    with pytest.warns(UserWarning, match="Pass maximize"):
        assert len(gb.plot_learning_curves(scores).lines) == 1


def test_a_summary_has_each_value_in_its_features_strip_and_colour(houses):
    X, _, explanation = houses
    ax = gb.plot_summary(explanation)
    sizes = pd.DataFrame(explanation.values, columns=X.columns).abs().mean()
    assert rows_of(ax) == list(sizes.sort_values(ascending=False, kind="stable").index)
    (x, y), colours = ax.collections[0].get_offsets().T, ax.collections[0].get_facecolors()[:, :3]
    for place, name in enumerate(rows_of(ax)[::-1]):
        values = explanation.values[:, X.columns.get_loc(name)]
        np.testing.assert_array_equal(np.sort(x[abs(y - place) < 0.5]), np.sort(values))
    size = explanation.values[:, 0]
    for row, colour in ((X["size"].argmax(), style.RED), (X["size"].argmin(), style.BLUE)):
        assert any(np.allclose(each, to_rgb(colour)) for each in colours[x == size[row]])


def test_dots_are_painted_where_they_belong():
    explanation = made_up(30, 2)
    explanation.data[:, 0] = np.geomspace(1, 1000, 30)
    explanation.data[0, 0] = np.nan
    ax = gb.plot_dependence(explanation, 0, color_by=1)
    ax.set_xscale("log")
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3] / 255
    assert len(ax.collections) == 2
    for dots in ax.collections:
        x, y = dots.get_offset_transform().transform(dots.get_offsets()).astype(int).T
        on_white = 0.75 * dots.get_facecolors()[:, :3] + 0.25
        np.testing.assert_allclose(pixels[y, x], on_white, atol=0.15)


def test_a_sample_keeps_the_extremes():
    explanation = made_up(50_000, 1)
    for x in (
        gb.plot_summary(explanation, max_rows=99).collections[0].get_offsets()[:, 0],
        gb.plot_dependence(explanation, 0, max_rows=99).collections[0].get_offsets()[:, 1],
    ):
        assert len(x) == 101
        assert (x.min(), x.max()) == (explanation.values.min(), explanation.values.max())


def test_dependence_on_numbers_dates_and_missing_values(houses):
    X, _, explanation = houses
    ax = gb.plot_dependence(explanation, "size")
    there, missing = (each.get_offsets().tolist() for each in ax.collections)
    pairs = np.column_stack([X["size"], explanation.values[:, 0]])
    assert sorted(there) == sorted(pairs[X["size"].notna()].tolist())
    assert sorted(y for _, y in missing) == sorted(pairs[X["size"].isna(), 1])
    assert "missing" in texts_of(ax)
    x = gb.plot_dependence(explanation, "built").collections[0].get_offsets()[:, 0]
    np.testing.assert_allclose(np.sort(x), np.sort(dates.date2num(X["built"])))


def test_short_durations_keep_their_fractions():
    X = pd.DataFrame({"wait": pd.to_timedelta([100, 200] * 20, "ms")})
    booster = gb.train({}, gb.DMatrix(X, [0, 1] * 20), 1)
    assert "wait < 0.15 s" in texts_of(gb.plot_tree(booster))
    assert "wait = 0.2 s" in rows_of(gb.plot_waterfall(booster.explain(X, plain=True), 1))
    ax = gb.plot_dependence(booster.explain(X[:1], plain=True), 0)
    assert [each.get_text() for each in ax.get_xticklabels()] == ["0.1 s"]


def test_ticks_stay_apart_on_narrow_axes():
    ax = gb.plot_importance({"a": 150_000}, pyplot.figure(figsize=(2.5, 2)).add_subplot())
    ax.figure.draw_without_rendering()
    boxes = [each.get_window_extent() for each in ax.get_xticklabels()]
    assert len(boxes) > 1 and not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


def test_another_feature_colours_the_dots(houses):
    X, _, explanation = houses
    for other, names in (("is new", {"0", "1"}), ("town", {*X["town"].dropna(), "(missing)"})):
        ax = gb.plot_dependence(explanation, "size", color_by=other)
        legend, dots = ax.get_legend(), ax.collections[0]
        pairs = zip(legend.get_texts(), legend.legend_handles, strict=True)
        key = {name.get_text(): to_rgb(dot.get_color()) for name, dot in pairs}
        assert key.keys() == names
        drawn = dict(zip(dots.get_offsets()[:, 0], dots.get_facecolors()[:, :3], strict=True))
        for size, value in X.drop_duplicates("size", keep=False)[["size", other]].values:
            name = "(missing)" if pd.isna(value) else value if other == "town" else str(int(value))
            np.testing.assert_allclose(drawn[size], key[name])


def test_dependence_on_categories(houses):
    X, booster, explanation = houses
    means = pd.Series(explanation.values[:, 2]).groupby(X["town"]).mean().sort_values()
    ax = gb.plot_dependence(explanation, "town")
    assert rows_of(ax) == [*means.index[::-1], "(missing)"]
    drawn = [each[0, 0] for each in ax.collections[1].get_segments()]
    np.testing.assert_allclose(drawn[:-1], means[::-1])
    *named, others, _ = rows_of(gb.plot_dependence(explanation, "town", max_categories=2))
    assert set(named) == set(X["town"].value_counts().index[:2]) and others == "(3 others)"
    new = booster.explain(X[:3].assign(town="Oslo"), plain=True)
    assert "town = Oslo (new)" in rows_of(gb.plot_waterfall(new))


def test_a_waterfall_runs_from_the_base_value_to_the_margin(houses):
    X, booster, explanation = houses
    ax = gb.plot_waterfall(explanation, -1, max_num_features=3)
    starts, steps = np.array([(bar.get_x(), bar.get_width()) for bar in ax.patches]).T
    ends = [explanation.base_values[-1], *(starts + steps)]
    np.testing.assert_allclose(ends, [*starts, booster.predict(X)[-1]])
    assert list(abs(steps[:3])) == pytest.approx(sorted(abs(explanation.values[-1]))[:1:-1])
    assert rows_of(ax)[-2] == "2 other features"
    named = {"size = missing", "town = missing", f"built = {X['built'][0].date()}"}
    assert named <= set(rows_of(gb.plot_waterfall(explanation, 0)))


@pytest.mark.parametrize(
    ("labels", "output", "place"),
    [("a b c", "b", 1), ("a b c", 2, 2), ("1 2 3", 1, 0), ("1.0 2.0", 2, 1), ("0.1 0.9", 0.9, 1)],
)
def test_an_output_is_chosen_by_label_or_else_by_position(labels, output, place):
    explanation = made_up(4, 1, labels.split())
    (bar,) = gb.plot_waterfall(explanation, output=output).patches
    assert bar.get_width() == pytest.approx(explanation.values[0, 0, place])


def test_several_outputs_by_default():
    explanation = made_up(4, 2, ["a", "b", "c"])
    cells = gb.plot_summary(explanation).collections[0].get_array()
    np.testing.assert_allclose(cells, abs(explanation.values).mean(axis=0))
    assert gb.plot_dependence(explanation, 0).get_ylabel() == "SHAP value for c"
    margins = explanation.base_values + explanation.values.sum(axis=1)
    for row, best in enumerate(margins.argmax(axis=1)):
        assert gb.plot_waterfall(explanation, row).get_xlabel() == f"Margin for {'abc'[best]}"


def test_the_shap_packages_explanation_and_its_slices(houses):
    pytest.importorskip("shap")
    X, booster, plain = houses
    theirs = booster.explain(X)
    assert rows_of(gb.plot_waterfall(theirs[5])) == rows_of(gb.plot_waterfall(plain, 5))
    assert rows_of(gb.plot_dependence(theirs, 2)) == rows_of(gb.plot_dependence(plain, 2))
    with pytest.raises(ValueError, match="not just of 'size'"):
        gb.plot_dependence(theirs[:, "size"], 0)
    several = made_up(4, 2, ["a", "b", "c"]).for_shap()
    for ax in (gb.plot_waterfall(several[1, :, 2]), gb.plot_waterfall(several[1], output="c")):
        widths = [bar.get_width() for bar in ax.patches]
        assert sorted(widths) == pytest.approx(sorted(several.values[1, :, 2]))


def test_bad_arguments_leave_no_figure_behind(houses):
    X, booster, explanation = houses
    for call, error, message in [
        (lambda: gb.plot_summary(booster), TypeError, r"model.explain\(X\)"),
        (lambda: gb.plot_tree("model.json"), TypeError, "Booster or estimator"),
        (lambda: gb.plot_learning_curves(booster), TypeError, "keeps no scores"),
        (lambda: gb.plot_learning_curves({}), ValueError, "no scores"),
        (
            lambda: gb.plot_learning_curves({"a": {"auc": [1]}}, metric="f"),
            ValueError,
            "Known: auc",
        ),
        (lambda: gb.plot_tree(booster, 5), ValueError, "from 0 to 4"),
        (lambda: gb.plot_tree(booster, node=999), ValueError, "no node 999"),
        (lambda: gb.plot_tree(booster, rankdir="RL"), ValueError, "rankdir"),
        (lambda: gb.plot_importance(booster, max_num_features=0), ValueError, "max_num_features"),
        (lambda: gb.plot_dependence(explanation, "sizes"), ValueError, "Did you mean 'size'"),
        (lambda: gb.plot_waterfall(explanation, 400), ValueError, "row must be"),
        (lambda: gb.plot_waterfall(explanation, output=0), ValueError, "one output"),
        (lambda: gb.plot_summary(made_up(4, 1, ["1", "2"]), output=0), ValueError, "Known: 1, 2"),
        (lambda: gb.plot_summary(booster.explain(X[:0], plain=True)), ValueError, "no rows"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not pyplot.get_fignums()


def test_a_dependence_plot_takes_the_last_date():
    X = pd.DataFrame({"ends": np.array(["2020-01-01", "9999-12-31"] * 9, "datetime64[s]")})
    explanation = gb.train({}, gb.DMatrix(X, [0, 1] * 9), 1).explain(X, plain=True)
    labels = gb.plot_dependence(explanation, "ends").get_xticklabels()
    assert [each.get_text() for each in labels] == ["2020-01-01", "9999-12-31"]

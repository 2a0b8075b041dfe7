"""Whole fits with the objectives and metrics that sort."""

import numpy as np
import pytest
import xgboost
from sklearn.metrics import roc_auc_score

import gpuboost as gb
from tests.reference import ordered as reference

QUIET = {"device": "cpu", "verbosity": 0, "max_depth": 3}


def table(n_rows=600, seed=0):
    """Features, and a noisy score that they explain."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 12, (n_rows, 4)).astype(float)
    return X, X[:, 0] - abs(X[:, 1] - 6) + rng.normal(0, 2, n_rows)


def labels_for(objective, score):
    if objective == "survival:cox":
        return np.exp(-score / 4) * np.where(np.arange(len(score)) % 3, 1, -1)
    return 1.0 * np.digitize(score, [4] if objective == "rank:map" else [0, 4, 7])


def fit(params, data, rounds=3, valid=None, library=gb, **options):
    history = {}
    evals = [(valid or data, "valid")]
    booster = library.train(
        QUIET | params,
        data,
        rounds,
        evals=evals,
        evals_result=history,
        verbose_eval=False,
        **options,
    )
    return booster, history["valid"]


@pytest.mark.parametrize("objective", ["rank:ndcg", "rank:map", "rank:pairwise", "survival:cox"])
@pytest.mark.parametrize("grouped", [True, False])
def test_a_tree_is_xgboosts(objective, grouped):
    X, score = table()
    y, start = labels_for(objective, score), np.random.default_rng(1).normal(size=len(X))
    info = {"base_margin": start}
    if grouped and objective != "survival:cox":
        info |= {"group": [20] * 30, "weight": 1 + np.arange(30) % 3}
    found = []
    for library in (gb, xgboost):
        data = library.DMatrix(X, y, **info)
        booster, scores = fit({"objective": objective, "max_depth": 2}, data, 1, library=library)
        found.append((booster.predict(data), dict(scores)))
    np.testing.assert_allclose(found[0][0], found[1][0], rtol=1e-4, atol=1e-4)
    assert found[0][1] == {name: pytest.approx(x, rel=1e-4) for name, x in found[1][1].items()}


@pytest.mark.parametrize("objective", ["rank:ndcg", "rank:map", "rank:pairwise"])
@pytest.mark.parametrize("method", ["mean", "topk"])
@pytest.mark.parametrize("named", [{}, {"eval_metric": "ndcg"}])
def test_metrics_cover_the_rows_that_xgboosts_do(objective, method, named):
    X, score = table(100)
    params = {"objective": objective, "eta": 0, "lambdarank_pair_method": method} | named
    params["lambdarank_num_pair_per_sample"] = 5
    ours, theirs = (
        fit(params, library.DMatrix(X, score > 3), 1, library=library)[1]
        for library in (gb, xgboost)
    )
    assert ours == {name: pytest.approx(scores) for name, scores in theirs.items()}


@pytest.mark.parametrize("objective", ["rank:ndcg", "survival:cox"])
def test_a_continued_fit_equals_a_whole_one(objective):
    X, score = table()
    data = gb.DMatrix(X, labels_for(objective, score), qid=np.arange(len(X)) // 25)
    params = {"objective": objective, "lambdarank_pair_method": "mean"}
    first = gb.Booster(model_file=fit(params, data, 3)[0].save_raw())
    assert fit(params, data, 3, xgb_model=first)[0].save_raw() == fit(params, data, 6)[0].save_raw()


def test_only_the_ratios_of_query_weights_matter():
    X, score = table()
    y, weights = labels_for("rank:ndcg", score), 1.0 + np.arange(30)
    sets = [gb.DMatrix(X, y, group=[20] * 30, weight=weights * size) for size in (1, 2.0**-20)]
    first, second = (fit({"objective": "rank:ndcg"}, data)[0].predict(X) for data in sets)
    assert np.array_equal(first, second)


@pytest.mark.parametrize("metric", ["auc", "aucpr", "ndcg@5", "map", "pre@3", "cox-nloglik"])
def test_early_stopping_knows_the_direction(metric):
    objective, best = ("survival:cox", min) if metric == "cox-nloglik" else ("rank:map", max)
    data, valid = (
        gb.DMatrix(X, labels_for(objective, score), group=[20] * 30)
        for X, score in (table(), table(seed=1))
    )
    params = {"objective": objective, "eval_metric": metric}
    booster, scores = fit(params, data, 100, valid, early_stopping_rounds=5)
    assert booster.best_score == best(scores[metric]) != scores[metric][0]


def test_scores_are_those_of_the_predictions():
    X, score = table()
    params = {"objective": "binary:logistic", "eval_metric": "auc"}
    booster, scores = fit(params, gb.DMatrix(X, score > 3))
    assert scores["auc"][-1] == pytest.approx(roc_auc_score(score > 3, booster.predict(X)), 1e-12)

    y = labels_for("survival:cox", score)
    booster, scores = fit({"objective": "survival:cox"}, gb.DMatrix(X, y))
    loss = reference.cox_loss(y, np.log(booster.predict(X)), np.ones(len(y)))
    assert scores["cox-nloglik"][-1] == pytest.approx(loss / np.sum(y > 0), 1e-12)


@pytest.mark.parametrize(
    ("objective", "metric", "label", "expected"),
    [
        ("binary:logistic", "auc", 1, 0.5),
        ("binary:logistic", "aucpr", 0, 0),
        ("multi:softprob", "auc", 2, 0.5),
        ("survival:cox", "cox-nloglik", -1, 0),
    ],
)
def test_an_undefined_score_is_a_warning_and_a_number(objective, metric, label, expected):
    X, _ = table(20)
    params, data = {"objective": objective, "eval_metric": metric}, gb.DMatrix(X, [label] * 20)
    with pytest.warns(UserWarning, match="only one class|censored"):
        booster, scores = fit(params, data, 9, early_stopping_rounds=2)
    assert set(scores[metric]) == {expected}
    assert np.isfinite(gb.Booster(model_file=booster.save_raw()).predict(X)).all()


@pytest.mark.parametrize("info", [{"group": [1] * 20}, {}])
def test_without_pairs_the_model_is_constant(info):
    X, _ = table(20)
    booster, scores = fit({"objective": "rank:ndcg"}, gb.DMatrix(X, np.ones(20), **info))
    assert not booster.predict(X).any()
    assert scores == {"ndcg@32": [1, 1, 1]}


def test_pairwise_takes_any_numbers_as_labels():
    X, score = table()
    booster = gb.train(
        QUIET | {"objective": "rank:pairwise"}, gb.DMatrix(X, score, group=[20] * 30)
    )
    assert reference.concordance(score, booster.predict(X)) > 0.8


def test_folds_score_their_own_queries():
    X, score = table()
    y, qid, params = (
        labels_for("rank:ndcg", score),
        np.arange(600) // 20,
        {"objective": "rank:ndcg"},
    )
    train, test = np.flatnonzero(qid % 3), np.flatnonzero(qid % 3 == 0)
    found = gb.cv(QUIET | params, gb.DMatrix(X, y, qid=qid), 3, folds=[(train, test)] * 2)
    data, valid = (gb.DMatrix(X[rows], y[rows], qid=qid[rows]) for rows in (train, test))
    assert list(found["test-ndcg@32-mean"]) == fit(params, data, 3, valid)[1]["ndcg@32"]


@pytest.mark.parametrize(
    ("params", "y", "info", "message"),
    [
        ({"objective": "rank:ndcg"}, [0, 32, 1], {}, r"0 to 31.*ndcg_exp_gain.*y\[1\] is 32"),
        ({"objective": "rank:ndcg"}, [0, 0.5, 1], {}, r"whole labels.*y\[1\] is 0.5"),
        ({"objective": "rank:ndcg", "ndcg_exp_gain": False}, [0, -1, 1], {}, "not negative"),
        ({"objective": "rank:map"}, [0, 1, 2], {}, r"labels 0 and 1.*y\[2\] is 2"),
        ({"objective": "rank:pairwise"}, [0, 1, 2], {"weight": [1, 2, 3]}, "whole queries"),
        ({"objective": "rank:ndcg"}, np.eye(3), {}, "one label a row"),
        ({"objective": "survival:cox"}, np.eye(3), {}, "one label a row"),
        ({"objective": "survival:cox", "base_score": 0}, [1, 2, 3], {}, "above 0"),
        ({"eval_metric": "auc"}, [0, 1, 2], {}, r"\[0, 1\].*y\[2\] is 2"),
        ({"eval_metric": "ndcg"}, [0, 1, 40], {}, "0 to 31"),
        ({"eval_metric": "pre@2"}, [0, 1, 2], {}, "labels 0 and 1"),
        ({"eval_metric": "ndcg@0"}, [0, 1, 1], {}, "at least one row"),
        ({"eval_metric": "map@x"}, [0, 1, 1], {}, 'like "map@10"'),
        ({"eval_metric": "auc@3"}, [0, 1, 1], {}, "no argument"),
        ({"eval_metric": "cox-nloglik"}, [0, 1, 1], {}, "does not suit"),
        ({"eval_metric": "auc"}, np.arange(300), {"group": [300]}, "at most 256 different"),
        (
            {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9], "eval_metric": "auc"},
            [0, 1, 1],
            {},
            "one prediction a row",
        ),
        (
            {"objective": "rank:pairwise", "lambdarank_num_pair_per_sample": 10**6},
            np.arange(140_000) % 2,
            {},
            "at most 17,179,869,184 pairs",
        ),
    ],
)
def test_bad_input_is_refused(params, y, info, message):
    with pytest.raises(ValueError, match=message):
        fit(params, gb.DMatrix(np.zeros((len(y), 1)), y, **info))


def test_one_huge_weight_does_not_throw_cox_off():
    X, score = table()
    weights = np.append(np.ones(len(X) - 1), 1e6)
    data = gb.DMatrix(X, np.exp(-score / 4), weight=weights)
    margins = gb.train({"objective": "survival:cox"} | QUIET, data, 30).predict(
        X, output_margin=True
    )
    assert np.ptp(margins) < 40 and np.corrcoef(margins, score)[0, 1] > 0.7

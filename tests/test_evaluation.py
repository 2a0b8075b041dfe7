"""Evaluation sets and early stopping."""

import numpy as np
import pytest

import gpuboost as gb
from tests.reference import losses
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import OBJECTIVES, Problem


def matrix(p, kind=gb.DMatrix, **arguments):
    return kind(p.X, p.y, weight=p.weights, **arguments)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("kind", ["plain", "quantile", "quantile with ref"])
def test_each_rounds_score_is_that_of_the_model_so_far(objective, kind):
    sets = {
        "train": Problem(objective, 700),
        "valid": Problem(objective, 333, missing=0.2, weighted=True, seed=1),
    }
    maker = gb.DMatrix if kind == "plain" else gb.QuantileDMatrix
    train = matrix(sets["train"], maker)
    valid = matrix(sets["valid"], maker, **({"ref": train} if "ref" in kind else {}))
    names = ["merror", "mlogloss"] if "multi" in objective else ["mae", "rmse"]
    params, scores = sets["train"].params | {"eval_metric": names}, {"stale": {}}
    gb.train(params, train, 3, [(train, "train"), (valid, "valid")], evals_result=scores)

    assert list(scores) == ["train", "valid"]
    boosters = [gb.train(params, train, rounds) for rounds in (1, 2, 3)]
    for label, p in sets.items():
        margins = [each.predict(p.X, output_margin=True).reshape(p.n_rows, -1) for each in boosters]
        for name in names:
            expected = [losses.metric(name, objective, p.y, z, p.weights) for z in margins]
            assert_close(scores[label][name], expected, rtol=1e-11)


def test_scores_and_trees_continue_across_batches_of_rounds():
    p, scores = Problem(), {}
    data = matrix(p)
    booster = gb.train({"eta": 0.01}, data, 700, [(data, "train")], evals_result=scores)
    series = scores["train"]["rmse"]
    assert len(series) == booster.num_boosted_rounds() == 700
    assert (np.diff(series) < 0).all()
    assert_close(series[-1], np.sqrt(np.mean((booster.predict(p.X) - p.y) ** 2)), rtol=1e-11)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("patience", [1, 7])
def test_early_stopping_cuts_the_model_to_its_best_round(objective, patience):
    p, scores = Problem(objective), {}
    train, valid = matrix(p), matrix(Problem(objective, seed=1))
    evals = [(train, "train"), (valid, "valid")]
    booster = gb.train(
        p.params, train, 1000, evals, early_stopping_rounds=patience, evals_result=scores
    )
    (series,) = scores["valid"].values()
    best = int(np.argmin(series))
    assert len(series) == best + 1 + patience < 1000
    expected = gb.train(p.params, train, best + 1).predict(p.X)
    for each in (booster, gb.Booster(model_file=booster.save_raw())):
        assert (each.best_iteration, each.best_score) == (best, series[best])
        assert each.num_boosted_rounds() == best + 1
        assert_equal(each.predict(p.X), expected)


def test_early_stopping_follows_the_last_metric_and_ties_do_not_improve():
    p, scores = Problem("binary:logistic"), {}
    params, data = (
        p.params | {"eval_metric": ["logloss", "error"], "min_child_weight": 0},
        matrix(p),
    )
    booster = gb.train(
        params, data, 500, [(data, "train")], early_stopping_rounds=20, evals_result=scores
    )
    assert booster.best_iteration == scores["train"]["error"].index(0)
    assert len(scores["train"]["logloss"]) == booster.best_iteration + 21


def test_maximize_turns_the_direction():
    data = matrix(Problem())
    booster = gb.train({}, data, 50, [(data, "train")], early_stopping_rounds=3, maximize=True)
    assert booster.best_iteration == 0


def test_the_model_is_cut_even_if_the_rounds_run_out():
    train, valid = matrix(Problem()), matrix(Problem(seed=1))
    booster = gb.train({"eta": 1}, train, 40, [(valid, "valid")], early_stopping_rounds=100)
    assert booster.num_boosted_rounds() < 40


def test_there_is_no_best_round_without_early_stopping():
    assert not hasattr(gb.train({}, matrix(Problem()), 1), "best_iteration")


def test_zero_rounds_predict_the_base_score():
    p = Problem()
    assert_close(gb.train({}, matrix(p), 0).predict(p.X[:1]), [p.y.mean()], rtol=1e-12)


def test_verbose_eval_prints_every_nth_round_and_the_last(capsys):
    data, scores = matrix(Problem()), {}
    gb.train({}, data, 6, [(data, "train")], evals_result=scores, verbose_eval=2)
    expected = [f"[{i}]\ttrain-rmse:{scores['train']['rmse'][i]:.5f}" for i in (0, 2, 4, 5)]
    assert capsys.readouterr().out.splitlines() == expected

"""Where every distinct value has its own bin, the two libraries must grow the same trees."""

import pytest

import gpuboost as gb
from tests.reference.compare import assert_close
from tests.reference.problems import OBJECTIVES, Problem

xgboost = pytest.importorskip("xgboost")

METRICS = {
    "reg:squarederror": ["rmse", "mae"],
    "binary:logistic": ["logloss", "error"],
    "reg:logistic": ["rmse", "logloss"],
    "multi:softprob": ["mlogloss", "merror"],
    "multi:softmax": ["mlogloss", "merror"],
}
SETTINGS = {
    "defaults": {},
    "penalties": {"lambda": 5, "alpha": 0.5, "gamma": 0.4, "min_child_weight": 8, "max_depth": 4},
    "base_score": {"base_score": 0.3, "eta": 0.7, "max_depth": 3},
}


def fit(library, problem, params):
    data, scores = library.DMatrix(problem.X, problem.y, weight=problem.weights), {}
    params = params | {"objective": problem.objective, "eval_metric": METRICS[problem.objective]}
    params |= {"nthread": 1} | (problem.params if problem.n_outputs > 1 else {})
    booster = library.train(
        params, data, 8, evals=[(data, "train")], evals_result=scores, verbose_eval=False
    )
    return booster.predict(data), scores["train"]


@pytest.mark.parametrize("objective", [*OBJECTIVES, "multi:softmax"])
@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("messy", [False, True], ids=["plain", "weighted-missing"])
def test_training_predictions_and_metrics(objective, settings, messy):
    problem = Problem(objective, 3000, 5, missing=0.15 * messy, weighted=messy, levels=7)
    problem.weights[problem.weights == 0] = 0.5  # a weightless row's way through a tie is free
    ours, our_scores = fit(gb, problem, SETTINGS[settings])
    theirs, their_scores = fit(xgboost, problem, SETTINGS[settings])
    assert_close(ours, theirs, atol=1e-5)
    for name in METRICS[objective]:
        assert_close(our_scores[name], their_scores[name], atol=1e-5)

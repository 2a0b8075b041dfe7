"""n_estimators="auto"."""

import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss

import gpuboost as gb
from gpuboost import auto
from gpuboost.auto import folds, trust
from gpuboost.objectives import OBJECTIVES
from gpuboost.training.plan import Plan, whole
from tests.reference import trees
from tests.reference.compare import assert_close, assert_equal
from tests.workers import on_workers, share


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3)).round(1)
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + rng.normal(0, 0.3, n_rows)


X, Y = table(1000)
X_NEW, Y_NEW = table(4000, seed=1)
FEW_X, FEW_Y = X[:150], Y[:150]
BRIEF = {"learning_rate": 0.3, "max_bin": 16}


def rmse(model, X=X_NEW, y=Y_NEW):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def raw(model):
    return model.get_booster().save_raw()


def sides(y, groups=None, objective="reg:squarederror", **matrix):
    plan = Plan({"objective": objective}, whole(gb.DMatrix(np.zeros((len(y), 1)), y, **matrix)), {})
    return [(training.rows, held.rows) for training, held in folds.split(plan, groups)]


@pytest.fixture(scope="module")
def fitted():
    return gb.GPUBoostRegressor().fit(X, Y)


def test_it_beats_xgboosts_defaults_and_its_score_is_near_that_on_new_rows(fitted):
    assert rmse(fitted) < 0.95 * rmse(gb.GPUBoostRegressor(n_estimators=100).fit(X, Y))
    assert fitted.validation_metric_ == "rmse"
    assert fitted.validation_score_ == pytest.approx(rmse(fitted), rel=0.15)


def test_the_model_is_an_ordinary_fit_with_the_chosen_parameters(fitted):
    again = gb.GPUBoostRegressor(**fitted.chosen_params_).fit(X, Y)
    assert_equal(again.predict(X_NEW), fitted.predict(X_NEW))
    assert not hasattr(again, "validation_score_")
    assert fitted.candidate_splits(X, Y, tree=20)["chosen"].sum() == 1
    assert pickle.loads(pickle.dumps(fitted)).chosen_params_ == fitted.chosen_params_
    assert fitted.get_params()["n_estimators"] == "auto"


def test_what_the_user_set_is_kept():
    own = {"max_depth": 5, "learning_rate": 0.25, "subsample": 1.0, "reg_lambda": 2.0}
    model = gb.GPUBoostRegressor(monotone_constraints={2: 1}, **own).fit(X, Y)
    assert own.items() <= model.booster_.model.params.items()
    assert not model.chosen_params_.keys() & {*own, "reg_rows"}
    rising = np.column_stack([np.ones((50, 2)), np.linspace(-3, 3, 50)])
    assert np.diff(model.predict(rising)).min() >= 0


def test_noise_and_ids_are_distrusted_and_cost_little(fitted):
    def spoilt(X):
        noise = np.random.default_rng(len(X)).normal(size=(len(X), 6))
        frame = pd.DataFrame(np.hstack([X, noise])).add_prefix("x")
        return frame.assign(id=[f"{len(X)}-{i}" for i in range(len(X))])

    model = gb.GPUBoostRegressor().fit(spoilt(X), Y)
    found = model.chosen_params_["feature_trust"]
    assert np.median(found[3:9]) < 0.3 < min(found[:3])
    assert rmse(model, spoilt(X_NEW)) < 1.04 * rmse(fitted)


def test_the_score_of_pure_noise_is_no_better_than_a_constants():
    rng = np.random.default_rng(1)
    y, frame = rng.normal(size=600), pd.DataFrame(rng.normal(size=(600, 30)).round(1))
    frame[30] = (np.arange(600) // 2).astype(str)
    assert gb.GPUBoostRegressor().fit(frame, y).validation_score_ > 0.985 * y.std()


def test_credit_is_each_steps_change_in_the_held_out_loss_to_first_order():
    task = auto.Task({"learning_rate": 0.5, "max_depth": 3}, gb.DMatrix(FEW_X, FEW_Y))
    fold = auto.choose(task).trial.folds[0]
    features, credit, _ = trust._credit_splits(fold, None)
    model, rows = fold.bst.model, fold.plan.evals["test"].rows
    expected, z = np.zeros(3), np.full(len(rows), model.base_margins[0])
    for tree in trees.each_tree(model.forest):
        for node, _, reached in trees.visit(tree, X[rows]):
            if node["feature"] >= 0:
                child = tree[node["left"] + ~trees.goes_left(node, X[rows[reached]])]
                expected[node["feature"]] += (Y[rows] - z)[reached] @ (
                    child["value"] - node["value"]
                )
        z += trees.leaf_values(tree, X[rows])
    assert_close(np.bincount(features, credit.sum(axis=1)), expected, atol=1e-4)


def test_a_validation_set_takes_the_place_of_folds():
    model = gb.GPUBoostRegressor(max_bin=16)
    with mock.patch.object(folds, "split", side_effect=AssertionError):
        model.fit(FEW_X, FEW_Y, eval_set=[(X_NEW, Y_NEW), (FEW_X.copy(), FEW_Y.copy())])
    assert model.validation_score_ == model.best_score == pytest.approx(rmse(model))
    assert model.best_score == min(model.evals_result()["validation_0"]["rmse"])


def test_a_coarse_metric_is_reported_but_does_not_stop_the_fit():
    model = gb.GPUBoostClassifier(eval_metric="error", **BRIEF)
    model.fit(FEW_X, FEW_Y > 0, X_val=X_NEW, y_val=Y_NEW > 0)
    assert model.validation_metric_ == "logloss"
    assert len(model.evals_result()["validation_0"]["error"]) == model.get_num_boosting_rounds()


def test_groups_keep_repeated_rows_from_flattering_the_score():
    rows = np.arange(80).repeat(5)
    noise = np.random.default_rng(2).normal(size=80)[rows]
    model = gb.GPUBoostRegressor(max_depth=6, **BRIEF)
    assert model.fit(X[rows], noise).validation_score_ < 0.6 * noise.std()
    assert model.fit(X[rows], noise, groups=rows).validation_score_ > 0.9 * noise.std()


@pytest.mark.parametrize("by", ["groups", "qid"])
def test_folds_keep_groups_whole_and_hold_each_row_out_once(by):
    ids = np.sort(np.random.default_rng(3).integers(23, size=200))
    found = sides(Y[:200], **{by: ids})
    assert not any(np.isin(ids[held], ids[training]).any() for training, held in found)
    assert_equal(np.sort(np.concatenate([held for _, held in found])), np.arange(200))


def test_folds_share_out_each_class_but_leave_a_lone_row_and_weightless_ones():
    y, weights = np.repeat([0, 1, 2, 0], [80, 10, 1, 9]), np.arange(100) < 91
    for _, held in sides(y, objective="multi:softprob", weight=weights):
        assert np.bincount(y[held], minlength=3).tolist() == [16, 2, 0]


def test_a_large_table_has_one_holdout_of_bounded_size():
    ((training, held),) = sides(np.zeros(1_000_000))
    assert (len(training), len(held)) == (900_000, 100_000)


@pytest.mark.parametrize("n_rows", [1, 2, 15, 60])
def test_tiny_tables_are_learned_even_with_a_class_of_one_row(n_rows):
    y = np.where(X[:n_rows, 0] > 0, "up", "down")
    y[-1] = "odd"
    model = gb.GPUBoostClassifier().fit(X[:n_rows], y)
    assert model.score(X[:n_rows], y) > 0.9
    assert (model.validation_score_ is None) == (n_rows < 3)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_every_objective_learns_with_weights(name):
    y, kind, more = np.exp(X[:200, 0] + Y[:200] / 9), gb.GPUBoostRegressor, {}
    if name.startswith(("binary", "multi", "rank", "reg:logistic")):
        y, kind = (y > 1).astype(int), gb.GPUBoostClassifier
    weights = 1 + np.arange(200) // 10 % 3
    if name.startswith("rank"):
        kind, more = gb.GPUBoostRanker, {"qid": np.arange(200) // 10}
    alpha = 0.7 if "quantile" in name else None
    model = kind(objective=name, quantile_alpha=alpha, max_depth=2, **BRIEF)
    margins = model.fit(X[:200], y, sample_weight=weights, **more).predict(X, output_margin=True)
    sign = -1 if name == "survival:cox" else 1
    assert sign * np.corrcoef(margins.reshape(len(X), -1)[:, -1], X[:, 0])[0, 1] > 0.6
    assert np.isfinite(model.validation_score_)


def test_a_function_without_a_metric_is_followed_by_its_own_loss():
    def shifted(y, z):
        return z - y - 100, np.ones_like(z)

    model = gb.GPUBoostRegressor(objective=shifted, max_depth=4, **BRIEF).fit(FEW_X, FEW_Y)
    assert model.validation_metric_ == "loss change"
    assert rmse(model, y=Y_NEW + 100) < 0.75 * Y_NEW.std()


def test_a_continued_model_keeps_its_parameters_and_gains_rounds():
    start = gb.GPUBoostRegressor(n_estimators=3, max_depth=4).fit(FEW_X, FEW_Y)
    model = gb.GPUBoostRegressor().fit(X, Y, xgb_model=start)
    assert model.booster_.model.params == start.booster_.model.params
    assert list(model.chosen_params_) == ["n_estimators"] and rmse(model) < 0.7 * rmse(start)


def test_a_checkpoint_is_finished_and_a_loaded_model_chooses_anew(tmp_path):
    saver = gb.callback.TrainingCheckPoint(tmp_path, interval=10)
    model = gb.GPUBoostRegressor(callbacks=[saver], **BRIEF).fit(FEW_X, FEW_Y)
    resumed = gb.GPUBoostRegressor(**BRIEF).fit(FEW_X, FEW_Y, xgb_model=min(tmp_path.iterdir()))
    assert raw(resumed) == raw(model)
    (loaded := gb.GPUBoostRegressor()).load_model(raw(model))
    assert (loaded.n_estimators, loaded.max_depth, loaded.max_bin) == ("auto", None, 16)
    assert loaded.get_xgb_params()["max_depth"] == model.chosen_params_["max_depth"]


@pytest.mark.parametrize("has_set", [False, True])
def test_scale_pos_weight_counts_in_the_trials_score(has_set):
    params = {"objective": "binary:logistic", "scale_pos_weight": 30, **BRIEF}
    validation = gb.DMatrix(X, Y > 1) if has_set else None
    trial = auto.choose(auto.Task(params, gb.DMatrix(FEW_X, FEW_Y > 1), validation)).trial
    losses = [
        log_loss(y, fold.bst.predict(fold.dtest), sample_weight=1 + 29 * y)
        for fold in trial.folds
        for y in [fold.dtest.get_label()]
    ]
    assert trial.score == pytest.approx(np.mean(losses))


def test_a_short_patience_gets_longer_steps():
    model = gb.GPUBoostClassifier(early_stopping_rounds=10, max_bin=16)
    model.fit(FEW_X, FEW_Y > 0, X_val=X, y_val=Y > 0)
    assert model.chosen_params_["learning_rate"] == 0.1


def test_routed_groups_reach_only_the_estimators_that_take_them():
    assert gb.GPUBoostRegressor().get_metadata_routing().fit.requests["groups"] is True
    assert "groups" not in gb.GPUBoostRanker().get_metadata_routing().fit.requests


def test_any_device_gives_the_same_bytes(new_backend):
    model = gb.GPUBoostRegressor(max_depth=2, learning_rate=1, max_bin=8)
    expected = raw(model.fit(X[:100], Y[:100]))
    with (
        mock.patch("gpuboost.training.together.open_backend", lambda *_: new_backend()),
        mock.patch("gpuboost.training.loop.open_backend", lambda *_: new_backend()),
    ):
        assert raw(model.fit(X[:100], Y[:100])) == expected


def test_sparse_rows_and_a_memory_limit_give_the_same_bytes():
    values, model = np.where(abs(X) < 0.7, 0, X)[:300], gb.GPUBoostRegressor(**BRIEF)
    expected = raw(clone(model).fit(values, Y[:300]))
    assert raw(clone(model).fit(sparse.csr_array(values), Y[:300])) == expected
    assert raw(model.set_params(memory_limit="40MB").fit(values, Y[:300])) == expected


@pytest.mark.parametrize("objective", ["reg:squarederror", "rank:ndcg"])
def test_workers_choose_what_one_would(objective):
    params = {"objective": objective, "max_depth": 2, "n_jobs": 1, **BRIEF, "learning_rate": 0.6}
    y, qid = (X[:, 0] > 0) + (Y > 1.0), np.arange(1000) // 10 if "rank" in objective else None

    def choose(rows, shard=None):
        ids = None if qid is None else qid[rows]
        choice = auto.choose(auto.Task(params, gb.DMatrix(X[rows], y[rows], qid=ids, shard=shard)))
        return choice.params, choice.n_rounds, choice.trial.score

    found = on_workers(3, lambda peers: choose(*share(peers, [0, 50, 60, 130, 200])[::-1]))
    assert found == [choose(np.arange(200))] * 3


def test_anything_else_for_the_rounds_is_refused():
    with pytest.raises(ValueError, match='n_estimators must be "auto" or a whole number'):
        gb.GPUBoostRegressor(n_estimators="best").fit(X, Y)

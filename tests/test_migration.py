"""What XGBoost scripts use besides the core of the API: it works, or says what to do instead."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import xgboost

import gpuboost as gb
from gpuboost.estimators.settings import DEFAULTS
from gpuboost.sklearn import XGBClassifier, XGBModel
from tests.models import assert_same_model
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import Problem

P = Problem()
DATA, IS_HIGH = gb.DMatrix(P.X, P.y), P.y > np.median(P.y)
QID = np.arange(P.n_rows) // 20


@pytest.mark.parametrize(
    "setting",
    [
        {"predictor": "gpu_predictor", "silent": 1, "use_label_encoder": False},
        {"process_type": "default", "lambdarank_unbiased": False, "rate_drop": 0.0},
        {"updater": None, "feature_weights": None},
        {"num_class": 0, "num_target": 1, "objective": "reg:linear"},
    ],
)
def test_a_setting_that_changes_no_model_is_let_through(setting):
    expected = gb.train({}, DATA, 2)
    assert_same_model(gb.train(setting, DATA, 2), expected)
    fitted = gb.GPUBoostRegressor(n_estimators=2, **setting).fit(P.X, P.y)
    assert_equal(fitted.predict(P.X), expected.predict(P.X))


@pytest.mark.parametrize(
    ("setting", "way_out"),
    [
        ({"updater": "grow_colmaker"}, "with tree_method"),
        ({"process_type": "update"}, "refreshing old trees"),
        ({"lambdarank_unbiased": True}, "position debiasing"),
        ({"feature_weights": np.ones(3)}, "weighted column sampling"),
        ({"tree_method": "gpu_hist"}, 'device="cuda"'),
        ({"num_round": 5}, "num_boost_round="),
        ({"num_target": 2}, "labels make 1 output"),
    ],
)
def test_any_other_is_refused_with_the_reason(setting, way_out):
    with pytest.raises(ValueError, match=way_out):
        gb.train(setting, DATA)
    with pytest.raises(ValueError, match=way_out):
        gb.GPUBoostRegressor(**setting).fit(P.X, P.y)


def test_feature_weights_are_refused_wherever_xgboost_takes_them():
    for call in (
        lambda **given: gb.DMatrix(P.X, silent=True, **given),
        DATA.set_info,
        lambda **given: gb.GPUBoostRegressor(n_estimators=1).fit(P.X, P.y, **given),
        lambda **given: gb.GPUBoostRanker(n_estimators=1).fit(P.X, IS_HIGH, qid=QID, **given),
    ):
        call(feature_weights=None)
        with pytest.raises(ValueError, match="weighted column sampling"):
            call(feature_weights=np.ones(P.X.shape[1]))


def test_a_custom_objective_for_several_targets():
    def squared(margins, matrix):
        return margins - matrix.get_label(), np.ones(margins.shape)

    data, params = gb.DMatrix(P.X, np.column_stack([P.y, -P.y])), {"num_target": 2}
    custom = gb.train(params, data, 3, [], squared)
    assert_close(custom.predict(data, True), gb.train(params, data, 3).predict(data), rtol=1e-6)


def test_cv_takes_a_set_of_metrics():
    tables = [gb.cv({}, DATA, 2, metrics=each) for each in ({"rmse", "mae"}, ["mae", "rmse"])]
    assert tables[0].equals(tables[1])


def test_an_estimator_takes_the_parameters_of_xgboosts():
    given = xgboost.XGBClassifier(n_estimators=2, max_depth=2, num_class=1).get_params()
    model = gb.GPUBoostClassifier(**given).fit(pd.DataFrame(P.X).add_prefix("x"), IS_HIGH)
    assert model.get_booster().num_boosted_rounds() == model.get_num_boosting_rounds() == 2
    assert model.feature_names_in_.tolist() == [f"x{i}" for i in range(P.X.shape[1])]
    assert not hasattr(model.fit(P.X, IS_HIGH), "feature_names_in_")


def test_get_xgb_params_trains_the_estimators_model():
    model = gb.GPUBoostClassifier(n_estimators=2, eta=0.1)
    booster = gb.train(model.get_xgb_params(), gb.DMatrix(P.X, IS_HIGH), 2)
    assert_equal(booster.predict(P.X), model.fit(P.X, IS_HIGH).predict_proba(P.X)[:, 1])
    model.fit(P.X, classes := QID % 3)
    booster = gb.train(model.get_xgb_params(), gb.DMatrix(P.X, classes), 2)
    assert_equal(booster.predict(P.X), model.predict_proba(P.X))


def test_a_booster_may_be_made_with_the_parameters_of_training():
    params = {"max_depth": 2, "nthread": 1}
    saved = gb.train(params, DATA, 2).save_raw()
    later = gb.core.Booster(params, [DATA])
    later.load_model(saved)
    assert later.reset().save_raw() == gb.Booster(params, None, saved).save_raw() == saved
    with pytest.raises(gb.core.XGBoostError, match="max_depth is fixed at 2"):
        later.set_param({"eval_metric": "mae", "max_depth": 3})
    assert later.save_raw() == saved
    later.set_param("eval_metric", "mae")
    name, score = later.eval(DATA).split(":")
    assert name.endswith("eval-mae")
    assert_close(float(score), np.abs(later.predict(P.X) - P.y).mean(), rtol=1e-6)
    with pytest.raises(TypeError, match="Call train, with xgb_model"):
        later.update(DATA, 2)


def test_the_global_verbosity_hides_the_bar_in_its_own_thread():
    with mock.patch("gpuboost.training.rounds.ProgressBar") as bar:
        bar.return_value.__exit__.return_value = False
        with gb.config_context(verbosity=0), ThreadPoolExecutor(1) as thread:
            gb.train({}, DATA, 1)
            assert thread.submit(gb.get_config).result() == {"verbosity": 1}
        gb.train({}, DATA, 1)
    assert [call.args[1] for call in bar.call_args_list] == [False, True]


def test_an_estimator_pickled_before_it_had_some_parameters_still_works():
    model = gb.GPUBoostRegressor(n_estimators=2).fit(P.X, P.y)
    del model.callbacks, model.feature_types, model.subsample
    opened = pickle.loads(pickle.dumps(model))
    assert repr(opened) == "GPUBoostRegressor(n_estimators=2)"
    assert_equal(opened.fit(P.X, P.y).predict(P.X), model.predict(P.X))


def test_the_best_round_of_a_first_version_file_is_a_note_like_any_other():
    booster = gb.Booster(model_file=Path(__file__).parent / "data" / "model_v1.json")
    booster.model = replace(booster.model, best_score=0.5)
    assert (booster.best_iteration, booster.best_score) == (booster.num_boosted_rounds() - 1, 0.5)
    booster.set_attr(best_score=None, best_iteration=None)
    assert not hasattr(gb.Booster(model_file=booster.save_raw()), "best_score")


def test_an_interrupted_estimator_holds_its_finished_rounds_and_resumes():
    class Interrupter(gb.callback.TrainingCallback):
        def before_iteration(self, model, epoch, evals_log):
            if epoch == 3:
                raise KeyboardInterrupt

    labels, params = np.where(IS_HIGH, "high", "low"), {"n_estimators": 5, "subsample": 0.7}
    whole = gb.GPUBoostClassifier(**params).fit(P.X, labels)
    model = gb.GPUBoostClassifier(**params, callbacks=[Interrupter()])
    with pytest.raises(KeyboardInterrupt):
        model.fit(P.X, labels)
    assert model.predict(P.X).tolist() == whole.predict(P.X, iteration_range=(0, 3)).tolist()
    model.set_params(n_estimators=2, callbacks=None).fit(P.X, labels, xgb_model=model)
    assert_same_model(model.get_booster(), whole.get_booster())


# Few values, so that both libraries have the same candidates, and most scripts the same trees.
TABLE = pd.DataFrame(np.random.default_rng(0).integers(8, size=(2000, 4)), columns=[*"abcd"])
AMOUNT = TABLE["a"] * TABLE["b"] / 10 + np.random.default_rng(1).random(2000)
KIND = np.digitize(AMOUNT, [1, 2])


def classify(xgb, folder):
    model = xgb.XGBClassifier(
        max_depth=2, early_stopping_rounds=3, importance_type="weight", enable_categorical=True
    )
    model.fit(TABLE[:1500], KIND[:1500], eval_set=[(TABLE[1500:], KIND[1500:])], verbose=False)
    model.save_model(folder / "model.ubj")
    loaded = xgb.sklearn.XGBClassifier()
    loaded.load_model(folder / "model.ubj")
    assert isinstance(loaded, xgb.XGBModel) and model.get_params()["importance_type"] == "weight"
    return loaded.predict_proba(TABLE), loaded.n_classes_, model.best_iteration, model.intercept_


def regress(xgb, folder):
    model = xgb.XGBRegressor(objective="count:poisson", max_depth=2, n_jobs=1).fit(TABLE, AMOUNT)
    return model.predict(TABLE), model.intercept_, model.get_booster().num_boosted_rounds()


def rank(xgb, folder):
    model = xgb.XGBRanker(n_estimators=3, max_depth=2, objective="rank:pairwise")
    return [model.fit(TABLE, KIND, qid=np.arange(2000) // 20).predict(TABLE)]


def grow_a_forest(xgb, folder):
    whole = {"n_estimators": 3, "max_depth": 3, "subsample": 1, "colsample_bynode": 1}
    model = xgb.XGBRFClassifier(**whole).fit(TABLE, KIND > 0)
    return model.predict_proba(TABLE), model.apply(TABLE).shape, model.intercept_


def read_the_config(xgb, folder):
    params = {"objective": "binary:logistic", "eta": 0.25, "nthread": 1, "eval_metric": "auc"}
    booster = xgb.train(params, xgb.DMatrix(TABLE, KIND > 0), 2)
    loaded = xgb.Booster(model_file=booster.save_raw("ubj"))
    loaded.load_config(booster.save_config())
    learner = json.loads(loaded.save_config())["learner"]
    assert learner["objective"]["name"] == "binary:logistic"
    assert learner["metrics"] == [{"name": "auc"}]
    trees, model = learner["gradient_booster"]["tree_train_param"], learner["learner_model_param"]
    texts = [trees[name] for name in ("eta", "max_depth", "reg_lambda")]
    texts += [model[name] for name in ("base_score", "num_class", "num_feature", "num_target")]
    return map(json.loads, [*texts, learner["generic_param"]["nthread"]])


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("script", [classify, regress, rank, grow_a_forest, read_the_config])
def test_a_script_gives_xgboosts_results_with_only_the_import_changed(script, tmp_path):
    for ours, theirs in zip(script(gb, tmp_path), script(xgboost, tmp_path), strict=True):
        assert_close(np.array(ours, float), np.array(theirs, float), atol=1e-4)


def test_an_estimator_exports_to_xgboosts(tmp_path):
    ours, theirs = XGBClassifier(n_estimators=3).fit(TABLE, KIND), xgboost.XGBClassifier()
    ours.to_xgboost(tmp_path / "model.json")
    theirs.load_model(tmp_path / "model.json")
    assert_close(theirs.predict_proba(TABLE), ours.predict_proba(TABLE), atol=1e-5)


def test_xgboosts_names_keep_100_rounds_whatever_the_default_is():
    with mock.patch.dict(DEFAULTS, n_estimators=7):
        assert gb.GPUBoostRegressor(n_estimators=None).get_num_boosting_rounds() == 7
        for kind in XGBModel, XGBClassifier, gb.XGBRegressor, gb.XGBRanker:
            assert kind().n_estimators == kind(n_estimators=None).get_num_boosting_rounds() == 100

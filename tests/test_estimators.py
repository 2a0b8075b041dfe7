import pickle

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuboost as gb
from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from tests.models import assert_same_model, fit
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import Problem

TASKS = [
    (GPUBoostRegressor, "reg:squarederror"),
    (GPUBoostClassifier, "binary:logistic"),
    (GPUBoostClassifier, "multi:softprob"),
]
each_task = pytest.mark.parametrize(("kind", "objective"), TASKS)


@each_task
def test_an_estimator_trains_what_train_does(kind, objective):
    p = Problem(objective, missing=0.1, weighted=True)
    settings = {"max_depth": 3, "learning_rate": 0.2, "reg_alpha": 0.1, "max_bin": 20}
    model = kind(n_estimators=5, **settings).fit(p.X, p.y, p.weights)
    expected = fit(p.X, p.y, p.params | settings, weight=p.weights).model.forest
    assert model.get_booster().model.forest.nodes.tobytes() == expected.nodes.tobytes()
    assert model.n_features_in_ == p.n_features


@each_task
def test_parameters_survive_clone_and_fit(kind, objective):
    p = Problem(objective)
    model = kind(n_estimators=3, max_depth=2, missing=-1).set_params(reg_lambda=4)
    before = model.get_params()
    assert before.items() >= {"n_estimators": 3, "max_depth": 2, "reg_lambda": 4}.items()
    copy = clone(model.fit(p.X, p.y))
    assert model.get_params() == copy.get_params() == before
    with pytest.raises(NotFittedError):
        copy.predict(p.X)
    assert_same_model(copy.fit(p.X, p.y).get_booster(), model.get_booster())


@each_task
def test_grid_search_in_a_pipeline(kind, objective):
    p = Problem(objective, 600)
    pipeline = make_pipeline(StandardScaler(), kind(n_estimators=10))
    name = f"{kind.__name__.lower()}__learning_rate"
    search = GridSearchCV(pipeline, {name: [0, 0.3]}, cv=2, error_score="raise").fit(p.X, p.y)
    assert search.best_params_ == {name: 0.3}


def test_scikit_learn_knows_the_kinds():
    assert is_classifier(GPUBoostClassifier()) and is_regressor(GPUBoostRegressor())


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["no", "yes"]),
        np.array(["ant", "bee", "żuk"], object),
        np.array([False, True]),
        np.array([-1, 1]),
        np.array([3, 10, 2**60 + 1]),
        np.array([0.0, 2.0, 5.0]),
    ],
    ids=str,
)
def test_labels_come_back_as_they_were_given(classes, tmp_path):
    p = Problem("binary:logistic" if len(classes) == 2 else "multi:softprob")
    codes = p.y.astype(int)
    plain = GPUBoostClassifier(n_estimators=5).fit(p.X, codes)
    model = GPUBoostClassifier(n_estimators=5).fit(p.X, classes[codes])
    model.save_model(tmp_path / "model.json")
    loaded = GPUBoostClassifier()
    loaded.load_model(tmp_path / "model.json")
    for each in (model, loaded, pickle.loads(pickle.dumps(model))):
        assert_equal(each.classes_, classes)
        assert_equal(each.predict_proba(p.X), plain.predict_proba(p.X))
        assert_equal(each.predict(p.X), classes[plain.predict_proba(p.X).argmax(axis=1)])
        assert_close(each.predict_proba(p.X).sum(axis=1), np.ones(p.n_rows), atol=1e-14)
        assert each.predict_proba(p.X[:0]).shape == (0, len(classes))


def test_one_class():
    X = Problem().X
    model = GPUBoostClassifier(n_estimators=2).fit(X, ["only"] * len(X))
    assert model.predict(X[:2]).tolist() == ["only", "only"]
    assert model.predict_proba(X[:2]).tolist() == [[1], [1]]


def test_a_regressor_is_saved_and_pickled(tmp_path):
    p = Problem()
    model, loaded = GPUBoostRegressor(n_estimators=5).fit(p.X, p.y), GPUBoostRegressor()
    model.save_model(tmp_path / "model.json")
    loaded.load_model(tmp_path / "model.json")
    for each in (loaded, pickle.loads(pickle.dumps(model))):
        assert_equal(each.predict(p.X), model.predict(p.X))


@each_task
def test_a_loaded_estimator_has_the_files_parameters(kind, objective):
    p = Problem(objective)
    model, loaded = (
        kind(n_estimators=3, max_depth=2, eta=0.1).fit(p.X, p.y),
        kind(eta=0.9, n_jobs=1),
    )
    loaded.load_model(model.get_booster().save_raw())
    assert (loaded.max_depth, loaded.learning_rate, loaded.n_jobs) == (2, 0.1, 1)
    assert_same_model(clone(loaded).fit(p.X, p.y).get_booster(), model.get_booster())


@pytest.mark.parametrize("marker", [-999, np.inf])
def test_a_loaded_estimator_knows_its_missing_marker(marker):
    p, loaded = Problem(missing=0.2), GPUBoostRegressor()
    X = np.where(np.isnan(p.X), marker, p.X)
    model = GPUBoostRegressor(n_estimators=5, missing=marker).fit(X, p.y)
    loaded.load_model(model.get_booster().save_raw())
    assert_equal(loaded.predict(X), model.predict(X))


def test_a_model_of_the_other_kind_is_refused():
    p = Problem()
    with pytest.raises(ValueError, match="is for GPUBoostRegressor"):
        GPUBoostClassifier().load_model(fit(p.X, p.y).save_raw())


def test_a_classifier_loads_a_softmax_booster():
    p, model = Problem("multi:softmax"), GPUBoostClassifier()
    booster = fit(p.X, p.y, p.params)
    model.load_model(booster.save_raw())
    assert_equal(model.predict(p.X), booster.predict(p.X))


@each_task
def test_early_stopping(kind, objective):
    p, valid = Problem(objective), Problem(objective, weighted=True, seed=1)
    model = kind(n_estimators=1000, early_stopping_rounds=4)
    model.fit(p.X, p.y, eval_set=[(valid.X, valid.y)], sample_weight_eval_set=[valid.weights])
    scores, evals = {}, [(gb.DMatrix(valid.X, valid.y, weight=valid.weights), "validation_0")]
    booster = gb.train(
        p.params, gb.DMatrix(p.X, p.y), 1000, evals, early_stopping_rounds=4, evals_result=scores
    )
    assert model.evals_result() == scores
    assert (model.best_iteration, model.best_score) == (booster.best_iteration, booster.best_score)
    assert_equal(model.predict(p.X, output_margin=True), booster.predict(p.X, output_margin=True))


def test_a_second_fit_forgets_the_first():
    first, second = Problem("multi:softprob"), Problem("binary:logistic", n_features=2)
    model = GPUBoostClassifier(n_estimators=3).fit(first.X, first.y).fit(second.X, second.y)
    fresh = GPUBoostClassifier(n_estimators=3).fit(second.X, second.y)
    assert_same_model(model.get_booster(), fresh.get_booster())


def test_a_model_fitted_on_a_gpu_predicts_after_unpickling_without_one():
    p = Problem()
    model = GPUBoostRegressor(n_estimators=3).fit(p.X, p.y)
    expected = model.predict(p.X)
    model.set_params(device="cuda:99")
    with pytest.raises(gb.DeviceError):
        model.predict(p.X)
    assert_equal(pickle.loads(pickle.dumps(model)).predict(p.X), expected)
    model.get_booster().set_param({"device": "cpu"})
    assert_equal(model.predict(p.X), expected)


def test_a_parameter_replaces_its_alias():
    model = GPUBoostRegressor(learning_rate=0.3).set_params(eta=0.1)
    assert (model.learning_rate, model.eta) == (None, 0.1)


def test_a_setting_outside_the_scope_says_so():
    with pytest.raises(ValueError, match=r"DART.*scope"):
        GPUBoostRegressor(rate_drop=0.5)

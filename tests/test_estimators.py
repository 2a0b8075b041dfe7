import pickle

import numpy as np
import pandas
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuboost as gb
from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.callback import EarlyStopping, TrainingCheckPoint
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


@each_task
def test_a_fit_continues_another(kind, objective):
    p, settings = Problem(objective), {"subsample": 0.7, "random_state": 3}
    whole = kind(n_estimators=5, **settings).fit(p.X, p.y)
    first = kind(n_estimators=2, **settings).fit(p.X, p.y)
    for earlier in first, first.get_booster().save_raw():
        assert_same_model(
            kind(n_estimators=3).fit(p.X, p.y, xgb_model=earlier).booster_, whole.booster_
        )
    assert_equal(whole.predict(p.X, iteration_range=(0, 2)), first.predict(p.X))
    assert_equal(whole.apply(p.X, (0, 2)), first.get_booster().predict(p.X, pred_leaf=True))


def test_a_continued_classifier_keeps_its_classes(tmp_path):
    p = Problem("multi:softprob")
    y, checkpoints = (
        np.array(["a", "b", "c"])[p.y.astype(int)],
        TrainingCheckPoint(tmp_path, interval=2),
    )
    GPUBoostClassifier(n_estimators=2, callbacks=[checkpoints]).fit(p.X, y)
    model = GPUBoostClassifier(n_estimators=1)
    model.fit(p.X[y != "a"], y[y != "a"], xgb_model=checkpoints.latest())
    assert model.classes_.tolist() == ["a", "b", "c"] and model.score(p.X, y) > 0.7
    with pytest.raises(ValueError, match=r"classes of the training data, but y\[0\] is 'd'"):
        model.fit(p.X[:2], ["d", "a"], xgb_model=model)


def test_callbacks_serve_one_fit_after_another():
    p, valid = Problem(), Problem(seed=1)
    model = GPUBoostRegressor(n_estimators=100, callbacks=[EarlyStopping(3)])
    plain = GPUBoostRegressor(n_estimators=100, early_stopping_rounds=3)
    fits = [
        each.fit(p.X, p.y, eval_set=[(valid.X, valid.y)]).booster_ for each in (plain, model, model)
    ]
    assert len({bytes(each.save_raw()) for each in fits}) == 1


def test_base_margins_reach_training_evaluation_and_prediction():
    p, model = Problem(), GPUBoostRegressor(n_estimators=3)
    offset = p.X[:, 2]
    model.fit(p.X, p.y, base_margin=offset, eval_set=[(p.X, p.y)], base_margin_eval_set=[-offset])
    errors = model.predict(p.X, base_margin=-offset) - p.y
    assert model.evals_result()["validation_0"]["rmse"][-1] == pytest.approx(
        np.mean(errors**2) ** 0.5
    )
    shifted = GPUBoostRegressor(n_estimators=3, base_score=0).fit(p.X, p.y - offset)
    assert_close(model.predict(p.X, base_margin=offset), shifted.predict(p.X) + offset, atol=1e-5)
    with pytest.raises(ValueError, match="or zeros"):
        model.predict(p.X)


def test_feature_types_make_numbers_categories():
    X = np.arange(400).reshape(-1, 1) % 20
    model = GPUBoostRegressor(n_estimators=1, max_depth=1, eta=1, feature_types=["c"])
    assert model.fit(X, X[:, 0] % 2).score(X, X[:, 0] % 2) > 0.99


@pytest.mark.parametrize("kind", [GPUBoostRegressor, GPUBoostClassifier])
def test_each_column_of_labels_gets_its_own_model(kind):
    p, loaded = Problem(), kind()
    y = np.column_stack([p.y > 0, p.y > 1, p.X[:, 0] > 1]).astype(int)
    model = kind(n_estimators=3).fit(p.X, y)
    loaded.load_model(model.get_booster().save_raw())
    apart = [kind(n_estimators=3).fit(p.X, column).predict(p.X) for column in y.T]
    assert_close(loaded.predict(p.X), np.column_stack(apart), atol=1e-6)
    assert model.score(p.X, y) > 0.6


def test_class_probabilities_as_labels():
    p = Problem("multi:softprob")
    hard = GPUBoostClassifier(n_estimators=3).fit(p.X, p.y)
    y = np.eye(3)[p.y.astype(int)]
    named = GPUBoostClassifier(n_estimators=3, objective="multi:softprob").fit(p.X, y)
    assert_equal(named.predict_proba(p.X), hard.predict_proba(p.X))
    assert named.score(p.X, y) == hard.score(p.X, p.y)
    soft = GPUBoostClassifier(n_estimators=3).fit(p.X, np.tile([0.1, 0.7, 0.2], (p.n_rows, 1)))
    assert_close(soft.predict_proba(p.X[:1]), [[0.1, 0.7, 0.2]], atol=1e-4)


@pytest.mark.parametrize("objective", ["binary:logitraw", "binary:hinge", "reg:logistic"])
def test_every_binary_objective(objective):
    p = Problem("binary:logistic")
    y = np.where(p.y, "yes", "no")
    model = GPUBoostClassifier(n_estimators=8, objective=objective).fit(p.X, y)
    margins = model.predict(p.X, output_margin=True)
    assert_equal(model.predict(p.X), np.where(margins > 0, "yes", "no"))
    expected = 1.0 * (margins > 0) if "hinge" in objective else 1 / (1 + np.exp(-margins))
    assert_close(model.predict_proba(p.X)[:, 1], expected, atol=1e-12)
    assert model.score(p.X, y) > 0.85


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_random_generator_gives_each_fit_a_seed(generator):
    p = Problem()
    one, other = (
        GPUBoostRegressor(n_estimators=2, subsample=0.5, random_state=generator(1), n_jobs=-2)
        for _ in range(2)
    )
    first = one.fit(p.X, p.y).predict(p.X)
    assert_equal(other.fit(p.X, p.y).predict(p.X), first)
    assert not np.array_equal(one.fit(p.X, p.y).predict(p.X), first)


def queries(seed=0):
    p = Problem("multi:softprob", seed=seed)
    return p.X, p.y, np.arange(p.n_rows) // 10


def test_a_ranker_trains_what_train_does_however_queries_are_given():
    (X, y, qid), (X_valid, y_valid, _) = queries(), queries(1)
    weights, sizes, scores = np.arange(30) % 3, [10] * 30, {}
    sets = [(gb.DMatrix(X_valid, y_valid, qid=qid), "validation_0")]
    data = gb.DMatrix(X, y, qid=qid, weight=weights)
    expected = gb.train({"objective": "rank:ndcg"}, data, 4, sets, evals_result=scores).predict(X)
    frames = [pandas.DataFrame(each, columns=[*"abcd"]).assign(qid=qid) for each in (X, X_valid)]
    for (table, valid), name, given in [
        ((X, X_valid), "qid", qid),
        ((X, X_valid), "group", sizes),
        (frames, "qid", None),
    ]:
        ways = {name: given, f"eval_{name}": [given]}
        model = clone(gb.GPUBoostRanker(n_estimators=4))
        model.fit(table, y, sample_weight=weights, eval_set=[(valid, y_valid)], **ways)
        assert_equal(model.predict(table), expected)
        assert model.evals_result() == scores
        (series,) = scores["validation_0"].values()
        assert model.score(valid, y_valid, **{name: given}) == series[-1]


def test_a_rankers_metric_is_called_for_each_query():
    def top_label(y, margins):
        return y[margins.argmax()]

    X, y, qid = queries()
    model = gb.GPUBoostRanker(n_estimators=3, eval_metric=top_label).fit(X, y, qid=qid)
    tops = y.reshape(30, 10)[range(30), model.predict(X).reshape(30, 10).argmax(axis=1)]
    weights = np.arange(30)
    assert model.score(X, y, qid=qid, sample_weight=weights) == np.average(tops, weights=weights)


def test_a_ranker_needs_queries_and_a_ranking_objective():
    X, y, qid = queries()
    for arguments in {}, {"qid": qid, "eval_set": [(X, y)]}:
        with pytest.raises(ValueError, match="exactly one of group, qid"):
            gb.GPUBoostRanker().fit(X, y, **arguments)
    with pytest.raises(ValueError, match="rank:ndcg"):
        gb.GPUBoostRanker(objective="reg:squarederror").fit(X, y, qid=qid)

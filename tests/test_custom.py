"""Objectives and metrics that are written in Python."""

import pickle

import numpy as np
import pytest
import xgboost
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_absolute_error, r2_score

import gpuboost as gb
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import Problem


def weighted(data, g, h):
    weights = data.get_weight() if len(data.get_weight()) else 1
    return (g.T * weights).T, (h.T * weights).T


def squared(z, data):
    return weighted(data, z - data.get_label(), np.ones_like(z))


def logistic(z, data):
    p = expit(z)
    return weighted(data, p - data.get_label(), p * (1 - p))


def multiclass(z, data):
    p = softmax(z, axis=1)
    return weighted(data, p - np.eye(z.shape[1])[data.get_label().astype(int)], 2 * p * (1 - p))


def plain_squared(y, z):
    return z - y, np.ones_like(z)


@gb.on_device
def decorated(y, z, sample_weight=1):
    return sample_weight * (z - y), sample_weight * np.ones_like(z)


def matrix(problem):
    return gb.DMatrix(problem.X, problem.y, weight=problem.weights)


def smooth_table(n_rows=2000, scale=1.0):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 4))
    return X, scale * (5 + 2 * X[:, 0] + np.abs(X[:, 1]) + 0.1 * random.normal(size=n_rows))


@pytest.mark.parametrize("wrap", [lambda function: function, gb.on_device])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("shape", ["one", "far from zero", "two"])
def test_a_written_squared_error_gives_the_built_in_bytes(wrap, is_weighted, shape):
    p, calls = Problem(weighted=is_weighted, missing=0.1), []
    y = {"one": p.y, "far from zero": p.y + 1e9, "two": np.column_stack([p.y, p.y**2])}[shape]
    data, params = gb.DMatrix(p.X, y, weight=p.weights), {"subsample": 0.8}
    written = gb.train(params, data, 5, obj=wrap(lambda *given: calls.append(1) or squared(*given)))
    assert written.save_raw() == gb.train(params, data, 5).save_raw()
    assert len(calls) == 5


@pytest.mark.parametrize(
    ("objective", "function"), [("binary:logistic", logistic), ("multi:softprob", multiclass)]
)
def test_a_named_objective_gives_the_start_and_the_link(objective, function):
    p = Problem(objective, weighted=True)
    saved = gb.train(p.params, matrix(p), 3, obj=function).save_raw()
    expected = gb.train(p.params, matrix(p), 3).predict(p.X)
    assert_close(gb.Booster(model_file=saved).predict(p.X), expected, atol=1e-5)


def arrays_shown(library, params, has_objective):
    """XGBoost leaves the weights to the objective, and this one ignores them."""
    random, n_classes, seen = np.random.default_rng(1), params.get("num_class", 2), []
    X = random.integers(5, size=(300, 2))
    y = (X[:, 0] + random.integers(2, size=300)) % n_classes
    data = library.DMatrix(X, y, weight=random.uniform(0.5, 2, 300))

    def objective(z, data):
        seen.append(z)
        return z - (y if z.ndim == 1 else np.eye(n_classes)[y]), np.ones_like(z)

    def metric(predictions, data):
        seen.append(predictions)
        return [("a", 1), ("b", 2)]

    functions = {"obj": objective if has_objective else None, "custom_metric": metric}
    params = params | {"base_score": 0.5, "max_depth": 1}
    booster = library.train(params, data, 2, evals=[(data, "a")], verbose_eval=False, **functions)
    return [*seen, booster.predict(data)]


@pytest.mark.parametrize("params", [{}, {"objective": "binary:logistic"}, {"num_class": 3}])
@pytest.mark.parametrize("has_objective", [False, True])
def test_functions_see_what_xgboost_shows_them(params, has_objective):
    if "num_class" in params and not has_objective:
        params = params | {"objective": "multi:softprob"}
    ours, theirs = (arrays_shown(each, params, has_objective) for each in (gb, xgboost))
    for found, expected in zip(ours, theirs, strict=True):
        assert_close(found, expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1, 50, 1e5])
def test_the_start_is_the_best_constant(scale):
    X, y = smooth_table(scale=scale)
    y, weights = np.abs(y), np.arange(len(y)) % 3

    def start(function, y):
        data = gb.DMatrix(X, y, weight=weights)
        return gb.train({}, data, 0, obj=function).predict(X[:1])[0]

    def poisson(z, data):
        return weighted(data, np.exp(z) - data.get_label(), np.exp(z))

    def pinball(z, data):
        return weighted(data, np.where(z < data.get_label(), -0.9, 0.1), np.zeros_like(z))

    is_large = y > 8 * scale
    assert start(poisson, y) == pytest.approx(np.log(np.average(y, weights=weights)), abs=1e-3)
    assert expit(start(logistic, is_large)) == pytest.approx(
        np.average(is_large, weights=weights), rel=1e-3
    )
    assert start(pinball, y) == pytest.approx(np.quantile(y.repeat(weights), 0.9), rel=1e-2)


def test_a_loss_that_falls_for_ever_starts_at_the_mean():
    X, y = smooth_table()
    booster = gb.train({}, gb.DMatrix(X, y), 0, obj=lambda z, data: (0 * z + 1, 0 * z + 1))
    assert booster.predict(X[:1])[0] == pytest.approx(y.mean())


def test_a_given_start_is_kept():
    X, y = smooth_table()
    assert gb.train({"base_score": 2}, gb.DMatrix(X, y), 0, obj=squared).predict(X[:1]) == 2
    data = gb.DMatrix(X, y, base_margin=X[:, 0])
    assert gb.train({}, data, 2, obj=squared).save_raw() == gb.train({}, data, 2).save_raw()


def cauchy(r):
    return 2 * r / (1 + r * r), 2 * (1 - r * r) / (1 + r * r) ** 2


@pytest.mark.parametrize(
    ("slopes", "scale"),
    [
        (cauchy, 1),
        (lambda r: (np.sign(r), 0 * r), 1e-6),
        (lambda r: (np.sign(r), 0 * r), 1e6),
        (lambda r: (np.tanh(r), 1 - np.tanh(r) ** 2), 1e5),
        (lambda r: (r, 0 * r - 1), 1),
    ],
)
def test_a_loss_that_is_not_convex_trains_and_resumes(slopes, scale):
    X, y = smooth_table(scale=scale)
    data, objective = gb.DMatrix(X, y), lambda z, data: slopes(z - y)
    booster = gb.train({}, data, 40, obj=objective)
    assert np.median(np.abs(booster.predict(X) - y)) < 0.15 * scale
    resumed = gb.train({}, data, 10, obj=objective, xgb_model=booster[:30])
    assert resumed.save_raw() == booster.save_raw()


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e39])
@pytest.mark.parametrize("which", [0, 1])
def test_a_value_that_is_not_finite_names_its_round_and_row(value, which):
    p, calls = Problem(), []

    def objective(z, data):
        answer = squared(z, data)
        calls.append(1)
        if len(calls) == 4:
            answer[which][[17, 18, 150]] = value
        return answer

    earlier = gb.train({}, matrix(p), 2)
    with pytest.raises(ValueError, match=r"round 5, .* for row 17 \(3 in all\)") as caught:
        gb.train({}, matrix(p), 10, obj=objective, xgb_model=earlier)
    assert f"{'gh'[which]} = {value}" in str(caught.value)


def test_a_row_without_weight_may_give_anything():
    p = Problem()
    weights = np.arange(p.n_rows) % 2
    data = gb.DMatrix(p.X, p.y, weight=weights)
    booster = gb.train(
        {}, data, 3, obj=lambda *given: [*np.where(weights, squared(*given), np.nan)]
    )
    assert booster.save_raw() == gb.train({}, data, 3).save_raw()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda z: None, r"a pair \(g, h\)"),
        (lambda z: z, r"a pair \(g, h\)"),
        (lambda z: (z[1:], z), r"g must .* shape \(50, 3\), but its shape is \(49, 3\)"),
        (lambda z: (z, z.T), r"h must .* its shape is \(3, 50\)"),
        (lambda z: (z, 1.0), r"h must .* its shape is \(\)"),
        (lambda z: (z * 1j, z), "real numbers"),
        (lambda z: (np.where(np.arange(150) == 26, np.nan, 0), z), "row 8, output 2"),
    ],
)
def test_a_wrong_answer_names_its_round(answer, message):
    p = Problem("multi:softprob", 50)
    with pytest.raises(ValueError, match=f"In round 0, .*{message}"):
        gb.train(p.params, matrix(p), 2, obj=lambda z, data: answer(z))


@pytest.mark.parametrize("answer", [0.5, ("a", np.nan), ("a", [1, 2]), None, []])
def test_a_wrong_score_names_its_round(answer):
    data = matrix(Problem())
    with pytest.raises(ValueError, match="In round 0, the custom metric"):
        gb.train({}, data, 2, [(data, "train")], custom_metric=lambda *_: answer)


@pytest.mark.parametrize(
    "convert",
    [list, np.asfortranarray, np.ravel, lambda each: each.repeat(2, 0)[::2], np.float32, np.int8],
)
def test_answers_of_any_type_and_layout(convert):
    p = Problem("multi:softprob", 100)

    def fit(convert):
        def objective(z, data):
            g = np.sign(z - np.eye(3)[p.y.astype(int)])
            return convert(g), convert(np.ones(z.shape))

        return gb.train(p.params, matrix(p), 3, obj=objective).save_raw()

    assert fit(convert) == fit(np.asarray)


def test_only_a_copy_of_the_margins_can_be_changed():
    def objective(z, data):
        z -= data.get_label()
        return z, np.ones_like(z)

    data = matrix(Problem())
    assert gb.train({}, data, 3, obj=objective).save_raw() == gb.train({}, data, 3).save_raw()
    with pytest.raises(ValueError, match="read-only"):
        gb.train({}, data, 3, obj=gb.on_device(objective))


def test_in_cv_functions_see_only_their_fold():
    p = Problem(weighted=True)
    rows, seen = np.random.default_rng(0).permutation(p.n_rows), set()
    folds = [(rows[:90], rows[90:]), (rows[90:], rows[:90])]

    def metric(predictions, data):
        seen.add((data.num_row(), data.num_col(), data.get_label().tobytes()))
        squares = (predictions - data.get_label()) ** 2
        return "own", np.sqrt(np.average(squares, weights=data.get_weight()))

    found = gb.cv({}, matrix(p), 3, folds=folds, obj=squared, custom_metric=metric)
    expected = gb.cv({}, matrix(p), 3, folds=folds)
    assert seen == {(len(each), p.n_features, p.y[np.sort(each)].tobytes()) for each in folds[0]}
    for side in ("train", "test"):
        assert list(found[f"{side}-rmse-mean"]) == list(expected[f"{side}-rmse-mean"])
        assert list(found[f"{side}-own-mean"]) == pytest.approx(list(found[f"{side}-rmse-mean"]))
    with pytest.raises(ValueError, match=f"row {rows[:90].min()}, which is row 0 of the fold"):
        gb.cv({}, matrix(p), 3, folds=folds, obj=lambda z, data: (z * np.nan, z))


def test_several_outputs_may_share_any_label():
    X, y = smooth_table(300)

    def objective(z, data):
        return np.stack([z - np.column_stack([y, -y]), np.ones_like(z)])

    with pytest.raises(ValueError, match="set disable_default_eval_metric"):
        gb.train({"num_class": 2}, gb.DMatrix(X, y), obj=objective)
    params = {"num_class": 2, "disable_default_eval_metric": True}
    margins = gb.train(params, gb.DMatrix(X, y), 3, obj=objective).predict(X, output_margin=True)
    expected = gb.train({"base_score": 0}, gb.DMatrix(X, y), 3).predict(X)
    assert_equal(margins, np.column_stack([expected, -expected]))


def test_settings_that_a_function_would_ignore_are_refused():
    p = Problem("binary:logistic")
    with pytest.raises(ValueError, match="scale_pos_weight has no effect"):
        gb.train(p.params | {"scale_pos_weight": 2}, matrix(p), obj=logistic)
    with pytest.raises(TypeError, match="obj must be a function"):
        gb.train({}, matrix(p), obj="binary:logistic")


# ---- In the estimators ----


@pytest.mark.parametrize("function", [plain_squared, decorated, gb.on_device(plain_squared)])
def test_an_estimators_objective_is_weighted_once(function):
    p = Problem(weighted=True)
    model = pickle.loads(pickle.dumps(gb.GPUBoostRegressor(n_estimators=4, objective=function)))
    expected = gb.GPUBoostRegressor(n_estimators=4).fit(p.X, p.y, p.weights)
    assert_equal(clone(model).fit(p.X, p.y, p.weights).predict(p.X), expected.predict(p.X))


@pytest.mark.parametrize(
    ("objective", "function"), [("binary:logistic", logistic), ("multi:softprob", multiclass)]
)
def test_a_classifiers_functions_get_class_numbers(objective, function):
    p = Problem(objective)
    y = np.array(["a", "b", "c"])[p.y.astype(int)]
    plain = gb.GPUBoostClassifier(n_estimators=3, eval_metric=log_loss)
    plain.fit(p.X, y, eval_set=[(p.X, y)])
    built_in, written = plain.evals_result()["validation_0"].values()
    assert written == pytest.approx(built_in)
    model = gb.GPUBoostClassifier(
        n_estimators=3, objective=lambda y, z: function(z, gb.DMatrix(p.X, y))
    )
    assert_close(model.fit(p.X, y).predict_proba(p.X), plain.predict_proba(p.X), atol=1e-5)


@pytest.mark.parametrize(("metric", "best"), [(mean_absolute_error, min), (r2_score, max)])
def test_early_stopping_knows_the_direction_of_scikit_learns_metrics(metric, best):
    p, valid = Problem(), Problem(seed=1, weighted=True)
    sets = {"eval_set": [(valid.X, valid.y)], "sample_weight_eval_set": [valid.weights]}
    model = gb.GPUBoostRegressor(eval_metric=["mae", metric], early_stopping_rounds=3)
    scores = model.fit(p.X, p.y, **sets).evals_result()["validation_0"][metric.__name__]
    expected = metric(valid.y, model.predict(valid.X), sample_weight=valid.weights)
    assert model.best_score == best(scores) == pytest.approx(expected)
    with pytest.raises(ValueError, match="maximize"):
        model.set_params(eval_metric=lambda y, z, sample_weight: 1).fit(p.X, p.y, **sets)

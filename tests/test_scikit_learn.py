"""The estimators inside scikit-learn's own tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingClassifier, VotingClassifier, VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder, StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import check_estimator

import gpuboost as gb
from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from tests.exported import in_onnx, in_xgboost, run_onnx
from tests.models import assert_same_model, rmse
from tests.reference.compare import assert_close, assert_equal

RNG, N = np.random.default_rng(0), 400
FRAME = pd.DataFrame(
    {
        "area": RNG.uniform(20, 200, N),
        "city": RNG.choice(["Lima", "Oslo", "Pune"], N),
        "age": RNG.uniform(0, 90, N),
    }
)
NUMBERS = FRAME[["area", "age"]]
PRICE = (FRAME["area"] / 60 + 2 * (FRAME["city"] == "Oslo") + RNG.normal(0, 0.3, N)).to_numpy()
GRADE = np.array(["low", "mid", "top"])[np.digitize(PRICE, [2, 4.5])]
FIT, HELD = slice(300), slice(300, None)


class RankerOfAnyRows(gb.GPUBoostRanker):
    """The checks give no queries, and weigh rows where a ranker weighs queries."""

    def fit(self, X, y, sample_weight=None):
        rows = np.arange(X.shape[0] if hasattr(X, "shape") else len(np.asarray(X)))
        qid = rows * (sample_weight is not None)
        return super().fit(X, y, qid=qid, sample_weight=sample_weight)

    def score(self, X, y):
        return super().score(X, y, group=[len(y)])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "kind", [GPUBoostClassifier, GPUBoostRegressor, gb.XGBClassifier, gb.XGBRegressor]
)
def test_every_check_passes(kind):
    results = check_estimator(kind(n_jobs=1))
    assert sum(each["status"] == "passed" for each in results) > 50


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_a_ranker_with_queries_fails_only_the_checks_that_repeat_rows():
    results = check_estimator(RankerOfAnyRows(n_estimators=10, n_jobs=1), on_fail=None)
    assert {each["check_name"] for each in results if each["status"] == "failed"} == {
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    }


@pytest.mark.parametrize("seed", range(10))
def test_whole_weights_settle_softmax_ties_as_repeated_rows_do(seed):
    rng = np.random.default_rng(seed)
    X, y, times = rng.random((15, 30)), np.arange(15) % 3, rng.integers(1, 6, 15)
    repeated = GPUBoostClassifier(n_estimators=20).fit(X.repeat(times, 0), y.repeat(times))
    weighted = GPUBoostClassifier(n_estimators=20).fit(X, y, times)
    assert_equal(weighted.apply(X), repeated.apply(X))
    assert_close(weighted.predict_proba(X), repeated.predict_proba(X), rtol=1e-7)


def test_a_search_in_two_processes_equals_one_in_this():
    grid, model = {"max_depth": [1, 3], "class_weight": [None, "balanced"]}, gb.XGBClassifier()
    model.set_params(n_estimators=5)
    here, apart = (
        GridSearchCV(model, grid, cv=2, n_jobs=n_jobs, scoring="neg_log_loss").fit(FRAME, GRADE)
        for n_jobs in (1, 2)
    )
    assert_equal(apart.cv_results_["mean_test_score"], here.cv_results_["mean_test_score"])
    assert apart.best_params_["max_depth"] == 3


def test_calibration_repairs_weighted_probabilities():
    model, y = GPUBoostClassifier(n_estimators=3, class_weight={True: 50}), GRADE == "mid"
    plain, calibrated = (
        brier_score_loss(y[HELD], each.fit(FRAME[FIT], y[FIT]).predict_proba(FRAME[HELD])[:, 1])
        for each in (model, CalibratedClassifierCV(model, cv=3))
    )
    assert calibrated < 0.8 * plain


def test_partial_dependence_on_a_raw_frame():
    model = GPUBoostRegressor(n_estimators=20, max_depth=2).fit(FRAME, PRICE)
    found = partial_dependence(model, FRAME, ["city"], categorical_features=["city"])
    assert found["grid_values"][0].tolist() == ["Lima", "Oslo", "Pune"]
    assert_close(found["average"][0] - found["average"][0, 0], [0, 2, 0], atol=0.2)
    model = GPUBoostClassifier(n_estimators=5).fit(FRAME, GRADE)
    found = partial_dependence(model, FRAME, ["area"], grid_resolution=3)
    by_hand = [model.predict_proba(FRAME.assign(area=x)).mean(0) for x in found["grid_values"][0]]
    assert_close(found["average"], np.transpose(by_hand), atol=1e-12)


def test_ensembles_of_estimators():
    members = [
        (f"d{depth}", GPUBoostClassifier(n_estimators=5, max_depth=depth)) for depth in (1, 3)
    ]
    mean = np.mean([clone(each).fit(FRAME, GRADE).predict_proba(FRAME) for _, each in members], 0)
    voting = VotingClassifier(members, voting="soft").fit(FRAME, GRADE)
    assert_close(voting.predict_proba(FRAME), mean, atol=1e-12)
    stack = StackingClassifier(members, LogisticRegression(), cv=2)
    assert cross_val_score(stack, FRAME, GRADE, cv=2, error_score="raise").min() > 0.75
    regressors = VotingRegressor([("a", gb.XGBRegressor()), ("b", gb.XGBRFRegressor())])
    assert regressors.fit(FRAME[FIT], PRICE[FIT]).score(FRAME[HELD], PRICE[HELD]) > 0.85


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
def test_a_fold_without_one_class():
    y = np.where(np.arange(N) == 0, "rare", GRADE)
    model = GPUBoostClassifier(n_estimators=5, class_weight=dict.fromkeys(y.tolist(), 2))
    assert cross_val_score(model, FRAME, y, cv=KFold(2), error_score="raise").min() > 0.75
    p = cross_val_predict(
        model.set_params(class_weight="balanced"), FRAME, y, cv=KFold(2), method="predict_proba"
    )
    assert p.shape == (N, 4) and not p[: N // 2, 2].any() and p[N // 2 :, 2].all()


@pytest.mark.parametrize(
    "given",
    [
        {"eval_metric": ["merror", "mlogloss"]},
        {"eval_metric": ["error", "logloss"]},
        {"eval_metric": ["merror", "mlogloss"], "objective": "multi:softprob", "num_class": 3},
    ],
)
@pytest.mark.parametrize("y", [GRADE, np.where(GRADE == "top", "mid", GRADE)], ids=["3", "2"])
def test_settings_for_any_number_of_classes_suit_a_fold_with_another(given, y):
    model = GPUBoostClassifier(n_estimators=2, **given).fit(FRAME, y, X_val=FRAME, y_val=y)
    errors, losses = model.evals_result()["validation_0"].values()
    assert errors[-1] == pytest.approx(1 - model.score(FRAME, y))
    assert losses[-1] == pytest.approx(log_loss(y, model.predict_proba(FRAME)))


def test_num_class_may_not_be_too_small():
    with pytest.raises(ValueError, match="y has 3 classes, so leave num_class unset"):
        GPUBoostClassifier(num_class=2).fit(FRAME, GRADE)


def test_intervals_are_classes_by_their_text():
    y = pd.Series(pd.cut(PRICE, [-9, 3, 9]))
    model = GPUBoostClassifier(n_estimators=2).fit(FRAME, y)
    assert model.score(FRAME, y) == np.mean(model.predict(FRAME) == y.astype(str)) > 0.9


def test_a_ranker_in_a_search():
    X, y = FRAME.assign(qid=np.arange(N) // 10), np.digitize(PRICE, [2, 4])
    search = GridSearchCV(gb.XGBRanker(n_estimators=5), {"eta": [0, 0.3]}, cv=GroupKFold(2))
    assert search.fit(X, y, groups=X["qid"]).best_params_ == {"eta": 0.3}


LABELS = {
    "pandas": lambda y: pd.Series(y, index=np.arange(N)[::-1]),
    "objects": lambda y: pd.Series(y, dtype=object),
    "nullable": lambda y: pd.Series(y).convert_dtypes(),
    "unused category": lambda y: pd.Series(pd.Categorical(y, [*set(y.tolist()), "unused"])),
    "bare categorical": pd.Categorical,
    "polars": pl.Series,
    "polars categorical": lambda y: pl.Series(
        y, dtype=pl.Categorical if y.dtype.kind == "U" else None
    ),
    "arrow": pa.array,
    "arrow dictionary": lambda y: pa.chunked_array([y[:9], y[9:]]).dictionary_encode(),
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("holder", LABELS)
@pytest.mark.parametrize("y", [GRADE, PRICE > 3, np.digitize(PRICE, [2, 4]) * 7 - 1], ids="sbi")
def test_labels_of_any_library(holder, y):
    expected = GPUBoostClassifier(n_estimators=2).fit(FRAME, y)
    given = LABELS[holder](y)
    model = GPUBoostClassifier(n_estimators=2).fit(FRAME, given, X_val=FRAME[:], y_val=given)
    assert_same_model(model.get_booster(), expected.get_booster())
    assert model.classes_.dtype.kind == y.dtype.kind
    assert model.score(FRAME, given) == np.mean(expected.predict(FRAME) == y)


@pytest.mark.parametrize("holder", [pd.Series, pl.Series, list, lambda y: np.array(y, object)])
def test_a_null_or_unseen_label_is_named(holder):
    X, model = np.zeros((12_000, 1)), GPUBoostClassifier(n_estimators=1)
    y = ["a", "b"] * 6000
    with pytest.raises(ValueError, match=r"none missing, but y\[11999\]"):
        model.fit(X, holder([*y[:-1], None]))
    with pytest.raises(ValueError, match=r"training data, but y\[11999\] is 'c'"):
        model.fit(X, holder(y), X_val=X, y_val=holder([*y[:-1], "c"]))
    assert model.fit(X, holder(y)).classes_.tolist() == ["a", "b"]


@pytest.mark.parametrize("class_weight", ["balanced", {"top": 4, "low": 0.5}])
def test_class_weights_multiply_those_of_rows(class_weight):
    w = np.random.default_rng(1).uniform(1, 2, N)
    model = GPUBoostClassifier(n_estimators=3, class_weight=class_weight)
    model.fit(FRAME[FIT], GRADE[FIT], w[FIT], X_val=FRAME[HELD], y_val=GRADE[HELD])
    if class_weight == "balanced":
        totals = pd.Series(w[FIT]).groupby(GRADE[FIT]).sum()
        class_weight = (totals.mean() / totals).to_dict()
    factors = compute_sample_weight({"mid": 1} | class_weight, GRADE)
    plain = GPUBoostClassifier(n_estimators=3).fit(FRAME[FIT], GRADE[FIT], (w * factors)[FIT])
    assert_close(p := model.predict_proba(FRAME[HELD]), plain.predict_proba(FRAME[HELD]), atol=1e-6)
    expected = log_loss(GRADE[HELD], p, sample_weight=factors[HELD])
    assert model.evals_result()["validation_0"]["mlogloss"][-1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ({"Top": 3}, "has 'Top', which y lacks"),
        ({"top": -1}, r"class_weight\['top'\] must be a number from 0"),
        ("even", '"balanced" or a dict'),
    ],
)
def test_a_wrong_class_weight_is_named(class_weight, message):
    with pytest.raises(ValueError, match=message):
        GPUBoostClassifier(class_weight=class_weight).fit(FRAME, GRADE)


def test_a_pipeline_transforms_the_validation_set():
    model, w = GPUBoostRegressor(early_stopping_rounds=3), np.arange(100.0)
    scaled = StandardScaler().fit(NUMBERS[FIT]).transform(NUMBERS)
    expected = clone(model).fit(
        scaled[FIT], PRICE[FIT], eval_set=[(scaled[HELD], PRICE[HELD])], sample_weight_eval_set=[w]
    )
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(X_val=True, y_val=True, sample_weight_val=True)
        pipeline = Pipeline([("s", StandardScaler()), ("m", model)], transform_input=["X_val"])
        held = {"X_val": NUMBERS[HELD], "y_val": PRICE[HELD], "sample_weight_val": w}
        assert (
            clone(pipeline).fit(NUMBERS[FIT], PRICE[FIT], **held)[-1].evals_result()
            == expected.evals_result()
        )
    with pytest.raises(ValueError, match="both X_val and y_val"):
        model.fit(NUMBERS, PRICE, X_val=NUMBERS)


def test_every_consumer_of_an_early_stopped_estimator_uses_its_best_round(tmp_path):
    model = GPUBoostRegressor(n_estimators=100, early_stopping_rounds=3, eta=1)
    model.fit(NUMBERS[FIT], PRICE[FIT], X_val=NUMBERS[HELD], y_val=PRICE[HELD])
    assert len(model.evals_result()["validation_0"]["rmse"]) == model.best_iteration + 4
    best = GPUBoostRegressor(n_estimators=model.best_iteration + 1, eta=1)
    expected = best.fit(NUMBERS[FIT], PRICE[FIT]).predict(NUMBERS)
    for each in (model, model.get_booster(), pickle.loads(pickle.dumps(model))):
        assert_equal(each.predict(NUMBERS), expected)
    assert_close(in_xgboost(model, tmp_path).inplace_predict(NUMBERS), expected, atol=1e-5)
    assert_close(run_onnx(in_onnx(model, tmp_path), NUMBERS)[0], expected, atol=1e-9)


def scale_area():
    columns = (StandardScaler(), ["area"]), (OrdinalEncoder(), ["city"])
    return make_column_transformer(*columns, verbose_feature_names_out=False)


@pytest.mark.parametrize(
    ("step", "X"),
    [
        (StandardScaler(), NUMBERS),
        (StandardScaler(), NUMBERS.to_numpy()),
        (StandardScaler().set_output(transform="pandas"), NUMBERS),
        (StandardScaler().set_output(transform="polars"), pl.from_pandas(NUMBERS)),
        (StandardScaler().set_output(transform="pandas"), NUMBERS.to_numpy()),
        (SimpleImputer(), NUMBERS.mask(NUMBERS > 190)),
        (PCA(), (NUMBERS - NUMBERS.mean()) / NUMBERS.std()),
        (make_column_transformer(("passthrough", ["age", "area"])), NUMBERS),
        (FunctionTransformer(np.fliplr), NUMBERS.to_numpy()),
        (scale_area().set_output(transform="pandas"), FRAME),
    ],
)
def test_an_evaluation_set_that_missed_the_pipeline_is_refused(step, X):
    pipeline = Pipeline([("s", clone(step)), ("m", GPUBoostRegressor(n_estimators=2))])
    with pytest.raises(ValueError, match="did not go through the Pipeline"):
        pipeline.fit(X[FIT], PRICE[FIT], m__eval_set=[(X[HELD], PRICE[HELD])])
    held = clone(step).fit(X[FIT]).transform(X[HELD])
    pipeline.fit(X[FIT], PRICE[FIT], m__eval_set=[(held, PRICE[HELD])])
    error = rmse(pipeline.predict(X[HELD]), PRICE[HELD])
    assert pipeline[-1].evals_result()["validation_0"]["rmse"][-1] == pytest.approx(error)


def test_drift_and_text_are_not_taken_for_a_missed_pipeline():
    time, model = np.arange(N, dtype=float).reshape(-1, 1), GPUBoostRegressor(n_estimators=2)
    for step, X in [
        (StandardScaler(), time),
        ("passthrough", FRAME),
        (CountVectorizer(), [*GRADE]),
    ]:
        held = X[HELD] if step == "passthrough" else clone(step).fit(X[FIT]).transform(X[HELD])
        make_pipeline(step, model).fit(
            X[FIT], PRICE[FIT], gpuboostregressor__eval_set=[(held, PRICE[HELD])]
        )
        assert len(model.evals_result()["validation_0"]["rmse"]) == 2


@pytest.mark.parametrize("step", [StandardScaler(), SimpleImputer()])
def test_a_transformed_set_may_keep_its_columns_names(step):
    held = pd.DataFrame(clone(step).fit(NUMBERS[FIT]).transform(NUMBERS[HELD]), columns=[*NUMBERS])
    pipeline = Pipeline([("s", step), ("m", GPUBoostRegressor(n_estimators=2))])
    pipeline.fit(NUMBERS[FIT], PRICE[FIT], m__eval_set=[(held, PRICE[HELD])])
    error = rmse(pipeline.predict(NUMBERS[HELD]), PRICE[HELD])
    assert pipeline[-1].evals_result()["validation_0"]["rmse"][-1] == pytest.approx(error)


def test_columns_are_matched_by_name_in_evaluation_and_prediction():
    X = FRAME.assign(age=FRAME["age"] // 10)
    shuffled = X[["age", "city", "area"]].assign(extra=[{}] * N)
    model = GPUBoostRegressor(n_estimators=3, feature_types=["q", "c", "c"])
    model.fit(X, PRICE, eval_set=[(X, PRICE)], X_val=shuffled, y_val=PRICE)
    assert model.evals_result()["validation_0"] == model.evals_result()["validation_1"]
    assert_equal(model.predict(shuffled), model.predict(X))


def test_feature_names_in_needs_strings():
    model = GPUBoostRegressor(n_estimators=1)
    for X in FRAME, pl.from_pandas(FRAME), pa.table(FRAME):
        assert model.fit(X, PRICE).feature_names_in_.tolist() == ["area", "city", "age"]
    for X in NUMBERS.to_numpy(), pd.DataFrame(NUMBERS.to_numpy()):
        assert not hasattr(pickle.loads(pickle.dumps(model.fit(X, PRICE))), "feature_names_in_")


def test_a_subclass_keeps_the_parameters_that_it_passes_on():
    class Mine(gb.XGBClassifier):
        def __init__(self, *, mine=1, **kwargs):
            super().__init__(**kwargs)
            self.mine = mine

    copy = clone(Mine(max_depth=2).set_params(mine=5))
    assert (copy.mine, copy.max_depth, copy.n_estimators) == (5, 2, 100)
    assert (
        repr(gb.XGBClassifier(class_weight="balanced")) == "XGBClassifier(class_weight='balanced')"
    )

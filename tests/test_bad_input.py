"""Bad input gets an error that names the cause."""

import numpy as np
import pytest

import gpuboost as gb
from tests.models import fit
from tests.reference.problems import Problem

PROBLEM = Problem("binary:logistic", 50)
X, Y = PROBLEM.X, PROBLEM.y


def spoiled(values, bad):
    values = values.copy()
    values[[17, 30]] = bad
    return values


@pytest.mark.parametrize("matrix", [gb.DMatrix, gb.QuantileDMatrix])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": X[:, 0]}, r"2-D.*\(50,\)"),
        ({"data": X[:, :, None]}, r"2-D.*\(50, 4, 1\)"),
        ({"data": X[:, :0]}, r"0 feature.*\(50, 0\)"),
        ({"data": [[1, 2], [3]]}, "rectangular"),
        ({"data": X.astype(complex)}, "real numbers.*complex128"),
        ({"label": Y[1:]}, r"y must.*50 rows.*\(49,\)"),
        ({"label": X.T}, r"y must.*50 rows.*\(4, 50\)"),
        ({"label": np.c_[Y, spoiled(Y, np.nan)]}, r"y\[17, 1\] is nan \(2 in all\)"),
        ({"base_margin": Y[1:]}, r"base_margin must.*50 rows.*\(49,\)"),
        ({"base_margin": spoiled(Y, -np.inf)}, r"base_margin\[17\] is -inf"),
        ({"label_upper_bound": spoiled(Y, np.nan)}, r"label_upper_bound\[17\] is nan"),
        ({"group": [20, 20]}, "add up to the 50 rows, but their sum is 40"),
        ({"group": [50, 0]}, r"group\[1\] is 0"),
        ({"group": [50], "qid": 0 * Y}, "not both"),
        ({"group": [20, 30], "weight": [1, 2, 3]}, r"2 groups.*\(3,\)"),
        ({"group": [50], "weight": spoiled(0 * Y + 1, 2)}, r"same weight.*weight\[17\] is 2"),
        ({"qid": spoiled(0 * Y, 1)}, r"sort them by qid.*qid\[18\] is 0"),
        ({"qid": spoiled(0 * Y, np.nan)}, r"qid\[17\] is nan"),
        ({"qid": ["a"] * 49 + [None]}, "none missing"),
        ({"label": spoiled(Y, np.nan)}, r"y\[17\] is nan \(2 in all\)"),
        ({"label": spoiled(Y, -np.inf)}, r"y\[17\] is -inf \(2 in all\)"),
        ({"label": spoiled(Y, 1e39)}, r"y\[17\] is 1e\+39"),
        ({"weight": Y[1:]}, r"weight must.*50 rows.*\(49,\)"),
        ({"weight": spoiled(Y, -2)}, r"weight\[17\] is -2.0 \(2 in all\)"),
        ({"weight": spoiled(Y, np.nan)}, r"weight\[17\] is nan \(2 in all\)"),
        ({"weight": spoiled(Y, np.inf)}, r"weight\[17\] is inf"),
        ({"weight": 0 * Y}, "largest weight.*zero"),
        ({"missing": "?"}, "missing must be a number"),
        ({"feature_names": ["a"]}, "1 names for 4 features"),
        ({"feature_names": list("abcb")}, "'b' is repeated"),
    ],
)
def test_data(matrix, arguments, message):
    with pytest.raises(ValueError, match=message):
        matrix(**{"data": X, "label": Y} | arguments)


@pytest.mark.parametrize(
    ("params", "label", "message"),
    [
        ({"objective": "binary:logistic"}, 2, r"\[0, 1\].*multi:softprob.*y\[17\] is 2.0 \(2 in"),
        ({"objective": "reg:logistic"}, -0.1, r"y\[17\] is -0.1"),
        ({"objective": "multi:softprob", "num_class": 3}, 3, r"0 to 2, but y\[17\] is 3"),
        ({"objective": "binary:hinge"}, -1, r"0 or 1, but y\[17\] is -1"),
        ({"objective": "count:poisson"}, -1, r"at least 0, but y\[17\] is -1"),
        ({"objective": "reg:tweedie"}, -1, r"at least 0, but y\[17\] is -1"),
        ({"objective": "reg:squaredlogerror"}, -1, r"above -1, but y\[17\] is -1"),
        ({"objective": "multi:softprob"}, -1, r"y\[17\] is -1"),
        ({"objective": "multi:softmax"}, 0.5, r"whole labels.*y\[17\] is 0.5"),
        ({"objective": "multi:softmax"}, 1e12, r"y\[17\] is 1000000000000"),
    ],
)
def test_labels_out_of_range(params, label, message):
    bad = gb.DMatrix(X, spoiled(Y, label))
    with pytest.raises(ValueError, match=message):
        gb.train(params, bad)
    with pytest.raises(ValueError, match=r"valid's y\[17\]"):
        gb.train(params, gb.DMatrix(X, Y), evals=[(bad, "valid")])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_dept": 3}, "'max_dept'. Did you mean 'max_depth'"),
        ({"max_dept": None}, "Unknown parameter"),
        ({"objective": "binary:logistc"}, "Did you mean 'binary:logistic'"),
        ({"eval_metric": "rsme"}, "Did you mean 'rmse'"),
        ({"eval_metric": "mlogloss"}, "does not suit"),
        ({"eta": -1}, "eta must be.*but is -1"),
        ({"eta": np.nan}, "eta must be.*but is nan"),
        ({"eta": 0.1, "learning_rate": 0.2}, "set to 0.1 and to 0.2"),
        ({"max_depth": 2.5}, "max_depth must be a whole number"),
        ({"max_depth": True}, "max_depth must be a whole number"),
        ({"max_bin": 2}, "max_bin must be.*from 3"),
        ({"device": "tpu"}, "device must be.*'tpu'"),
        ({"num_class": 3}, "num_class=3 needs"),
        ({"objective": "binary:logistic", "base_score": 1}, "between 0 and 1"),
        ({"objective": "count:poisson", "base_score": 0}, "must be above 0"),
        ({"objective": "count:poisson", "scale_pos_weight": 2}, "is for binary labels"),
        ({"objective": "reg:quantileerror"}, "needs quantile_alpha"),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.9, 0.1]}, "rising order"),
        ({"eval_metric": "error@x"}, "error@. must be a number.*'x'"),
        ({"eval_metric": "tweedie-nloglik@2"}, r"in \[1, 2\)"),
        ({"eval_metric": "rmse@2"}, "takes no argument"),
        ({"base_score": [1, 2]}, "2 values for 1 output"),
    ],
)
def test_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        fit(X, Y, params)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"dtrain": X}, TypeError, r"Use DMatrix\(X, y\)"),
        ({"dtrain": gb.DMatrix(X)}, ValueError, "has no labels"),
        ({"dtrain": gb.DMatrix(X[:0], Y[:0])}, ValueError, "has no rows"),
        ({"num_boost_round": -1}, ValueError, "rounds must be.*-1"),
        ({"early_stopping_rounds": 3}, ValueError, "needs an evaluation set"),
        ({"evals": [(X, Y)]}, TypeError, "pairs"),
        ({"evals": [(gb.DMatrix(X), "v")]}, ValueError, "'v' has no labels"),
        (
            {"evals": [(gb.DMatrix(X[:, :3], Y), "v")]},
            ValueError,
            "'v' has 3 features.*expecting 4",
        ),
        ({"evals": [(gb.DMatrix(X, Y), "v")] * 2}, ValueError, "named 'v'"),
    ],
)
def test_arguments_of_train(arguments, error, message):
    with pytest.raises(error, match=message):
        gb.train(**{"params": {}, "dtrain": gb.DMatrix(X, Y)} | arguments)


@pytest.mark.parametrize(("label", "weight"), [(1e-40, 1), (1e-29, 1e-19)])
def test_gradients_that_would_underflow(label, weight):
    with pytest.raises(ValueError, match="too small to fit"):
        fit(X, Y * label, weight=np.full(len(Y), weight))


def test_max_bin_must_agree_with_a_quantile_dmatrix():
    with pytest.raises(ValueError, match=r"max_bin is 16.*binned with 32"):
        gb.train({"max_bin": 16}, gb.QuantileDMatrix(X, Y, max_bin=32))


def test_prediction_needs_a_model_and_its_features():
    with pytest.raises(ValueError, match="empty"):
        gb.Booster().predict(X)
    with pytest.raises(ValueError, match="X has 3 features, but gpuboost is expecting 4"):
        fit(X, Y).predict(X[:, :3])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (spoiled(Y, np.nan), r"y\[17\] is nan \(2 in all\)"),
        (spoiled(Y, 0.5), r"GPUBoostRegressor.*y\[17\] is 0.5"),
        (spoiled(Y.astype(str).astype(object), None), r"y\[17\] is None"),
        (["a"] * 17 + [np.nan] * 33, r"y\[17\] is nan"),
        (Y[1:], "50 rows"),
        (Y[:0], "50 rows|no labels"),
        (None, "y is None"),
    ],
)
def test_class_labels(y, message):
    with pytest.raises(ValueError, match=message):
        gb.GPUBoostClassifier().fit(X, y)


@pytest.mark.parametrize("labels", [spoiled(Y, 5), Y.astype(str)])
def test_evaluation_labels_must_be_known_classes(labels):
    with pytest.raises(ValueError, match="classes of the training data"):
        gb.GPUBoostClassifier().fit(X, Y, eval_set=[(X, labels)])


def test_estimators_refuse_unknown_parameters():
    with pytest.raises(ValueError, match="Did you mean 'n_estimators'"):
        gb.GPUBoostRegressor(n_estimator=3)
    with pytest.raises(ValueError, match="Did you mean 'max_depth'"):
        gb.GPUBoostRegressor().set_params(max_dept=3)


@pytest.mark.parametrize("metric", ["logloss", "error"])
def test_a_binary_metric_refuses_other_labels(metric):
    data = gb.DMatrix(X, spoiled(Y, 2))
    with pytest.raises(ValueError, match=rf"{metric}.*\[0, 1\].*y\[17\] is 2"):
        gb.train({"eval_metric": metric}, data, 1, [(data, "train")])


AFT, SOFTMAX = {"objective": "survival:aft"}, {"objective": "multi:softprob"}
ONES, TWO = np.ones(len(Y)), np.column_stack([Y, 1 - Y])


def bounds(lower=ONES, upper=ONES):
    return {"label_lower_bound": lower, "label_upper_bound": upper}


@pytest.mark.parametrize(
    ("params", "fields", "message"),
    [
        ({"objective": "reg:gamma"}, {"label": spoiled(ONES, 0)}, r"above 0, but y\[17\] is 0"),
        ({"eval_metric": "mape"}, {"label": spoiled(ONES, 0)}, r"mape.*y\[17\] is 0"),
        ({"eval_metric": "quantile"}, {"label": Y}, "needs quantile_alpha"),
        ({}, {"label": Y, "base_margin": TWO}, r"1 output.*\(50, 2\)"),
        ({}, bounds(), "only bounds"),
        ({"objective": "reg:quantileerror", "quantile_alpha": 0.5}, {"label": TWO}, "one label"),
        (SOFTMAX, {"label": spoiled(TWO, 0.3)}, r"add up to 1.*y\[17\] is 0.6"),
        (SOFTMAX | {"num_class": 3}, {"label": TWO}, r"3 classes.*\(50, 2\)"),
        (AFT, {"label": spoiled(ONES, -1)}, r"label_lower_bound.*y\[17\] is -1"),
        (AFT, {"label_lower_bound": ONES}, "needs both"),
        (AFT, bounds(lower=spoiled(ONES, -1)), r"label_lower_bound\[17\] is -1"),
        (AFT, bounds(lower=spoiled(ONES, 2)), r"below its lower.*label_upper_bound\[17\] is 1"),
        (AFT, bounds(0 * ONES, spoiled(ONES, 0)), r"time 0.*label_upper_bound\[17\] is 0"),
    ],
)
def test_rows_that_do_not_suit_the_objective_or_metric(params, fields, message):
    data = gb.DMatrix(X, **fields)
    with pytest.raises(ValueError, match=message):
        gb.train(params, data, 1, [(data, "train")])


def test_an_evaluation_set_needs_every_column_of_labels():
    with pytest.raises(ValueError, match=r"v's y has 1 column.*2 output"):
        gb.train({}, gb.DMatrix(X, TWO), evals=[(gb.DMatrix(X, Y), "v")])

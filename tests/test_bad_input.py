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
        ({"data": X[:, :0]}, r"features.*\(50, 0\)"),
        ({"data": [[1, 2], [3]]}, "rectangular"),
        ({"data": X.astype(complex)}, "real numbers.*complex128"),
        ({"data": X.astype(str)}, "real numbers"),
        ({"label": Y[1:]}, r"y must.*50 rows.*\(49,\)"),
        ({"label": X}, r"y must.*50 rows.*\(50, 4\)"),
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
        ({"evals": [(gb.DMatrix(X[:, :3], Y), "v")]}, ValueError, "'v' has 3 features.*had 4"),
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
    with pytest.raises(ValueError, match="X has 3 features, but the training data had 4"):
        fit(X, Y).predict(X[:, :3])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (spoiled(Y, np.nan), r"y\[17\] is nan \(2 in all\)"),
        (spoiled(Y, 0.5), r"GPUBoostRegressor.*y\[17\] is 0.5"),
        (spoiled(Y.astype(str).astype(object), None), r"y\[17\] is None"),
        (["a"] * 17 + [np.nan] * 33, r"y\[17\] is nan"),
        (Y[1:], "50 rows"),
        (Y[:0], "50 rows"),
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


class Frame:
    """Just enough of a data frame."""

    columns, dtypes = ("size", "shop"), ("float64", "category")

    def __array__(self, dtype=None, copy=None):
        return X[:, :2]


def test_categories_and_strings_are_not_read_as_numbers():
    with pytest.raises(ValueError, match="Column 'shop' of X is category"):
        gb.DMatrix(Frame())
    with pytest.raises(ValueError, match="holds strings"):
        gb.DMatrix(np.array([[0.5, "1"]], object))


@pytest.mark.parametrize("metric", ["logloss", "error"])
def test_a_binary_metric_refuses_other_labels(metric):
    data = gb.DMatrix(X, spoiled(Y, 2))
    with pytest.raises(ValueError, match=rf"{metric}.*\[0, 1\].*y\[17\] is 2"):
        gb.train({"eval_metric": metric}, data, 1, [(data, "train")])

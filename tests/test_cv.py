"""Cross-validation."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit

import gpuboost as gb
from gpuboost.callback import LearningRateScheduler, TrainingCallback, TrainingCheckPoint
from tests.reference.compare import assert_close, assert_equal

# With few distinct values, any fold has the cuts of the whole table.
N, RANDOM = 600, np.random.default_rng(0)
X = RANDOM.integers(5, size=(N, 4)).astype(float)
Y = X[:, 0] * X[:, 1] - 2 * X[:, 2] + 3 * RANDOM.normal(size=N)
CLASSES, QUERIES = np.digitize(Y, [-2, 6]), np.arange(N) // 15
DATA, RANKED = gb.DMatrix(X, Y), gb.DMatrix(X, CLASSES, qid=QUERIES)
HALVES = [(np.arange(300), np.arange(300, N)), (np.arange(300, N), np.arange(300))]


class Keeper(TrainingCallback):
    def after_training(self, model):
        self.model = model
        return model


def held_out_rows(y=Y, qid=None, **options):
    keeper = Keeper()
    gb.cv({}, gb.DMatrix(X, y, qid=qid, base_margin=np.arange(N)), 0, callbacks=[keeper], **options)
    return [fold.dtest.get_base_margin().ravel().astype(int) for fold in keeper.model.cvfolds]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nfold": 4, "seed": 7, "metrics": ["error", "logloss"]},
        {"shuffle": False},
        {"stratified": True, "seed": 3},
        {"folds": KFold(4)},
        {"folds": HALVES},
    ],
)
def test_the_table_is_xgboosts(options):
    params = {"objective": "binary:logistic", "max_depth": 2, "nthread": 1}
    ours, theirs = (
        library.cv(params, library.DMatrix(X, Y > 0, nthread=1), 4, **options)
        for library in (gb, xgboost)
    )
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("params", "y", "per_row"),
    [
        ({}, Y, {"weight": RANDOM.uniform(0.5, 2, N), "base_margin": np.sin(np.arange(N))}),
        ({"objective": "multi:softprob"}, CLASSES, {}),
        ({"objective": "binary:logistic", "eval_metric": "auc"}, Y > 0, {}),
        ({"objective": "reg:absoluteerror"}, Y, {}),
        ({"objective": "rank:ndcg"}, CLASSES, {"qid": QUERIES}),
        ({"objective": "survival:cox"}, np.exp(Y / 9), {}),
        ({"tree_method": "exact"}, Y, {}),
    ],
)
def test_each_fold_is_a_fit_of_its_own_rows(params, y, per_row):
    def matrix(rows):
        return gb.DMatrix(X[rows], y[rows], **{name: each[rows] for name, each in per_row.items()})

    params, logs = params | {"max_depth": 2}, []
    table, predicted = gb.cv(params, matrix(slice(None)), 4, folds=HALVES, return_predictions=True)
    for training, held_out in HALVES:
        evals = [(matrix(training), "train"), (matrix(held_out), "test")]
        logs.append({})
        booster = gb.train(params, evals[0][0], 4, evals, evals_result=logs[-1])
        assert_close(predicted[held_out], booster.predict(evals[1][0]), rtol=1e-4)
    for name in ("train", "test"):
        (metric,) = logs[0][name]
        scores = [log[name][metric] for log in logs]
        assert_close(table[f"{name}-{metric}-mean"], np.mean(scores, axis=0), rtol=1e-4)
        assert np.allclose(table[f"{name}-{metric}-std"], np.std(scores, axis=0), atol=1e-4)


def squared_error(margins, matrix):
    return margins - matrix.get_label(), np.ones(len(margins))


@pytest.mark.parametrize("n_levels", [10, 400])
@pytest.mark.parametrize(
    "options",
    [
        {"params": {"subsample": 0.6, "sampling_method": "gradient_based"}},
        {"params": {"objective": "reg:absoluteerror"}},
        {"params": {"objective": "reg:pseudohubererror", "tree_method": "approx", "max_bin": 8}},
        {"params": {}, "obj": squared_error},
    ],
)
def test_no_held_out_label_reaches_a_folds_model(options, n_levels):
    codes = np.random.default_rng(1).integers(n_levels, size=N)
    frame = pd.DataFrame(X).assign(kind=pd.Categorical(codes))

    def predictions(y):
        data = gb.DMatrix(frame, y + 5 * np.sin(codes), enable_categorical=True)
        return gb.cv(dtrain=data, folds=HALVES, return_predictions=True, **options)[1]

    before, after = predictions(Y), predictions(np.r_[Y[:300], 1e6 - 1e4 * Y[300:]])
    assert_equal(after[300:], before[300:])
    assert (after[:300] != before[:300]).all()


def test_the_data_is_binned_once_and_any_device_gives_the_same_table(new_backend):
    params = {"max_depth": 3, "subsample": 0.8}
    expected = gb.cv(params, DATA, 3, as_pandas=False)
    with (
        mock.patch("gpuboost.training.together.open_backend", return_value=new_backend()),
        mock.patch.object(DATA, "own_bins", wraps=DATA.own_bins) as own,
        mock.patch.object(DATA, "bins_like") as others,
    ):
        assert gb.cv(params, DATA, 3, as_pandas=False) == expected
    assert (own.call_count, others.call_count) == (1, 0)
    assert gb.cv(params, gb.QuantileDMatrix(X, Y), 3, as_pandas=False) == expected


@pytest.mark.parametrize("more", [{}, {"num_parallel_tree": 2, "max_leaves": 5}])
def test_folds_share_launches_and_grow_what_each_would_alone(more, new_backend):
    params = {"objective": "multi:softprob", "max_depth": 3, "subsample": 0.7, "reg_rows": 2} | more
    params |= {"colsample_bytree": 0.7, "split_jitter": 1, "max_bin": 16}
    y, weights = np.digitize(Y, np.quantile(Y, [0.3, 0.6])), (1 + np.arange(len(Y))) / 1e5
    data, keeper, backend = gb.DMatrix(X, y, weight=weights), Keeper(), new_backend()
    with (
        mock.patch("gpuboost.training.together.open_backend", return_value=backend),
        mock.patch.object(backend, "launch", wraps=backend.launch) as launch,
    ):
        gb.cv(params, data, 2, nfold=4, callbacks=[keeper])
    assert [call.args[0] for call in launch.call_args_list].count("build_histograms") == 3
    together = [fold.bst.save_raw() for fold in keeper.model.cvfolds]
    with mock.patch("gpuboost.training.together._can_share_launches", return_value=False):
        gb.cv(params, data, 2, nfold=4, callbacks=[keeper])
    assert together == [fold.bst.save_raw() for fold in keeper.model.cvfolds]


def test_early_stopping_chooses_the_round_of_the_table_the_predictions_and_the_models():
    keeper, full = Keeper(), gb.cv({}, DATA, 40)
    table, predicted = gb.cv(
        {}, DATA, 40, early_stopping_rounds=5, callbacks=[keeper], return_predictions=True
    )
    best = full["test-rmse-mean"].argmin()
    assert table.equals(full[: best + 1])
    assert 0 < keeper.model.best_iteration == best < 30
    assert [fold.bst.num_boosted_rounds() for fold in keeper.model.cvfolds] == [best + 1] * 3
    errors = [np.sqrt(np.mean((predicted - Y)[rows] ** 2)) for rows in held_out_rows()]
    assert_close(np.mean(errors), keeper.model.best_score, rtol=1e-11)


def test_custom_functions_see_only_their_folds_rows():
    def mean(predicted, matrix):
        assert len(predicted) == matrix.num_row() == 300
        return "mean", np.mean(np.abs(predicted - matrix.get_label()))

    options = {"folds": HALVES, "metrics": "mae", "as_pandas": False}
    table = gb.cv({}, DATA, 4, obj=squared_error, custom_metric=mean, **options)
    for column, expected in gb.cv({}, DATA, 4, **options).items():
        assert_close(table[column], expected, rtol=1e-5)
        assert_close(table[column.replace("mae", "mean")], expected, rtol=1e-5)


def test_a_schedule_reaches_every_fold():
    table = gb.cv({}, DATA, 4, callbacks=[LearningRateScheduler([0.3, 0, 0, 0])])
    assert table[:2].equals(gb.cv({}, DATA, 2))
    assert table.iloc[3].equals(table.iloc[1])


def test_fpreproc_may_change_a_folds_data_and_parameters():
    def double(training, held_out, params):
        for each in (training, held_out):
            each.set_label(2 * each.get_label())
        return training, held_out, params | {"max_depth": 2}

    table = gb.cv({"eta": 0.5}, DATA, 3, folds=HALVES, fpreproc=double)
    assert_close(table, 2 * gb.cv({"eta": 0.5, "max_depth": 2}, DATA, 3, folds=HALVES), rtol=1e-4)
    assert_equal(DATA.get_label(), Y)


@pytest.mark.parametrize("show_stdv", [True, False])
def test_verbose_eval_prints_means_and_deviations(capsys, show_stdv):
    a, b, c, d = gb.cv({}, DATA, 1, verbose_eval=True, show_stdv=show_stdv).iloc[0]
    b, d = (f"+{each:.5f}" * show_stdv for each in (b, d))
    assert capsys.readouterr().out == f"[0]\ttrain-rmse:{a:.5f}{b}\ttest-rmse:{c:.5f}{d}\n"


@pytest.mark.parametrize("options", [{}, {"stratified": True}, {"folds": GroupKFold(3)}])
@pytest.mark.parametrize("kind", ["groups", "queries", "groups of queries"])
def test_groups_and_queries_stay_whole(kind, options):
    units = {"groups": np.arange(N) % 41, "queries": QUERIES, "groups of queries": QUERIES % 7}[
        kind
    ]
    groups = [f"shop {each}" for each in units] if "groups" in kind else None
    folds = held_out_rows(CLASSES, QUERIES if "queries" in kind else None, groups=groups, **options)
    assert_equal(np.sort(np.concatenate(folds)), np.arange(N))
    assert sum(len(set(units[rows])) for rows in folds) == len(set(units))


def test_rows_that_are_never_held_out_have_no_prediction():
    _, predicted = gb.cv({}, DATA, 2, folds=TimeSeriesSplit(2), return_predictions=True)
    assert_equal(np.isnan(predicted), np.arange(N) < 200)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X, {}, "must be a DMatrix"),
        (DATA, {"nfold": 1}, "nfold must be"),
        (DATA, {"nfold": 601}, "only 600 rows"),
        (RANKED, {"nfold": 41}, "only 40 groups"),
        (DATA, {"stratified": True}, "needs whole labels"),
        (DATA, {"groups": [1, 2]}, "one value for each of the 600 rows"),
        (DATA, {"groups": ["a", None] * 300}, "none missing"),
        (DATA, {"folds": 5}, "splitter, or pairs"),
        (DATA, {"folds": []}, "folds is empty"),
        (DATA, {"folds": [([0, 600], [1])]}, r"folds\[0\]\[0\]\[1\] is 600"),
        (DATA, {"folds": [([0.5], [1])]}, "must be row numbers"),
        (DATA, {"folds": [([0, 0], [1])]}, "row 0 more than once"),
        (DATA, {"folds": [([0], [])]}, "no held-out rows"),
        (DATA, {"folds": HALVES, "groups": np.arange(N) % 2}, "others of its group"),
        (RANKED, {"folds": [(np.arange(20), np.arange(30, 60))]}, "query that starts at row 15"),
        (DATA, {"folds": RepeatedKFold(n_repeats=2), "return_predictions": True}, "at most once"),
        (DATA, {"callbacks": [TrainingCheckPoint(".")]}, "no single model"),
    ],
)
def test_bad_folds_are_refused(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gb.cv({}, data, 2, **options)

"""Fits on a real cluster of 3, 2 and 1 processes give the bytes and scores of one machine."""

import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error

import gpuboost as gb
from gpuboost import dask as dgb
from gpuboost.callback import EvaluationMonitor, LearningRateScheduler, TrainingCallback
from gpuboost.dask import fitting
from tests.clusters import addresses, cluster, eventually, is_tidy, spread, table

EDGES = [0, 0, 7, 500, 500, 611, 900, 900]  # uneven, and three are empty
PARAMS = {"max_depth": 4, "subsample": 0.8, "colsample_bytree": 0.8, "device": "cpu"}
SETTINGS = {"n_estimators": 4, "max_depth": 3, "device": "cpu"}
X, y = table()
V, v = table(200, seed=1)


@pytest.fixture(scope="module")
def client():
    with cluster(3) as started:
        yield started


def frame(n_rows=900):
    """Only the last rows have the town "Zug", and the first ones have no note at all."""
    values, amount = table(n_rows)
    random = np.random.default_rng(2)
    data = pd.DataFrame(values, index=np.arange(n_rows) * 3).add_prefix("x")
    data["town"] = random.choice(["Bern", "Chur", "Sion"], n_rows)
    data.iloc[-40:, -1] = "Zug"
    data["note"] = pd.Series(random.choice(["a", "b"], n_rows), data.index, object)
    data.iloc[: n_rows * 2 // 3, -1] = None
    data["size"] = pd.Categorical(random.choice(["s", "m", "l"], n_rows))
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        random.integers(99, size=n_rows), "D"
    )
    return data, amount + 3 * (data["town"] == "Zug") + 2 * (data["note"] == "a")


def assert_same(result, params, data, rounds, evals=(), **options):
    history = {}
    booster = gb.train(params, data, rounds, evals, evals_result=history, **options)
    assert result["booster"].save_raw() == booster.save_raw()
    assert result["history"] == history


def test_evaluation_sets_and_early_stopping(client, capsys):
    """One set has fewer rows than there are workers."""
    weight = np.random.default_rng(0).random(len(y)) * (np.arange(len(y)) > 320)
    labels = da.from_array(y, 128)
    data = dgb.DaskDMatrix(client, spread(client, X, EDGES), labels, weight=weight)
    few = dgb.DaskDMatrix(client, da.from_array(V[:2], (1, 2)), v[:2])
    held = dgb.DaskQuantileDMatrix(client, da.from_array(V, 70), da.from_array(v, 200), ref=data)
    params = PARAMS | {"eta": 0.9, "eval_metric": ["mae", "rmse"]}
    options = {"early_stopping_rounds": 3, "verbose_eval": 2}
    evals = [(data, "train"), (few, "few"), (held, "held")]
    result = dgb.train(client, params, data, 50, evals=evals, **options)
    printed = capsys.readouterr().out

    whole = gb.DMatrix(X, y, weight=weight)
    evals = [(whole, "train"), (gb.DMatrix(V[:2], v[:2]), "few"), (gb.DMatrix(V, v), "held")]
    assert_same(result, params, whole, 50, evals, **options)
    assert printed == capsys.readouterr().out != ""
    assert result["booster"].num_boosted_rounds() < 47


@pytest.mark.parametrize(("least", "shares"), [(1, [300] * 3), (400, [450] * 2), (2**17, [900])])
def test_one_partition_is_shared_by_workers_with_enough_to_do(client, tmp_path, least, shares):
    def squares(margins, matrix):
        (tmp_path / f"{os.getpid()}").write_text(str(matrix.num_row()))
        return margins - matrix.get_label(), np.ones(len(margins))

    data = dgb.DaskDMatrix(client, spread(client, X, [0, 900]), y)
    with dask.config.set({"gpuboost.rows-per-worker": least}):
        result = dgb.train(client, PARAMS, data, 3, obj=squares, coll_cfg=None)
    assert [int(each.read_text()) for each in tmp_path.iterdir()] == shares
    assert_same(result, PARAMS, gb.DMatrix(X, y), 3, obj=squares)


def test_fewer_rows_than_workers(client):
    result = dgb.train(None, {}, dgb.DaskDMatrix(None, da.from_array(X[:2], 1), y[:2]), 2)
    assert_same(result, {}, gb.DMatrix(X[:2], y[:2]), 2)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.coo_matrix])
def test_sparse_chunks_and_max_bin(client, layout):
    values = np.where(X > 0.5, X, 0)
    chunks = da.from_array(values, (200, -1)).map_blocks(layout)
    data = dgb.DaskQuantileDMatrix(client, chunks, y, max_bin=16)
    result = dgb.train(client, PARAMS, data, 3)
    assert_same(result, PARAMS, gb.QuantileDMatrix(sparse.csr_array(values), y, max_bin=16), 3)
    predicted = dgb.predict(client, result, chunks).compute()
    np.testing.assert_array_equal(predicted, result["booster"].predict(values))


def test_absent_cells_call_for_no_more_workers(client, monkeypatch):
    monkeypatch.setattr(fitting, "_CELLS_PER_WORKER", 300)
    dense = da.from_array(np.eye(30), (10, -1))
    matrices = [dgb.DaskDMatrix(client, X) for X in (dense, dense.map_blocks(sparse.csr_array))]
    with dask.config.set({"gpuboost.rows-per-worker": 100}):
        assert list(map(fitting._most_workers, matrices)) == [3, 1]


def test_columns_of_one_shuffle_stay_together(client):
    data = pd.DataFrame(X).add_prefix("x").assign(y=2 * X[:, 0], key=np.arange(len(X)) % 7)
    shuffled = dd.from_pandas(data, npartitions=6).shuffle("key")
    matrix = dgb.DaskDMatrix(client, shuffled[["x0", "x2"]], shuffled["y"])
    result = dgb.train(client, {"eta": 1}, matrix, 3, evals=[(matrix, "train")])
    assert result["history"]["train"]["rmse"][-1] < 0.2


def test_callbacks_run_once_and_steer_all_workers(client, tmp_path):
    class Note(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            with open(tmp_path / "epochs", "a") as file:
                file.write(str(epoch))
            model.set_attr(last=epoch)
            return epoch == 3

    def worst(predictions, matrix):
        return "worst", np.abs(predictions - matrix.get_label()).max()

    lines, data = [], dgb.DaskDMatrix(client, spread(client, X, EDGES), y)
    callbacks = [
        Note(),
        LearningRateScheduler(lambda i: 1 / (i + 2)),
        EvaluationMonitor(logger=lines.append),
    ]
    options = {"callbacks": callbacks, "custom_metric": worst}
    result = dgb.train(client, PARAMS, data, 9, evals=[(data, "train")], **options)
    assert (tmp_path / "epochs").read_text() == "0123"
    whole = gb.DMatrix(X, y)
    assert_same(result, PARAMS, whole, 9, [(whole, "train")], **options)
    assert lines[:4] == lines[4:] != []


def test_two_fits_at_once(client):
    data = dgb.DaskDMatrix(client, spread(client, X, EDGES), y)
    with ThreadPoolExecutor(3) as pool:
        results = list(
            pool.map(lambda seed: dgb.train(client, PARAMS | {"seed": seed}, data), [0, 1, 2])
        )
    for seed, result in enumerate(results):
        assert_same(result, PARAMS | {"seed": seed}, gb.DMatrix(X, y), 10)


def test_a_task_can_train_though_it_holds_a_workers_only_thread(client):
    model = dgb.DaskXGBRegressor(**SETTINGS, coll_cfg=None)
    task = client.submit(lambda X, y: model.fit(da.from_array(X, 200), y), X, y)
    assert_same_estimator(task.result(60), gb.XGBRegressor(**SETTINGS).fit(X, y))


QID = np.repeat(np.arange(30)[::-1], [5] * 10 + [400] + [20] * 18 + [90])
GRADES = np.digitize(y, [0, 1, 2])


@pytest.mark.parametrize("way", ["qid", "group"])
def test_queries_that_span_partitions(client, way):
    sizes, weight = np.bincount(QID)[::-1], np.arange(30) % 4
    given = (
        {"qid": spread(client, QID, [0, 3, 3, 52, 60, 900])} if way == "qid" else {"group": sizes}
    )
    data = dgb.DaskDMatrix(client, spread(client, X, EDGES), GRADES, weight=weight, **given)
    few = dgb.DaskDMatrix(client, da.from_array(X[:50], 9), GRADES[:50], qid=np.zeros(50))
    params = PARAMS | {"objective": "rank:ndcg", "eval_metric": ["ndcg@5", "auc"]}
    result = dgb.train(client, params, data, 3, evals=[(data, "train"), (few, "few")])
    whole = gb.DMatrix(X, GRADES, qid=QID, weight=weight)
    evals = [(whole, "train"), (gb.DMatrix(X[:50], GRADES[:50], group=[50]), "few")]
    assert_same(result, params, whole, 3, evals)


def test_a_query_that_comes_back_is_refused(client):
    qid = da.from_array(np.repeat([4, 5, 4], 300), 300)
    with pytest.raises(ValueError, match=r"next to each other.*qid\[600\] is 4"):
        dgb.DaskDMatrix(client, da.from_array(X), GRADES, qid=qid)


@pytest.mark.parametrize(
    ("params", "options", "message"),
    [
        ({"tree_method": "exact"}, {}, "one worker"),
        ({"objective": "survival:cox"}, {}, "one worker"),
        ({"max_dept": 3}, {}, "max_depth"),
        ({"eval_metric": "rsme"}, {}, "rmse"),
        ({"monotone_constraints": (1, 0)}, {}, "monotone_constraints"),
        ({}, {"early_stopping_rounds": 2}, "evaluation set"),
        ({}, {"num_boost_round": -1}, "rounds"),
    ],
)
def test_bad_settings_are_refused_on_the_client(client, monkeypatch, params, options, message):
    data = dgb.DaskDMatrix(client, da.from_array(X), y)
    monkeypatch.setattr(client, "submit", None)
    with pytest.raises(ValueError, match=message):
        dgb.train(client, params, data, **options)


def test_bad_data_is_refused(client, monkeypatch):
    with pytest.raises(TypeError, match="Dask array or data frame"):
        dgb.DaskDMatrix(client, X, y)
    with pytest.raises(ValueError, match="each of the 900 rows, but has 899"):
        dgb.DaskDMatrix(client, da.from_array(X), da.from_array(y[1:]))
    with pytest.raises(ValueError, match="no rows"):
        dgb.train(client, {}, dgb.DaskDMatrix(client, da.from_array(X[:0]), y[:0]))
    monkeypatch.setattr(client, "persist", None)
    with pytest.raises(ValueError, match="one worker"):
        dgb.DaskXGBRegressor(tree_method="exact").fit(da.from_array(X), y)


def test_an_error_on_one_worker_reaches_the_user_and_frees_the_rest(client):
    labels = (y > 0) * 1.0
    labels[850] = 2
    data = dgb.DaskDMatrix(client, spread(client, X, [0, 300, 600, 900]), labels)
    with pytest.raises(ValueError, match=r"\[0, 1\].*but y\[250\] is 2") as caught:
        dgb.train(client, {"objective": "binary:logistic"}, data)
    assert addresses(client)[2] in caught.value.__notes__[0]
    assert "600 to 899" in caught.value.__notes__[0]
    eventually(lambda: is_tidy(client))


def test_predictions_of_every_form(client):
    booster = gb.train({"objective": "multi:softprob", "num_class": 4}, gb.DMatrix(X, GRADES), 2)
    array, margins = spread(client, X, EDGES), np.random.default_rng(0).random((900, 4))
    matrix = dgb.DaskDMatrix(client, array, base_margin=da.from_array(margins, 250))
    for data, options, base_margin in [
        (array, {}, None),
        (array, {"pred_leaf": True, "iteration_range": (0, 1)}, None),
        (array, {"pred_interactions": True}, None),
        (matrix, {"pred_contribs": True}, margins),
    ]:
        expected = booster.predict(X, base_margin=base_margin, **options)
        predicted = dgb.predict(client, booster, data, **options)
        assert (predicted.shape, predicted.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(predicted.compute(), expected)
    predicted = dgb.inplace_predict(
        client, booster, array, predict_type="margin", base_margin=margins
    )
    np.testing.assert_array_equal(predicted, booster.predict(X, True, base_margin=margins))
    with pytest.raises(ValueError, match="has 4 features"):
        dgb.predict(client, booster, array[:, :4])


def test_predictions_of_a_frame_keep_its_index(client):
    data, amount = frame()
    booster, parts = gb.train({}, gb.DMatrix(data, amount), 3), spread(client, data, EDGES)
    expected = pd.Series(booster.predict(data), data.index)
    pd.testing.assert_series_equal(dgb.predict(client, booster, parts).compute(), expected)
    shifted = dgb.inplace_predict(client, booster, parts, base_margin=amount.to_numpy()).compute()
    pd.testing.assert_series_equal(
        shifted, pd.Series(booster.predict(data, base_margin=amount), data.index)
    )
    for option in ("pred_contribs", "pred_interactions"):
        predicted = dgb.predict(client, booster, parts, **{option: True}).compute()
        np.testing.assert_array_equal(predicted, booster.predict(data, **{option: True}))


def assert_same_estimator(ours, ordinary):
    assert ours.get_booster().save_raw() == ordinary.get_booster().save_raw()
    assert ours.evals_result() == ordinary.evals_result()


@pytest.mark.parametrize("has_set", [False, True])
def test_auto_chooses_what_one_machine_would(client, has_set):
    settings = {"learning_rate": 1, "max_depth": 1, "early_stopping_rounds": 1, "device": "cpu"}
    groups, two = np.arange(len(X)) % 2, [0, 500, 900]
    sets = [(spread(client, V, [0, 200]), spread(client, v, [0, 200]))] if has_set else None
    ours = dgb.DaskGPUBoostRegressor(**settings)
    ours.fit(*(spread(client, a, two) for a in (X, y)), groups=da.from_array(groups), eval_set=sets)
    ordinary = gb.GPUBoostRegressor(**settings)
    ordinary.fit(X, y, groups=groups, eval_set=[(V, v)] if has_set else None)
    assert_same_estimator(ours, ordinary)
    assert ours.validation_score_ == ordinary.validation_score_


def test_classifier_with_a_class_that_one_worker_has(client):
    data, amount = frame()
    labels = pd.Series(np.where(amount > 0, "up", "down"), data.index).mask(
        data["town"] == "Zug", "away"
    )
    weight = np.random.default_rng(0).random(len(data))
    parts, settings = spread(client, data, EDGES), SETTINGS | {"class_weight": "balanced"}
    held = spread(client, data[:2], [0, 2]), spread(client, labels[:2], [0, 2])
    ours = dgb.DaskXGBClassifier(**settings)
    ours.client = client
    ours.fit(parts, spread(client, labels, [0, 450, 900]), weight, eval_set=[held])
    ordinary = gb.XGBClassifier(**settings).fit(
        data, labels, weight, eval_set=[(data[:2], labels[:2])]
    )
    assert_same_estimator(ours, ordinary)
    assert ours.classes_.tolist() == ["away", "down", "up"]
    assert ours.feature_names_in_.tolist() == list(data)
    assert ours.predict(parts).compute().tolist() == ordinary.predict(data).tolist()
    np.testing.assert_array_equal(ours.predict_proba(parts).compute(), ordinary.predict_proba(data))
    np.testing.assert_array_equal(ours.apply(parts).compute(), ordinary.apply(data))
    score = ours.score(parts, spread(client, labels, EDGES), da.from_array(weight, 200))
    assert score == ordinary.score(data, labels, weight)
    assert (
        pickle.loads(pickle.dumps(ours)).predict(data).tolist() == ordinary.predict(data).tolist()
    )


def test_regressor_continues_and_stops_early(client):
    settings = SETTINGS | {"n_estimators": 30, "learning_rate": 1, "early_stopping_rounds": 2}
    settings["eval_metric"] = mean_absolute_error
    start = gb.GPUBoostRegressor(**SETTINGS).fit(X, y)
    ours = clone(dgb.DaskGPUBoostRegressor(**settings))
    ours.fit(spread(client, X, EDGES), y, X_val=da.from_array(V, 50), y_val=v, xgb_model=start)
    ordinary = gb.GPUBoostRegressor(**settings).fit(X, y, X_val=V, y_val=v, xgb_model=start)
    assert_same_estimator(ours, ordinary)
    np.testing.assert_array_equal(ours.predict(da.from_array(V, 50)), ordinary.predict(V))


def test_random_forest(client):
    ours = dgb.DaskXGBRFClassifier(**SETTINGS).fit(spread(client, X, EDGES), y > 0)
    assert_same_estimator(ours, gb.XGBRFClassifier(**SETTINGS).fit(X, y > 0))


def test_ranker_with_a_qid_column(client):
    data = frame()[0].assign(qid=QID.astype(str))
    parts, grades = spread(client, data, EDGES), da.from_array(GRADES, 100)
    ours = dgb.DaskXGBRanker(**SETTINGS).fit(parts, grades, eval_set=[(parts, grades)])
    ordinary = gb.XGBRanker(**SETTINGS).fit(data, GRADES, eval_set=[(data, GRADES)])
    assert_same_estimator(ours, ordinary)
    np.testing.assert_array_equal(ours.predict(parts).compute(), ordinary.predict(data))
    assert ours.score(parts, grades) == ordinary.score(data, GRADES)


def test_nothing_is_left_on_the_workers(client):
    gc.collect()
    eventually(lambda: is_tidy(client))
    eventually(lambda: not any(client.has_what().values()))


@pytest.mark.parametrize("n_workers", [3, 2, 1])  # last, as it shrinks the cluster
def test_uneven_partitions_and_a_category_that_one_worker_sees(client, n_workers):
    client.cluster.scale(n_workers)
    eventually(lambda: len(addresses(client)) == n_workers)
    data, amount = frame()
    parts = spread(client, data, EDGES, workers=[0, 0, 0, 0, 1, 2])
    matrix = dgb.DaskDMatrix(client, parts, spread(client, amount, [0, 1, 899, 900]))
    result = dgb.train(client, PARAMS, matrix, 5, evals=[(matrix, "train")])
    whole = gb.DMatrix(data, amount)
    assert_same(result, PARAMS, whole, 5, [(whole, "train")])
    assert "Zug" in str(result["booster"].get_dump())

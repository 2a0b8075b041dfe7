"""Workers that share a table's rows make the model that one would make of them all."""

import numpy as np
import pandas as pd
import pytest
import sympy

import gpuboost as gb
from gpuboost.backend.cpu import CpuBackend
from gpuboost.data import cuts
from gpuboost.data.shard import Shard
from gpuboost.training import refuse_unshared
from tests.workers import on_workers, share

N = 3000
EDGES = [0, 7, 7, 1200, 1261, 2500, N]  # uneven runs, of which one is empty
VALID_EDGES = [0, 1261, N]  # so a third worker has none

random = np.random.default_rng(0)
X = random.normal(size=(N, 37)).astype(np.float32)
X[:, 1] = np.floor(X[:, 1])
X[random.random(N) < 0.2, 2] = np.nan
Y = X[:, 0] * X[:, 35] + X[:, 1] + random.normal(size=N)
WEIGHTS = np.exp(3 * random.normal(size=N)) * (random.random(N) < 0.9)
WEIGHTS[7:1200] = 0  # all those of the third of three workers
QID = np.isin(np.arange(N), [*EDGES, *random.integers(600, N, 80)]).cumsum()
GRADES = np.digitize(Y, [0, 1, 2])


def outcome(params, fields, peers=None, rounds=4, matrix=gb.DMatrix, **options):
    def part(edges):
        if peers is None:
            return matrix(**fields)
        shard, rows = share(peers, edges)
        own = {
            name: each.iloc[rows] if hasattr(each, "iloc") else each[rows]
            for name, each in fields.items()
        }
        return matrix(**own, shard=shard)

    data, scores = part(EDGES), {}
    evals = [(data, "train"), (part(VALID_EDGES), "valid")]
    params = {"device": "cpu", "n_jobs": 1} | params
    booster = gb.train(params, data, rounds, evals, evals_result=scores, **options)
    return bytes(booster.save_raw()), scores


def assert_same(params, size=3, options=None, **fields):
    fields, options = {"data": X, "label": Y} | fields, options or {}
    fields = {name: each for name, each in fields.items() if each is not None}
    expected = outcome(params, fields, **options)
    assert b'"threshold"' in expected[0] and expected[1]["valid"]
    found = on_workers(size, lambda peers: outcome(params, fields, peers, **options))
    assert found == [expected] * size


@pytest.mark.parametrize("weight", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_depth": 12, "min_child_weight": 0},
        {"max_bin": 1000},
        {"subsample": 0.5, "colsample_bytree": 0.5, "colsample_bynode": 0.5},
        {"subsample": 0.5, "sampling_method": "gradient_based", "num_parallel_tree": 3},
        {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0},
        {"monotone_constraints": {0: 1, 1: -1}, "tree_method": "approx"},
    ],
    ids=str,
)
def test_trees(params, weight):
    assert_same(params, weight=weight)


@pytest.mark.parametrize("weight", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("params", "label"),
    [
        ({"objective": "binary:logistic", "eval_metric": ["auc", "aucpr", "logloss"]}, Y > 0),
        (
            {"objective": "multi:softprob", "eval_metric": ["auc", "merror"]},
            GRADES + (Y.max() == Y),
        ),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, Y),
        ({"objective": "reg:tweedie"}, np.maximum(Y, 0) / 1e4),
        ({"objective": "survival:aft"}, np.exp(Y)),
        ({"eval_metric": "mae"}, np.column_stack([Y, X[:, 4]])),
    ],
    ids=lambda each: each.get("objective") if isinstance(each, dict) else "",
)
def test_losses(params, label, weight):
    assert_same(params, label=label, weight=weight)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("params", "label"),
    [
        ({"objective": "rank:ndcg", "eval_metric": ["ndcg", "ndcg@3-", "auc"]}, GRADES),
        ({"objective": "rank:ndcg", "lambdarank_pair_method": "mean"}, GRADES),
        ({"objective": "rank:map", "eval_metric": ["map", "pre@2", "aucpr"]}, Y > 1),
        ({"objective": "rank:pairwise"}, GRADES + 0.5 * (np.arange(N) == 3)),
    ],
    ids=lambda each: each["objective"] if isinstance(each, dict) else "",
)
def test_ranking(params, label, is_weighted):
    weight = WEIGHTS[QID.searchsorted(QID)] if is_weighted else None
    assert_same(params, label=label, qid=QID, weight=weight)


@pytest.mark.parametrize("weight", [None, WEIGHTS], ids=["plain", "weighted"])
def test_categories(weight):
    few = np.where(np.arange(N) // 30 == 41, "on one worker", np.where(Y > 0, "a", "b"))
    many = (np.floor(Y * 100)).astype(int).astype(str)
    frame = pd.DataFrame({"x": X[:, 0], "few": few, "many": many})
    assert_same({}, data=frame, label=Y + 9 * (few == "on one worker"), weight=weight)


@pytest.mark.parametrize("weight", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("matrix", [gb.DMatrix, gb.QuantileDMatrix])
def test_cuts_from_a_sample_that_lacks_a_rare_value(monkeypatch, matrix, weight):
    monkeypatch.setattr(cuts, "SAMPLE_ROWS", 300)
    monkeypatch.setattr(cuts, "SAMPLE_ROWS_PER_BIN", 1)
    rare = np.flatnonzero(WEIGHTS)[-2]
    data, label = X.copy(), Y.copy()
    data[rare, 1], label[rare] = 0.5, 1e3
    assert_same({}, options={"matrix": matrix}, data=data, label=label, weight=weight)
    fields = {"data": data, "label": label} | ({} if weight is None else {"weight": weight})
    at_once = outcome({}, fields)
    monkeypatch.setattr(cuts, "_COUNTED_ROWS", 700)
    assert outcome({}, fields) == at_once


def test_a_pool_too_small_for_a_level(monkeypatch):
    expected = outcome({}, {"data": X, "label": Y})
    monkeypatch.setattr(CpuBackend, "pool_bytes", 3 << 17)
    assert (
        on_workers(2, lambda peers: outcome({}, {"data": X, "label": Y}, peers)) == [expected] * 2
    )


def test_custom_losses_and_metrics():
    def pinball(z, matrix):
        return np.where(z < matrix.get_label(), -0.9, 0.1), np.zeros_like(z)

    def median_error(z, matrix):
        return "median", np.median(abs(z - matrix.get_label()))

    assert_same({}, options={"obj": pinball, "custom_metric": median_error})
    loss = gb.from_loss(lambda y, z: sympy.log(1 + (y - z) ** 2))
    assert_same({}, options={"obj": loss}, weight=WEIGHTS)


def test_a_checkpoint_resumes_on_other_workers(tmp_path):
    fields, options = {"data": X, "label": Y}, {"early_stopping_rounds": 3}
    params = {"subsample": 0.5}

    def start(peers, folder):
        saving = gb.callback.TrainingCheckPoint(tmp_path / folder, interval=2)
        saves = peers is None or peers.rank == 0
        return outcome(params, fields, peers, 6, callbacks=[saving] * saves, **options)

    expected = start(None, "alone")
    on_workers(3, lambda peers: start(peers, "shared"))
    saved = (tmp_path / "shared" / "model_2.json").read_bytes()
    assert saved == (tmp_path / "alone" / "model_2.json").read_bytes()
    found = on_workers(2, lambda peers: outcome(params, fields, peers, xgb_model=saved, **options))
    assert found == [expected] * 2


@pytest.mark.parametrize(("hook", "n_rounds"), [("before_iteration", 2), ("after_iteration", 3)])
def test_a_callback_on_one_worker_stops_all(hook, n_rounds):
    stop = gb.callback.TrainingCallback()
    setattr(stop, hook, lambda model, epoch, log: epoch == 2)
    fields = {"data": X, "label": Y}
    found = on_workers(
        2, lambda peers: outcome({}, fields, peers, 9, callbacks=[stop] * peers.rank)
    )
    assert found == [outcome({}, fields, rounds=n_rounds)] * 2


def test_a_bad_gradient_is_named_by_its_row_in_the_whole_table():
    def broken(z, matrix):
        return np.where(matrix.get_label() == Y[2600], np.nan, z), np.ones_like(z)

    with pytest.raises(ValueError, match="for row 2600 "):
        on_workers(3, lambda peers: outcome({}, {"data": X, "label": Y}, peers, obj=broken))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"tree_method": "exact"}, "sorts all rows"),
        ({"tree_method": "approx", "objective": "reg:absoluteerror"}, "sorts all rows"),
        ({"objective": "survival:cox"}, "by time"),
    ],
)
def test_what_needs_all_rows_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        refuse_unshared(params)
    with pytest.raises(ValueError, match=message):
        on_workers(2, lambda peers: outcome(params, {"data": X, "label": Y}, peers))


@pytest.mark.parametrize(
    ("params", "weight", "message"),
    [({"objective": "rank:ndcg"}, None, "needs qid"), ({}, np.zeros(N), "but is zero")],
)
def test_data_that_no_worker_can_judge_alone(params, weight, message):
    fields = {"data": X, "label": GRADES} | ({} if weight is None else {"weight": weight})
    with pytest.raises(ValueError, match=message):
        on_workers(2, lambda peers: outcome(params, fields, peers))


def test_the_limit_on_rows_counts_those_of_all_workers():
    with pytest.raises(ValueError, match="have 1,610,612,736 rows"):
        on_workers(3, lambda peers: Shard(peers, [(peers.rank << 29, 1 << 29)]).n_all_rows)

"""Continuing from a model, and resuming from a checkpoint. test_processes.py kills real fits."""

import pickle
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import gpuboost as gb
from gpuboost.callback import LearningRateScheduler, TrainingCallback, TrainingCheckPoint
from tests.models import assert_same_model
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import Problem

SAMPLING = {"subsample": 0.7, "colsample_bytree": 0.8, "colsample_bynode": 0.8, "seed": 5}
P, V = Problem(missing=0.1), Problem(seed=1)
TRAIN, VALID = gb.DMatrix(P.X, P.y), gb.DMatrix(V.X, V.y)
CLASSES = np.digitize(P.y, np.quantile(P.y, [0.3, 0.6]))
SHIFT = np.sin(np.arange(P.n_rows))


def with_categories(n_levels):
    codes = np.random.default_rng(0).integers(n_levels, size=P.n_rows)
    frame = pd.DataFrame(P.X).assign(kind=pd.Categorical(codes))
    return gb.DMatrix(frame, P.y + 3 * np.sin(codes), enable_categorical=True)


CASES = {
    "plain": lambda: ({}, TRAIN),
    "quantile matrix": lambda: ({}, gb.QuantileDMatrix(P.X, P.y, max_bin=16)),
    "small weights": lambda: ({}, gb.DMatrix(P.X, P.y, weight=(2 + SHIFT) / 1000)),
    "base margin": lambda: ({}, gb.DMatrix(P.X, P.y, base_margin=SHIFT)),
    "softmax": lambda: ({"objective": "multi:softprob"}, gb.DMatrix(P.X, CLASSES)),
    "poisson": lambda: ({"objective": "count:poisson"}, gb.DMatrix(P.X, CLASSES)),
    "absolute": lambda: ({"objective": "reg:absoluteerror"}, TRAIN),
    "quantiles": lambda: ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, TRAIN),
    "two labels": lambda: ({}, gb.DMatrix(P.X, np.column_stack([P.y, SHIFT]))),
    "ranking": lambda: (
        {"objective": "rank:ndcg", "lambdarank_pair_method": "mean"},
        gb.DMatrix(P.X, CLASSES, qid=np.arange(P.n_rows) // 20),
    ),
    "forest": lambda: ({"num_parallel_tree": 3}, TRAIN),
    "gradient based": lambda: ({"sampling_method": "gradient_based"}, TRAIN),
    "lossguide": lambda: ({"grow_policy": "lossguide", "max_leaves": 9}, TRAIN),
    "constrained": lambda: (
        {"monotone_constraints": {0: 1}, "interaction_constraints": [[0, 1], [2, 3]]},
        TRAIN,
    ),
    **{
        method: lambda method=method: ({"tree_method": method, "max_bin": 16}, TRAIN)
        for method in ("exact", "approx", "local")
    },
    "few categories": lambda: ({}, with_categories(12)),
    "many categories": lambda: ({}, with_categories(400)),
}


@pytest.mark.parametrize("case", CASES)
def test_ten_and_ten_rounds_from_a_file_are_twenty(case, tmp_path):
    params, data = CASES[case]()
    params, whole, second = params | SAMPLING, {}, {}
    expected = gb.train(params, data, 20, [(data, "train")], evals_result=whole)
    gb.train(params, data, 10).save_model(path := tmp_path / "half.json")
    assert_same_model(gb.train(params, data, 10, xgb_model=path), expected)
    continued = gb.train({}, data, 10, [(data, "train")], xgb_model=path, evals_result=second)
    assert_same_model(continued, expected)
    assert second["train"] == {name: series[10:] for name, series in whole["train"].items()}


def test_any_device_continues_a_model_and_follows_a_schedule(new_backend):
    params, whole, second = SAMPLING | {"max_depth": 3}, {}, {}
    options = {"evals": [(VALID, "valid")], "callbacks": [LearningRateScheduler(lambda i: i / 9)]}
    expected = gb.train(params, TRAIN, 5, evals_result=whole, **options)
    half = gb.train(params, TRAIN, 2, **options)
    with mock.patch("gpuboost.training.loop.open_backend", return_value=new_backend()):
        continued = gb.train({}, TRAIN, 3, xgb_model=half, evals_result=second, **options)
    assert_same_model(continued, expected)
    assert second["valid"]["rmse"] == whole["valid"]["rmse"][2:]


def test_a_model_may_come_in_any_form_and_is_left_unchanged(tmp_path):
    half, expected = gb.train(SAMPLING, TRAIN, 3), gb.train(SAMPLING, TRAIN, 6)
    half.save_model(path := tmp_path / "half.json")
    saved = half.save_raw()
    for source in (half, str(path), saved, bytes(saved), pickle.loads(pickle.dumps(half))):
        assert_same_model(gb.train({}, TRAIN, 3, xgb_model=source), expected)
    assert half.save_raw() == gb.train({}, TRAIN, 0, xgb_model=half).save_raw() == saved


def test_new_data_and_parameters_fit_what_the_model_leaves():
    start, params = gb.train({"max_depth": 2, "eta": 0.5}, TRAIN, 3), {"max_depth": 4}
    continued = gb.train(params, VALID, 3, xgb_model=start)
    margins = start.predict(V.X)
    rest = gb.train(params | {"eta": 0.5}, gb.DMatrix(V.X, V.y, base_margin=margins), 3)
    assert_equal(continued.predict(V.X), rest.predict(gb.DMatrix(V.X, base_margin=margins)))


def test_continuing_forgets_the_best_round_and_keeps_other_attributes():
    start = gb.train({}, TRAIN, 200, [(VALID, "valid")], early_stopping_rounds=2)
    start.set_attr(owner="me")
    continued = gb.train({}, TRAIN, 2, xgb_model=start)
    assert continued.num_boosted_rounds() == start.best_iteration + 3
    assert continued.attributes() == {"owner": "me"}
    assert not hasattr(continued, "best_iteration")


def test_a_base_margin_starts_the_training_and_the_evaluation_rows():
    log, shifted = {}, gb.DMatrix(P.X, P.y, base_margin=SHIFT)
    valid = gb.DMatrix(V.X, V.y, base_margin=-SHIFT)
    booster = gb.train({}, shifted, 5, [(valid, "valid")], evals_result=log)
    residual = gb.train({"base_score": 0}, gb.DMatrix(P.X, P.y - SHIFT), 5)
    assert_close(booster.predict(valid), residual.predict(V.X) - SHIFT, rtol=1e-5)
    assert_close(log["valid"]["rmse"][-1], np.sqrt(np.mean((booster.predict(valid) - V.y) ** 2)))
    with pytest.raises(ValueError, match="evaluation set 'valid' has none"):
        gb.train({}, shifted, 5, [(VALID, "valid")])
    with pytest.raises(ValueError, match="trained with a base_margin"):
        gb.train({}, TRAIN, 5, xgb_model=booster)


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        ({"num_parallel_tree": 2}, TRAIN, "num_parallel_tree is 2, but xgb_model"),
        ({"base_score": 3}, TRAIN, "base_score is"),
        ({"objective": "binary:logistic"}, gb.DMatrix(P.X, P.y > 0), "misread the margins"),
        ({"objective": "multi:softprob"}, gb.DMatrix(P.X, CLASSES), "misread the margins"),
        ({}, gb.DMatrix(P.X, np.column_stack([P.y, P.y])), r"need 2 output\(s\)"),
        ({}, gb.DMatrix(P.X[:, 1:], P.y), "features"),
    ],
)
def test_what_cannot_continue_is_refused(params, data, message):
    with pytest.raises(ValueError, match=message):
        gb.train(params, data, 1, xgb_model=gb.train({}, TRAIN, 1))


def test_xgb_model_must_be_a_model():
    with pytest.raises(TypeError, match="a Booster, a path or bytes"):
        gb.train({}, TRAIN, 1, xgb_model=3)


# ---- Checkpoints ----


class Halver(TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        if epoch % 4 == 0:
            model.set_param("eta", 0.5 ** (1 + epoch // 4))


@pytest.mark.parametrize("rates", [LearningRateScheduler(lambda i: 0.6 * 0.97**i), Halver()])
@pytest.mark.parametrize("as_pickle", [False, True])
def test_every_checkpoint_resumes_to_the_same_model_and_scores(rates, as_pickle, tmp_path):
    def fit(start, *callbacks):
        log, done = {}, start.num_boosted_rounds() if start else 0
        options = {"early_stopping_rounds": 4, "evals_result": log, "xgb_model": start}
        evals, callbacks = [(VALID, "valid")], [*callbacks, rates]
        return gb.train(params, TRAIN, 20 - done, evals, callbacks=callbacks, **options), log

    params = SAMPLING | {"nthread": 1}
    checkpoints = TrainingCheckPoint(tmp_path / "new", as_pickle=as_pickle, interval=1)
    assert checkpoints.latest() is None
    expected, scores = fit(None, checkpoints)
    grown = len(scores["valid"]["rmse"])
    assert checkpoints.latest().num_boosted_rounds() == grown >= expected.num_boosted_rounds()
    assert len(list(checkpoints.directory.iterdir())) == grown
    for n in range(1, grown + 1):
        content = (tmp_path / f"new/model_{n}.{'pkl' if as_pickle else 'json'}").read_bytes()
        start = pickle.loads(content) if as_pickle else gb.Booster(model_file=content)
        assert start.num_boosted_rounds() == n
        resumed, log = fit(start)
        assert_same_model(resumed, expected)
        assert log == scores


def checkpoint(folder):
    checkpoints = TrainingCheckPoint(folder, interval=5)
    gb.train({}, TRAIN, 5, [(TRAIN, "valid")], early_stopping_rounds=3, callbacks=[checkpoints])
    return checkpoints.latest()


def test_a_checkpoints_scores_are_dropped_for_other_evaluation_data(tmp_path):
    log, options = {}, {"early_stopping_rounds": 3, "xgb_model": checkpoint(tmp_path)}
    booster = gb.train({}, TRAIN, 100, [(VALID, "valid")], evals_result=log, **options)
    assert booster.best_iteration == 5 + np.argmin(log["valid"]["rmse"])


@pytest.mark.parametrize(
    "damage",
    [{"epochs": 6}, {"epochs": 4}, {"epochs": "5"}, {"scores": [[1]]}, {"learning_rate": -1}],
)
def test_a_damaged_training_state_is_refused(damage, tmp_path):
    start = checkpoint(tmp_path)
    start.model = replace(start.model, training_state=start.model.training_state | damage)
    with pytest.raises(ValueError, match="training state in xgb_model is damaged"):
        gb.train({}, TRAIN, 1, [(TRAIN, "valid")], xgb_model=start.save_raw())


def test_a_checkpoint_that_fails_leaves_no_file_and_loses_no_tree(tmp_path):
    with (
        mock.patch("os.fsync", side_effect=OSError(28, "No space left")),
        pytest.raises(OSError, match=r"No space left.*model_5") as caught,
    ):
        checkpoint(tmp_path)
    assert list(tmp_path.iterdir()) == []
    assert caught.value.booster.num_boosted_rounds() == 4

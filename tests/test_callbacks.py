"""The callback protocol, and the built-in callbacks."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xgboost

import gpuboost as gb
from gpuboost.boosting import Boosting
from gpuboost.callback import (
    EarlyStopping,
    EvaluationMonitor,
    LearningRateScheduler,
    TrainingCallback,
    TrainingCheckPoint,
)
from gpuboost.forest import Forest
from gpuboost.inference import Predictor
from gpuboost.training import rounds
from tests.models import assert_same_model
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import Problem

P, V = Problem(), Problem(seed=1)
TRAIN, VALID = gb.DMatrix(P.X, P.y), gb.DMatrix(V.X, V.y)
EVALS = [(TRAIN, "train"), (VALID, "valid")]


class After(TrainingCallback):
    def __init__(self, action):
        self.after_iteration = action


def scripted(*scores):
    """A custom metric that gives these scores in turn."""
    remaining = iter(scores)
    return lambda predicted, matrix: ("scripted", next(remaining))


def trace(library, stop_before=None, stop_after=None):
    calls = []

    class Tracer(library.callback.TrainingCallback):
        def before_training(self, model):
            calls.append(("before_training", model.num_boosted_rounds()))
            return model

        def before_iteration(self, model, epoch, evals_log):
            calls.append(("before_iteration", epoch, model.num_boosted_rounds()))
            return epoch == stop_before

        def after_iteration(self, model, epoch, evals_log):
            lengths = {
                (name, metric): len(series)
                for name, metrics in evals_log.items()
                for metric, series in metrics.items()
            }
            calls.append(("after_iteration", epoch, model.num_boosted_rounds(), lengths))
            assert isinstance(model, library.Booster)
            return epoch == stop_after

        def after_training(self, model):
            calls.append(("after_training", model.num_boosted_rounds()))
            return model[:2]

    data = library.DMatrix(P.X, P.y)
    start = library.train({}, data, 2)
    options = {"evals": [(data, "a")], "xgb_model": start, "verbose_eval": False}
    booster = library.train({}, data, 4, callbacks=[Tracer()], **options)
    return calls, booster.num_boosted_rounds()


@pytest.mark.parametrize("stop", [{}, {"stop_before": 2}, {"stop_after": 1}])
def test_hooks_are_called_as_xgboost_calls_them(stop):
    assert trace(gb, **stop) == trace(xgboost, **stop)


def test_the_model_in_a_callback_is_the_model_so_far():
    seen = []

    def look(model, epoch, log):
        model.set_attr(epoch=epoch)
        seen.append((model.predict(V.X), pickle.loads(pickle.dumps(model)), model.copy()))

    booster = gb.train({}, TRAIN, 3, callbacks=[After(look)])
    assert type(booster) is gb.Booster
    assert booster.attr("epoch") == "2"
    for n, (predicted, *copies) in enumerate(seen, 1):
        assert_equal(predicted, gb.train({}, TRAIN, n).predict(V.X))
        for each in copies:
            assert type(each) is gb.Booster
            assert_equal(each.predict(V.X), predicted)


@pytest.mark.parametrize(
    "params",
    [{}, {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5], "num_parallel_tree": 2}],
)
def test_a_matrix_predicted_every_round_walks_each_tree_once(params, monkeypatch):
    def look(model, epoch, log):
        if epoch == 4:
            matrix.set_base_margin(np.ones(seen[0].shape))
        seen.append(model.predict(matrix, iteration_range=(0, epoch + 1)))
        model.predict(matrix, output_margin=True)[:] = 0  # the caller's own array

    def counting(model):
        walked.append(model.n_rounds)
        return Predictor(model)

    X, seen, walked = np.random.default_rng(0).normal(size=(50, TRAIN.num_col())), [], []
    matrix = gb.DMatrix(X)
    monkeypatch.setattr("gpuboost.booster.Predictor", counting)
    booster = gb.train(params, TRAIN, 6, callbacks=[After(look)])
    assert [n for n in walked if n] == [1, 1, 1, 1, 5, 1]
    for n, predicted in enumerate(seen, 1):
        expected = booster[:n].predict(matrix if n > 4 else X)
        assert predicted.tobytes() == expected.tobytes()


def test_trees_are_joined_only_when_looked_at(monkeypatch):
    join, joined = Forest.join, []
    monkeypatch.setattr(Forest, "join", lambda parts: joined.append(len(parts)) or join(parts))

    def glance(model, epoch, log):
        model.set_attr(seen=model.num_boosted_rounds() + model.num_features() + model.best_score)
        assert model.attr("seen")

    gb.train({}, TRAIN, 30, EVALS, early_stopping_rounds=30, callbacks=[After(glance)])
    assert [n for n in joined if n] == [31]


def test_built_in_callbacks_keep_rounds_in_batches(monkeypatch, tmp_path):
    boost, sizes = Boosting.boost, []
    monkeypatch.setattr(rounds, "BATCH_SECONDS", 1e9)
    monkeypatch.setattr(Boosting, "boost", lambda *a: sizes.append(a[1]) or boost(*a))
    callbacks = [
        EarlyStopping(20, data_name="train"),
        LearningRateScheduler(lambda i: 0.1 / (1 + i)),
        EvaluationMonitor(),
        TrainingCheckPoint(tmp_path, interval=30),
    ]
    batched = gb.train({}, TRAIN, 60, EVALS, callbacks=callbacks)
    assert sizes == [1, 20, 9, 20, 10]
    one_by_one = gb.train({}, TRAIN, 60, EVALS, callbacks=[*callbacks, TrainingCallback()])
    assert_same_model(batched, one_by_one)
    sizes.clear()
    gb.train({}, TRAIN, 3, callbacks=[After(lambda *_: False)])
    assert sizes == [1, 1, 1]


def test_an_exception_passes_through_with_the_finished_rounds():
    pruned = LookupError("pruned")

    def prune(model, epoch, log):
        if epoch == 4:
            raise pruned

    with pytest.raises(LookupError) as caught:
        gb.train({}, TRAIN, 10, callbacks=[After(prune)])
    assert caught.value is pruned
    assert_same_model(gb.train({}, TRAIN, 6, xgb_model=pruned.booster), gb.train({}, TRAIN, 10))


def test_a_callback_written_for_xgboost_works():
    class Theirs(xgboost.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            return len(evals_log["valid"]["rmse"]) == 3

    assert gb.train({}, TRAIN, 10, EVALS, callbacks=[Theirs()]).num_boosted_rounds() == 3


def test_callbacks_carry_nothing_from_fit_to_fit():
    class Subclassed(EarlyStopping):
        pass

    def fit(callbacks):
        return gb.train({}, TRAIN, 100, EVALS, callbacks=callbacks).save_raw()

    shared = [EarlyStopping(3), LearningRateScheduler([0.5, 0.4] * 50), EvaluationMonitor(period=9)]
    before, expected = pickle.dumps(shared), fit(shared)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(fit, [shared] * 3)) == [expected] * 3
    assert pickle.dumps(shared) == before
    shared[0] = Subclassed(3)
    assert fit(shared) == fit(shared) == expected


# ---- EarlyStopping ----


@pytest.mark.parametrize(
    ("scores", "options", "best", "grown"),
    [
        ([5, 4, 4, 3, 3, 3, 0], {"maximize": False}, 3, 6),
        ([1, 2, 3, 2, 1, 9], {"maximize": True}, 2, 5),
        ([5, 4, 3.6, 3.5, 0], {"maximize": False, "min_delta": 0.5}, 1, 4),
        ([5, 4.6, 4.4, 4.3, 4.2, 0], {"maximize": False, "min_delta": 0.5}, 2, 5),
        ([np.inf, np.inf, np.inf, 0], {"maximize": False}, 0, 3),
    ],
)
@pytest.mark.parametrize("save_best", [True, False])
def test_early_stopping_on_scripted_scores(scores, options, best, grown, save_best):
    stopper, log = EarlyStopping(rounds=2, save_best=save_best, **options), {}
    arguments = {"custom_metric": scripted(*scores), "callbacks": [stopper], "evals_result": log}
    booster = gb.train({}, TRAIN, 50, EVALS[1:], **arguments)
    assert log["valid"]["scripted"] == scores[:grown]
    for each in (booster, gb.Booster(model_file=booster.save_raw())):
        assert (each.best_iteration, each.best_score) == (best, scores[best])
        assert each.num_boosted_rounds() == (best + 1 if save_best else grown)


def test_early_stopping_follows_the_named_set_and_metric():
    log, stopper = {}, EarlyStopping(5, metric_name="mae", data_name="valid")
    params = {"eval_metric": ["mae", "rmse"]}
    booster = gb.train(params, TRAIN, 200, EVALS[::-1], callbacks=[stopper], evals_result=log)
    assert booster.best_iteration == np.argmin(log["valid"]["mae"]) == len(log["valid"]["mae"]) - 6


def test_a_built_in_metric_knows_that_higher_is_better():
    p, v, log = Problem("binary:logistic"), Problem("binary:logistic", seed=1), {}
    params, evals = p.params | {"eval_metric": "auc"}, [(gb.DMatrix(v.X, v.y), "valid")]
    data = gb.DMatrix(p.X, p.y)
    booster = gb.train(params, data, 200, evals, early_stopping_rounds=5, evals_result=log)
    assert booster.best_iteration == np.argmax(log["valid"]["auc"]) > 0


def test_a_custom_metrics_direction_is_never_guessed():
    def explained(predicted, matrix):
        return "explained", 1 - np.var(matrix.get_label() - predicted) / np.var(matrix.get_label())

    log, options = {}, {"custom_metric": explained, "early_stopping_rounds": 5}
    with pytest.raises(ValueError, match=r"higher 'explained' is better.*maximize"):
        gb.train({}, TRAIN, 200, EVALS, **options)
    params = {"disable_default_eval_metric": 1}
    booster = gb.train(params, TRAIN, 200, EVALS, maximize=True, evals_result=log, **options)
    assert list(log["valid"]) == ["explained"]
    assert booster.best_iteration == np.argmax(log["valid"]["explained"]) > 0
    options = {"custom_metric": explained, "callbacks": [EarlyStopping(5)]}
    assert_same_model(gb.train(params, TRAIN, 200, EVALS, maximize=True, **options), booster)


def test_every_callback_sees_the_cut_model_at_the_end():
    class Last(TrainingCallback):
        def after_training(self, model):
            self.saved = model.save_raw()
            return model

    last = Last()
    booster = gb.train({}, TRAIN, 200, EVALS, early_stopping_rounds=3, callbacks=[last])
    assert last.saved == booster.save_raw()


# ---- LearningRateScheduler ----


@pytest.mark.parametrize("rates", [[0.8, 0.1, 0.1, 0.5], lambda i: 0.8 / (1 + i)])
def test_a_schedule_acts_as_xgboosts(rates):
    X = np.random.default_rng(0).integers(6, size=(500, 3)).astype(float)
    y, params = X[:, 0] * X[:, 1] + np.sin(X[:, 2]), {"max_depth": 2, "eta": 0.2}

    def predictions(library):
        callbacks, data = [library.callback.LearningRateScheduler(rates)], library.DMatrix(X, y)
        return library.train(params, data, 4, callbacks=callbacks).predict(data)

    assert_close(predictions(gb), predictions(xgboost), rtol=1e-4)


def test_a_continued_fit_continues_its_schedule_unless_given_its_own():
    def fit(n, rates, start=None):
        return gb.train({}, TRAIN, n, xgb_model=start, callbacks=[LearningRateScheduler(rates)])

    rates = np.linspace(0.5, 0.1, 10)
    for schedule in (rates, rates.__getitem__):
        assert_same_model(fit(5, schedule, fit(5, schedule)), fit(10, schedule))
    start = gb.train({}, TRAIN, 5)
    assert_same_model(fit(3, [0.1, 0.2, 0.9], start), fit(8, [0.3] * 5 + [0.1, 0.2, 0.9]))


def test_a_callback_may_set_the_learning_rate_and_nothing_else():
    setter = After(lambda model, epoch, log: model.set_param({"eta": 0.1}))
    scheduled = gb.train({}, TRAIN, 4, callbacks=[LearningRateScheduler(lambda i: 0.1)])
    assert_same_model(gb.train({}, TRAIN, 4, callbacks=[setter]), scheduled)
    with pytest.raises(ValueError, match=r"not max_depth.*xgb_model"):
        gb.train({}, TRAIN, 4, callbacks=[After(lambda model, *_: model.set_param("max_depth", 2))])


def test_the_monitor_can_log_elsewhere(capsys):
    lines, log = [], {}
    monitor = EvaluationMonitor(period=2, logger=lines.append)
    gb.train({}, TRAIN, 4, EVALS[1:], callbacks=[monitor], evals_result=log)
    assert lines == [f"[{i}]\tvalid-rmse:{log['valid']['rmse'][i]:.5f}\n" for i in (0, 2, 3)]
    assert capsys.readouterr().out == ""


class Forgetful(TrainingCallback):
    def before_training(self, model):
        pass


@pytest.mark.parametrize(
    ("callbacks", "message"),
    [
        (lambda: [EarlyStopping(0)], "rounds must be"),
        (lambda: [EarlyStopping(1, min_delta=-1)], "min_delta must be"),
        (lambda: [EarlyStopping(1, data_name="vaild")], "Did you mean 'valid'"),
        (lambda: [EarlyStopping(1, metric_name="rsme")], "Did you mean 'rmse'"),
        (lambda: [LearningRateScheduler(0.1)], "a function or a sequence"),
        (lambda: [LearningRateScheduler([0.1] * 3)], "3 learning_rates for 10 rounds"),
        (lambda: [LearningRateScheduler([0.1] * 8 + [-1, 0])], r"learning_rates\[8\] must be"),
        (lambda: [TrainingCheckPoint(__file__)], "File exists"),
        (lambda: [EarlyStopping], "TrainingCallback instance"),
        (lambda: [print], "TrainingCallback instance"),
        (lambda: EarlyStopping(1), "must be a list"),
        (lambda: [Forgetful()], "Forgetful.before_training must return"),
    ],
)
def test_bad_callbacks_are_refused_before_the_first_round(callbacks, message, monkeypatch):
    monkeypatch.delattr(Boosting, "boost")
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        gb.train({}, TRAIN, 10, EVALS, callbacks=callbacks())

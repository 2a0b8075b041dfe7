"""Optuna prunes a fit, with our callback and with the one that it has for XGBoost."""

import gc

import optuna
import pytest
from sklearn.base import clone

import gpuboost as gb
from gpuboost.boosting import Boosting
from gpuboost.callback import OptunaPruning
from tests.reference.problems import Problem

P, HELD = Problem(), Problem(seed=1)
DATA, ROUNDS = gb.DMatrix(P.X, P.y), 12


def by_train(eta, callback):
    evals, scores = [(gb.DMatrix(HELD.X, HELD.y), "valid")], {}
    gb.train({"eta": eta}, DATA, ROUNDS, evals, evals_result=scores, callbacks=[callback])
    return scores["valid"]["rmse"]


def by_cv(eta, callback):
    return gb.cv({"eta": eta}, DATA, ROUNDS, callbacks=[callback])["test-rmse-mean"].tolist()


def by_estimator(eta, callback):
    model = gb.XGBRegressor(n_estimators=ROUNDS, eta=eta, callbacks=[callback])
    return model.fit(P.X, P.y, X_val=HELD.X, y_val=HELD.y).evals_result()["validation_0"]["rmse"]


def ours(trial, key):
    return OptunaPruning(trial)


def theirs(trial, key):
    return pytest.importorskip("optuna_integration.xgboost").XGBoostPruningCallback(trial, key)


def live_fits():
    return sum(type(each) is Boosting for each in gc.get_objects())


@pytest.mark.parametrize("make", [ours, OptunaPruning, theirs])
@pytest.mark.parametrize(
    ("fit", "key"),
    [(by_train, "valid-rmse"), (by_cv, "test-rmse"), (by_estimator, "validation_0-rmse")],
)
def test_a_slow_trial_is_pruned_and_its_buffers_are_freed(make, fit, key):
    def objective(trial):
        finished.append(fit([0.3, 0.01][trial.number], make(trial, key)))
        return finished[-1][-1]

    pruner = optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=3)
    study, finished = optuna.create_study(pruner=pruner), []
    gc.disable()  # so that nothing waits for a collection
    try:
        before = live_fits()
        study.optimize(objective, n_trials=2)
        assert live_fits() == before
    finally:
        gc.enable()
    good, slow = study.trials
    assert [list(good.intermediate_values.values())] == finished
    assert (slow.state.name, slow.last_step) == ("PRUNED", 3)


def test_a_clone_reports_to_the_real_study():
    study = optuna.create_study()
    model = clone(gb.XGBRegressor(n_estimators=2, callbacks=[OptunaPruning(study.ask())]))
    model.fit(P.X, P.y, X_val=HELD.X, y_val=HELD.y)
    assert study.trials[0].last_step == 1


def test_mistakes_are_named():
    trial = optuna.create_study(direction="maximize").ask()
    with pytest.raises(ValueError, match="maximize, but a lower rmse is better"):
        by_train(0.3, OptunaPruning(trial))
    with pytest.raises(ValueError, match="Did you mean 'valid-rmse'"):
        by_train(0.3, OptunaPruning(trial, "validation-rmse"))
    with pytest.raises(ValueError, match="needs an evaluation set"):
        gb.train({}, DATA, callbacks=[OptunaPruning(trial)])

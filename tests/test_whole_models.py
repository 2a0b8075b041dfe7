"""The reference audits every node of trained models."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuboost.backend.cpu import CpuBackend
from gpuboost.forest import Forest
from tests.kernels import harness
from tests.reference import losses
from tests.reference.audit import audit_model
from tests.reference.compare import assert_close
from tests.reference.problems import OBJECTIVES, PENALTIES, Problem, problems

SETTINGS = st.fixed_dictionaries(
    {
        "eta": st.sampled_from([0.3, 0.05, 1.0]),
        "max_depth": st.sampled_from([3, 1, 6, 20]),
        "max_bin": st.sampled_from([256, 3, 4, 32, 257, 2048]),
        "base_score": st.sampled_from([None, 0.2]),
    }
)


def fit_and_audit(backend, problem, params, n_rounds):
    name = "mlogloss" if problem.n_outputs > 1 else "rmse"
    with backend:
        model, scores, thresholds = harness.fit(
            backend, problem, params | {"eval_metric": name}, n_rounds
        )
    y, weights = problem.y, problem.weights
    history = audit_model(model, problem.X, y, weights, problem.params | params, thresholds)
    expected = [[losses.metric(name, problem.objective, y, z, weights)] for z in history]
    assert_close(scores, expected, rtol=1e-9, atol=1e-13)
    return model


@settings(max_examples=60)
@given(problem=problems((300, 1, 2, 40, 700), (4, 1, 9)), params=SETTINGS, penalties=PENALTIES)
def test_any_settings(problem, params, penalties):
    fit_and_audit(CpuBackend(2), problem, params | penalties, n_rounds=2)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_each_objective_on_each_build(new_backend, objective):
    problem = Problem(objective, 400, 34, missing=0.2, weighted=True)
    params = {"max_depth": 4, "max_bin": 32, "alpha": 0.1, "gamma": 0.05}
    model = fit_and_audit(new_backend(), problem, params, n_rounds=2)
    assert model.forest.sizes.min() > 7


def test_depth_twenty_is_reached(new_backend):
    """With alternating labels, each split peels off one row."""
    problem = Problem(n_rows=200, n_features=1)
    problem.X, problem.y = np.arange(200.0)[:, None], np.arange(200) % 2 * 1.0
    model = fit_and_audit(new_backend(), problem, {"max_depth": 20, "lambda": 0}, n_rounds=1)
    assert model.forest.depths(64).tolist() == [20]


def test_a_bushy_deep_tree():
    problem = Problem(n_rows=4000, missing=0.1)
    model = fit_and_audit(CpuBackend(2), problem, {"max_depth": 20, "lambda": 0}, n_rounds=1)
    assert model.forest.sizes[0] > 4000


def test_wide_features_on_many_rows():
    problem = Problem("binary:logistic", 30_000, missing=0.1, weighted=True)
    model = fit_and_audit(CpuBackend(2), problem, {"max_bin": 2048, "max_depth": 5}, n_rounds=3)
    assert model.forest.sizes.min() > 31


def test_many_rounds():
    problem = Problem("binary:logistic", 200)
    model = fit_and_audit(CpuBackend(2), problem, {"max_depth": 3, "min_child_weight": 0}, 60)
    assert model.forest.sizes.min() > 1


class TestTheAuditNotices:
    problem = Problem()

    def audit(self, params=None, audited=None, field=None):
        problem = self.problem
        with CpuBackend(1) as backend:
            thresholds = harness.fit(backend, problem, {}, 1)[2]
            model = harness.fit(backend, problem, params or {}, 1)[0]
        nodes = model.forest.nodes.copy()
        if field:
            nodes[field][0 if field == "gain" else -1] *= 1.0001
        model = replace(model, forest=Forest(nodes, model.forest.sizes))
        audit_model(model, problem.X, problem.y, problem.weights, audited or {}, thresholds)

    @pytest.mark.parametrize("field", ["value", "gain", "cover"])
    def test_a_slightly_wrong_number(self, field):
        with pytest.raises(AssertionError, match=f"wrong {field}"):
            self.audit(field=field)

    @pytest.mark.parametrize(
        ("params", "audited", "complaint"),
        [
            ({"min_child_weight": 145}, {}, "not the best split"),
            ({"max_depth": 2}, {}, "a leaf should have split"),
            ({}, {"max_depth": 2}, "too deep"),
            ({}, {"gamma": 5}, "too little gain"),
            ({}, {"min_child_weight": 30}, "a light child"),
        ],
    )
    def test_a_tree_grown_by_other_rules(self, params, audited, complaint):
        with pytest.raises(AssertionError, match=complaint):
            self.audit(params, audited)


def test_nan_fails_a_comparison():
    with pytest.raises(AssertionError):
        assert_close([np.nan], [np.nan], atol=np.inf)

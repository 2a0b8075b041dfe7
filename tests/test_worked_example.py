"""A textbook example of 15 rows, whose every number is known."""

import json
from pathlib import Path

import numpy as np
import pytest

import gpuboost as gb
from tests.kernels import harness
from tests.reference import trees
from tests.reference.compare import assert_close
from tests.reference.problems import Problem

EXAMPLE = json.loads((Path(__file__).parent / "data" / "worked_example.json").read_text())
FEATURES = ["x1", "x2"]
X = np.column_stack([EXAMPLE[name] for name in FEATURES]).astype(np.float64)
Y = np.array(EXAMPLE["y"], np.float64)
PARAMS = dict(EXAMPLE["params"])
N_ROUNDS = PARAMS.pop("num_boost_round")


def check_node(tree, index, expected):
    node = tree[index]
    assert_close(node["cover"], expected["cover"], atol=1e-6)
    if "leaf" in expected:
        assert node["feature"] == -1
        assert_close(node["value"], expected["leaf"], atol=1e-7)
        return
    assert node["feature"] == FEATURES.index(expected["feature"])
    assert node["threshold"] == expected["threshold"]
    assert_close(node["gain"], expected["gain"], atol=1e-6)
    check_node(tree, node["left"], expected["left"])
    check_node(tree, node["left"] + 1, expected["right"])


def test_both_trees(new_backend):
    problem = Problem("binary:logistic", *X.shape)
    problem.X, problem.y = X, Y
    with new_backend() as backend:
        model = harness.fit(backend, problem, PARAMS, N_ROUNDS)[0]
    for tree, expected in zip(trees.each_tree(model.forest), EXAMPLE["trees"], strict=True):
        check_node(tree, 0, expected)


def test_probabilities():
    booster = gb.train(PARAMS, gb.DMatrix(X, Y), N_ROUNDS)
    assert_close(booster.predict(X), EXAMPLE["probabilities"], atol=1e-8)


@pytest.mark.parametrize("candidate", EXAMPLE["root_candidates"])
def test_each_root_candidate_when_it_is_the_only_one(candidate):
    side = X[:, [FEATURES.index(candidate["feature"])]] >= candidate["threshold"]
    nodes = gb.train(PARAMS, gb.DMatrix(side, Y), 1).model.forest.nodes
    assert_close(nodes["gain"][0], max(candidate["gain"], 0), atol=1e-8)
    children = [candidate["HL"], candidate["HR"]] if candidate["gain"] > 0 else []
    assert_close(nodes["cover"][1:], children)

"""The SHAP kernels against the definition, on forests made without training."""

import numpy as np
import pytest

from gpuboost.backend.cpu import BUILDS, load_build, widest_build
from gpuboost.data.table import Table
from gpuboost.forest import DEEPEST, NODE, Forest, Model
from gpuboost.inference import Predictor
from gpuboost.shap import explainer
from gpuboost.shap.quadrature import gauss_legendre
from tests import lockstep
from tests.kernels.forests import random_forest
from tests.lockstep.memory import ExactBackend
from tests.reference.shapley import shapley
from tests.reference.trees import each_tree


def rows(rng, n_rows, n_features):
    X = rng.normal(size=(n_rows, n_features)).round(1)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X


def with_covers(rng, forest):
    forest.nodes["cover"] = np.exp(2 * rng.normal(size=len(forest.nodes)))
    return forest


def chain(rng, features):
    """A tree with a leaf beside each split, which most rows pass by."""
    nodes, goes_on = [], 0
    for k, feature in enumerate([*features, -1]):
        level = [(-1, 0, 0, 0, rng.normal(), 0, 1)] * (2 if k else 1)
        side = rng.integers(2)
        if feature >= 0:
            threshold = (1 - 2 * side) * (1 + rng.random())
            level[goes_on] = feature, threshold, 1 - side, 2 * k + 1, 0, 1, rng.uniform(1, 50)
        nodes, goes_on = nodes + level, side
    return Forest(np.array(nodes, NODE), np.array([len(nodes)]))


def predictor_of(forest, n_features, n_outputs=1):
    params = {"objective": "reg:squarederror"}
    return Predictor(Model(params, n_features, None, np.zeros(n_outputs), forest))


def explained(backend, forest, X, n_outputs=1):
    predictor = predictor_of(forest, X.shape[1], n_outputs)
    with backend:
        return [predictor.contributions(backend, Table(X), pairs) for pairs in (False, True)]


def assert_shapley(backend, forest, X, n_outputs=1):
    trees = each_tree(forest)
    found = explained(backend, forest, X, n_outputs)
    for output in range(n_outputs):
        for own, expected in zip(found, shapley(trees[output::n_outputs], X), strict=True):
            tolerance = 1e-11 * np.abs(expected).max()
            np.testing.assert_allclose(own[:, output], expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n_features", "n_outputs"), [(1, 1), (3, 2), (6, 1)])
def test_ragged_trees_with_repeated_features(new_backend, seed, n_features, n_outputs):
    rng = np.random.default_rng(seed)
    X = rows(rng, 261, n_features)
    forest = with_covers(rng, random_forest(rng, X, 6, 40))
    assert_shapley(new_backend(), forest, X, n_outputs)


@pytest.mark.parametrize("n_features", [8, 9, 11])
def test_paths_at_and_past_what_one_tour_integrates(new_backend, n_features):
    rng = np.random.default_rng(n_features)
    forest = chain(rng, rng.permutation(np.arange(20) % n_features))
    assert_shapley(new_backend(), forest, rows(rng, 40, n_features))


def test_each_output_has_its_own_precision(new_backend):
    rng = np.random.default_rng(0)
    X = rows(rng, 30, 3)
    forest = Forest.join([chain(rng, [0, 1, 2]), chain(rng, [2, 0, 1])])
    forest.nodes["value"] *= np.repeat([1e200, 1e-200], forest.sizes)
    assert_shapley(new_backend(), forest, X, 2)


@pytest.mark.parametrize("cover", [0, -1, np.nan, np.inf])
def test_branches_without_a_cover(new_backend, cover):
    rng = np.random.default_rng(0)
    X = rows(rng, 50, 3)
    forest = with_covers(rng, random_forest(rng, X, 5, 20))
    is_bare = rng.random(len(forest.nodes)) < 0.4
    forest.nodes["cover"][is_bare] = cover
    found = explained(new_backend(), forest, X)
    forest.nodes["cover"][is_bare] = 1e-100
    for own, expected in zip(found, shapley(each_tree(forest), X), strict=True):
        np.testing.assert_allclose(own[:, 0], expected, atol=1e-11)


def test_the_deepest_tree_sums_to_the_margin():
    rng = np.random.default_rng(0)
    X = rows(rng, 8, DEEPEST) * np.linspace(0, 1, 8)[:, None]
    predictor, backend = predictor_of(chain(rng, range(DEEPEST)), DEEPEST), ExactBackend(1)
    margins = predictor.predict(backend, Table(X), True)
    values = predictor.contributions(backend, Table(X), False)
    np.testing.assert_allclose(values.sum(axis=(1, 2)), margins, atol=1e-9)


def test_no_build_or_division_of_the_work_changes_a_byte(monkeypatch):
    rng = np.random.default_rng(0)
    X = rows(rng, 530, 5)
    forest = with_covers(rng, random_forest(rng, X, 21, 25))

    def result(backend):
        return [each.tobytes() for each in explained(backend, forest, X, 3)]

    expected = result(ExactBackend(1))
    for build in BUILDS[: BUILDS.index(widest_build()) + 1]:
        assert result(ExactBackend(7, load_build(build))) == expected
    assert result(lockstep.backend(5)) == expected
    monkeypatch.setattr(explainer, "_CPU_CHUNK", (1, 1000))
    assert result(ExactBackend(2)) == expected


@pytest.mark.parametrize("n", [4, 12, 512])
def test_the_quadrature_integrates_powers(n):
    points, weights = gauss_legendre(n)
    degrees = np.arange(2 * n)
    np.testing.assert_allclose(weights @ points[:, None] ** degrees, 1 / (degrees + 1), rtol=1e-11)

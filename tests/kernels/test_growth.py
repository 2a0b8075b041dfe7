"""Histograms, split searches, partitioning and margins, level by level on exact integers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kernels import harness
from tests.reference import splits, trees
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import PENALTIES, Problem, problems


def check_histograms(growth):
    for branch in growth.branches:
        gh = growth.fixed[branch.rows, branch.output]
        assert_equal(branch.sums, gh.sum(axis=0))
        if branch.histogram is not None:
            n_bins = branch.histogram.shape[1]
            assert_equal(branch.histogram, splits.histogram(growth.cells[branch.rows], gh, n_bins))


def check_searches(growth, params):
    for branch in growth.branches:
        tree, best = growth.trees[branch.output], branch.best
        cells, gh = growth.cells[branch.rows], growth.fixed[branch.rows, branch.output]
        left = splits.left_sums(splits.histogram(cells, gh, int(cells.max()) + 1))
        scores = splits.split_scores(
            left,
            branch.sums,
            params.get("lambda", 1) * tree["h_scale"],
            params.get("alpha", 0) * tree["g_scale"],
            max(params.get("min_child_weight", 1) * tree["h_scale"], 1),
        )
        assert (best is None) == (scores.max() < 0)
        if best is None or scores.max() == 0:
            continue
        chosen = best["column"], best["bin"], int(best["missing"] == 1)
        assert_equal(best["left"].item(), left[chosen])
        assert_close([best["score"], scores[chosen]], [scores.max()] * 2, rtol=1e-14)
        # Of the candidates that make the same two children, the first must win.
        same = (left == left[chosen]).all(axis=3) | (left == branch.sums - left[chosen]).all(axis=3)
        assert tuple(np.argwhere(same)[0]) == chosen


def check_partitions(growth):
    nodes = growth.nodes()
    rows = {branch.node: branch.rows for branch in growth.branches}
    for branch in growth.branches:
        node = nodes[branch.node]
        if branch.depth == 0:
            assert_equal(branch.rows, np.flatnonzero(growth.fixed[:, branch.output].any(axis=1)))
        if node["column"] >= 0 and node["left"] in rows:
            cells = growth.cells[branch.rows, node["column"]]
            goes_left = np.where(cells == 0, node["missing_left"] == 1, cells <= node["bin"])
            assert_equal(rows[node["left"]], branch.rows[goes_left])
            assert_equal(rows[node["left"] + 1], branch.rows[~goes_left])


def check_stages(backend, problem, params):
    """Returns the kinds of search that were used."""
    growth = harness.Growth(backend, problem, params, problem.margins())
    check_histograms(growth)
    check_searches(growth, params)
    check_partitions(growth)
    return {branch.search for branch in growth.branches}


@given(
    problem=problems(),
    penalties=PENALTIES,
    max_bin=st.sampled_from([16, 3, 256, 400]),
    max_depth=st.integers(2, 4),
)
def test_every_level(new_backend, problem, penalties, max_bin, max_depth):
    with new_backend() as backend:
        check_stages(backend, problem, penalties | {"max_bin": max_bin, "max_depth": max_depth})


def test_one_tree_can_use_every_kind_of_search(new_backend):
    problem = Problem(n_rows=600, n_features=35, missing=0.2)
    with new_backend() as backend:
        searches = check_stages(backend, problem, {"max_bin": 32, "max_depth": 6})
    assert searches >= {"built", "subtracted", "rows"}


def test_many_rows_carry_and_span_blocks(new_backend):
    """With every g of one sign and few bins, a bin's sum passes 32 bits many times."""
    problem = Problem(n_rows=70_001, n_features=2, missing=0.1)
    problem.y += 20
    with new_backend() as backend:
        searches = check_stages(backend, problem, {"max_bin": 4, "max_depth": 3, "lambda": 0})
    assert searches >= {"built", "subtracted"}


@pytest.mark.parametrize("n_rows", [30, 400])
def test_equal_columns_tie_to_the_first(new_backend, n_rows):
    problem = Problem(n_rows=n_rows, n_features=1, missing=0.2)
    problem.X = np.repeat(problem.X, 70, axis=1)
    with new_backend() as backend:
        growth = harness.Growth(backend, problem, {"max_depth": 3}, problem.margins())
        assert set(growth.nodes()["column"]) == {-1, 0}


@pytest.mark.parametrize("pool_bytes", [1, 50_000])
def test_a_small_pool_changes_nothing(new_backend, pool_bytes):
    problem = Problem("multi:softprob", n_rows=500, n_features=40, missing=0.2)
    params = {"max_bin": 16, "max_depth": 3}
    with new_backend() as roomy, new_backend() as tight:
        tight.pool_bytes = tight.batch_bytes = pool_bytes
        check_stages(tight, problem, params)
        a, b = (harness.fit(each, problem, params, 1)[0].forest for each in (roomy, tight))
    assert a.nodes.tobytes() == b.nodes.tobytes()


@settings(max_examples=10)
@given(problem=problems(rows=(300, 2, 65), features=(4, 33)), max_bin=st.sampled_from([16, 400]))
def test_new_trees_are_added_to_any_rows_margins(new_backend, problem, max_bin):
    other = Problem(problem.objective, 1100, problem.n_features, missing=0.3, seed=problem.seed + 2)
    X, z = other.X, other.margins()
    with new_backend() as backend:
        params = {"max_bin": max_bin, "max_depth": 4}
        forest, found = harness.Growth(backend, problem, params, problem.margins()).add_to_margins(
            X, z
        )
    assert_equal(found, z + trees.margins(forest, np.zeros(problem.n_outputs), X))

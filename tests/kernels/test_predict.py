import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gpuboost import inference
from gpuboost.data.labels import pad
from gpuboost.data.table import Table
from gpuboost.forest import Model
from tests.kernels import harness
from tests.kernels.forests import lookup_forest, random_forest
from tests.reference import categories, losses, trees
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import OBJECTIVES, Problem, problems


@given(
    problem=problems(),
    n_rounds=st.sampled_from([3, 0, 1, 20]),
    most_splits=st.sampled_from([10, 0, 1, 60]),
    dtype=st.sampled_from([np.float32, np.float64]),
    order=st.sampled_from("CF"),
)
@example(  # with more thresholds for a feature than one byte can number
    problem=Problem(n_rows=1500, n_features=2, missing=0.2),
    n_rounds=60,
    most_splits=60,
    dtype=np.float32,
    order="C",
)
def test_margins(new_backend, problem, n_rounds, most_splits, dtype, order):
    rng = np.random.default_rng(problem.seed)
    X = problem.X.astype(dtype, order=order)
    X[1::7, 0], X[2::7, 0] = np.inf, -np.inf
    forest = random_forest(rng, X, n_rounds * problem.n_outputs, most_splits)
    base = rng.normal(size=problem.n_outputs)
    with new_backend() as backend:
        found = harness.predict(backend, problem.objective, base, forest, X, output_margin=True)
    assert_equal(found.reshape(len(X), -1), trees.margins(forest, base, X))


@pytest.mark.parametrize("objective", [*OBJECTIVES, "multi:softmax"])
@pytest.mark.parametrize("spread", [1, 2000])
def test_links(new_backend, objective, spread):
    n_outputs = 5 if objective.startswith("multi") else 1
    z = spread * np.random.default_rng(0).normal(size=(256, n_outputs)).round(1)  # with ties
    with new_backend() as backend:
        found = harness.predict(backend, objective, np.zeros(n_outputs), *lookup_forest(z))
    assert_close(found, losses.link(objective, z), rtol=1e-13, atol=1e-300)


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("n_rounds", [0, 7])
def test_leaves_and_given_margins_in_chunks(new_backend, monkeypatch, n_outputs, n_rounds):
    monkeypatch.setattr(inference, "CHUNK_CELLS", 300)
    monkeypatch.setattr(inference, "_CPU_CHUNK_STEPS", 9000)
    rng, X = np.random.default_rng(0), Problem(n_rows=203, missing=0.2).X
    forest, start = (
        random_forest(rng, X, n_rounds * n_outputs, 40),
        rng.normal(size=(203, n_outputs)),
    )
    model = Model({"objective": "reg:squarederror"}, X.shape[1], None, np.ones(n_outputs), forest)
    expected = start.copy()
    for t, tree in enumerate(trees.each_tree(forest)):
        expected[:, t % n_outputs] += trees.leaf_values(tree, X)

    predictor, table = inference.Predictor(model), Table(X)
    with new_backend() as backend:
        assert_equal(predictor.leaves(backend, table), categories.leaves(forest, X))
        found = predictor.predict(backend, table, False, start)
        assert_equal(found, expected if n_outputs > 1 else expected[:, 0])
        margins = backend.upload(pad(start).ravel())
        predictor.add_to_margins(backend, table, margins)
        assert_equal(backend.download(margins).reshape(n_outputs, -1).T[:203], expected)
        with pytest.raises(ValueError, match=r"base_margin must have.*203 rows.*\(202,"):
            predictor.predict(backend, table, False, start[1:])

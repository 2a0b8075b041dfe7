"""What XGBoost's users expect of a Booster."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import xgboost

import gpuboost as gb
from gpuboost import booster as module
from tests.reference.compare import assert_close, assert_equal
from tests.reference.problems import Problem

TASKS = [
    {"objective": "reg:squarederror"},
    {"objective": "multi:softmax", "num_class": 3},
    {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2, "subsample": 0.8},
]
each_task = pytest.mark.parametrize("params", TASKS, ids=lambda params: params["objective"])
p = Problem("multi:softprob", 100)
data = gb.DMatrix(p.X, p.y)


@pytest.fixture(scope="module")
def booster():
    return gb.train({}, data, 6)


@each_task
@pytest.mark.parametrize("strict_shape", [False, True])
def test_shapes_are_xgboosts(params, strict_shape):
    theirs = xgboost.DMatrix(p.X, p.y)
    models = gb.train(params, data, 3), xgboost.train(params, theirs, 3)
    for kind in {}, {"output_margin": True}, {"pred_leaf": True}:
        for rounds in (0, 0), (0, 1):
            options = kind | {"strict_shape": strict_shape, "iteration_range": rounds}
            shape = models[1].predict(theirs, **options).shape
            assert models[0].predict(data, **options).shape == shape
            assert models[0].predict(p.X[:0], **options).shape == (0, *shape[1:])


@each_task
def test_the_values_of_the_leaves_add_up_to_the_margins(params):
    booster = gb.train(params, data, 3)
    model, forest = booster.model, booster.model.forest
    roots = forest.roots.reshape(3, -1, model.n_outputs).swapaxes(1, 2)
    nodes = forest.nodes[booster.predict(data, pred_leaf=True, strict_shape=True) + roots]
    margins = booster.predict(data, output_margin=True, strict_shape=True)
    assert_close(nodes["value"].sum(axis=(1, 3)) + model.base_margins, margins, atol=1e-12)


@each_task
def test_ranges_and_slices_are_the_models_rounds(params):
    booster = gb.train(params, data, 5)

    def trees(part, **options):
        return part.predict(p.X, output_margin=True, **options) - booster.model.base_margins

    each = np.array([trees(one) for one in booster])
    assert_equal(
        booster.predict(p.X, iteration_range=(0, 2)), gb.train(params, data, 2).predict(p.X)
    )
    assert_close(trees(booster, iteration_range=(np.int64(2), 0)), each[2:].sum(0), atol=1e-12)
    for part in np.s_[1:4], np.s_[::2], np.s_[-2:], np.s_[:0]:
        saved = gb.Booster(model_file=booster[part].save_raw())
        assert_close(trees(saved), each[part].sum(0), atol=1e-12)
    assert_equal(trees(booster[-1]), each[4])


@pytest.mark.parametrize("rounds", [(0, 7), (4, 2), (-1, 3), (0.5, 2), 3, (1, 2, 3), "ab"])
def test_a_wrong_range_is_refused(booster, rounds):
    with pytest.raises(ValueError, match="within the model's 6 rounds"):
        booster.predict(p.X, iteration_range=rounds)


@pytest.mark.parametrize(
    ("index", "error"),
    [(6, IndexError), (np.s_[:7], IndexError), (np.s_[::-1], ValueError), ((1, 2), TypeError)],
)
def test_a_wrong_index_is_refused(booster, index, error):
    with pytest.raises(error, match="round"):
        booster[index]


def test_a_range_is_prepared_once(booster, monkeypatch):
    built, predictor, booster = [], module.Predictor, booster.copy()
    monkeypatch.setattr(module, "Predictor", lambda model: built.append(1) or predictor(model))
    for rounds in [(0, 2), (0, 0), (0, 6)] * 3:
        booster.predict(p.X, iteration_range=rounds)
        booster.set_attr(seen=rounds)
    assert len(built) == 2


def test_a_base_margin_in_training_is_needed_to_predict():
    offset = p.X[:, 2]
    booster = gb.train({}, gb.DMatrix(p.X, p.y, base_margin=offset), 3)
    booster = gb.Booster(model_file=booster.save_raw())
    for use in booster.predict, booster[:2].predict, booster.eval:
        with pytest.raises(ValueError, match="trained with base_margin"):
            use(data)
    expected = booster.predict(p.X, base_margin=0 * offset) + offset
    assert_close(booster.predict(gb.DMatrix(p.X, base_margin=offset)), expected, atol=1e-12)
    assert_close(booster.inplace_predict(p.X, base_margin=offset), expected, atol=1e-12)


def test_a_base_margin_of_nan_is_refused():
    offset = np.where(np.arange(len(p.X)) == 3, np.nan, 0)
    with pytest.raises(ValueError, match=r"base_margin\[3\] is nan \(1 in all\)"):
        gb.train({}, gb.DMatrix(p.X, p.y), 1).predict(p.X, base_margin=offset)


def test_names_and_types_of_features():
    X = np.column_stack([p.y, p.X[:, 0]])
    booster = gb.train(
        {}, gb.DMatrix(X, p.y, feature_names=["a", "b"], feature_types=["c", "q"]), 2
    )
    assert gb.Booster(model_file=booster.save_raw()).feature_types == ["c", "q"]
    renamed = gb.DMatrix(X, feature_names=["c", "d"])
    with pytest.raises(ValueError, match="'a'"):
        booster.predict(renamed)
    assert_equal(booster.predict(renamed, validate_features=False), booster.predict(X))
    booster.feature_names = ["c", "d"]
    assert_equal(booster.predict(renamed), booster.predict(X))


def test_attributes_are_saved_and_copies_are_apart(booster):
    first = booster.copy()
    first.set_attr(owner="me", count=3, gone="soon")
    first.set_attr(gone=None)
    for other in (copy.copy(first), copy.deepcopy(first), pickle.loads(pickle.dumps(first))):
        assert other.attributes() == {"owner": "me", "count": "3"}
        other.set_attr(owner="you")
    assert (first.attr("owner"), first.attr("gone"), booster.attributes()) == ("me", None, {})


def test_a_slice_forgets_early_stopping():
    valid = Problem("multi:softprob", seed=1)
    booster = gb.train({}, data, 50, [(gb.DMatrix(valid.X, valid.y), "v")], early_stopping_rounds=2)
    assert hasattr(booster.copy(), "best_iteration") and not hasattr(booster[:1], "best_iteration")


@each_task
def test_eval_gives_the_scores_of_training(params):
    def spread(margins, matrix):
        return "spread", margins.std()

    scores = {}
    booster = gb.train(params, data, 3, [(data, "a")], evals_result=scores)
    ((metric, series),) = scores["a"].items()
    assert booster.eval(data) == f"[0]\teval-{metric}:{series[-1]}"
    line = booster.eval_set([(data, "a")], 7, spread)
    expected = booster.predict(data, output_margin=True).std()
    assert line == f"[7]\ta-{metric}:{series[-1]}\ta-spread:{expected}"


@pytest.mark.parametrize("objective", ["binary:logistic", "multi:softprob", "multi:softmax"])
def test_rows_one_at_a_time_and_in_threads_equal_the_batch(objective):
    p = Problem(objective, missing=0.1)
    booster, X = gb.train(p.params, gb.DMatrix(p.X, p.y), 5), p.X[:40].astype(np.float32)
    for is_margin in (False, True):
        with ThreadPoolExecutor(4) as pool:
            rows = list(pool.map(partial(booster.predict, output_margin=is_margin), X[:, None]))
        assert_equal(np.concatenate(rows), booster.predict(X, is_margin))

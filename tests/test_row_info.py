"""What a matrix holds besides its features."""

import numpy as np
import pytest

import gpuboost as gb
from tests.models import assert_same_model

RNG = np.random.default_rng(0)
X, Y = RNG.integers(5, size=(12, 2)), RNG.normal(size=(12, 2))
FIELDS = {
    "label": Y,
    "weight": np.arange(12.0),
    "base_margin": -Y,
    "label_lower_bound": np.arange(12.0),
    "label_upper_bound": np.full(12, np.inf),
}

pytestmark = pytest.mark.parametrize("matrix", [gb.DMatrix, gb.QuantileDMatrix])


@pytest.mark.parametrize("name", FIELDS)
def test_fields_are_copied_in_and_out(matrix, name):
    data, values = matrix(X), FIELDS[name].copy()
    assert data.get_float_info(name).size == 0
    data.set_float_info(name, values)
    values[:] = data.get_float_info(name)[:] = 7
    assert np.array_equal(data.get_float_info(name), FIELDS[name])
    data.set_float_info(name, [])
    assert data.get_float_info(name).size == 0


def test_setters_give_the_model_of_the_constructor(matrix):
    late = matrix(X)
    late.set_label(Y)
    late.set_weight(FIELDS["weight"])
    late.set_base_margin(-Y.ravel())
    late.feature_names, late.feature_types = ["a", "b"], ["c", "q"]
    early = matrix(X, **FIELDS, feature_names=["a", "b"], feature_types=["c", "q"])
    assert_same_model(gb.train({}, late), gb.train({}, early))


def test_a_refused_change_changes_nothing(matrix):
    data = matrix(X, Y)
    with pytest.raises(ValueError, match="Weights must be"):
        data.set_info(label=-Y, feature_names=["a", "b"], weight=-FIELDS["weight"])
    assert np.array_equal(data.get_label(), Y)
    assert data.feature_names is None


@pytest.mark.parametrize(
    "fields",
    [
        {"group": [5, 4, 3], "weight": [1, 2, 3]},
        {"qid": np.repeat([7, 2, 4], [5, 4, 3]), "weight": [1, 2, 3]},
        {"qid": np.repeat(["x", "a", "b"], [5, 4, 3]), "weight": np.repeat([1, 2, 3], [5, 4, 3])},
    ],
)
def test_groups_and_their_weights(matrix, fields):
    data = matrix(X, Y, **fields)
    assert data.get_group().tolist() == [5, 4, 3]
    assert data.get_uint_info("group_ptr").tolist() == [0, 5, 9, 12]
    assert data.get_weight().tolist() == [1, 2, 3]
    fold = data.labelled("The data").only(np.arange(12) > 5)
    assert fold.weights[:13].tolist() == [0] * 6 + [2] * 3 + [3] * 3 + [0]
    assert fold.group_weights.tolist() == [0, 2, 3]


def test_a_slice_is_the_matrix_of_those_rows(matrix):
    rows = [11, 3, 3, 0, 7, 8]
    part = matrix(X, **FIELDS, feature_names=["a", "b"]).slice(rows)
    fields = {name: values[rows] for name, values in FIELDS.items()}
    assert all(np.array_equal(part.get_float_info(name), fields[name]) for name in fields)
    expected = gb.DMatrix(X[rows], **fields, feature_names=["a", "b"])
    assert_same_model(gb.train({}, part), gb.train({}, expected))
    assert matrix(X, **FIELDS).slice([]).num_row() == 0


def test_a_slice_keeps_groups_only_when_asked(matrix):
    data = matrix(X, Y, group=[5, 4, 3], weight=[1, 2, 3])
    with pytest.raises(ValueError, match="allow_groups=True"):
        data.slice([0])
    part = data.slice([9, 10, 0, 1, 4], allow_groups=True)
    assert (part.get_group().tolist(), part.get_weight().tolist()) == ([2, 3], [3, 1])


@pytest.mark.parametrize(
    ("rows", "message"),
    [([0, 12], r"0 to 11, but rindex\[1\] is 12"), ([0.5], "whole"), (Y[:, 0] > 0, "flatnonzero")],
)
def test_bad_positions(matrix, rows, message):
    with pytest.raises(ValueError, match=message):
        matrix(X).slice(rows)

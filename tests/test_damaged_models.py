"""A damaged file either loads as a sound model or raises ValueError. No kernel sees the damage."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gpuboost as gb
from gpuboost.forest import NODE, Forest
from gpuboost.formats import native
from tests.reference import trees
from tests.reference.compare import assert_equal
from tests.reference.problems import Problem

GOOD = (Path(__file__).parent / "data" / "model_v1.json").read_bytes()
MODEL = native.loads(GOOD)
ODD_VALUES = [None, True, -1, 0, 1, 2, 2.5, 10**400, float("nan"), "", "3", "AAAA", {}, [], [[]]]
ODD_VALUES += [[None], ["a"], ["a"] * 3, [1, "a", 2], [10**400] * 3, "reg:logistic"]


def is_refused(content):
    """If it isn't, the model must predict what its trees say, and save again."""
    try:
        booster = gb.Booster(model_file=content)
    except ValueError as error:
        assert "cannot be loaded" in str(error)
        return True
    model = booster.model
    X = Problem(n_rows=20, n_features=model.n_features, missing=0.2).X
    margins = booster.predict(X, output_margin=True).reshape(len(X), -1)
    assert_equal(margins, trees.margins(model.forest, model.base_margins, X))
    assert gb.Booster(model_file=booster.save_raw()).save_raw() == booster.save_raw()
    return False


def with_forest(nodes, sizes=MODEL.forest.sizes):
    """A file with the right checksum, so that the checks behind it are reached."""
    return native.dumps(replace(MODEL, forest=Forest(nodes, np.array(sizes))))


def signed(document):
    return json.dumps(document | {"crc32": native._checksum(document)}).encode()


def test_truncated_files():
    assert all(is_refused(GOOD[:size]) for size in range(0, len(GOOD) - 1, 7))


def test_changed_bytes():
    rng, refused = np.random.default_rng(0), []
    for _ in range(1000):
        content = bytearray(GOOD)
        content[rng.integers(len(GOOD))] ^= 1 << rng.integers(8)
        refused.append(is_refused(content))
        assert refused[-1] or json.loads(content) == json.loads(GOOD)
    assert np.mean(refused) > 0.9


@pytest.mark.parametrize("section", [None, "params", "trees"])
def test_changed_and_missing_fields(section):
    document = json.loads(native.dumps(MODEL)) | {"missing": "-999.0"}
    fields, refused = document[section] if section else document, []
    for name, original in list(fields.items()):
        del fields[name]
        refused.append(is_refused(signed(document)))
        for fields[name] in ODD_VALUES:
            refused.append(is_refused(signed(document)))
        fields[name] = original
    assert np.mean(refused) > 0.5


def test_changed_trees_with_a_right_checksum():
    rng, refused = np.random.default_rng(0), []
    whole = [-(2**31), -2, -1, 0, 1, 2, 3, 4, 5, 7, 255, 2**31 - 1]
    for _ in range(600):
        nodes, sizes = MODEL.forest.nodes.copy(), MODEL.forest.sizes.copy()
        for _ in range(rng.integers(1, 3)):
            array = sizes if rng.random() < 0.1 else nodes[rng.choice(NODE.names)]
            choices = [np.nan, np.inf, -np.inf, 0] if array.dtype.kind == "f" else whole
            array[rng.integers(len(array))] = rng.choice(choices).astype(array.dtype)
        refused.append(is_refused(with_forest(nodes, sizes)))
    assert 0.3 < np.mean(refused) < 1


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("left", 0, "node 0 of tree 0 has a child out of order"),
        ("left", 10**6, "node 0 of tree 0 has a child out of"),
        ("feature", MODEL.n_features, "node 0 of tree 0 splits on a feature out of range"),
        ("threshold", np.nan, "threshold that is NaN"),
        ("value", np.inf, "value that is not finite"),
    ],
)
def test_the_faulty_node_is_named(field, value, cause):
    nodes = MODEL.forest.nodes.copy()
    nodes[field][0] = value
    with pytest.raises(ValueError, match=cause):
        gb.Booster(model_file=with_forest(nodes))


def test_a_tree_too_deep_to_walk():
    nodes = np.zeros(2 * 65 + 1, NODE)
    nodes["feature"][1::2] = nodes["feature"][-1] = -1
    nodes["left"][:-1:2] = np.arange(1, len(nodes), 2)
    with pytest.raises(ValueError, match="deeper than the limit"):
        gb.Booster(model_file=with_forest(np.tile(nodes, 3), [len(nodes)] * 3))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GOOD.replace(b'"version": 1', b'"version": 999'), "version is 999.*Upgrade"),
        (GOOD[:200], "cut short"),
        (b'{"learner": {}}', "not a gpuboost model"),
        (b"{L\xb2learner", "not a gpuboost model"),
        (b"[" * 100_000, "cannot be loaded"),
    ],
    ids=["newer", "truncated", "foreign", "binary", "nested"],
)
def test_the_file_and_the_cause_are_named(content, cause, tmp_path):
    (tmp_path / "broken.json").write_bytes(content)
    with pytest.raises(ValueError, match=rf"broken\.json.*{cause}"):
        gb.Booster(model_file=tmp_path / "broken.json")

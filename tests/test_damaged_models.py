"""A damaged file either loads as a sound model or raises ValueError. No kernel sees the damage."""

import json
from dataclasses import replace
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest

import gpuboost as gb
from gpuboost.forest import NODE, Forest
from gpuboost.formats import native
from tests.reference import categories
from tests.reference.compare import assert_equal
from tests.reference.problems import Problem

OLD, GOOD = ((Path(__file__).parent / "data" / f"model_v{i}.json").read_bytes() for i in (1, 2))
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
    X = Problem(n_rows=20, n_features=model.n_features, missing=0.2, levels=9).X
    for encoding in model.forest.encodings:
        if any(isinstance(each, str) for each in encoding.categories):
            X[:, encoding.feature] = np.nan
    base = np.tile(model.base_margins, (len(X), 1)) if model.needs_base_margin else None
    margins = booster.predict(gb.DMatrix(X, base_margin=base), output_margin=True)
    expected = categories.margins(model.forest, model.base_margins, X)
    assert_equal(margins.reshape(len(X), -1), expected)
    assert gb.Booster(model_file=booster.save_raw()).save_raw() == booster.save_raw()
    return False


def with_forest(**changes):
    """A file with the right checksum, so that the checks behind it are reached."""
    return native.dumps(replace(MODEL, forest=replace(MODEL.forest, **changes)))


def signed(document):
    return json.dumps(document | {"crc32": native._checksum(document)}).encode()


def test_truncated_files():
    assert all(is_refused(GOOD[:size]) for size in range(0, len(GOOD) - 1, 17))


def test_changed_bytes():
    rng, refused = np.random.default_rng(0), []
    for _ in range(1000):
        content = bytearray(GOOD)
        content[rng.integers(len(GOOD))] ^= 1 << rng.integers(8)
        refused.append(is_refused(content))
        assert refused[-1] or json.loads(content) == json.loads(GOOD)
    assert np.mean(refused) > 0.9


@pytest.mark.parametrize(
    ("content", "path"),
    [(OLD, []), (GOOD, []), (OLD, ["params"]), (GOOD, ["trees"]), (GOOD, ["encodings", 0])],
    ids=["version 1", "version 2", "params", "trees", "encoding"],
)
def test_changed_and_missing_fields(content, path):
    document = json.loads(content) | {"missing": "-999.0"}
    fields, refused = reduce(getitem, path, document), []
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
        sets = MODEL.forest.sets.copy()
        arrays = [sizes, sets["encoding"], sets["column"], sets["right"][:, 0]]
        arrays += [nodes[name] for name in NODE.names]
        for _ in range(rng.integers(1, 3)):
            array = arrays[rng.integers(len(arrays))]
            choices = [np.nan, np.inf, -np.inf, 0] if array.dtype.kind == "f" else whole
            array[rng.integers(len(array))] = rng.choice(choices).astype(array.dtype)
        refused.append(is_refused(with_forest(nodes=nodes, sizes=sizes, sets=sets)))
    assert 0.3 < np.mean(refused) < 1


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("left", 0, "node 0 of tree 0 has a child out of order"),
        ("left", 10**6, "node 0 of tree 0 has a child out of"),
        ("feature", MODEL.n_features, "node 0 of tree 0 splits on a feature out of range"),
        ("threshold", np.inf, r"threshold that is \+inf"),
        ("value", np.inf, "value that is not finite"),
    ],
)
def test_the_faulty_node_is_named(field, value, cause):
    nodes = MODEL.forest.nodes.copy()
    nodes[field][0] = value
    with pytest.raises(ValueError, match=cause):
        gb.Booster(model_file=with_forest(nodes=nodes))


FIRST, *OTHERS = MODEL.forest.encodings


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sets": MODEL.forest.sets[:-1]}, "NaN, and no set"),
        ({"sets": np.tile(MODEL.forest.sets, 2)}, "belongs to no node"),
        ({"encodings": ()}, "has no encoding"),
        ({"encodings": (replace(FIRST, feature=1), *OTHERS)}, "of another feature"),
        ({"encodings": (replace(FIRST, codes=FIRST.codes[:, 1:]), *OTHERS)}, "needs a code"),
        ({"encodings": (replace(FIRST, codes=FIRST.codes.repeat(17, 0)), *OTHERS)}, "1 to 16"),
        ({"encodings": (replace(FIRST, categories=FIRST.categories[::-1]), *OTHERS)}, "ascending"),
    ],
)
def test_faulty_categories(changes, cause):
    with pytest.raises(ValueError, match=cause):
        gb.Booster(model_file=with_forest(**changes))


def test_a_tree_too_deep_to_walk():
    nodes = np.zeros(2 * 1025 + 1, NODE)
    nodes["feature"][1::2] = nodes["feature"][-1] = -1
    nodes["left"][:-1:2] = np.arange(1, len(nodes), 2)
    forest = Forest(np.tile(nodes, 3), np.array([len(nodes)] * 3))
    with pytest.raises(ValueError, match="deeper than the limit"):
        gb.Booster(model_file=native.dumps(replace(MODEL, forest=forest)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GOOD.replace(b'"version": 2', b'"version": 999'), "version is 999.*Upgrade"),
        (GOOD[:200], "cut short"),
        (b'{"trees": {}}', "not a gpuboost model"),
        (b"{L\xb2learner", "UBJSON that is cut short"),
        (b"[" * 100_000, "cannot be loaded"),
    ],
    ids=["newer", "truncated", "foreign", "binary", "nested"],
)
def test_the_file_and_the_cause_are_named(content, cause, tmp_path):
    (tmp_path / "broken.json").write_bytes(content)
    with pytest.raises(ValueError, match=rf"broken\.json.*{cause}"):
        gb.Booster(model_file=tmp_path / "broken.json")

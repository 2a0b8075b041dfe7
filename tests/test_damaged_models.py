"""A damaged file either loads as a sound model or raises ValueError. No kernel sees the damage."""

import json
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import getitem

import numpy as np
import pytest

import gpuboost as gb
from gpuboost import formats
from gpuboost.forest import NODE, Forest
from gpuboost.formats import checks, native
from tests.mutations import FILES, ODD_VALUES, as_ubjson, is_refused, share_refused, signed

OLD, GOOD = FILES["model_v1.json"], FILES["model_v2.json"]
MODEL = formats.loads(GOOD)


def with_forest(**changes):
    """A file with the right checksum, so that the checks behind it are reached."""
    return native.dumps(replace(MODEL, forest=replace(MODEL.forest, **changes)))


@pytest.mark.parametrize("name", FILES)
def test_mutated_files(name):
    assert not is_refused(FILES[name])
    assert 0.3 < share_refused(name, range(300)) < 0.97


@pytest.mark.parametrize("name", FILES)
def test_truncated_files(name):
    content = FILES[name]
    assert all(is_refused(content[:size]) for size in range(0, len(content) - 1, 17))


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
        ({"encodings": (replace(FIRST, reads="codes"), *OTHERS)}, "code is out of range"),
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
        (b'{"a":' + b"[" * 100_000, "nested deeper than the limit, 32"),
        (b"{i\x01a" + b"[" * 100_000, "nested deeper than the limit, 32"),
        (b"\0\0\0?" + bytes(140) + b"\x06" + bytes(7) + b"gbtree", "old binary format"),
        (b"\x80\x04\x95", "a pickle"),
        (b"", "not a gpuboost model"),
    ],
    ids=[
        "newer",
        "truncated",
        "foreign",
        "binary",
        "nested",
        "nested UBJSON",
        "old",
        "pickle",
        "empty",
    ],
)
def test_the_file_and_the_cause_are_named(content, cause, tmp_path):
    (tmp_path / "broken.json").write_bytes(content)
    with pytest.raises(ValueError, match=rf"broken\.json.*{cause}"):
        gb.Booster(model_file=tmp_path / "broken.json")


def test_brackets_in_strings_are_not_nesting():
    notes = {"a": "\\", "b": '"' + "[{" * 100}
    assert formats.loads(native.dumps(replace(MODEL, attributes=notes))).attributes == notes


def test_a_file_past_the_limit_is_neither_read_nor_written(tmp_path, monkeypatch):
    with (tmp_path / "huge.json").open("wb") as file:
        file.write(b"{")
        file.truncate(checks.FILE_LIMIT + 1)  # which takes no space
    with pytest.raises(ValueError, match="17,179,869,185 bytes, and the limit is"):
        gb.Booster(model_file=tmp_path / "huge.json")
    monkeypatch.setattr(native, "FILE_LIMIT", 1000)
    with pytest.raises(ValueError, match="would not open"):
        native.dumps(MODEL)


def from_xgboost(sizes=(), tree=(), write=lambda document: json.dumps(document).encode()):
    """A model with no tree, or with one that has these changes."""
    document = json.loads(FILES["xgboost_3.4.json"])
    learner = document["learner"]
    learner.update(feature_names=[], feature_types=[])
    learner["learner_model_param"].update(sizes)
    model = learner["gradient_booster"]["model"]
    first = model["trees"][0] | dict(tree)
    n_trees = 1 if tree else 0
    model.update(trees=[first] * n_trees, tree_info=[0] * n_trees, cats={})
    del model["iteration_indptr"]
    return write(document)


def chain(n_nodes, left, right):
    children = {"left_children": [*left, *[-1] * (n_nodes - len(left))]}
    return children | {"right_children": [*right, *[-1] * (n_nodes - len(right))]}


HUGE = (2**31 - 1).to_bytes(8)
WIDE = replace(FIRST, codes=FIRST.codes.repeat(1000, 0))
LONG_CLASS = {"classes": ["a" * 10**5, *map(str, range(9999))], "base_margins": [0] * 10_000}
CLAIMS = {
    "nulls": (b"{i\x01a[$Z#L" + HUGE + b"}", True),
    "floats": (b"{i\x01a[$d#L" + HUGE + b"}", True),
    "values": (b"{i\x01a[#L" + HUGE + b"}", True),
    "a negative length": (b"{i\x01aSL" + b"\xff" * 8 + b"}", True),
    "classes": (from_xgboost({"num_class": "2147483647"}), True),
    "most classes": (from_xgboost({"num_target": "10000"}, write=as_ubjson), False),
    "features": (from_xgboost({"num_feature": "2147483647"}), True),
    "a cycle": (from_xgboost(tree=chain(9, [1, 1], [2, 2])), True),
    "paths that double": (from_xgboost(tree=chain(99, range(1, 99), range(1, 99))), True),
    "columns": (with_forest(encodings=(WIDE, *OTHERS)), True),
    "a long class": (signed(json.loads(OLD) | LONG_CLASS | {"params": {}}), True),
}


@pytest.mark.parametrize("name", CLAIMS)
def test_a_small_file_claims_little(name):
    content, expected = CLAIMS[name]
    assert is_refused(content) == expected
    tracemalloc.start()
    with suppress(ValueError):
        formats.loads(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000

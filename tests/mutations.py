"""Seeded damage to model files. For a long campaign: python -m tests.mutations FIRST_SEED COUNT."""

import base64
import json
import struct
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import gpuboost as gb
from gpuboost.formats import native, ubjson
from tests.reference import categories
from tests.reference.compare import assert_equal

DATA = Path(__file__).parent / "data"
FILES = {
    path.name: path.read_bytes()
    for path in sorted([*DATA.glob("model_v?.json"), *DATA.glob("xgboost_?.?.*")])
}
NUMBERS = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 3, 7, 255, 256, 2**22, 2**24 - 1, 2**31 - 1, 2**32]
NUMBERS += [2**63 - 1, 0.5, 1e39, 1e308, float("nan"), float("inf"), float("-inf")]
ODD_VALUES = [None, True, -1, 0, 1, 2, 2.5, 10**400, float("nan"), "", "3", "AAAA", {}, [], [[]]]
ODD_VALUES += [[None], ["a"], ["a"] * 3, [1, "a", 2], [10**400] * 3, "reg:logistic", "c", "codes"]
ODD_VALUES += ["levels", "[1,2]", "multi:softmax", "reg:quantileerror", {"a": 1}]


def signed(document):
    """With the right checksum, so that the checks behind it are reached."""
    with suppress(AttributeError, LookupError, TypeError):  # too damaged to have one
        document = document | {"crc32": native._checksum(document)}
    return json.dumps(document).encode()


def as_ubjson(value):
    if isinstance(value, dict):
        pairs = (as_ubjson(name)[1:] + as_ubjson(each) for name, each in value.items())
        return b"{" + b"".join(pairs) + b"}"
    if isinstance(value, list):
        count, items = b"#L" + struct.pack(">q", len(value)), list(map(as_ubjson, value))
        if {each[:1] for each in items} in ({b"L"}, {b"D"}):
            return b"[$" + items[0][:1] + count + b"".join(each[1:] for each in items)
        return b"[" + count + b"".join(items)
    if isinstance(value, str):
        return b"SL" + struct.pack(">q", len(value.encode())) + value.encode()
    if value is None or isinstance(value, bool):
        return {None: b"Z", True: b"T", False: b"F"}[value]
    if isinstance(value, float):
        return b"D" + struct.pack(">d", value)
    return b"L" + struct.pack(">Q", value % 2**64)


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _change_bytes(rng, content):
    content, at, length = bytearray(content), rng.integers(len(content) + 1), rng.integers(1, 9)
    other = rng.integers(len(content) + 1)
    flipped = bytes(each ^ 1 << rng.integers(8) for each in content[at : at + 1])
    marks = _pick(
        rng, [b"\xff" * 8, b"\x7f", b"[$Z#L", b"[#L", b"[", b"{", b'"', b"\\", b"9", b"-"]
    )
    changes = [(1, flipped)] * 4 + [(length, b""), (0, marks), (len(marks), marks)]
    changes += [(len(content), b""), (length, content[other : other + length])]
    n_replaced, new = _pick(rng, changes)
    content[at : at + n_replaced] = new
    return bytes(content)


def _slots(value):
    """Each container and key within. A long list has no more than a short one."""
    keys = list(value) if isinstance(value, dict) else range(0, len(value), 1 + len(value) // 8)
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _slots(value[key])


def _change_structure(rng, document):
    slots = list(_slots(document))
    (holder, key), (other, its) = _pick(rng, slots), _pick(rng, slots)
    value, kind = holder[key], rng.integers(6)
    if kind == 0:
        del holder[key]
    elif kind == 1:
        holder[key] = json.loads(json.dumps(_pick(rng, [other[its]] * 8 + ODD_VALUES)))
    elif isinstance(value, list):
        holder[key] = _pick(rng, [value * 2, value[1:], value[::-1]])
    elif isinstance(value, str) and len(value) % 4 == 0 and len(value) > 20:
        with suppress(ValueError):
            holder[key] = base64.b64encode(_change_bytes(rng, base64.b64decode(value))).decode()
    else:
        holder[key] = str(_pick(rng, NUMBERS)) if isinstance(value, str) else _pick(rng, NUMBERS)


def mutated(name, seed):
    rng, content = np.random.default_rng(seed), FILES[name]
    is_ours, n_changes = name.startswith("model"), _pick(rng, [1, 1, 1, 2, 4])
    if seed % 3 == 0:
        for _ in range(n_changes):
            content = _change_bytes(rng, content)
        with suppress(ValueError, TypeError, AttributeError):
            return signed(json.loads(content)) if is_ours else content
        return content
    if name.endswith(".ubj"):
        content = json.dumps(ubjson.loads(content), default=np.ndarray.tolist)
    document = json.loads(content)
    for _ in range(n_changes):
        _change_structure(rng, document)
    if is_ours:
        return signed(document)
    return as_ubjson(document) if name.endswith(".ubj") else json.dumps(document).encode()


def _rows(model, n_rows=12):
    """A frame that suits the model, and the same values as objects."""
    rng, forest = np.random.default_rng(0), model.forest
    values = rng.integers(-2, 9, size=(n_rows, model.n_features)).astype(object)
    values[::4] = np.nan
    frame = pd.DataFrame(values.astype(float))
    for feature in {*model.categorical, *model.times}:
        own = [each for each in forest.encodings if each.feature == feature]
        levels = own[0].categories if len(own) == 1 and feature not in model.times else []
        is_plain = all(type(each) is str for each in levels) or all(
            type(each) is int and abs(each) < 2**24 for each in levels
        )
        is_compared = (forest.nodes["feature"][~forest.has_set] == feature).any()
        choices = [np.nan, *(levels if is_plain and not is_compared else ())]
        values[:, feature] = column = [_pick(rng, choices) for _ in range(n_rows)]
        frame[feature] = (
            column if len(choices) == 1 or own[0].takes_codes else pd.Categorical(column)
        )
    return frame, values


def is_refused(content):
    """If it isn't, the model must predict what its trees say, and save again."""
    start = time.process_time()
    try:
        with warnings.catch_warnings(action="error"):
            booster = gb.Booster(model_file=content)
    except ValueError as error:
        assert "cannot be loaded" in str(error)
        return True
    finally:
        assert time.process_time() - start < 1
    model = booster.model
    frame, values = (
        _rows(model) if model.n_features < 1000 else [np.full((1, model.n_features), np.nan)] * 2
    )
    base = np.tile(model.base_margins, (len(values), 1)) if model.needs_base_margin else None
    options = {"base_margin": base, "validate_features": False}
    margins = booster.predict(gb.DMatrix(frame), output_margin=True, **options)
    with np.errstate(over="ignore"):
        expected = categories.margins(model.forest, model.base_margins, values)
    assert_equal(margins.reshape(len(values), -1), expected)
    assert len(booster.predict(frame, **options)) == len(values)
    assert len(booster.predict(frame, pred_leaf=True, **options)) == len(values)
    assert gb.Booster(model_file=booster.save_raw()).save_raw() == booster.save_raw()
    return False


def share_refused(name, seeds):
    refused = []
    for seed in seeds:
        try:
            refused.append(is_refused(mutated(name, seed)))
        except Exception as error:
            error.add_note(f"From mutated({name!r}, {seed}).")
            raise
    return np.mean(refused)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for name in FILES:
        print(f"{name}: {share_refused(name, range(first, first + count)):.0%} refused")

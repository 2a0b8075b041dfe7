"""gpuboost's own model file: versioned JSON that holds only data. See docs/model-format.md."""

import binascii
import json
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.data.table import FEATURE_LIMIT
from gpuboost.forest import NODE, SET, Encoding, Forest, Model
from gpuboost.formats.checks import FILE_LIMIT, check_forest, expect, is_list
from gpuboost.objectives import find_objective

FORMAT = "gpuboost"
VERSION = 4
_SIZES = np.dtype("<i8")
_NODE_FIELDS = NODE.names or ()
_NEW_IN_VERSION_2: dict[str, Any] = {
    "needs_base_margin": False,
    "attributes": {},
    "training_state": None,
    "encodings": [],
    "sets": "",
}
_NEW_IN_VERSION_3: dict[str, Any] = {
    "datetimes": [],
    "durations": [],
    "crowded": [],
    "absent_is_missing": False,
}
OLDER_FILES = _NEW_IN_VERSION_2 | _NEW_IN_VERSION_3  # what a file that lacks these fields means
# XGBoost's file has no place for these fields, so an export keeps them in an attribute.
XGBOOST_ATTRIBUTE = "gpuboost_fields"
KEPT_IN_XGBOOST = ("classes", "missing", "needs_base_margin", "datetimes", "durations")
_CLASS_TEXT_LIMIT = 2**24
_TIMES = ("datetime", "duration")


def _encode(array: NDArray[Any]) -> str:
    return binascii.b2a_base64(array.tobytes(), newline=False).decode()


def _decode(text: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.frombuffer(binascii.a2b_base64(text, strict_mode=True), dtype)


def _checksum(document: dict[str, Any]) -> int:
    """Of every other field, however the file is indented or ordered."""
    # The trees' base64 is nearly all of a file, and takes ten times as long to write as to sum.
    apart = ("crc32", "trees") if document["version"] >= 3 else ("crc32",)
    rest = {name: value for name, value in document.items() if name not in apart}
    crc = zlib.crc32(json.dumps(rest, sort_keys=True, separators=(",", ":")).encode())
    for _, text in sorted(document["trees"].items()) if "trees" in apart else ():
        crc = zlib.crc32(text.encode(), crc)
    return crc


def fields_of(model: Model) -> dict[str, Any]:
    """Those that don't make the forest."""
    classes = model.classes
    return {
        "params": model.params,
        "n_features": model.n_features,
        "feature_names": model.feature_names,
        **{
            f"{kind}s": sorted(i for i, each in model.times.items() if each == kind)
            for kind in _TIMES
        },
        "crowded": sorted(model.crowded),
        "absent_is_missing": model.absent_is_missing,
        "classes": None if classes is None else classes.tolist(),
        # As text, since JSON has no infinity.
        **({} if model.missing is None else {"missing": repr(model.missing)}),
        "base_margins": model.base_margins.tolist(),
        "best_score": model.best_score,
        "needs_base_margin": model.needs_base_margin,
        "attributes": dict(sorted(model.attributes.items())),
        "training_state": model.training_state,
    }


def dumps(model: Model) -> bytes:
    forest = model.forest
    document: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        **fields_of(model),
        "encodings": [
            {
                "feature": each.feature,
                "reads": each.reads,
                "categories": each.categories,
                "codes": [_encode(column) for column in each.codes],
            }
            for each in forest.encodings
        ],
        "sets": _encode(forest.sets),
        "trees": {
            "sizes": _encode(forest.sizes.astype(_SIZES)),
            **{name: _encode(forest.nodes[name]) for name in _NODE_FIELDS},
            **({} if forest.numbers is None else {"numbers": _encode(forest.numbers)}),
        },
    }
    document["crc32"] = _checksum(document)
    content = json.dumps(document, indent=1, allow_nan=False).encode() + b"\n"
    if len(content) > FILE_LIMIT:
        raise ValueError(
            f"This model takes {len(content):,} bytes, and a file of over {FILE_LIMIT:,} would not "
            "open. Save fewer rounds, as booster[:n]."
        )
    return content


def read(document: dict[str, Any]) -> Model:
    """The model in a parsed file, checked so thoroughly that the kernels can trust it."""
    version = parameters.check("version", document["version"], parameters.whole(1, 2**31))
    if version > VERSION:
        raise ValueError(
            f"its format version is {version}, and this gpuboost reads up to {VERSION}. "
            "Upgrade gpuboost"
        )
    expect(document["crc32"] == _checksum(document), "it is damaged, as its checksum is wrong")
    if version == 1:
        document |= _NEW_IN_VERSION_2
    if version <= 2:
        document |= _NEW_IN_VERSION_3
    return checked_model(document, _read_forest(document))


def checked_model(document: dict[str, Any], forest: Forest) -> Model:
    """`document` has the fields of the newest version, except for those that make the forest."""
    stored = document["params"]
    expect(isinstance(stored, dict), "params must be an object")
    chosen = parameters.with_defaults(parameters.parse(stored))
    params = {name: chosen[name] for name in parameters.IN_MODEL}
    n_features = parameters.check(
        "n_features", document["n_features"], parameters.whole(1, FEATURE_LIMIT)
    )
    names = document["feature_names"]
    expect(
        names is None or (is_list(names, str) and len(names) == len({*names}) == n_features),
        f"feature_names must be {n_features} different strings",
    )

    base = document["base_margins"]
    objective = find_objective(params["objective"])
    is_multiclass = objective.is_multiclass
    expect(
        is_list(base, float, int)
        and 1 <= len(base) <= parameters.CLASS_LIMIT
        and all(map(math.isfinite, base))
        and objective.fixed_outputs(params) in (None, len(base)),
        "base_margins must hold a finite number for each output",
    )
    n_outputs = len(base)
    score = document["best_score"]
    expect(
        score is None or (is_list([score], float, int) and math.isfinite(score)), "bad best_score"
    )
    classes = document["classes"]
    expect(
        classes is None
        or (
            (is_list(classes, str) or is_list(classes, bool, int, float))
            and 1 <= len(classes) <= max(2, n_outputs)
            and (len(classes) == n_outputs or n_outputs <= 2 or not is_multiclass)
        ),
        "classes must list one label for each class",
    )
    missing = document.get("missing")
    expect(missing is None or isinstance(missing, str), "missing must be a number as text")
    attributes, state = document["attributes"], document["training_state"]
    expect(
        isinstance(attributes, dict) and is_list([*attributes.values()], str),
        "attributes must be an object of strings",
    )
    expect(state is None or isinstance(state, dict), "training_state must be an object")
    json.dumps(state, allow_nan=False)  # as saving it again will demand
    expect(is_list([document["needs_base_margin"]], bool), "needs_base_margin must be a boolean")
    expect(is_list([document["absent_is_missing"]], bool), "absent_is_missing must be a boolean")
    for name in ("datetimes", "durations", "crowded"):
        expect(
            is_list(document[name], int) and all(0 <= i < n_features for i in document[name]),
            f"{name} must list features",
        )

    model = Model(
        params,
        n_features,
        names,
        np.array(base, np.float64),
        forest,
        score,
        None if classes is None else _read_classes(classes),
        None if missing is None else float(missing),
        dict(attributes),
        document["needs_base_margin"],
        state,
        {feature: kind for kind in _TIMES for feature in document[f"{kind}s"]},
        document["absent_is_missing"],
        frozenset(document["crowded"]),
    )
    check_forest(model.forest, n_features, model.trees_per_round)
    return model


def _read_classes(labels: list[Any]) -> NDArray[Any]:
    padded = len(labels) * max(len(str(each)) for each in labels)  # as NumPy holds strings
    expect(padded <= _CLASS_TEXT_LIMIT, f"classes take over {_CLASS_TEXT_LIMIT:,} characters")
    past_int64 = is_list(labels, int) and max(labels) >= 2**63  # NumPy would make these floats
    return np.array(labels, np.uint64 if past_int64 else None)


def _read_encoding(stored: Any) -> Encoding:
    feature, categories, texts = stored["feature"], stored["categories"], stored["codes"]
    expect(is_list([feature], int), "an encoding's feature must be a whole number")
    expect(is_list(categories, str, int, float), "categories must be strings or numbers")
    expect(is_list(texts, str), "codes must be strings")
    codes = [_decode(text, np.dtype(np.uint8)) for text in texts]
    expect(all(len(each) == len(categories) for each in codes), "each category needs a code")
    return Encoding(feature, categories, np.array(codes), stored.get("reads", "values"))


def _read_forest(document: Any) -> Forest:
    expect(is_list(document["encodings"], dict), "encodings must be a list of objects")
    encodings, trees = tuple(map(_read_encoding, document["encodings"])), document["trees"]
    fields = {name: _decode(trees[name], NODE[name]) for name in _NODE_FIELDS}
    nodes = np.empty(len(fields["feature"]), NODE)
    for name, values in fields.items():
        expect(len(values) == len(nodes), f"{name} has {len(values)} values for {len(nodes)} nodes")
        nodes[name] = values
    sizes, sets = _decode(trees["sizes"], _SIZES), _decode(document["sets"], SET)
    numbers = _decode(trees["numbers"], np.dtype("<i4")) if "numbers" in trees else None
    return Forest(nodes, sizes, sets, encodings, numbers)

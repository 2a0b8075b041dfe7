"""gpuboost's own model file: versioned JSON that holds only data. See docs/model-format.md."""

import base64
import json
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import params as parameters
from gpuboost.data.table import FEATURE_LIMIT
from gpuboost.forest import ENCODING_COLUMNS, NODE, SET, Encoding, Forest, Model
from gpuboost.formats.checks import check_forest, expect
from gpuboost.objectives import find_objective

FORMAT = "gpuboost"
VERSION = 3
_SIZES = np.dtype("<i8")
_NODE_FIELDS = NODE.names or ()
_NEW_IN_VERSION_2: dict[str, Any] = {
    "needs_base_margin": False,
    "attributes": {},
    "training_state": None,
    "encodings": [],
    "sets": "",
}
_NEW_IN_VERSION_3: dict[str, Any] = {"datetimes": [], "durations": [], "absent_is_missing": False}
_TIMES = ("datetime", "duration")


def _encode(array: NDArray[Any]) -> str:
    return base64.b64encode(array.tobytes()).decode()


def _decode(text: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(text, validate=True), dtype)


def _checksum(document: dict[str, Any]) -> int:
    """Of every other field, however the file is indented or ordered."""
    rest = {name: value for name, value in document.items() if name != "crc32"}
    return zlib.crc32(json.dumps(rest, sort_keys=True, separators=(",", ":")).encode())


def dumps(model: Model) -> bytes:
    forest, classes = model.forest, model.classes
    document: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "params": model.params,
        "n_features": model.n_features,
        "feature_names": model.feature_names,
        **{
            f"{kind}s": sorted(i for i, each in model.times.items() if each == kind)
            for kind in _TIMES
        },
        "absent_is_missing": model.absent_is_missing,
        "classes": None if classes is None else classes.tolist(),
        # As text, since JSON has no infinity.
        **({} if model.missing is None else {"missing": repr(model.missing)}),
        "base_margins": model.base_margins.tolist(),
        "best_score": model.best_score,
        "needs_base_margin": model.needs_base_margin,
        "attributes": dict(sorted(model.attributes.items())),
        "training_state": model.training_state,
        "encodings": [
            {
                "feature": each.feature,
                "categories": each.categories,
                "codes": [_encode(column) for column in each.codes],
            }
            for each in forest.encodings
        ],
        "sets": _encode(forest.sets),
        "trees": {
            "sizes": _encode(forest.sizes.astype(_SIZES)),
            **{name: _encode(forest.nodes[name]) for name in _NODE_FIELDS},
        },
    }
    document["crc32"] = _checksum(document)
    return json.dumps(document, indent=1, allow_nan=False).encode() + b"\n"


def loads(content: bytes | bytearray, source: str = "The model") -> Model:
    """The model in `content`, checked so thoroughly that the kernels can trust it."""
    try:
        return _read(json.loads(content))
    except json.JSONDecodeError as error:
        cause = f"it is cut short or is not JSON ({error})"
    except UnicodeDecodeError:
        cause = "not a gpuboost model, which is JSON text"
    except KeyError as error:
        cause = f"the field {error} is missing"
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        cause = str(error).rstrip(".")
    raise ValueError(f"{source} cannot be loaded: {cause}.")


def _read(document: Any) -> Model:
    expect(isinstance(document, dict) and document.get("format") == FORMAT, "not a gpuboost model")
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
    stored = document["params"]
    expect(isinstance(stored, dict), "params must be an object")
    chosen = parameters.with_defaults(parameters.parse(stored))
    params = {name: chosen[name] for name in parameters.IN_MODEL}
    n_features = parameters.check(
        "n_features", document["n_features"], parameters.whole(1, FEATURE_LIMIT)
    )
    names = document["feature_names"]
    expect(
        names is None or (_is_list(names, str) and len(names) == n_features),
        f"feature_names must be {n_features} strings",
    )

    base = document["base_margins"]
    objective = find_objective(params["objective"])
    is_multiclass = objective.is_multiclass
    expect(
        _is_list(base, float, int)
        and 1 <= len(base) <= parameters.CLASS_LIMIT
        and all(map(math.isfinite, base))
        and objective.fixed_outputs(params) in (None, len(base)),
        "base_margins must hold a finite number for each output",
    )
    n_outputs = len(base)
    score = document["best_score"]
    expect(
        score is None or (_is_list([score], float, int) and math.isfinite(score)), "bad best_score"
    )
    classes = document["classes"]
    expect(
        classes is None
        or (
            (_is_list(classes, str) or _is_list(classes, bool, int, float))
            and 1 <= len(classes) <= max(2, n_outputs)
            and (len(classes) == n_outputs or n_outputs <= 2 or not is_multiclass)
        ),
        "classes must list one label for each class",
    )
    missing = document.get("missing")
    expect(missing is None or isinstance(missing, str), "missing must be a number as text")
    attributes, state = document["attributes"], document["training_state"]
    expect(
        isinstance(attributes, dict) and _is_list([*attributes.values()], str),
        "attributes must be an object of strings",
    )
    expect(state is None or isinstance(state, dict), "training_state must be an object")
    json.dumps(state, allow_nan=False)  # as saving it again will demand
    expect(_is_list([document["needs_base_margin"]], bool), "needs_base_margin must be a boolean")
    expect(_is_list([document["absent_is_missing"]], bool), "absent_is_missing must be a boolean")
    for name in ("datetimes", "durations"):
        expect(
            _is_list(document[name], int) and all(0 <= i < n_features for i in document[name]),
            f"{name} must list features",
        )

    model = Model(
        params,
        n_features,
        names,
        np.array(base, np.float64),
        _read_forest(document),
        score,
        None if classes is None else _read_classes(classes),
        None if missing is None else float(missing),
        dict(attributes),
        document["needs_base_margin"],
        state,
        {feature: kind for kind in _TIMES for feature in document[f"{kind}s"]},
        document["absent_is_missing"],
    )
    check_forest(model.forest, n_features, model.trees_per_round)
    return model


def _is_list(value: Any, *kinds: type) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= set(kinds)


def _read_classes(labels: list[Any]) -> NDArray[Any]:
    past_int64 = _is_list(labels, int) and max(labels) >= 2**63  # NumPy would make these floats
    return np.array(labels, np.uint64 if past_int64 else None)


def _read_encoding(stored: Any) -> Encoding:
    feature, categories, texts = stored["feature"], stored["categories"], stored["codes"]
    expect(_is_list([feature], int), "an encoding's feature must be a whole number")
    expect(_is_list(categories, str, int, float), "categories must be strings or numbers")
    expect(
        _is_list(texts, str) and 1 <= len(texts) <= ENCODING_COLUMNS,
        f"codes must be 1 to {ENCODING_COLUMNS} strings",
    )
    codes = [_decode(text, np.dtype(np.uint8)) for text in texts]
    expect(all(len(each) == len(categories) for each in codes), "each category needs a code")
    return Encoding(feature, categories, np.array(codes))


def _read_forest(document: Any) -> Forest:
    expect(_is_list(document["encodings"], dict), "encodings must be a list of objects")
    encodings, trees = tuple(map(_read_encoding, document["encodings"])), document["trees"]
    fields = {name: _decode(trees[name], NODE[name]) for name in _NODE_FIELDS}
    nodes = np.empty(len(fields["feature"]), NODE)
    for name, values in fields.items():
        expect(len(values) == len(nodes), f"{name} has {len(values)} values for {len(nodes)} nodes")
        nodes[name] = values
    return Forest(nodes, _decode(trees["sizes"], _SIZES), _decode(document["sets"], SET), encodings)

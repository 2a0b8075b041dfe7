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
from gpuboost.forest import NODE, Forest, Model
from gpuboost.formats.checks import check_forest, expect
from gpuboost.objectives import find_objective

FORMAT = "gpuboost"
VERSION = 1
_SIZES = np.dtype("<i8")
_NODE_FIELDS = NODE.names or ()


def _encode(array: NDArray[Any]) -> str:
    return base64.b64encode(array.tobytes()).decode()


def _decode(text: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(text, validate=True), dtype)


def _checksum(forest: Forest) -> int:
    return zlib.crc32(forest.nodes.tobytes(), zlib.crc32(forest.sizes.astype(_SIZES).tobytes()))


def dumps(model: Model) -> bytes:
    forest, classes = model.forest, model.classes
    document = {
        "format": FORMAT,
        "version": VERSION,
        "params": model.params,
        "n_features": model.n_features,
        "feature_names": model.feature_names,
        "classes": None if classes is None else classes.tolist(),
        # As text, since JSON has no infinity.
        **({} if model.missing is None else {"missing": repr(model.missing)}),
        "base_margins": model.base_margins.tolist(),
        "best_score": model.best_score,
        "trees": {
            "crc32": _checksum(forest),
            "sizes": _encode(forest.sizes.astype(_SIZES)),
            **{name: _encode(forest.nodes[name]) for name in _NODE_FIELDS},
        },
    }
    return json.dumps(document, indent=1, allow_nan=False).encode() + b"\n"


def loads(content: bytes | bytearray, source: str = "The model") -> Model:
    """The model in `content`, checked so thoroughly that the kernels can trust it."""
    try:
        return _read(json.loads(content))
    except json.JSONDecodeError as error:
        cause = f"it is cut short or is not JSON ({error})"
    except KeyError as error:
        cause = f"the field {error} is missing"
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        cause = str(error).rstrip(".")
    raise ValueError(f"{source} cannot be loaded: {cause}.")


def _read(document: Any) -> Model:
    expect(isinstance(document, dict) and document.get("format") == FORMAT, "not a gpuboost model")
    if (version := document["version"]) != VERSION:
        raise ValueError(
            f"its format version is {version!r}, and this gpuboost reads up to {VERSION}. "
            "Upgrade gpuboost"
        )
    stored = document["params"]
    expect(isinstance(stored, dict), "params must be an object")
    params: dict[str, Any] = dict.fromkeys(stored)
    params |= parameters.parse(stored)
    n_features = parameters.check(
        "n_features", document["n_features"], parameters.whole(1, FEATURE_LIMIT)
    )
    names = document["feature_names"]
    expect(
        names is None or (_is_list(names, str) and len(names) == n_features),
        f"feature_names must be {n_features} strings",
    )

    base = document["base_margins"]
    is_multiclass = find_objective(params["objective"]).is_multiclass
    n_outputs = params["num_class"] if is_multiclass else 1
    expect(
        _is_list(base, float, int) and len(base) == n_outputs and all(map(math.isfinite, base)),
        f"base_margins must be {n_outputs} finite numbers",
    )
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
            and (len(classes) == n_outputs or n_outputs <= 2)
        ),
        "classes must list one label for each class",
    )
    missing = document.get("missing")
    expect(missing is None or isinstance(missing, str), "missing must be a number as text")

    forest = _read_forest(document["trees"])
    check_forest(forest, n_features, n_outputs)
    classes = None if classes is None else np.array(classes)
    missing = None if missing is None else float(missing)
    base = np.array(base, np.float64)
    return Model(params, n_features, names, base, forest, score, classes, missing)


def _is_list(value: Any, *kinds: type) -> bool:
    return isinstance(value, list) and all(type(each) in kinds for each in value)


def _read_forest(trees: Any) -> Forest:
    fields = {name: _decode(trees[name], NODE[name]) for name in _NODE_FIELDS}
    nodes = np.empty(len(fields["feature"]), NODE)
    for name, values in fields.items():
        expect(len(values) == len(nodes), f"{name} has {len(values)} values for {len(nodes)} nodes")
        nodes[name] = values
    forest = Forest(nodes, _decode(trees["sizes"], _SIZES))
    expect(trees["crc32"] == _checksum(forest), "the trees are damaged, as their checksum is wrong")
    return forest

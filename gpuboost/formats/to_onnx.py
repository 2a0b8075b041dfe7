"""Writes a model as an ONNX graph that takes raw values. See docs/exporting.md."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost import extras
from gpuboost.data import rounding
from gpuboost.forest import NODE, UNNAMED, Category, Encoding, Forest, Model
from gpuboost.formats import exporting
from gpuboost.objectives import find_objective

SPLIT_LIMIT = 30_000_000  # counting a set's every 5 members as one; a graph must stay under 2 GiB
_OPSETS = {"": 21, "ai.onnx.ml": 5}
_IR_VERSION = 10  # the first that has those
_LESS, _MEMBER = 1, 6  # modes of TreeEnsemble's nodes


class _Graph:
    """A graph in the making. A value is its name, or an array that becomes a constant."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.onnx = extras.load("onnx", "onnx", "Exporting to ONNX")
        self.proto = self.onnx.ModelProto(ir_version=_IR_VERSION, producer_name="gpuboost")
        for domain, version in _OPSETS.items():
            self.proto.opset_import.add(domain=domain, version=version)
        self._graph, self._names = self.proto.graph, {"", *reserved}
        self._graph.name = "gpuboost"

    def fresh(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def type_of(self, dtype: Any) -> Any:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _describe(self, name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self.type_of(dtype), ["rows", *shape])

    def input(self, name: str, dtype: Any, width: int) -> str:
        self._graph.input.append(self._describe(name, dtype, (width,)))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: tuple[int, ...]) -> None:
        """Gives `value` as an output with this shape for each row."""
        node = self._node("Reshape", self.fresh(name), value, np.array([0, *shape]))
        self._graph.output.append(self._describe(node.output[0], dtype, shape))

    def _tensor(self, values: Any) -> Any:
        values = np.asarray(values)
        if values.dtype.kind not in "OU":
            return self.onnx.numpy_helper.from_array(values)
        texts = [each.encode() for each in values.tolist()]
        return self.onnx.TensorProto(
            data_type=self.type_of(object), dims=values.shape, string_data=texts
        )

    def _constant(self, values: Any) -> str:
        tensor = self._tensor(values)
        tensor.name = self.fresh(f"constant_{len(self._graph.initializer)}")
        self._graph.initializer.append(tensor)
        return str(tensor.name)

    def _node(self, operator: str, result: str, *values: Any) -> Any:
        inputs = [each if isinstance(each, str) else self._constant(each) for each in values]
        domain, _, name = operator.rpartition(".")
        return self._graph.node.add(op_type=name, domain=domain, input=inputs, output=[result])

    def __call__(self, operator: str, *values: Any, **attributes: Any) -> str:
        """Adds a node, and names its result. An attribute is an int, a list of them or an array."""
        result = self.fresh(f"value_{len(self._graph.node)}")
        node, kinds = self._node(operator, result, *values), self.onnx.AttributeProto
        for name, value in attributes.items():
            if isinstance(value, list):
                node.attribute.add(name=name, type=kinds.INTS, ints=value)
            elif isinstance(value, np.ndarray):
                node.attribute.add(name=name, type=kinds.TENSOR, t=self._tensor(value))
            else:
                node.attribute.add(name=name, type=kinds.INT, i=value)
        if operator == "TopK":
            node.output.append(self.fresh("places"))
        return result

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=self.type_of(dtype))


def dumps(model: Model) -> bytes:
    graph = _Graph(model.feature_names or ())
    categories = exporting.categories_by_feature(model, "ONNX")
    texts = {feature for feature, each in categories.items() if each and isinstance(each[0], str)}
    if model.feature_names:  # an ID keeps no categories, and anything can be given as a string
        texts |= {each.feature for each in model.forest.encodings if not each.takes_codes} - {
            feature for feature, each in categories.items() if each
        }
    inputs = _Inputs(graph, model, texts)
    summed = _sum_trees(graph, inputs, model)
    base: Any = model.base_margins
    if model.needs_base_margin:
        base = graph.input(graph.fresh("base_margin"), float, model.n_outputs)
    _write_outputs(graph, model, graph("Add", summed, base))

    missing = ""
    while any(missing in categories[feature] for feature in texts):
        missing += "?"
    notes = {
        "objective": model.params["objective"],
        "feature_names": json.dumps(model.feature_names),
        "classes": json.dumps(None if model.classes is None else model.classes.tolist()),
        "missing_string": missing,
    }
    graph.onnx.helper.set_model_props(graph.proto, notes)
    return bytes(graph.proto.SerializeToString())


class _Inputs:
    """One matrix of numbers, or if some features are strings, a column for each feature."""

    def __init__(self, graph: _Graph, model: Model, texts: set[int]) -> None:
        self._graph, self._model, self._texts = graph, model, texts
        self._numeric = [i for i in range(model.n_features) if i not in texts]
        if texts:
            given = model.feature_names or [""] * model.n_features
            names = [name or graph.fresh(f"f{i}") for i, name in enumerate(given)]
            self._columns = [
                graph.input(name, object if i in texts else float, 1)
                for i, name in enumerate(names)
            ]
            parts = [self._columns[i] for i in self._numeric]
            if not parts:  # trees of one leaf still need something to split on
                parts = [graph.cast(self._places(self._columns[0], []), float)]
            self.numbers = graph("Concat", *parts, axis=1)
        else:
            self.numbers = graph.input(graph.fresh("X"), float, model.n_features)
        self.width = max(1, len(self._numeric))
        if model.missing is not None:
            single = float(rounding.to_float32(np.array(model.missing)))  # in data that was float32
            is_time = np.isin(self._numeric or [-1], list(model.times))  # which no marker hides
            for marker in sorted({model.missing, single if np.isfinite(single) else model.missing}):
                is_marker = graph("Equal", self.numbers, np.where(is_time, np.nan, marker))
                self.numbers = graph("Where", is_marker, np.nan, self.numbers)

    def column_of(self, features: NDArray[np.integer]) -> NDArray[np.intp]:
        """Where these features are among `numbers`."""
        return np.searchsorted(self._numeric, features)

    def codes(self, encoding: Encoding, columns: list[int]) -> str:
        """Some columns of the encoding, with NaN for code 0."""
        graph, feature = self._graph, encoding.feature
        if feature in self._texts:
            places = self._places(self._columns[feature], encoding.categories)
        else:
            if any(float(each) != each for each in encoding.categories):
                exporting.refuse(
                    "ONNX",
                    f"The categories of {exporting.named(self._model, [feature])} are too large "
                    "for float64. Train on them as strings.",
                )
            values = graph("Gather", self.numbers, self.column_of(np.array([feature])), axis=1)
            if encoding.takes_codes:
                values = graph.cast(graph("Floor", graph.cast(values, np.float32)), float)
            places = self._places(values, encoding.categories, float)
            if encoding.takes_codes:
                places = graph("Where", graph("IsNaN", values), np.int64(-2), places)
        ends = np.tile([0, UNNAMED if encoding.takes_codes else 0], (len(columns), 1))
        table = np.hstack([encoding.codes[columns], ends]).T.astype(np.uint8)
        codes = graph("Gather", table, graph("Squeeze", places, np.array([1])))
        return graph("Gather", np.append(np.nan, np.arange(1, 256)), graph.cast(codes, np.int32))

    def _places(self, values: str, categories: list[Category], dtype: Any = object) -> str:
        """Each value's place among the categories, or -1."""
        keys = np.array(categories or ["0"], dtype)  # there must be one
        places = np.arange(len(keys)) if categories else np.array([-1])
        return self._graph(
            "ai.onnx.ml.LabelEncoder",
            values,
            keys_tensor=keys,
            values_tensor=places,
            default_tensor=np.array([-1]),
        )


def _with_splits(forest: Forest) -> Forest:
    """TreeEnsemble needs a tree, and each needs a split: a lone leaf becomes one with two alike."""
    if len(forest) == 0:
        forest = Forest(np.zeros(1, NODE), np.ones(1, np.int64))
    is_lone = forest.sizes == 1
    nodes = forest.nodes.repeat(np.repeat(1 + 2 * is_lone, forest.sizes))
    grown = Forest(nodes, forest.sizes + 2 * is_lone, forest.sets, forest.encodings)
    for place, (feature, left) in enumerate([(0, 1), (-1, 0), (-1, 0)]):
        lone = grown.roots[is_lone] + place
        nodes["feature"][lone], nodes["left"][lone] = feature, left
    return grown


def _sum_trees(graph: _Graph, inputs: _Inputs, model: Model) -> str:
    forest = _with_splits(model.forest)
    nodes, is_split = forest.nodes, forest.nodes["feature"] >= 0
    at_set = np.flatnonzero(forest.has_set[is_split])
    columns = inputs.column_of(nodes["feature"][is_split])

    by_encoding: dict[int, list[int]] = {}
    right = exporting.codes_going_right(forest)
    occurs = np.zeros_like(right)
    groups = exporting.splits_by_column(forest)
    for place, ((encoding, column), splits) in enumerate(groups.items(), inputs.width):
        by_encoding.setdefault(encoding, []).append(column)
        columns[at_set[splits]] = place
        occurs[splits] = np.isin(range(256), forest.encodings[encoding].codes[column])
    occurs[:, 0], occurs[:, UNNAMED] = False, True
    codes = [inputs.codes(forest.encodings[place], own) for place, own in by_encoding.items()]
    table = graph("Concat", inputs.numbers, *codes, axis=1) if codes else inputs.numbers

    # A row that passes a node's test goes left, unless the node is flipped.
    thresholds = nodes["threshold"][is_split]
    modes, flipped = np.full(len(columns), _LESS, np.uint8), np.zeros(len(columns), bool)
    right, left = right & occurs, ~right & occurs
    lowest_right = np.where(right.any(axis=1), right.argmax(axis=1), 256)
    is_cut = ~(left & (np.arange(256) > lowest_right[:, None])).any(axis=1)  # as statistics' are
    thresholds[at_set] = lowest_right
    at_set, right, left = at_set[~is_cut], right[~is_cut], left[~is_cut]
    modes[at_set], flipped[at_set] = _MEMBER, right.sum(axis=1) < left.sum(axis=1)
    members = np.where(flipped[at_set, None], right, left)  # the shorter list
    listed = np.append(np.arange(256), np.nan)[  # NaN ends each
        np.pad(members, [(0, 0), (0, 1)], constant_values=True).nonzero()[1]
    ]
    if (size := len(columns) + len(listed) // 5) > SPLIT_LIMIT:
        exporting.refuse("ONNX", f"It has {size:,} splits, and {SPLIT_LIMIT:,} fit in a file.")

    numbers = np.where(is_split, is_split.cumsum(), (~is_split).cumsum()) - 1
    children = (nodes["left"] + np.repeat(forest.roots, forest.sizes))[is_split]
    passed, failed = children + flipped, children + ~flipped
    outputs = np.repeat(np.arange(len(forest)) % model.n_outputs, forest.sizes)
    return graph(
        "ai.onnx.ml.TreeEnsemble",
        table,
        n_targets=model.n_outputs,
        tree_roots=numbers[forest.roots].tolist(),
        nodes_featureids=columns.tolist(),
        nodes_modes=modes,
        nodes_splits=thresholds,
        nodes_missing_value_tracks_true=(nodes["missing_left"][is_split] ^ flipped).tolist(),
        nodes_truenodeids=numbers[passed].tolist(),
        nodes_trueleafs=(1 - is_split[passed]).tolist(),
        nodes_falsenodeids=numbers[failed].tolist(),
        nodes_falseleafs=(1 - is_split[failed]).tolist(),
        leaf_targetids=outputs[~is_split].tolist(),
        leaf_weights=nodes["value"][~is_split],
        **({"membership_values": listed} if len(listed) else {}),
    )


def _apply_link(graph: _Graph, link: str, margins: str, n_outputs: int) -> str:
    match link:
        case "kSigmoid":
            return graph("Reciprocal", graph("Add", graph("Exp", graph("Neg", margins)), 1.0))
        case "kExponential":
            return graph("Exp", margins)
        case "kAboveZero":
            return graph.cast(graph("Greater", margins, 0.0), float)
        case "kProbabilities":
            return graph("Softmax", margins)
        case "kLikeliestClass":
            return graph.cast(graph("ArgMax", margins, axis=1), float)
        case "kAscending":
            return graph("TopK", margins, np.array([n_outputs]), largest=0)
    return margins


def _write_outputs(graph: _Graph, model: Model, margins: str) -> None:
    objective, n_outputs = find_objective(model.params["objective"]), model.n_outputs
    if (classes := model.classes) is None:
        prediction = _apply_link(graph, objective.link, margins, n_outputs)
        graph.output("prediction", prediction, float, objective.prediction_shape(n_outputs, False))
        return
    link = {"kLogOdds": "kSigmoid", "kLikeliestClass": "kProbabilities"}
    shares = _apply_link(graph, link.get(objective.link, objective.link), margins, n_outputs)
    if len(classes) == 1:
        shares = graph("Softmax", graph("Gather", margins, np.array([0]), axis=1))
    elif n_outputs == 1:
        shares = graph("Concat", graph("Sub", 1.0, shares), shares, axis=1)
    labels = graph("Gather", classes, graph("ArgMax", shares, axis=1))
    graph.output("label", labels, object if classes.dtype.kind == "U" else classes.dtype, ())
    graph.output("probabilities", shares, float, (len(classes),))

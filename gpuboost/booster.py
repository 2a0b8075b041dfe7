"""The trained model, as users hold it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NoReturn, Self

from gpuboost import formats, scoring
from gpuboost import params as parameters
from gpuboost.backend import Backend, arrays
from gpuboost.custom import custom_metric
from gpuboost.data.frames import is_iterator
from gpuboost.data.schema import Schema, check_names
from gpuboost.data.streams import read_or_stream
from gpuboost.data.table import Table, read_like
from gpuboost.devices import open_backend
from gpuboost.files import write_atomically
from gpuboost.forest import Forest, Model
from gpuboost.formats import ModelSource as ModelSource
from gpuboost.formats import native, to_onnx, to_xgboost, xgboost_config
from gpuboost.inference import Predictor
from gpuboost.inspection.methods import Inspection
from gpuboost.matrix import DMatrix
from gpuboost.notes import Notes, notes_of, with_notes
from gpuboost.ranges import IterationRange, read_range, read_slice
from gpuboost.shap.explanation import Explanation, require_room_to_explain

_KEPT_PREDICTORS = 4  # each for one range of rounds
_GPU_WORTHY_STEPS = 2**26  # on the CPU, fewer take less time than starting on a GPU


class Booster(Notes, Inspection):
    """A trained model. `train` returns one, and `Booster(model_file=...)` loads one.

    Args:
        params: Where to predict: `device` and `nthread`. These are never saved.
        cache: Accepted as in XGBoost. Nothing needs preparing.
        model_file: A path, or the bytes from `save_raw`.
    """

    _kept: tuple[Forest, Callable[[int, int], Predictor]] | None = None

    def __init__(
        self,
        params: Mapping[str, Any] | None = None,
        cache: Sequence[DMatrix] | None = None,
        model_file: ModelSource | None = None,
    ) -> None:
        self._model: Model | None = None
        self._settings: dict[str, Any] = {}
        if model_file is not None:
            self.load_model(model_file)
        self.set_param(params or {})

    @property
    def model(self) -> Model:
        """The model as plain arrays."""
        if self._model is None:
            raise ValueError("This Booster is empty. Call load_model, or get one from train.")
        return self._model

    @model.setter
    def model(self, model: Model) -> None:
        self._model, self._kept = model, None

    def _predictor_for(self, rounds: IterationRange) -> Predictor:
        """Building one takes a pass over the nodes, so the latest few are kept."""
        model, kept = self.model, self._kept
        if kept is None or kept[0] is not model.forest:
            build = partial(_predictor_of, model)
            kept = self._kept = model.forest, lru_cache(_KEPT_PREDICTORS)(build)
        return kept[1](*read_range(rounds, model.n_rounds))

    def set_param(
        self, params: Mapping[str, Any] | Iterable[tuple[str, Any]] | str, value: Any = None
    ) -> None:
        """Changes `device` or `nthread` for later predictions, or `eval_metric` for `eval`.

        Other parameters may only repeat the model's. An empty Booster takes the loaded file's.
        """
        parsed = parameters.parse({params: value} if isinstance(params, str) else params)
        if (model := self._model) is not None:
            wanted = {name: parsed.get(name, each) for name, each in model.params.items()}
            for name, each in model.params.items():
                if wanted[name] != each and name != "eval_metric":
                    raise ValueError(
                        f"{name} is fixed at {each!r} once a model is trained. To add trees with "
                        "another value, pass it to train, with this model as xgb_model."
                    )
            self._model = replace(model, params=wanted)
        self._settings |= {name: parsed[name] for name in parsed.keys() - parameters.IN_MODEL}

    def update(self, *_: Any, **__: Any) -> NoReturn:
        """Refused, with the way out. XGBoost's documentation too says not to call it."""
        raise TypeError(
            "A Booster is not trained in place. Call train, with xgb_model to add rounds, "
            "obj for your own gradients, and callbacks to act between rounds."
        )

    boost = update

    def reset(self) -> Self:
        """Frees what was prepared for predicting."""
        self._kept = None
        return self

    def predict(
        self,
        data: Any,
        output_margin: bool = False,
        *,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        pred_interactions: bool = False,
        approx_contribs: bool = False,
        iteration_range: IterationRange = (0, 0),
        base_margin: Any = None,
        validate_features: bool = True,
        strict_shape: bool = False,
        training: bool = False,
    ) -> Any:
        """Float64 predictions, one for each row and output. GPU arrays in, GPU arrays out.

        Args:
            data: A DMatrix, or anything that one takes. Named columns are matched by name.
            output_margin: Gives the trees' raw sums instead.
            pred_leaf: Gives instead the number of the node that each row reaches in each tree.
            pred_contribs: Gives instead each feature's SHAP value, and last the base value.
            pred_interactions: Gives instead the SHAP interaction value of each pair of features.
            approx_contribs: Refused, as SHAP values are always exact.
            iteration_range: Uses the rounds from the first to before the second; 0 means the end.
            base_margin: Where the margins start, in place of the matrix's or of the base score.
            validate_features: False takes features by position, and numbers as seconds.
            strict_shape: Keeps axes of length 1. Leaves are then [row][round][output][tree].
            training: Accepted as in XGBoost, where it matters only for DART.
        """
        if pred_leaf and output_margin:
            raise ValueError("Ask for either pred_leaf or output_margin, not both.")
        if approx_contribs:
            raise ValueError("SHAP values are always exact here. Leave out approx_contribs.")
        table, base_margin = self._read(data, base_margin, validate_features)
        predictor = self._predictor_for(iteration_range)
        if pred_contribs or pred_interactions:
            if pred_leaf or (pred_contribs and pred_interactions):
                raise ValueError("Ask for one of pred_leaf, pred_contribs and pred_interactions.")
            result = self._contributions(predictor, table, pred_interactions, base_margin)
            return result if strict_shape or result.shape[1] > 1 else result[:, 0]
        with self._open(table, predictor.steps_per_row) as backend:
            if pred_leaf:
                return predictor.leaves_as_in_xgboost(backend, table, strict_shape)
            if backend.device == "cpu" and base_margin is None and predictor.suits_one_row(table):
                result = predictor.predict_one(table, output_margin)
            else:
                result = predictor.predict(backend, table, output_margin, base_margin)
        if not strict_shape or result.ndim > 1:
            return result
        with arrays.near(result):
            return result.reshape(-1, 1)

    def explain(
        self,
        data: Any,
        *,
        iteration_range: IterationRange = (0, 0),
        base_margin: Any = None,
        validate_features: bool = True,
        plain: bool = False,
    ) -> Any:
        """SHAP values with their rows and names, on the host, for our plots and those of `shap`.

        The result is a `shap.Explanation` if that package is installed. Otherwise, or with `plain`,
        it is an `Explanation` with the same fields. The other arguments are those of `predict`.
        """
        table, base_margin = self._read(data, base_margin, validate_features)
        predictor = self._predictor_for(iteration_range)
        require_room_to_explain(self.model, table)
        contributions = self._contributions(predictor, table, False, base_margin)
        explanation = Explanation.of(self.model, table, contributions)
        return explanation if plain else explanation.for_shap()

    def _read(self, data: Any, base_margin: Any, by_name: bool) -> tuple[Table, Any]:
        if is_iterator(data):
            data = DMatrix(data, missing=self.model.missing)
        if isinstance(data, DMatrix):
            data, base_margin = data.table, data.base_margin if base_margin is None else base_margin
        return read_or_stream(data, self.model.missing, self._schema(by_name)), base_margin

    def _contributions(self, predictor: Predictor, table: Table, pairs: bool, base: Any) -> Any:
        with self._open(table, predictor.explainer.tours.steps_per_row) as backend:
            return predictor.contributions(backend, table, pairs, base)

    def inplace_predict(
        self,
        data: Any,
        *,
        iteration_range: IterationRange = (0, 0),
        predict_type: str = "value",
        missing: float | None = None,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
    ) -> Any:
        """As `predict` on an array. `predict_type` is "value" or "margin".

        `missing` is by default that of the training data.
        """
        if predict_type not in ("value", "margin"):
            raise ValueError(f'predict_type must be "value" or "margin", but is {predict_type!r}.')
        missing = self.model.missing if missing is None else missing
        return self.predict(
            read_like(data, missing, self._schema(validate_features)),
            output_margin=predict_type == "margin",
            iteration_range=iteration_range,
            base_margin=base_margin,
            validate_features=validate_features,
            strict_shape=strict_shape,
        )

    def _schema(self, by_name: bool = True) -> Schema:
        schema = Schema.of(self.model)
        return schema if by_name else schema.by_position()

    def _open(self, table: Table, steps_per_row: int) -> Backend:
        settings = parameters.with_defaults(self._settings)
        device = settings["device"]
        is_small = table.n_rows * steps_per_row < _GPU_WORTHY_STEPS
        if device == "auto" and table.device == "cpu" and is_small:
            device = "cpu"
        return open_backend(device, settings["n_jobs"], table.device)

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        """As `eval_set`, for one matrix."""
        return self.eval_set([(data, name)], iteration)

    def eval_set(
        self,
        evals: Sequence[tuple[DMatrix, str]],
        iteration: int = 0,
        feval: Callable[..., Any] | None = None,
        output_margin: bool = True,
    ) -> str:
        """The model's metrics on each named matrix, as a line that starts with `[iteration]`.

        `feval` is a custom metric. It gets margins, or with `output_margin=False` predictions.
        """
        cells = [
            f"{name}-{metric}:{score}"
            for matrix, name in evals
            for metric, score in self._scores(matrix, name, feval, output_margin).items()
        ]
        return "\t".join([f"[{iteration}]", *cells])

    def _scores(
        self, matrix: DMatrix, name: str, feval: Callable[..., Any] | None, output_margin: bool
    ) -> dict[str, float]:
        if not isinstance(matrix, DMatrix):
            raise TypeError(f"Scoring needs a DMatrix with labels, but got {type(matrix)}.")
        model = self.model
        extra = [] if feval is None else [custom_metric(feval, matrix, raw=output_margin)]
        matrix = matrix.matched(self._schema(), repr(name))
        with self._open(matrix.table, len(model.forest)) as backend:
            predictor = self._predictor_for(None)
            return scoring.score(backend, model, predictor, matrix, name, extra)

    def __getitem__(self, rounds: int | slice) -> "Booster":
        """A model of some rounds. It keeps the base score, but not what early stopping chose."""
        model = self.model
        return self._with(model.rounds(read_slice(rounds, model.n_rounds)))

    def __iter__(self) -> Iterator["Booster"]:
        return (self[i] for i in range(self.num_boosted_rounds()))

    def copy(self) -> "Booster":
        return self._with(self.model)  # which never changes, so it can be shared

    __copy__ = copy

    def _with(self, model: Model) -> "Booster":
        booster = Booster(self._settings)
        booster.model = model
        return booster

    def attributes(self) -> dict[str, str]:
        """The notes that are saved with the model."""
        return notes_of(self.model)

    def _keep_notes(self, notes: dict[str, str]) -> None:
        self._model = with_notes(self.model, notes)  # the predictors stay valid

    def num_boosted_rounds(self) -> int:
        return self.model.n_rounds

    def num_features(self) -> int:
        return self.model.n_features

    @property
    def feature_names(self) -> list[str] | None:
        return self.model.feature_names and list(self.model.feature_names)

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        checked = check_names(names, self.num_features())
        self.model = replace(self.model, feature_names=checked)

    @property
    def feature_types(self) -> list[str] | None:
        """For each feature "c" if it is categorical, and else "q". None if all are numbers."""
        categorical = set(self.model.categorical)
        types = ["c" if i in categorical else "q" for i in range(self.num_features())]
        return types if categorical else None

    def save_config(self) -> str:
        """The parameters as JSON, laid out as XGBoost's."""
        return xgboost_config.dumps(self.model, self._settings)

    def load_config(self, config: str) -> None:
        """Takes the device, threads and metrics. A model's other parameters are in its file."""
        self.set_param(xgboost_config.loads(config))

    def save_raw(self, raw_format: str = "json") -> bytearray:
        """The bytes of the model file, which is JSON whichever of XGBoost's formats is named."""
        if raw_format not in ("json", "ubj"):
            raise ValueError(f'raw_format must be "json" or "ubj", but is {raw_format!r}.')
        return bytearray(native.dumps(self.model))

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Writes the model file. If that fails, an earlier file of that name is left whole."""
        write_atomically(fname, native.dumps(self.model))

    def to_xgboost(self, path: str | os.PathLike[str], *, strict: bool = True) -> None:
        """Writes JSON that XGBoost loads. What it would only approximate is an error.

        With `strict=False` that is a warning instead. docs/exporting.md lists the cases.
        """
        if os.fspath(path).lower().endswith(".ubj"):
            raise ValueError("XGBoost takes a .ubj file for UBJSON, but this is JSON. Use .json.")
        write_atomically(path, to_xgboost.dumps(self.model, strict))

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Writes an ONNX graph from raw values to predictions. This needs the package `onnx`."""
        write_atomically(path, to_onnx.dumps(self.model))

    def load_model(self, fname: ModelSource) -> None:
        """Loads a path, bytes or an `xgboost.Booster`. If that fails, nothing changes."""
        self.model = formats.load(fname)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model file and nothing else, so it opens on any machine."""
        return {"model": self._model and native.dumps(self._model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Booster.__init__(self, model_file=state["model"])


def _predictor_of(model: Model, first: int, end: int) -> Predictor:
    return Predictor(model if end - first == model.n_rounds else model.rounds(slice(first, end)))

"""The trained model, as users hold it."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from gpuboost import params as parameters
from gpuboost.data.table import Table
from gpuboost.devices import open_backend
from gpuboost.files import write_atomically
from gpuboost.forest import Model
from gpuboost.formats import native
from gpuboost.inference import Predictor
from gpuboost.matrix import DMatrix

ModelSource = str | os.PathLike[str] | bytes | bytearray

_GPU_WORTHY_STEPS = 2**26  # on the CPU, fewer take less time than starting on a GPU


class Booster:
    """A trained model. `train` returns one, and `Booster(model_file=...)` loads one.

    Args:
        params: Where to predict: `device` and `nthread`. These are never saved.
        model_file: A path, or the bytes from `save_raw`.
    """

    def __init__(
        self, params: Mapping[str, Any] | None = None, *, model_file: ModelSource | None = None
    ) -> None:
        self._model: Model | None = None
        self._settings: dict[str, Any] = {}
        self.set_param(params or {})
        if model_file is not None:
            self.load_model(model_file)

    @property
    def model(self) -> Model:
        """The model as plain arrays."""
        if self._model is None:
            raise ValueError("This Booster is empty. Call load_model, or get one from train.")
        return self._model

    @model.setter
    def model(self, model: Model) -> None:
        self._model = model
        self.__dict__.pop("_predictor", None)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.model)

    def set_param(
        self, params: Mapping[str, Any] | Iterable[tuple[str, Any]] | str, value: Any = None
    ) -> None:
        """Changes `device` or `nthread` for later predictions."""
        parsed = parameters.parse({params: value} if isinstance(params, str) else params)
        for name in parsed:
            if parameters.BY_NAME[name].in_model:
                raise ValueError(f"{name} is fixed once a model is trained. Pass it to train.")
        self._settings |= parsed

    def predict(self, data: Any, *, output_margin: bool = False) -> Any:
        """Float64 predictions for a DMatrix or an array. GPU arrays in, GPU arrays out.

        There is one value for each row, or one for each row and class with "multi:softprob".
        `output_margin` gives the trees' raw sums instead.
        """
        table = data.table if isinstance(data, DMatrix) else Table(data, self.model.missing)
        return self._predict(table, output_margin)

    def inplace_predict(
        self, data: Any, *, predict_type: str = "value", missing: float | None = None
    ) -> Any:
        """As `predict` on an array. `predict_type` is "value" or "margin".

        `missing` is by default that of the training data.
        """
        if predict_type not in ("value", "margin"):
            raise ValueError(f'predict_type must be "value" or "margin", but is {predict_type!r}.')
        table = Table(data, self.model.missing if missing is None else missing)
        return self._predict(table, predict_type == "margin")

    def _predict(self, table: Table, output_margin: bool) -> Any:
        table.require_features(self.model.n_features, self.model.feature_names, "X")
        settings, predictor = parameters.with_defaults(self._settings), self._predictor
        device = settings["device"]
        is_small = table.n_rows * predictor.steps_per_row < _GPU_WORTHY_STEPS
        if device == "auto" and table.device == "cpu" and is_small:
            device = "cpu"
        with open_backend(device, settings["n_jobs"], table.device) as backend:
            return predictor.predict(backend, table, output_margin)

    def num_boosted_rounds(self) -> int:
        return len(self.model.forest) // self.model.n_outputs

    def num_features(self) -> int:
        return self.model.n_features

    @property
    def feature_names(self) -> list[str] | None:
        return self.model.feature_names and list(self.model.feature_names)

    @property
    def best_score(self) -> float:
        """The score that early stopping chose."""
        if self.model.best_score is None:
            raise AttributeError("best_score and best_iteration exist only after early stopping.")
        return self.model.best_score

    @property
    def best_iteration(self) -> int:
        """The round that early stopping chose, from 0. The model ends with that round."""
        _ = self.best_score
        return self.num_boosted_rounds() - 1

    def save_raw(self, raw_format: str = "json") -> bytearray:
        """The bytes of the model file."""
        if raw_format != "json":
            raise ValueError(f'raw_format must be "json", but is {raw_format!r}.')
        return bytearray(native.dumps(self.model))

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Writes the model file. If that fails, an earlier file of that name is left whole."""
        write_atomically(fname, native.dumps(self.model))

    def load_model(self, fname: ModelSource) -> None:
        """Loads a path or the bytes from `save_raw`. If that fails, nothing changes."""
        if isinstance(fname, bytes | bytearray):
            self.model = native.loads(fname)
        else:
            self.model = native.loads(Path(fname).expanduser().read_bytes(), os.fspath(fname))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model file and nothing else, so it opens on any machine."""
        return {"model": self._model and native.dumps(self._model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Booster.__init__(self, model_file=state["model"])

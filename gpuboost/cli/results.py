"""A model's predictions as named columns."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpuboost import classification
from gpuboost.forest import Model
from gpuboost.inspection.words import output_names


def columns_of(model: Model, predicted: NDArray[np.float64]) -> dict[str, Any]:
    """`prediction`, or one for each output; then a classifier's probabilities."""
    if not classification.is_classifier(model):
        return _each_output("prediction", predicted, output_names(model))
    p = classification.probabilities(model, predicted)
    if classification.is_multilabel(model):
        names = output_names(model)
        columns = _each_output("prediction", (p > 0.5).astype(np.int64), names)
    else:
        classes = pa.array(classification.classes_of(model))
        names = classes.cast(pa.string()).to_pylist()
        columns = {"prediction": classes.take(p.argmax(axis=1))}
    # The hinge loss decides, but has no probabilities.
    is_hinge = model.params["objective"] == "binary:hinge"
    return columns if is_hinge else columns | _each_output("probability", p, names)


def _each_output(stem: str, values: NDArray[Any], names: list[Any]) -> dict[str, Any]:
    if values.ndim == 1:
        return {stem: values}
    return {f"{stem}_{name}": column for name, column in zip(names, values.T, strict=True)}

"""The objectives: which loss the kernels differentiate, its labels, and where boosting starts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Buffer, Step, abi
from gpuboost.data.labels import Labelled, require
from gpuboost.objectives.base import Objective, Params
from gpuboost.params import CLASS_LIMIT, LARGEST
from gpuboost.tallies import Targets, Term

_LEAST_PROBABILITY = 1e-6  # to start from; a class that never occurs would start at -inf


def _log(x: float) -> float:
    """math.log may round differently from one C library to the next. This doesn't."""
    return float(Context(prec=30).ln(Decimal(x)))


def _mean_label(targets: Targets, given: list[float] | None) -> list[float]:
    if given:
        return given
    low, high = targets.data.label_range()  # so that a constant label is met exactly
    return [min(max(targets.means([Term("kLabel")])[0], low[0]), high[0])]


def _log_odds(targets: Targets, given: list[float] | None) -> list[float]:
    (p,) = _mean_label(targets, given)
    if not given:
        p = min(max(p, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
    elif not 0 < p < 1:
        raise ValueError(f"base_score must be a probability between 0 and 1, but is {p}.")
    return [_log(p / (1 - p))]


def _centred_log_frequencies(targets: Targets, given: list[float] | None) -> list[float]:
    if given:
        return given * (targets.n_outputs // len(given))
    shares = targets.means([Term("kIsClass", wanted=k) for k in range(targets.n_outputs)])
    logs = [_log(share + _LEAST_PROBABILITY) for share in shares]
    mean = math.fsum(logs) / len(logs)
    return [each - mean for each in logs]


@dataclass
class Pointwise(Objective):
    name: str
    loss: str  # an enumerator of the kernels' Loss
    link: str  # and of Link
    metric: str
    start: Callable[[Targets, list[float] | None], list[float]]

    def __post_init__(self) -> None:
        self.is_multiclass = self.loss == "kSoftmax"

    def defaults(self, data: Labelled, params: Params) -> dict[str, Any]:
        return {"num_class": self.count_outputs(data, params)} if self.is_multiclass else {}

    def gradients(
        self, targets: Targets, params: Params, gh: Buffer, counters: Buffer
    ) -> list[Step]:
        loss = abi.constants()[self.loss]
        return [
            targets.backend.launch_on_rows(
                "compute_gradients", targets.stride, targets=targets.struct, loss=loss, gh=gh
            )
        ]

    def fixed_outputs(self, params: Params) -> int | None:
        return params["num_class"] if self.is_multiclass else None

    def count_outputs(self, data: Labelled, params: Params) -> int:
        num_class = params["num_class"]
        if self.is_multiclass:
            return num_class or int(min(max(data.y.max(), 1) + 1, CLASS_LIMIT))
        if num_class not in (None, 1):
            raise ValueError(
                f'num_class={num_class} needs objective="multi:softprob" or "multi:softmax", '
                f"but the objective is {self.name!r}."
            )
        return 1

    def check_labels(self, data: Labelled, params: Params, name: str) -> None:
        n_outputs = self.count_outputs(data, params)
        y, needs = data.y, f'objective="{self.name}" needs'
        if self.is_multiclass:
            good = (y >= 0) & (y < n_outputs) & (y == np.floor(y))
            require(good, y, name, f"{needs} whole labels from 0 to {n_outputs - 1}")
        elif self.loss == "kLogistic":
            advice = 'for more than two classes, use "multi:softprob"'
            data.require_probabilities(name, f"{needs} labels in [0, 1] ({advice})")
        elif 0 < (size := max(-y.min(), y.max())) < 1 / LARGEST:
            raise ValueError(f"Labels of size {size:g} are too small to fit. Multiply them.")
        elif size > 0 and size * (weight := float(data.weights.max())) < 1 / LARGEST:
            raise ValueError(
                f"Labels of size {size:g} with weights of at most {weight:g} are too small to fit. "
                "Multiply either."
            )

    def base_margins(self, targets: Targets, params: Params) -> NDArray[np.float64]:
        base_score = params["base_score"]
        if base_score and len(base_score) not in (1, targets.n_outputs):
            raise ValueError(
                f"base_score has {len(base_score)} values for {targets.n_outputs} output(s)."
            )
        return np.array(self.start(targets, base_score))


OBJECTIVES: tuple[Objective, ...] = (
    Pointwise("reg:squarederror", "kSquaredError", "kIdentity", "rmse", _mean_label),
    Pointwise("reg:logistic", "kLogistic", "kSigmoid", "rmse", _log_odds),
    Pointwise("binary:logistic", "kLogistic", "kSigmoid", "logloss", _log_odds),
    Pointwise("multi:softprob", "kSoftmax", "kProbabilities", "mlogloss", _centred_log_frequencies),
    Pointwise("multi:softmax", "kSoftmax", "kLikeliestClass", "mlogloss", _centred_log_frequencies),
)

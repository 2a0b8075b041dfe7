"""The objectives that take each row by itself. Their formulas are in kernels/losses.cuh."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Buffer, Step
from gpuboost.data import domains
from gpuboost.data.labels import Labelled
from gpuboost.objectives import scales, starts
from gpuboost.objectives.base import Objective, Params, given_base
from gpuboost.params import CLASS_LIMIT, LARGEST
from gpuboost.tallies import Formula, Targets, formula

QUANTILE_LIMIT = 1000  # putting a row's quantiles in order takes their number squared
_WITH_POSITIVES = ("kLogistic", "kHinge", "kSquaredError")  # which scale_pos_weight applies to


@dataclass
class Pointwise(Objective):
    """One output for each column of labels."""

    name: str
    loss: str  # an enumerator of the kernels' Loss
    link: str  # and of Link
    metric: str  # parameters in braces are filled in
    domain: domains.Domain
    start: starts.Start
    parameter: str | None = None  # the one that the loss reads
    typical_h: scales.TypicalH | None = None  # if h depends on the labels' units

    def default_metric(self, params: Params) -> str:
        return self.metric.format_map(params)

    def fixed_outputs(self, params: Params) -> int | None:
        return None

    def check_labels(self, data: Labelled, params: Params, name: str) -> None:
        if params["num_class"] not in (None, 1) and not self.is_multiclass:
            raise ValueError(
                f'num_class={params["num_class"]} needs objective="multi:softprob" or '
                f'"multi:softmax", but the objective is {self.name!r}.'
            )
        if params["scale_pos_weight"] != 1 and self.loss not in _WITH_POSITIVES:
            raise ValueError(
                f'scale_pos_weight is for binary labels, not for objective="{self.name}". '
                "Give the rows weights instead."
            )
        self.domain(data, name, f'objective="{self.name}"')
        if self.domain is domains.real:
            _require_size(data)

    def formula(self, targets: Targets, params: Params) -> Formula:
        return formula(
            self.loss,
            params["aft_loss_distribution"],
            parameter=params[self.parameter] if self.parameter else 0,
            positive_weight=params["scale_pos_weight"],
        )

    def base_margins(self, targets: Targets, params: Params) -> NDArray[np.float64]:
        given = given_base(self.link, params, targets.n_outputs)
        return self.start(targets, self.formula(targets, params)) if given is None else given

    def gradients(
        self, targets: Targets, params: Params, gh: Buffer, counters: Buffer
    ) -> list[Step]:
        backend, loss = targets.backend, self.formula(targets, params)
        steps: Sequence[Step] = ()
        if self.loss in ("kPseudoHuber", "kAbsoluteError", "kQuantileError"):
            loss["spreads"], steps = scales.spreads(targets)
        factors = backend.upload(scales.factors(targets, loss, self.typical_h))
        arguments = {"targets": targets.struct, "formula": loss, "scales": factors, "gh": gh}
        return [*steps, backend.launch_on_rows("compute_gradients", targets.stride, **arguments)]


def _require_size(data: Labelled) -> None:
    """Gradients have the size of the labels times the weights, and must not vanish in float32."""
    if 0 < (size := max(-data.extent.least, data.extent.most)) < 1 / LARGEST:
        raise ValueError(f"Labels of size {size:g} are too small to fit. Multiply them.")
    if size > 0 and size * (weight := data.extent.heaviest) < 1 / LARGEST:
        raise ValueError(
            f"Labels of size {size:g} with weights of at most {weight:g} are too small to fit. "
            "Multiply either."
        )


class Poisson(Pointwise):
    def defaults(self, data: Labelled, params: Params) -> dict[str, Any]:
        return {"max_delta_step": 0.7}

    def formula(self, targets: Targets, params: Params) -> Formula:
        growth = starts.exp(min(params["max_delta_step"], 40))  # more would overflow float32
        return super().formula(targets, params) | {"parameter": growth}


class FailureTime(Pointwise):
    def defaults(self, data: Labelled, params: Params) -> dict[str, Any]:
        """Only the normal's loss curves in both tails. On a straight one, a step has no bound."""
        if params["aft_loss_distribution"] == "normal":
            return {}
        return {"max_delta_step": min(8 * params["aft_loss_distribution_scale"], LARGEST)}


class Quantiles(Pointwise):
    """One output for each quantile."""

    def fixed_outputs(self, params: Params) -> int:
        quantiles = params["quantile_alpha"] or []
        if not 0 < len(quantiles) <= QUANTILE_LIMIT or any(a >= b for a, b in pairwise(quantiles)):
            raise ValueError(
                f'objective="{self.name}" needs quantile_alpha: a number, or up to '
                f"{QUANTILE_LIMIT:,} in rising order. It is {params['quantile_alpha']}."
            )
        return len(quantiles)

    def check_labels(self, data: Labelled, params: Params, name: str) -> None:
        data.require_columns(name, f'objective="{self.name}"')
        super().check_labels(data, params, name)

    def formula(self, targets: Targets, params: Params) -> Formula:
        quantiles = targets.backend.upload(np.array(params["quantile_alpha"]))
        return super().formula(targets, params) | {"quantiles": quantiles}


class Softmax(Pointwise):
    """One output for each class."""

    is_multiclass = True

    def defaults(self, data: Labelled, params: Params) -> dict[str, Any]:
        return {"num_class": self.count_outputs(data, params)}

    def fixed_outputs(self, params: Params) -> int | None:
        n_classes: int | None = params["num_class"]
        return n_classes

    def count_outputs(self, data: Labelled, params: Params) -> int:
        seen = data.n_columns if data.n_columns > 1 else max(data.extent.most, 1) + 1
        return self.fixed_outputs(params) or int(min(seen, CLASS_LIMIT))

    def check_labels(self, data: Labelled, params: Params, name: str) -> None:
        super().check_labels(data, params, name)
        domains.classes(data, name, f'objective="{self.name}"', self.count_outputs(data, params))


# fmt: off
OBJECTIVES: tuple[Objective, ...] = (
    Pointwise("reg:squarederror", "kSquaredError", "kIdentity", "rmse",
              domains.real, starts.mean),
    Pointwise("reg:squaredlogerror", "kSquaredLogError", "kIdentity", "rmsle",
              domains.above_minus_one, starts.geometric_mean, typical_h=scales.of_logs),
    Pointwise("reg:pseudohubererror", "kPseudoHuber", "kIdentity", "mphe",
              domains.real, starts.quantile, "huber_slope"),
    Pointwise("reg:absoluteerror", "kAbsoluteError", "kIdentity", "mae",
              domains.real, starts.quantile),
    Quantiles("reg:quantileerror", "kQuantileError", "kAscending", "quantile",
              domains.real, starts.quantile),
    Poisson("count:poisson", "kPoisson", "kExponential", "poisson-nloglik",
            domains.not_negative, starts.log_mean, typical_h=scales.of_counts),
    Pointwise("reg:gamma", "kGamma", "kExponential", "gamma-deviance",
              domains.positive, starts.log_mean),
    Pointwise("reg:tweedie", "kTweedie", "kExponential",
              "tweedie-nloglik@{tweedie_variance_power:g}",
              domains.not_negative, starts.log_mean, "tweedie_variance_power", scales.of_amounts),
    Pointwise("reg:logistic", "kLogistic", "kSigmoid", "rmse",
              domains.two_classes, starts.log_odds),
    Pointwise("binary:logistic", "kLogistic", "kSigmoid", "logloss",
              domains.two_classes, starts.log_odds),
    Pointwise("binary:logitraw", "kLogistic", "kLogOdds", "logloss",
              domains.two_classes, starts.log_odds),
    Pointwise("binary:hinge", "kHinge", "kAboveZero", "error",
              domains.zero_or_one, starts.mean_sign),
    Softmax("multi:softprob", "kSoftmax", "kProbabilities", "mlogloss",
            domains.present, starts.centred_log_frequencies),
    Softmax("multi:softmax", "kSoftmax", "kLikeliestClass", "mlogloss",
            domains.present, starts.centred_log_frequencies),
    FailureTime("survival:aft", "kFailureTime", "kExponential", "aft-nloglik",
                domains.times, starts.likeliest_log_time, "aft_loss_distribution_scale"),
)
# fmt: on

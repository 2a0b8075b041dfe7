"""The metrics that follow from the weighted mean of one term. Terms are in kernels/metrics.cu."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpuboost import params as parameters
from gpuboost.backend import Buffer, abi
from gpuboost.data import domains
from gpuboost.data.labels import Labelled
from gpuboost.metrics.base import Metric, Scorer
from gpuboost.objectives.base import Objective, Params
from gpuboost.tallies import Formula, Targets, formula, total


@dataclass
class Mean(Metric):
    name: str
    term: str  # an enumerator of the kernels' Term
    domain: domains.Domain = domains.present
    parameter: str | float = 0  # that the term reads: its value, or the name of what gives it
    arguments: parameters.Values | None = None  # that may replace it, after an "@"
    from_mean: Callable[[float], float] = float
    is_multiclass: bool = False
    maximize: bool = False

    def with_argument(self, text: str) -> Metric:
        if self.arguments is None:
            return super().with_argument(text)
        value = parameters.check(f'What follows "{self.name}@"', text[1:], self.arguments)
        return replace(self, name=self.name + text, parameter=value)

    def adds_up(self, data: Labelled) -> bool:
        return True

    def suits(self, objective: Objective) -> bool:
        return self.is_multiclass == objective.is_multiclass

    def check_labels(self, data: Labelled, name: str) -> None:
        self.domain(data, name, f'eval_metric="{self.name}"')

    def formula(self, targets: Targets, params: Params) -> Formula:
        value = params[self.parameter] if isinstance(self.parameter, str) else self.parameter
        return formula(self.term, params["aft_loss_distribution"], parameter=value)

    def scorer(
        self, targets: Targets, objective: Objective, params: Params, counters: Buffer, places: int
    ) -> Scorer:
        backend = targets.backend
        tallies = backend.zeros(places, "Tally")
        link = (
            "kSigmoid"
            if (objective.link, self.term) == ("kLogOdds", "kLogLoss")
            else objective.link
        )
        steps = targets.tally(
            "tally_terms",
            tallies,
            [""],
            formula=self.formula(targets, params),
            link=abi.constants()[link],
            tallies=tallies,
            counters=counters,
        )
        add_up = targets.adding_up(tallies, [""])

        def collect(n_rounds: int) -> list[float]:
            backend.run_steps(add_up)
            sums = map(total, backend.download(tallies[:n_rounds]))
            backend.clear(tallies)
            return [self.from_mean(each / targets.total_weight) for each in sums]

        return Scorer(steps, collect)


class Pinball(Mean):
    def formula(self, targets: Targets, params: Params) -> Formula:
        quantiles, n_outputs = params["quantile_alpha"], targets.n_outputs
        if len(quantiles or ()) not in (1, n_outputs):
            raise ValueError(
                f'eval_metric="{self.name}" needs quantile_alpha: a number, or one for each of the '
                f"{n_outputs} output(s). It is {quantiles}."
            )
        return formula(self.term, quantiles=targets.backend.upload(np.full(n_outputs, quantiles)))


_POWER = parameters.BY_NAME["tweedie_variance_power"]
_ANY = parameters.number(-parameters.LARGEST)

METRICS: tuple[Metric, ...] = (
    Mean("rmse", "kSquaredResidual", from_mean=math.sqrt),
    Mean("rmsle", "kSquaredLogResidual", domains.above_minus_one, from_mean=math.sqrt),
    Mean("mae", "kAbsoluteResidual"),
    Mean("mape", "kRelativeResidual", domains.not_zero),
    Mean("mphe", "kHuberResidual", parameter="huber_slope"),
    Pinball("quantile", "kPinball"),
    Mean("poisson-nloglik", "kPoissonSurprise", domains.not_negative),
    Mean("gamma-nloglik", "kGammaSurprise", domains.positive),
    Mean("gamma-deviance", "kGammaDeviance", domains.positive),
    Mean("tweedie-nloglik", "kTweedieSurprise", domains.not_negative, _POWER.name, _POWER.values),
    Mean("logloss", "kLogLoss", domains.probabilities),
    Mean("error", "kWrongSide", domains.probabilities, 0.5, _ANY),
    Mean("mlogloss", "kClassLogLoss", is_multiclass=True),
    Mean("merror", "kWrongClass", is_multiclass=True),
    Mean("aft-nloglik", "kTimeSurprise", domains.times, "aft_loss_distribution_scale"),
    Mean("interval-regression-accuracy", "kWithinBounds", domains.times, maximize=True),
)

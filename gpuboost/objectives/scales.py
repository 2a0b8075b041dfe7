"""How losses adapt to the labels' units, so that a fit doesn't depend on them.

`min_child_weight` and `reg_lambda` are sums of h. Where h shrinks with the units, they would allow
no split, so g and h are multiplied until a typical row's h is large enough.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import Buffer, Step
from gpuboost.data.cuts import Sample
from gpuboost.objectives import starts
from gpuboost.tallies import Formula, Targets, formula

Floats = NDArray[np.float64]  # one for each output
TypicalH = Callable[[Targets, Formula], Floats]

LEAST_TYPICAL_H = 0.1
_HEAVIEST = 100  # times the median weight: the most that a row counts for in a spread


def factors(targets: Targets, loss: Formula, typical_h: TypicalH | None) -> Floats:
    """What multiplies g and h. Large weights, such as the exposures of rates, count towards h."""
    if typical_h is None:
        return np.ones(targets.n_outputs)
    h = typical_h(targets, loss) * max(targets.mean_weight, 1)
    return np.asarray(LEAST_TYPICAL_H / h.clip(1e-300, LEAST_TYPICAL_H))


def of_logs(targets: Targets, loss: Formula) -> Floats:
    shifted = (1 + starts.geometric_mean(targets, loss)).clip(1)
    return np.asarray(1 / (shifted * shifted))


def of_counts(targets: Targets, loss: Formula) -> Floats:
    """The mean of the labels above 0. Counts of rare events are not small, only few."""
    means, zeros = targets.means("kLabel"), targets.means("kLabelIs", at=0)
    return np.divide(means, 1 - zeros, out=np.ones_like(means), where=(means > 0) & (zeros < 1))


def of_amounts(targets: Targets, loss: Formula) -> Floats:
    exponents = (2 - loss["parameter"]) * starts.logs(of_counts(targets, loss))
    return np.array([starts.exp(each) for each in exponents])


def spreads(targets: Targets) -> tuple[Buffer, list[Step]]:
    """The typical size of each output's residuals, and the steps that find it."""
    targets = _with_capped_weights(targets)
    backend, n_outputs = targets.backend, targets.n_outputs
    tallies, found = backend.zeros(n_outputs, "Tally"), backend.empty(n_outputs, "double")
    finish = backend.launch_on_rows(
        "find_spreads",
        n_outputs,
        tallies=tallies,
        n_outputs=n_outputs,
        total_weight=targets.total_weight,
        spreads=found,
    )
    return found, [*targets.tally_statistic("kRootResidual", tallies, formula()), finish]


def _with_capped_weights(targets: Targets) -> Targets:
    """A row that outweighs the rest is fitted first, and would shrink every step to nothing."""
    data = targets.data
    if data.extent.heaviest <= _HEAVIEST * data.extent.lightest:
        return targets
    median = Sample(data.shard, data.weights[: data.n_rows]).median_weight
    capped = replace(data, weights=np.minimum(data.weights, _HEAVIEST * median))
    return Targets(targets.backend, capped, targets.n_outputs, targets.margins)

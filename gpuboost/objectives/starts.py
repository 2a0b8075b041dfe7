"""Where boosting starts: for each output, the constant margin that suits the labels best."""

import math
from collections.abc import Callable, Iterable
from decimal import Context, Decimal

import numpy as np
from numpy.typing import NDArray

from gpuboost.tallies import Formula, Targets

Margins = NDArray[np.float64]
Start = Callable[[Targets, Formula], Margins]

_LEAST = 1e-6  # probability or rate to start from; what never occurs would start at -inf
_EXACT = Context(prec=30)  # the C library's exp and log may round differently on another machine


def exp(x: float) -> float:
    return float(_EXACT.exp(Decimal(x)))


def logs(values: Iterable[float]) -> Margins:
    return np.array([float(_EXACT.ln(Decimal(x))) for x in values])


def mean(targets: Targets, loss: Formula) -> Margins:
    means = targets.means("kLabel")
    if (factor := loss["positive_weight"]) != 1:
        extra = (factor - 1) * targets.means("kLabelIs", at=1)
        means = (means + extra) / np.maximum(1 + extra, 1e-300)
    return np.clip(means, *targets.data.label_range())  # so that a constant label is met exactly


def mean_sign(targets: Targets, loss: Formula) -> Margins:
    return 2 * mean(targets, loss) - 1


def log_mean(targets: Targets, loss: Formula) -> Margins:
    return logs(each or _LEAST for each in mean(targets, loss))


def log_odds(targets: Targets, loss: Formula) -> Margins:
    p = mean(targets, loss).clip(_LEAST, 1 - _LEAST)
    return logs(p / (1 - p))


def geometric_mean(targets: Targets, loss: Formula) -> Margins:
    """Of 1 + y, less 1."""
    means = np.array([exp(each) - 1 for each in targets.means("kLogLabel")])
    return np.asarray(np.clip(means, *targets.data.label_range()))


def centred_log_frequencies(targets: Targets, loss: Formula) -> Margins:
    statistic = "kLabel" if targets.data.n_columns > 1 else "kLabelIs"
    margins = logs(targets.means(statistic, at=range(targets.n_outputs)) + _LEAST)
    return margins - math.fsum(margins) / len(margins)


def _ordinals(bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """From a float64's bits to an integer that sorts as it does, and back."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


def quantile(targets: Targets, loss: Formula) -> Margins:
    """The least label with that share of the weight at or below it; by default, the median."""
    shares = targets.backend.download(loss["quantiles"]) if loss["quantiles"] else 0.5
    low, high = (_ordinals(each.view(np.int64)) for each in targets.data.label_range())
    while (low < high).any():
        middle = (low & high) + ((low ^ high) >> 1)  # rounds down, and can't overflow
        enough = targets.means("kLabelAtMost", _ordinals(middle).view(np.float64)) >= shares
        low, high = np.where(enough, low, middle + 1), np.where(enough, middle, high)
    return np.full(targets.n_outputs, _ordinals(high).view(np.float64) + 0.0)


def likeliest_log_time(targets: Targets, loss: Formula) -> Margins:
    """Where the mean g changes sign, to within an eighth of the noise's scale."""
    data, scale = targets.data, loss["parameter"]
    times = np.array(data.bounds())
    known = (times > 0) & (times < np.inf) & (data.weights > 0)
    own = times.min(where=known, initial=np.inf), times.max(where=known, initial=0)
    firsts, lasts = zip(*data.shard.peers.gather(own), strict=True)
    if not any(lasts):
        return np.zeros(1)
    low, high = logs([min(firsts), max(lasts)])
    for _ in range(20):
        if high - low <= scale / 4:
            break
        middle = (low + high) / 2
        is_above = targets.means("kFirstDerivative", middle, loss)[0] > 0
        low, high = (low, middle) if is_above else (middle, high)
    return np.array([(low + high) / 2])

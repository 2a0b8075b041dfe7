"""Each row-wise loss as its textbook formula, in arbitrary precision, with no calculus done."""

import mpmath as mp

NOISES = {  # density, lower tail, upper tail
    "normal": (mp.npdf, mp.ncdf, lambda u: mp.ncdf(-u)),
    "logistic": (lambda u: mp.sech(u / 2) ** 2 / 4, mp.sigmoid, lambda u: mp.sigmoid(-u)),
    "extreme": (
        lambda u: mp.exp(u - mp.exp(u)),
        lambda u: -mp.expm1(-mp.exp(u)),
        lambda u: mp.exp(-mp.exp(u)),
    ),
}


def failure_time(z, lower, upper, noise, scale):
    density, below, above = NOISES[noise]
    a, b = ((mp.log(time) - z) / scale for time in (max(lower, 0), upper))
    if lower == upper:
        return -mp.log(density(a) / scale / lower)
    if a > 0:
        return -mp.log(above(a) - (above(b) if upper < mp.inf else 0))
    return -mp.log((below(b) if upper < mp.inf else 1) - (below(a) if lower > 0 else 0))


def pseudo_huber(z, y, slope):
    return slope**2 * (mp.sqrt(1 + ((z - y) / slope) ** 2) - 1)


def rounded_pinball(z, y, quantile, spread):
    width = 0.04 * spread
    return spread * (width * mp.log(mp.cosh((z - y) / width)) + (1 - 2 * quantile) * (z - y)) / 2


def tweedie(z, y, power):
    return y * mp.exp((1 - power) * z) / (power - 1) + mp.exp((2 - power) * z) / (2 - power)


def logistic(z, y):
    return -y * mp.log(mp.sigmoid(z)) - (1 - y) * mp.log(mp.sigmoid(-z))


SMOOTH = {
    "reg:squarederror": lambda z, y: (z - y) ** 2 / 2,
    "reg:squaredlogerror": lambda z, y: (mp.log1p(z) - mp.log1p(y)) ** 2 / 2,
    "reg:pseudohubererror": pseudo_huber,
    "count:poisson": lambda z, y: mp.exp(z) - y * z,
    "reg:gamma": lambda z, y: y / mp.exp(z) + z,
    "reg:tweedie": tweedie,
    "reg:logistic": logistic,
    "binary:logistic": logistic,
    "binary:logitraw": logistic,
}


def hinge(z, y):
    return max(0, 1 - (2 * y - 1) * z)


def cross_entropy(z_k, k, z, shares):
    z = [z_k if i == k else each for i, each in enumerate(z)]
    return mp.log(mp.fsum(map(mp.exp, z))) - mp.fdot(shares, z)


def expansion(loss, z, *constants):
    """The loss and its first two derivatives, by central differences."""
    with mp.workdps(90):
        z, step = mp.mpf(z), mp.mpf(10) ** -25
        constants = [mp.mpf(each) if isinstance(each, float) else each for each in constants]
        low, middle, high = (loss(z + i * step, *constants) for i in (-1, 0, 1))
        slope, curve = (high - low) / (2 * step), (high - 2 * middle + low) / step**2
        return float(middle), float(slope), float(curve)

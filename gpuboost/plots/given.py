"""Checks of the arguments that several pictures take."""

from gpuboost import params as parameters

_COUNT = parameters.whole(1, 2**31 - 1)


def limit(name: str, most: int | None) -> int | None:
    return None if most is None else int(parameters.check(name, most, _COUNT))

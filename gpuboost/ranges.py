"""The ways in which users name some of a model's rounds."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

IterationRange = Sequence[int] | None


def read_range(given: IterationRange, n_rounds: int) -> tuple[int, int]:
    ends: list[Any] = (
        [0, 0] if given is None else list(given) if isinstance(given, Iterable) else []
    )
    if len(ends) == 2 and all(isinstance(each, Integral) for each in ends):
        first, end = int(ends[0]), int(ends[1]) or n_rounds
        if 0 <= first <= end <= n_rounds:
            return first, end
    raise ValueError(
        f"iteration_range must be (first, end), in order and within the model's {n_rounds} rounds, "
        f"but is {given!r}. An end of 0 means all."
    )


def read_slice(given: Any, n_rounds: int) -> slice:
    """As for a list, except that an end beyond the model is an error, as in XGBoost."""
    if isinstance(given, Integral) and -n_rounds <= int(given) < n_rounds:
        return slice(int(given), int(given) + 1 or None)
    if not isinstance(given, Integral | slice):
        raise TypeError(f"A Booster is indexed by a round or a slice of rounds, not {given!r}.")
    if not isinstance(given, slice) or any(
        abs(each or 0) > n_rounds for each in (given.start, given.stop)
    ):
        raise IndexError(f"The model has {n_rounds} rounds, so {given} is out of range.")
    first, end, step = given.indices(n_rounds)
    if step < 0 or first > end:
        raise ValueError(f"A slice of rounds must run forwards, but is {given}.")
    return given

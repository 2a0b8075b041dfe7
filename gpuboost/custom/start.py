"""Where a loss that is known only by its gradients should start: the best constant."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_BALANCED = 1e-4
_MOST_TRIES = 32


def find_start(imbalance: Callable[[Floats], Floats], guess: Floats, reach: Floats) -> Floats:
    """For each output, a margin at which the rows' gradients cancel.

    `imbalance(margins)` is sum(g) / sum(|g|), or NaN outside the loss's domain. It ignores h, which
    may be anything. The search steps downhill, first by up to `reach`, until the sign changes, and
    then closes in by the Illinois method. If the guess is outside the domain it starts from 0, and
    if the loss falls for ever it stays where it started.
    """
    found = imbalance(guess)
    if np.isnan(found).any():
        guess = np.where(np.isnan(found), 0.0, guess)
        found = imbalance(guess)
    searches = [_Search(*each) for each in np.column_stack([guess, found, reach]).tolist()]
    for _ in range(_MOST_TRIES):
        tried = [search.propose() for search in searches]
        if all(search.is_done for search in searches):
            break
        for search, z, value in zip(searches, tried, imbalance(np.array(tried)), strict=True):
            search.learn(z, float(value))
    return np.array([search.best() for search in searches])


class _Search:
    """`near` is on the first margin's side of the root, and `far` beyond it: (margin, value)."""

    def __init__(self, first: float, value: float, reach: float) -> None:
        self._first, self._step = first, -value * reach
        self._near = (first, value)
        self._far: tuple[float, float] | None = None
        self._moved_near = self._crossed = False
        self.is_done = not abs(value) > _BALANCED or abs(self._step) < abs(first) * 2**-48

    def propose(self) -> float:
        a, at_a = self._near
        if self.is_done:
            return a
        if self._far is None:
            return a + self._step
        b, at_b = self._far
        is_informed = max(abs(at_a), abs(at_b)) < 1  # at 1, all rows pull one way, however far
        return a + (b - a) * (at_a / (at_a - at_b) if is_informed else 0.5)

    def learn(self, z: float, value: float) -> None:
        if self.is_done:
            return
        a, at_a = self._near
        if abs(value) <= _BALANCED:
            self._near, self.is_done = (z, value), True
        elif value * at_a > 0:
            self._near, self._step = (z, value), 4 * self._step
            if self._far and self._moved_near and abs(self._far[1]) < 1:
                self._far = (self._far[0], self._far[1] / 2)
        else:
            if self._far and not self._moved_near and abs(at_a) < 1:
                self._near = (a, at_a / 2)
            self._far = (z, float(-np.sign(at_a)) if np.isnan(value) else value)
            self._crossed |= not np.isnan(value)
        self._moved_near = value * at_a > 0

    def best(self) -> float:
        return self._near[0] if self.is_done or self._crossed else self._first

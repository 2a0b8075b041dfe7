"""The scores of each round, and the decision to stop early."""

import math
from collections.abc import Sequence


class History:
    """Early stopping follows the last metric of the last evaluation set, as in XGBoost."""

    def __init__(
        self, sets: Sequence[str], metrics: Sequence[str], patience: int | None, maximize: bool
    ) -> None:
        self.scores: dict[str, dict[str, list[float]]] = {
            name: {metric: [] for metric in metrics} for name in sets
        }
        self.latest: dict[str, float] = {}  # by "set-metric"
        self.n_rounds = 0
        self.best_rounds = 0
        self.best_score: float | None = None
        self._series = [(name, metric) for name in sets for metric in metrics]
        self._patience = patience
        self._sign = -1 if maximize else 1

    def add(self, scores: Sequence[float]) -> None:
        self.n_rounds += 1
        for (name, metric), score in zip(self._series, scores, strict=True):
            self.scores[name][metric].append(score)
            self.latest[f"{name}-{metric}"] = score
        if self._patience and (
            self.best_score is None or self._sign * scores[-1] < self._sign * self.best_score
        ):
            self.best_rounds, self.best_score = self.n_rounds, scores[-1]

    def rounds_before_stop(self) -> float:
        """How many more rounds are sure to be wanted, whatever they score."""
        return self.best_rounds + self._patience - self.n_rounds if self._patience else math.inf

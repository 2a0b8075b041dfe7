"""The scores of a fit's rounds. Early stopping's whole state follows from them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpuboost.metrics.base import Metric

EvalsLog = dict[str, dict[str, list[Any]]]  # set, metric, epoch: a score, or cv's (mean, deviation)
Scores = Mapping[tuple[str, str], Any]  # one round's, by set and metric


class History:
    """A fit's *epochs* count from 0, and the model's *rounds* count its earlier trees too.

    `subject` tells what is being scored. A checkpoint's scores are kept only if theirs is the same.
    """

    def __init__(
        self,
        sets: Sequence[str],
        metrics: Sequence[Metric],
        custom_metric: Metric | None,
        rounds: range,
        subject: str | None = None,
    ) -> None:
        self.log: EvalsLog = {name: {} for name in sets}
        self.metrics, self.custom_metric = metrics, custom_metric
        self.first_round, self.end_round, self.n_epochs = rounds.start, rounds.stop, 0
        self.subject = subject
        self._unlogged = 0  # epochs before a checkpoint whose scores were not kept
        every = [*metrics, *([custom_metric] if custom_metric else [])]
        self._keys = [(name, metric.name) for name in sets for metric in every]

    @property
    def n_rounds(self) -> int:
        return self.first_round + self.n_epochs

    def named(self, scores: Sequence[Any]) -> Scores:
        """A round's scores, from `Boosting`. A custom metric gives a dict, of names of its own."""
        named: dict[tuple[str, str], float] = {}
        for key, score in zip(self._keys, scores, strict=True):
            if isinstance(score, dict):
                for metric, value in score.items():
                    named.pop((key[0], metric), None)  # so that it comes last
                    named[key[0], metric] = value
            else:
                named[key] = score
        return named

    def add(self, scores: Scores) -> None:
        for (name, metric), score in scores.items():
            self.log[name].setdefault(metric, []).append(score)
        self.n_epochs += 1

    def state(self) -> dict[str, Any]:
        """As JSON data. Scores go as their bytes, since JSON has no infinity."""
        n_logged = self.n_epochs - self._unlogged
        scores = [
            [name, metric, np.array(series[:n_logged], "<f8").tobytes().hex()]
            for name, metrics in self.log.items()
            for metric, series in metrics.items()
            if n_logged
        ]
        return {"subject": self.subject, "epochs": self.n_epochs, "scores": scores}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Takes up the fit that `state` came from, which ended where this one starts."""
        n_epochs = state["epochs"]
        if not isinstance(n_epochs, int) or not 0 <= n_epochs <= self.first_round:
            raise ValueError(f"it counts {n_epochs} epochs")
        self.first_round, self.n_epochs = self.first_round - n_epochs, n_epochs
        self._unlogged = n_epochs
        for name, metric, text in state["scores"] if state["subject"] == self.subject else ():
            series = self.log[name][metric] = np.frombuffer(bytes.fromhex(text), "<f8").tolist()
            self._unlogged = n_epochs - len(series)
            if self._unlogged < 0:
                raise ValueError(f"it has {len(series)} scores for {n_epochs} epochs")


def mean_of(score: Any) -> float:
    return float(score[0] if isinstance(score, tuple) else score)

"""What the client hears of a fit. Scores are printed and checkpoints are written on the client."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpuboost.booster import Booster
from gpuboost.callback import EvaluationMonitor, TrainingCallback, TrainingCheckPoint
from gpuboost.history import EvalsLog
from gpuboost.training.progress import ProgressBar

_SECONDS_BETWEEN_REPORTS = 0.25  # as often as the client looks


@dataclass
class Report:
    """All that is new since the last one."""

    rounds: list[tuple[int, EvalsLog]] = field(default_factory=list)  # epochs, and their scores
    checkpoint: Booster | None = None
    warning: str | None = None
    # A worker's last report has the rest.
    rank: int = 0
    ending: str | None = None  # DONE, or why it stopped
    booster: Booster | None = None
    history: EvalsLog = field(default_factory=dict)


DONE = "done"


class Reporter(TrainingCallback):
    """On the first worker, after the other callbacks."""

    _only_watches = True

    def __init__(self, send: Callable[[Report], None], intervals: Sequence[int]) -> None:
        self._send, self._intervals, self._sent = send, intervals, time.monotonic()
        self.unsent: list[tuple[int, EvalsLog]] = []

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        scores = {name: {k: v[-1:] for k, v in each.items()} for name, each in evals_log.items()}
        self.unsent.append((epoch, scores))
        is_due = any(model.num_boosted_rounds() % each == 0 for each in self._intervals)
        if is_due or time.monotonic() - self._sent >= _SECONDS_BETWEEN_REPORTS:
            self._send(Report(self.unsent, model.copy() if is_due else None))
            self.unsent.clear()
            self._sent = time.monotonic()
        return False

    def _rounds_ahead(self, model: Any) -> float:
        done = int(model.num_boosted_rounds())
        return min((each - done % each for each in self._intervals), default=math.inf)


class Audience:
    """The callbacks that stay on the client, and the progress bar. The `others` travel."""

    def __init__(self, callbacks: Sequence[TrainingCallback], bar: ProgressBar) -> None:
        self.checkpoints = [each for each in callbacks if type(each) is TrainingCheckPoint]
        self._monitors = [each for each in callbacks if type(each) is EvaluationMonitor]
        staying = [*self.checkpoints, *self._monitors]
        self.others = [each for each in callbacks if each not in staying]
        self.bar, self._n_rounds = bar, 0
        for each in staying:
            each.before_training(Booster())

    def hear(self, report: Report) -> None:
        for monitor in self._monitors:
            for epoch, log in report.rounds:
                monitor.after_iteration(None, epoch, log)
            if report.ending == DONE:
                monitor.after_training(None)
        for each in self.checkpoints if report.checkpoint is not None else ():
            each.after_iteration(report.checkpoint, 0, {})
        if report.rounds:
            self._n_rounds += len(report.rounds)
            log = report.rounds[-1][1]
            scores = {f"{name}-{k}": v[-1] for name, each in log.items() for k, v in each.items()}
            self.bar.update(self._n_rounds, lambda: scores)

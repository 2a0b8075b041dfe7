"""Printing the scores of rounds."""

from collections.abc import Callable
from typing import Any

from gpuboost import params as parameters
from gpuboost.history import EvalsLog, mean_of
from gpuboost.training.callbacks.base import PERIOD, TrainingCallback


def _print(line: str) -> None:
    print(line, end="", flush=True)


class EvaluationMonitor(TrainingCallback):
    """Prints the scores of every `period`-th round, and of the last.

    Args:
        rank: Accepted as in XGBoost. There is one worker, of rank 0.
        show_stdv: In `cv`, also prints standard deviations.
        logger: Takes each line, in place of printing.
    """

    def __init__(
        self,
        rank: int = 0,
        period: int = 1,
        show_stdv: bool = False,
        logger: Callable[[str], Any] = _print,
    ) -> None:
        self.period: int = parameters.check("The period of printing", period, PERIOD)
        self.rank, self.show_stdv, self.logger = rank, show_stdv, logger

    def before_training(self, model: Any) -> Any:
        self._unshown: tuple[int, EvalsLog] | None = None
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        self._unshown = epoch, evals_log
        if epoch % self.period == 0:
            self._show()
        return False

    def after_training(self, model: Any) -> Any:
        self._show()
        return model

    def _show(self) -> None:
        epoch, log = self._unshown or (0, {})
        self._unshown = None
        cells = [
            f"{name}-{metric}:{self._format(series[-1])}"
            for name, metrics in log.items()
            for metric, series in metrics.items()
        ]
        if cells and self.rank == 0:
            self.logger("\t".join([f"[{epoch}]", *cells]) + "\n")

    def _format(self, score: Any) -> str:
        spread = f"+{score[1]:.5f}" if self.show_stdv and isinstance(score, tuple) else ""
        return f"{mean_of(score):.5f}{spread}"

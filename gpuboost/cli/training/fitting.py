"""One fit, with checkpoints that resume only the run that wrote them."""

import hashlib
import json
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpuboost import Booster, DMatrix, train
from gpuboost import params as parameters
from gpuboost.callback import TrainingCallback, TrainingCheckPoint
from gpuboost.files import prepare_folder

VALIDATION = "validation"
_CHECKPOINTS_PER_FIT = 10
_NAME = re.compile(r"(?:model|holdout)-([0-9a-f]{10})-([0-9a-f]{10})_[0-9]+\.json")


class Checkpoints:
    """Their names hold hashes of the data and the settings. The models hold nothing extra."""

    def __init__(self, folder: Path, interval: int | None, resumes: bool) -> None:
        self.folder, self.resumes, self._interval = folder.expanduser(), resumes, interval
        prepare_folder(self.folder)

    def identify(self, data: Sequence[str], params: Mapping[str, Any], options: Any) -> None:
        """Raises if there is something to resume, but only from other runs."""
        in_model = [params.get(name) for name in parameters.IN_MODEL]  # not the device or threads
        self._run = _hash(data), _hash([in_model, options])
        names = (_NAME.fullmatch(each.name) for each in self.folder.iterdir())
        runs = {name.groups() for name in names if name}
        if self.resumes and runs and self._run not in runs:
            other = "parameters" if self._run[0] in {run[0] for run in runs} else "data"
            raise ValueError(
                f"The checkpoints in {self.folder} are from a run with other {other}. "
                "Repeat that run's command, or start anew without --resume."
            )

    def callback(self, stage: str, n_rounds: int) -> TrainingCheckPoint:
        interval = self._interval or max(1, n_rounds // _CHECKPOINTS_PER_FIT)
        return TrainingCheckPoint(self.folder, "-".join([stage, *self._run]), interval=interval)


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


@dataclass(frozen=True)
class Fitter:
    params: Mapping[str, Any]
    checkpoints: Checkpoints | None
    tell: Callable[[str], None]
    log: dict[str, Any] = field(default_factory=dict)  # the scores of the last fit

    def fit(
        self,
        stage: str,
        data: DMatrix,
        n_rounds: int,
        valid: DMatrix | None = None,
        patience: int | None = None,
        stopping: Sequence[TrainingCallback] = (),
    ) -> Booster:
        """Stops early on `valid`, called VALIDATION, by `patience` or by a `stopping` callback."""
        callbacks, start, done = [], None, 0
        if self.checkpoints is not None:
            callbacks = [self.checkpoints.callback(stage, n_rounds)]
            if self.checkpoints.resumes and (start := callbacks[0].latest()) is not None:
                done = start.num_boosted_rounds()
                if done > n_rounds:
                    raise ValueError(
                        f"The last checkpoint has {done:,} rounds, more than the {n_rounds:,} that "
                        "are wanted. Raise --rounds, or start anew without --resume."
                    )
                self.tell(f"the {stage} fit, after round {done:,}")
        try:
            return train(
                self.params,
                data,
                n_rounds - done,
                [(valid, VALIDATION)] if valid is not None and (patience or stopping) else None,
                early_stopping_rounds=patience,
                evals_result=self.log,
                xgb_model=start,
                callbacks=[*callbacks, *stopping],
            )
        except (KeyboardInterrupt, SystemExit) as stop:
            if self.checkpoints is not None and "booster" in vars(stop):
                saved = (
                    f"Stopped, with a checkpoint in {self.checkpoints.folder}. "
                    "To go on, repeat the command with --resume."
                )
                warnings.warn(" ".join(getattr(stop, "__notes__", [saved])), stacklevel=1)
            raise

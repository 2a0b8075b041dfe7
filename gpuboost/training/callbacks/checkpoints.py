"""Saving a fit as it goes, and finding where it stopped."""

import os
import pickle
import re
from pathlib import Path
from typing import Any

from gpuboost import params as parameters
from gpuboost.booster import Booster
from gpuboost.files import prepare_folder, write_atomically
from gpuboost.history import EvalsLog
from gpuboost.training.callbacks.base import PERIOD, TrainingCallback


class TrainingCheckPoint(TrainingCallback):
    """Saves the fit as `<name>_<rounds>.json` every `interval` rounds, and on Ctrl-C or SIGTERM.

    Each file is a whole model. As `xgb_model`, it resumes the fit exactly.

    Args:
        directory: Made if it is missing.
        as_pickle: Writes pickles, named `.pkl`, that hold the same.
    """

    default_format = "json"

    def __init__(
        self,
        directory: str | os.PathLike[str],
        name: str = "model",
        as_pickle: bool = False,
        interval: int = 100,
    ) -> None:
        self.interval: int = parameters.check("interval", interval, PERIOD)
        self.directory, self.name, self.as_pickle = Path(directory).expanduser(), name, as_pickle

    @property
    def _suffix(self) -> str:
        return ".pkl" if self.as_pickle else f".{self.default_format}"

    def save(self, model: Booster) -> None:
        content = pickle.dumps(model) if self.as_pickle else bytes(model.save_raw())
        name = f"{self.name}_{model.num_boosted_rounds()}{self._suffix}"
        write_atomically(self.directory / name, content)

    def latest(self) -> Booster | None:
        """The checkpoint with the most rounds, if there is one."""
        pattern = re.compile(f"{re.escape(self.name)}_([0-9]+){re.escape(self._suffix)}")
        matches = (pattern.fullmatch(each.name) for each in self.directory.glob("*"))
        last = max(filter(None, matches), key=lambda match: int(match[1]), default=None)
        if last is None:
            return None
        path = self.directory / last[0]
        return pickle.loads(path.read_bytes()) if self.as_pickle else Booster(model_file=path)

    def before_training(self, model: Any) -> Any:
        if not isinstance(model, Booster):
            raise ValueError(
                "cv has no single model to checkpoint. Use TrainingCheckPoint in train."
            )
        prepare_folder(self.directory)
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if model.num_boosted_rounds() % self.interval == 0:
            self.save(model)
        return False

    def _rounds_ahead(self, model: Any) -> float:
        return self.interval - int(model.num_boosted_rounds()) % self.interval

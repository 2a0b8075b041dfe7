"""What the search hands to the fit on all rows, and what the model remembers of it."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpuboost import params as parameters
from gpuboost.auto.trials import Trial
from gpuboost.booster import Booster
from gpuboost.callback import EarlyStopping, TrainingCallback
from gpuboost.forest import AUTO_NOTE
from gpuboost.training import rounds

AUTO = "auto"
ROUNDS = parameters.Values(
    f'"{AUTO}" or {rounds.ROUNDS.description}',
    lambda value: AUTO if isinstance(value, str) and value == AUTO else rounds.ROUNDS.read(value),
)
_SPARE = 1.3


@dataclass(frozen=True)
class Choice:
    params: dict[str, Any]  # only those that the user left unset
    n_rounds: int
    trial: Trial | None  # the best, unless no rows could be held out
    patience: int | None = None  # if the fit can stop early on the trial's set and metric
    n_done: int = 0  # of the rounds, by a checkpoint

    @property
    def most_rounds(self) -> int:
        """To add, in a fit that is given `stopping`."""
        most = self.n_rounds if self.patience is None else math.ceil(self.n_rounds * _SPARE)
        return max(0, most - self.n_done)

    def stopping(self, set_name: str) -> list[TrainingCallback]:
        if self.trial is None or self.patience is None:
            return []
        return [EarlyStopping(self.patience, self.trial.metric, set_name)]

    def write_note(self, booster: Booster, log: Mapping[str, Sequence[float]]) -> None:
        """`log` has the fit's scores on the user's validation set. They replace the trial's."""
        metric = score = None
        if self.trial is not None:
            metric, score = self.trial.metric, self.trial.score
            if self.patience is not None and (series := log.get(metric)):
                score = series[min(booster.num_boosted_rounds(), len(series)) - 1]
            score = score if math.isfinite(score) else None
        note = {"chosen": list(self.params), "metric": metric, "score": score}
        booster.set_attr(**{AUTO_NOTE: json.dumps(note)})


def read_note(booster: Booster) -> dict[str, Any]:
    """The chosen "params", with `n_estimators`, and the validation "metric" and "score"."""
    if (text := booster.attr(AUTO_NOTE)) is None:
        raise AttributeError(f'This is known only after a fit with n_estimators="{AUTO}".')
    note: dict[str, Any] = json.loads(text)
    chosen = {name: booster.model.params[name] for name in note.pop("chosen")}
    return note | {"params": {"n_estimators": booster.num_boosted_rounds()} | chosen}

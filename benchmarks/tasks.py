"""A file's table as a task to learn, with its random splits and its test loss.

The label is the column `target`. With a column `event` it is a survival time, and with a column
`exposure` a count. Otherwise text or a few whole numbers are classes, and the rest a regression.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_poisson_deviance, root_mean_squared_error
from sklearn.model_selection import train_test_split

READERS = {".parquet": pd.read_parquet, ".csv": pd.read_csv}
_MOST_CLASSES = 30


@dataclass(frozen=True)
class Task:
    kind: str  # classes, regression, counts or survival
    X: pd.DataFrame
    y: np.ndarray  # a survival time is negative if it is censored
    offset: np.ndarray | None = None  # of the log of a count

    def take(self, rows: np.ndarray) -> "Task":
        offset = None if self.offset is None else self.offset[rows]
        return Task(self.kind, self.X.iloc[rows], self.y[rows], offset)

    def split(self, seed: int) -> tuple["Task", "Task"]:
        """Three quarters to train on, and one to test on."""
        strata = self.y if self.kind == "classes" else None
        training, test = train_test_split(
            np.arange(len(self.y)), test_size=0.25, random_state=seed, stratify=strata
        )
        return self.take(training), self.take(test)

    def with_noise(self) -> "Task":
        """Adds a column of noise for every four, and at least five."""
        shape = len(self.y), max(5, self.X.shape[1] // 4)
        noise = pd.DataFrame(np.random.default_rng(0).normal(size=shape), self.X.index)
        return replace(self, X=self.X.join(noise.add_prefix("noise")))

    def with_ids(self) -> "Task":
        ids = [f"id{i}" for i in np.random.default_rng(0).permutation(len(self.y))]
        return replace(self, X=self.X.assign(row_id=pd.Categorical(ids)))

    def loss(self, predicted: np.ndarray) -> float:
        """Of probabilities for classes, and otherwise of margins without the offset."""
        predicted = np.asarray(predicted, np.float64)
        if self.kind == "classes":
            predicted = predicted / predicted.sum(axis=1, keepdims=True)
            return log_loss(self.y, predicted, labels=range(predicted.shape[1]))
        if self.kind == "counts":
            return mean_poisson_deviance(self.y, np.exp(predicted + self.offset))
        if self.kind == "survival":
            return _partial_likelihood_loss(self.y, predicted)
        return root_mean_squared_error(self.y, predicted)


def _partial_likelihood_loss(signed_times: np.ndarray, margins: np.ndarray) -> float:
    order = np.argsort(times := np.abs(signed_times))
    from_here = np.logaddexp.accumulate(margins[order][::-1])[::-1]
    at_risk = from_here[times[order].searchsorted(times)]
    return float(np.mean((at_risk - margins)[signed_times > 0]))


def read_task(path: Path, dropped: Sequence[str] = ()) -> Task:
    X = READERS[path.suffix](path).drop(columns=list(dropped), errors="ignore")
    y = X.pop("target")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))
    if "event" in X:
        return Task("survival", X, np.where(X.pop("event"), 1.0, -1.0) * (y.to_numpy() + 1))
    if "exposure" in X:
        exposure = X.pop("exposure").to_numpy()
        return Task("counts", X, y.to_numpy(), np.log(exposure * y.sum() / exposure.sum()))
    if y.dtype.kind not in "iuf" or (y.nunique() <= _MOST_CLASSES and (y % 1 == 0).all()):
        return Task("classes", X, pd.factorize(y, sort=True)[0])
    return Task("regression", X, y.to_numpy(np.float64))

"""Seeded learning problems, and Hypothesis strategies that draw them."""

from dataclasses import dataclass, field

import numpy as np
from hypothesis import strategies as st

OBJECTIVES = ["reg:squarederror", "binary:logistic", "reg:logistic", "multi:softprob"]
SEEDS = st.integers(0, 2**32)


@dataclass
class Problem:
    """`reg:logistic` gets soft labels. Features are skewed, few-valued, normal or constant."""

    objective: str = "reg:squarederror"
    n_rows: int = 300
    n_features: int = 4
    missing: float = 0.0  # the share of NaN in two features of every three
    weighted: bool = False
    levels: int | None = None  # gives every feature this many values
    seed: int = 0
    X: np.ndarray = field(init=False, repr=False, compare=False)
    y: np.ndarray = field(init=False, repr=False, compare=False)
    weights: np.ndarray = field(init=False, repr=False, compare=False)

    def __post_init__(self):
        rng = np.random.default_rng(self.seed)
        X = rng.normal(size=(self.n_rows, self.n_features))
        signal = X[:, 0] * X[:, -1] + np.sin(2 * X[:, self.n_features // 2]) + X[:, -1]
        X[:, 0::5] = np.exp(X[:, 0::5])
        X[:, 1::5] = np.round(X[:, 1::5])
        X[:, 4::10] = 7
        if self.levels:
            X = rng.integers(self.levels, size=X.shape).astype(np.float64)
            signal = np.sin(X[:, 0] + X[:, -1]) + np.cos(X).sum(axis=1)
        absent = (rng.random(X.shape) < self.missing) & (np.arange(self.n_features) % 3 != 2)
        self.X = np.where(absent, np.nan, X)
        self.y = self._labels(signal + absent[:, 0] + rng.normal(size=self.n_rows) / 2)

        self.weights = np.ones(self.n_rows)
        if self.weighted:  # with some zeros, and in the precision that the product keeps
            weights = rng.lognormal(size=self.n_rows).astype(np.float32)
            self.weights[1:] = np.where(rng.random(self.n_rows) < 0.1, 0, weights)[1:]

    def _labels(self, signal):
        if self.objective.startswith("multi"):
            return np.digitize(signal, [-0.5, 0.8]).astype(np.float64)
        if self.objective == "binary:logistic":
            return (signal > 0).astype(np.float64)
        return 1 / (1 + np.exp(-signal)) if self.objective == "reg:logistic" else signal

    @property
    def n_outputs(self):
        return 3 if self.objective.startswith("multi") else 1

    @property
    def params(self):
        return {"objective": self.objective, "num_class": self.n_outputs}

    def margins(self, spread=1.0):
        """Random margins, rows by outputs."""
        return spread * np.random.default_rng(self.seed + 1).normal(
            size=(self.n_rows, self.n_outputs)
        )


def problems(rows=(300, 1, 2, 33, 64, 65, 1500), features=(4, 1, 32, 33, 70)):
    """The default sizes lie on both sides of the kernels' tiles and groups."""
    return st.builds(
        Problem,
        objective=st.sampled_from(OBJECTIVES),
        n_rows=st.sampled_from(rows),
        n_features=st.sampled_from(features),
        missing=st.sampled_from([0.0, 0.2, 0.9]),
        weighted=st.booleans(),
        levels=st.none(),
        seed=SEEDS,
    )


PENALTIES = st.fixed_dictionaries(
    {
        "lambda": st.sampled_from([1.0, 0.0, 20.0]),
        "alpha": st.sampled_from([0.0, 0.4]),
        "gamma": st.sampled_from([0.0, 0.3]),
        "min_child_weight": st.sampled_from([0.0, 1.0, 4.0]),
    }
)

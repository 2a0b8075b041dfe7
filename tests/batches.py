"""A DataIter over listed batches, and tables to cut into them."""

from itertools import pairwise

import numpy as np
import pandas as pd

import gpuboost as gb


class Listed(gb.DataIter):
    """`change(batches)` replaces them from the pass numbered `changed_pass` on."""

    def __init__(self, batches, change=None, changed_pass=2):
        super().__init__(cache_prefix="unused")
        self.batches, self.change, self.changed_pass = batches, change, changed_pass
        self.place = self.n_passes = 0

    def reset(self):
        self.place = 0

    def next(self, input_data):
        self.n_passes += self.place == 0
        if self.change and self.place == 0 and self.n_passes == self.changed_pass:
            self.batches = self.change(self.batches)
        self.place += 1
        if self.place > len(self.batches):
            return False
        input_data(**self.batches[self.place - 1])
        return True


def cut(ends, **fields):
    """Batches of these fields, each up to the next of `ends`, and one of the rest."""
    return [
        {name: each[start:end] for name, each in fields.items()}
        for start, end in pairwise([0, *ends, None])
    ]


def numbers(n_rows=900, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2]
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y


def orders(n_rows=900, seed=0):
    """Its first 200 rows have no city, day or price, and only its last 100 have Quito."""
    rng = np.random.default_rng(seed)
    city, shop, day = (rng.integers(n, size=n_rows) for n in (3, 400, 90))
    city[-100:] = rng.integers(4, size=100)
    frame = pd.DataFrame(
        {
            "city": np.array(["Oslo", "Lima", None, "Quito"])[city],
            "shop": [f"shop {each}" for each in shop],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
            "price": rng.integers(50, size=n_rows) / np.where(np.arange(n_rows) < 500, 1, 4),
        }
    )
    y = city + shop % 3 + day / 30 + frame["price"].to_numpy() / 20
    frame.loc[:199, ["city", "day", "price"]] = None
    return frame, y

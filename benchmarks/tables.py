"""The benchmark's shapes, and seeded tables with skewed, correlated features."""

from dataclasses import dataclass

import numpy as np

TEST_ROWS = 100_000
_CHUNK_ROWS = 100_000
_FACTORS = 8


@dataclass(frozen=True)
class Shape:
    rows: int
    features: int
    depth: int
    classes: int = 2

    @classmethod
    def parse(cls, text: str) -> "Shape":
        """From "rows,features,depth[,classes]"."""
        return cls(*map(int, text.split(",")))

    def __str__(self) -> str:
        classes = f", {self.classes} classes" if self.classes > 2 else ""
        return f"{self.rows:,} x {self.features}, depth {self.depth}{classes}"


SHAPES = {
    "cpu": [Shape(10_000, 28, 6), Shape(1_000_000, 28, 8), Shape(100_000, 500, 6)],
    "cuda": [
        Shape(100_000, 28, 6),
        Shape(11_000_000, 28, 8),
        Shape(1_000_000, 500, 6),
        Shape(500_000, 54, 8, classes=7),
    ],
}


def make_rows(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """X, and each class's noisy log-odds, for the training rows and then the test rows.

    The features share a few hidden factors. Half are log-normal, and one in eight is a count.
    Each class's log-odds mix smooth effects and interactions of up to 20 features.
    """
    random = np.random.default_rng(0)
    n_rows, n_used = shape.rows + TEST_ROWS, min(20, shape.features)
    loadings = random.standard_normal((_FACTORS, shape.features), np.float32) / _FACTORS**0.5
    used = random.permutation(shape.features)[:n_used]
    effects, interactions = random.normal(size=(2, n_used, shape.classes)) / n_used**0.5
    X, noisy = np.empty((n_rows, shape.features), np.float32), np.empty((n_rows, shape.classes))
    for start in range(0, n_rows, _CHUNK_ROWS):
        x = X[start : start + _CHUNK_ROWS]
        x[:] = random.standard_normal((len(x), _FACTORS), np.float32) @ loadings
        x += random.standard_normal(x.shape, np.float32)
        x *= 0.7
        z = x[:, used]
        odds = 2 * np.sin(2 * z) @ effects + (z * np.roll(z, 1, axis=1)) @ interactions
        noisy[start : start + len(x)] = odds + random.gumbel(size=odds.shape)
        x[:, ::2] = np.exp(x[:, ::2])
        x[:, ::8] = np.floor(3 * x[:, ::8])
    return X, noisy


def make_table(shape: Shape) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """X and y to train on, then X and y to test on."""
    X, odds = make_rows(shape)
    y = odds.argmax(axis=1).astype(np.float32)
    return X[: shape.rows], y[: shape.rows], X[shape.rows :], y[shape.rows :]

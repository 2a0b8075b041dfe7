"""Labels and row weights: checked, and padded as the kernels read them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuboost.backend import abi, arrays
from gpuboost.data.table import as_numbers
from gpuboost.params import LARGEST

WEIGHT_RANGE = (1e-20, 1e20)  # of the largest weight


def padded(n_rows: int) -> int:
    """The stride of per-row arrays: an odd number of row blocks, to spread them over cache sets."""
    block = abi.constants()["kRowBlock"]
    return (-(-n_rows // block) | 1) * block


def require(good: NDArray[np.bool_], values: NDArray[Any], name: str, rule: str) -> None:
    """Raises, with the count and the first offender, unless every value is good."""
    if not good.all():
        row, count = good.argmin(), good.size - np.count_nonzero(good)
        value = repr(str(values[row])) if isinstance(values[row], str) else values[row]
        raise ValueError(f"{rule}, but {name}[{row}] is {value} ({count:,} in all).")


def _column(values: Any, n_rows: int, name: str) -> NDArray[Any]:
    array = arrays.to_host(as_numbers(values, name))
    if array.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must have one value for each of the {n_rows:,} rows, "
            f"but its shape is {array.shape}."
        )
    return array.reshape(n_rows)


def read_labels(values: Any, n_rows: int) -> NDArray[np.float64]:
    result = np.zeros(padded(n_rows))
    result[:n_rows] = _column(values, n_rows, "y")
    good = (result >= -LARGEST) & (result <= LARGEST)
    require(good, result, "y", f"Labels must be finite and at most {LARGEST:g} in size")
    return result


def read_weights(values: Any, n_rows: int) -> NDArray[np.float32]:
    """None gives every row weight 1."""
    result = np.zeros(padded(n_rows), np.float32)
    if values is None:
        result[:n_rows] = 1
    elif n_rows:
        weights = _column(values, n_rows, "weight")
        good = np.isfinite(weights) & (weights >= 0)
        require(good, weights, "weight", "Weights must be finite and not negative")
        low, high = WEIGHT_RANGE
        if not low <= (largest := float(weights.max())) <= high:
            raise ValueError(
                f"The largest weight must be from {low:g} to {high:g}, but is {largest or 'zero'}."
            )
        result[:n_rows] = weights
    return result


@dataclass(frozen=True)
class Labelled:
    """Padded labels and weights."""

    n_rows: int
    labels: NDArray[np.float64]
    weights: NDArray[np.float32]

    @property
    def y(self) -> NDArray[np.float64]:
        return self.labels[: self.n_rows]

    def require_probabilities(self, name: str, rule: str) -> None:
        require((self.y >= 0) & (self.y <= 1), self.y, name, rule)

    def label_range(self) -> tuple[float, float]:
        """Of the rows that have weight."""
        counts = self.weights > 0
        low = self.labels.min(where=counts, initial=np.inf)
        return float(low), float(self.labels.max(where=counts, initial=-np.inf))

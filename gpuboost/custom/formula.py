"""A loss and its derivatives as plain lists of array operations, which run on either device."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from importlib import import_module
from typing import Any

import numpy as np

from gpuboost import extras
from gpuboost.backend import arrays

_HOST_CHUNK_CELLS = 2**13  # so that the intermediate arrays stay in cache

# By SymPy's name: NumPy's and CuPy's name for the function, or else scipy.special's.
# fmt: off
ARRAY_FUNCTIONS = {
    "exp": "exp", "log": "log", "log1p": "log1p", "expm1": "expm1", "sqrt": "sqrt",
    "sin": "sin", "cos": "cos", "tan": "tan", "asin": "arcsin", "acos": "arccos", "atan": "arctan",
    "sinh": "sinh", "cosh": "cosh", "tanh": "tanh", "asinh": "arcsinh", "atanh": "arctanh",
    "Magnitude": "abs", "Sign": "sign", "Max": "maximum", "Min": "minimum", "where": "where",
    "And": "logical_and", "Or": "logical_or", "Not": "logical_not",
    "StrictLessThan": "less", "LessThan": "less_equal", "Equality": "equal",
    "StrictGreaterThan": "greater", "GreaterThan": "greater_equal", "Unequality": "not_equal",
}
_SPECIAL_FUNCTIONS = {
    "erf": "erf", "erfc": "erfc", "gamma": "gamma", "loggamma": "gammaln", "polygamma": "polygamma",
}
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": operator.add, "Mul": operator.mul, "Pow": operator.pow,
    "subtract": operator.sub, "divide": operator.truediv,
}
# fmt: on


def _log_cosh(xp: Any, u: Any) -> Any:
    """Exact near 0, and a straight line from where cosh and e^u / 2 no longer differ."""
    size = xp.abs(u)
    inner = xp.minimum(size, 20.0)
    return xp.log1p(2 * xp.sinh(inner / 2) ** 2) + (size - inner)


_STABLE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "LogCosh": _log_cosh,
    "Softplus": lambda xp, u: xp.maximum(u, 0.0) + xp.log1p(xp.exp(-xp.abs(u))),
    "Sigmoid": lambda xp, u: 1 / (1 + xp.exp(-u)),
}
OPERATIONS = {*ARRAY_FUNCTIONS, *_SPECIAL_FUNCTIONS, *_OPERATORS, *_STABLE_FUNCTIONS}
_CHAINED = {"Add", "Mul", "Max", "Min", "And", "Or"}


def _apply(xp: Any, name: str, operands: list[Any]) -> Any:
    if name in _STABLE_FUNCTIONS:
        return _STABLE_FUNCTIONS[name](xp, *operands)
    if name in _SPECIAL_FUNCTIONS:
        special = import_module("scipy.special" if xp is np else "cupyx.scipy.special")
        return getattr(special, _SPECIAL_FUNCTIONS[name])(*operands)
    function = _OPERATORS.get(name) or getattr(xp, ARRAY_FUNCTIONS[name])
    return reduce(function, operands) if name in _CHAINED else function(*operands)


@dataclass(frozen=True)
class Formula:
    """Values are numbered: y, z, then each step's. An int refers to one; a float is a constant."""

    steps: tuple[tuple[str, tuple[int | float, ...]], ...]
    results: tuple[int | float, ...]

    def __call__(self, y: Any, z: Any) -> list[Any]:
        xp, values = arrays.module_of(z), [y, z]

        def look_up(operands: tuple[int | float, ...]) -> list[Any]:
            return [values[each] if isinstance(each, int) else each for each in operands]

        with np.errstate(all="ignore"):  # a branch that is not taken may overflow
            for name, operands in self.steps:
                values.append(_apply(xp, name, look_up(operands)))
        return look_up(self.results)


def _chunks(z: Any) -> Iterator[slice]:
    n_rows = len(z)
    step = n_rows if arrays.on_gpu(z) else _HOST_CHUNK_CELLS * n_rows // max(z.size, 1)
    return (slice(start, start + max(step, 1)) for start in range(0, n_rows, max(step, 1)))


@dataclass(frozen=True)
class Loss:
    """What `from_loss` returns. It holds only data, so it can be pickled and copied."""

    text: str
    value: Formula = field(repr=False)
    slopes: Formula = field(repr=False)  # g and h
    needs_floor: bool = field(repr=False)  # least where z = y, and h is no constant of at least 0.1

    def derivatives(self, y: Any, z: Any) -> tuple[Any, Any]:
        """Each row's g and h, without weights."""
        xp = arrays.module_of(z)
        g, h = xp.empty(z.shape, np.float64), xp.empty(z.shape, np.float64)
        for part in _chunks(z):
            g[part], h[part] = self.slopes(y[part], z[part])
        return g, h

    def total(self, y: Any, z: Any, weights: Any) -> float:
        """The weighted sum of the loss. It may be undefined on rows of weight 0."""
        xp, summed = arrays.module_of(z), 0.0
        for part in _chunks(z):
            (loss,), weight = self.value(y[part], z[part]), weights[part]
            summed += float((xp.where(weight > 0, loss.T, 0.0) * weight).sum())
        return summed

    def __call__(self, first: Any, second: Any, sample_weight: Any = None) -> tuple[Any, Any]:
        """Weighted g and h, from `(predt, dtrain)` or from `(y_true, y_pred[, sample_weight])`."""
        y, z = first, second
        if hasattr(second, "get_label"):
            y, z, sample_weight = second.get_label(), first, second.get_weight()
        xp = arrays.module_of(z)
        g, h = self.derivatives(xp.asarray(y, np.float64), xp.asarray(z, np.float64))
        if sample_weight is None or not len(sample_weight):
            return g, h
        return (g.T * sample_weight).T, (h.T * sample_weight).T


def from_loss(loss: Callable[[Any, Any], Any]) -> Loss:
    """An objective from `loss(y, z)`, written with SymPy's functions of a label and its margin.

    Pass it to `train` or `cv` as `obj`, or to an estimator as `objective`.
    """
    derived: Loss = extras.load("gpuboost.custom.calculus", "sympy", "from_loss").derive(loss)
    return derived

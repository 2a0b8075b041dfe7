"""Differentiates a loss with SymPy, after rewriting the forms that would overflow."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy

from gpuboost.custom.formula import OPERATIONS, Formula, Loss
from gpuboost.objectives.scales import LEAST_TYPICAL_H

Y, Z = sympy.symbols("y z", real=True)


def _function(name: str, slope: Callable[[Any], Any]) -> Any:
    """A real function that formula.py knows by name, and SymPy only by its derivative."""
    members = {"is_extended_real": True, "fdiff": lambda self, argindex=1: slope(self.args[0])}
    return type(name, (sympy.Function,), members)


# SymPy's own Abs and sign bring in complex parts and Dirac deltas.
Sign: Any = _function("Sign", lambda u: sympy.S.Zero)
Magnitude: Any = _function("Magnitude", Sign)
Sigmoid: Any = _function("Sigmoid", lambda u: Sigmoid(u) * Sigmoid(-u))
Softplus: Any = _function("Softplus", Sigmoid)
LogCosh: Any = _function("LogCosh", sympy.tanh)


def _exponents(total: Any) -> list[Any] | None:
    """[a, b] if the expression is e^a + e^b."""
    parts = [term.as_independent(Y, Z, as_Add=False) for term in total.args if total.is_Add]
    if len(parts) != 2 or not all(
        factor.is_positive and (rest == 1 or rest.func == sympy.exp) for factor, rest in parts
    ):
        return None
    return [sympy.log(factor) + (0 if rest == 1 else rest.args[0]) for factor, rest in parts]


def _stable(node: Any) -> Any:
    """An equal expression, given one whose arguments are already stable."""
    u = node.args[0]
    if node.func == sympy.log:
        if u.func == sympy.cosh:
            return LogCosh(u.args[0])
        if u.func == sympy.gamma:
            return sympy.loggamma(u.args[0])
        if u.func == Sigmoid:
            return -Softplus(-u.args[0])
        if pair := _exponents(u):
            return pair[0] + Softplus(pair[1] - pair[0])
    if node.is_Pow and node.exp == -1 and (pair := _exponents(u)):
        return sympy.exp(-pair[0]) * Sigmoid(pair[0] - pair[1])
    if node.is_Add and (rest := 1 - node).func == Sigmoid:
        return Sigmoid(-rest.args[0])
    if node.func == sympy.factorial:
        return sympy.gamma(u + 1)
    if node.func == sympy.Heaviside:
        return (1 + Sign(u)) / 2
    renamed = {sympy.Abs: Magnitude, sympy.sign: Sign}
    return renamed[node.func](u) if node.func in renamed else node


def _stabilised(expression: Any) -> Any:
    if not expression.args:
        return expression
    rebuilt = expression.func(*map(_stabilised, expression.args))
    return _stable(rebuilt) if rebuilt.args and isinstance(rebuilt, sympy.Expr) else rebuilt


def _formula(*expressions: Any) -> Formula:
    """Each distinct subexpression becomes one step."""
    steps: list[tuple[str, tuple[int | float, ...]]] = []
    known: dict[Any, int | float] = {Y: 0, Z: 1, sympy.true: 1.0, sympy.false: 0.0}

    def step(name: str, *operands: int | float) -> int:
        if name not in OPERATIONS:
            raise ValueError(
                f"from_loss can't evaluate {name}, which is in the loss or in its derivatives. "
                "Write g and h as a custom objective."
            )
        steps.append((name, operands))
        return len(steps) + 1

    def value(node: Any) -> int | float:
        if node not in known:
            known[node] = compute(node)
        return known[node]

    def compute(node: Any) -> int | float:
        if node.is_number and node.is_comparable:
            return float(node)
        if node.func == sympy.Piecewise:
            result: int | float = np.nan
            for piece, condition in reversed(node.args):
                is_last = condition == sympy.true
                result = (
                    value(piece)
                    if is_last
                    else step("where", value(condition), value(piece), result)
                )
            return result
        if node.func == sympy.ITE:
            return step("where", *map(value, node.args))
        if node.is_Pow and node.exp.is_negative and node.exp.is_number:
            return step("divide", 1.0, value(node.base**-node.exp))
        if node.is_Add and (minus := [each for each in node.args if each.as_coeff_Mul()[0] == -1]):
            return step("subtract", value(node - minus[0]), value(-minus[0]))
        return step(node.func.__name__, *map(value, node.args))

    results = tuple(map(value, expressions))
    return Formula(tuple(steps), results)


def _is_least_at_label(loss: Formula) -> bool:
    """Whether, on a few trials, the best margin for a label is the label itself."""
    y = np.array([0.3, 1.7, 25.0])
    at, below, above = (loss(y, y * each)[0] for each in (1, 0.999, 1.001))
    return bool(np.all((at <= below) & (at <= above)))


def _require_symbolic(function: Callable[[Any, Any], Any], written: Any) -> None:
    """For a symbol, Python's `y == 1` is just False. With a number for y, that shows."""
    for y in (1.0, 0.0, -1.0, 2.0):
        try:
            direct, symbolic = (
                complex(sympy.sympify(each).subs({Y: y, Z: 0.37}))
                for each in (function(y, Z), written)
            )
        except (ArithmeticError, AttributeError, TypeError, ValueError):  # no label for this loss
            continue
        if abs(direct - symbolic) > 1e-9 * (1 + abs(direct)):
            raise ValueError(
                f"With symbols, the loss is {written}, which is not what it gives for y = {y:g}. "
                "Python's == and != don't work on symbols: "
                "write sympy.Piecewise((a, sympy.Eq(y, 1)), (b, True))."
            )


def derive(function: Callable[[Any, Any], Any]) -> Loss:
    try:
        written = sympy.sympify(function(Y, Z), strict=True)
    except (TypeError, AttributeError, sympy.SympifyError) as error:
        raise TypeError(
            "from_loss needs a function of (y, z) that uses SymPy's functions, such as sympy.log "
            f"for np.log, sympy.Max for max and sympy.Piecewise for if. It failed with: {error}"
        ) from error
    if not isinstance(written, sympy.Expr) or not {Z} <= written.free_symbols <= {Y, Z}:
        raise ValueError(f"A loss must depend on z and on no symbol but y, but it is {written}.")
    _require_symbolic(function, written)
    loss = _stabilised(written)
    g = _stabilised(loss.diff(Z))
    h = _stabilised(g.diff(Z))
    value = _formula(loss)
    needs_floor = not (h.is_number and h >= LEAST_TYPICAL_H) and _is_least_at_label(value)
    return Loss(str(written), value, _formula(g, h), needs_floor)

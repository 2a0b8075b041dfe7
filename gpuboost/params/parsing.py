"""From the parameters that users give to checked values under their main names."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from gpuboost.params import foreign
from gpuboost.params.table import BY_NAME, PARAMETERS
from gpuboost.params.values import Values


def unknown(what: str, name: object, known: Iterable[str]) -> ValueError:
    """The error for a name that isn't one of `known`."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name), known, n=1, cutoff=0.7)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Known: {', '.join(sorted(known))}."
    return ValueError(f"Unknown {what} {name!r}. {advice}")


def check(name: str, value: Any, values: Values) -> Any:
    try:
        return values.read(value)
    except (ValueError, OverflowError):
        raise ValueError(f"{name} must be {values.description}, but is {value!r}.") from None


def parse(given: Mapping[str, Any] | Iterable[tuple[str, Any]] | None) -> dict[str, Any]:
    """The parameters that were set, checked and under their main names. None means unset."""
    parsed: dict[str, Any] = {}
    for name, value in given.items() if isinstance(given, Mapping) else given or ():
        if foreign.can_be_dropped(name, value):
            continue
        foreign.refuse(name, value)
        if name not in BY_NAME:
            raise unknown("parameter", name, BY_NAME)
        if value is None:
            continue
        main, value = BY_NAME[name].name, check(name, value, BY_NAME[name].values)
        if main == "eval_metric":  # a list of pairs may repeat it
            value = list(dict.fromkeys(parsed.pop(main, []) + value))
        if parsed.setdefault(main, value) != value:
            spellings = " and ".join((main, *BY_NAME[name].aliases))
            raise ValueError(f"{spellings}: one parameter is set to {parsed[main]} and to {value}.")
    return parsed


def with_defaults(parsed: Mapping[str, Any], mean_weight: float = 1.0) -> dict[str, Any]:
    """Every parameter. Two defaults are sums of weights, so they shrink with small weights."""
    defaults = {each.name: each.default for each in PARAMETERS}
    if mean_weight < 0.1:
        defaults["min_child_weight"] *= mean_weight
        defaults["reg_lambda"] *= mean_weight
    return defaults | dict(parsed)

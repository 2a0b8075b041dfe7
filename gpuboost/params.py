"""The one table of parameters: names, aliases, defaults, ranges and descriptions."""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

DEPTH_LIMIT = 64
CLASS_LIMIT = 10_000
LARGEST = 1e30  # of a label or a parameter; g and h must fit float32


@dataclass(frozen=True)
class Values:
    """What a parameter may be. `read` gives a value's plain form, or raises ValueError."""

    description: str
    read: Callable[[Any], Any]


def whole(low: int, high: int) -> Values:
    def read(value: Any) -> int:
        exact = int(value) if isinstance(value, Integral) else _real(value)
        if isinstance(value, bool) or not low <= exact <= high or exact != int(exact):
            raise ValueError
        return int(exact)

    return Values(f"a whole number from {low} to {high}", read)


def _real(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real | str):
        raise ValueError
    if not abs(number := float(value)) <= LARGEST:
        raise ValueError
    return number


def _not_negative(value: Any) -> float:
    if (number := _real(value)) < 0:
        raise ValueError
    return number


def _text(value: Any, pattern: str = r".+") -> str:
    if not isinstance(value, str) or not re.fullmatch(pattern, value):
        raise ValueError
    return value


def _one_or_more(read: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    return lambda value: [
        read(each) for each in (value if isinstance(value, list | tuple | np.ndarray) else [value])
    ]


def _choice(*names: str) -> Values:
    quoted = " or ".join(f'"{name}"' for name in names)
    return Values(quoted, lambda value: _text(value, "|".join(names)))


_AMOUNT = Values(f"a number from 0 to {LARGEST:g}", _not_negative)
_DEVICE = Values(
    '"auto", "cpu", "cuda" or "cuda:N"',
    lambda value: _text(value, r"auto|cpu|(cuda|gpu)(:[0-9]+)?").replace("gpu", "cuda"),
)


@dataclass(frozen=True)
class Parameter:
    name: str
    aliases: tuple[str, ...]
    default: Any
    values: Values
    description: str
    in_model: bool = True  # False for those that only say how or where to run


# fmt: off
PARAMETERS = (
    Parameter("objective", (), "reg:squarederror", Values("an objective's name", _text),
              "The loss to minimise."),
    Parameter("num_class", (), None, whole(1, CLASS_LIMIT),
              "The number of classes for softmax. By default, the largest label plus one."),
    Parameter("eval_metric", (), None, Values("a metric's name, or a list", _one_or_more(_text)),
              "What evaluation sets report. By default, the objective's own metric."),
    Parameter("base_score", (), None,
              Values("a number, or one for each class", _one_or_more(_real)),
              "The prediction before any tree: a probability for logistic losses, margins for "
              "softmax. By default, the best constant for the labels."),
    Parameter("learning_rate", ("eta",), 0.3, _AMOUNT,
              "Multiplies every leaf."),
    Parameter("max_depth", (), 6, whole(0, DEPTH_LIMIT),
              f"The most splits between a root and a leaf. 0 stands for {DEPTH_LIMIT}."),
    Parameter("min_child_weight", (), 1.0, _AMOUNT,
              "The least sum of h that a leaf may have."),
    Parameter("reg_lambda", ("lambda",), 1.0, _AMOUNT,
              "L2 penalty on leaf weights."),
    Parameter("reg_alpha", ("alpha",), 0.0, _AMOUNT,
              "L1 penalty on leaf weights."),
    Parameter("gamma", ("min_split_loss",), 0.0, _AMOUNT,
              "The least gain that a split must bring."),
    Parameter("max_bin", (), 256, whole(3, 65_536),
              "The most bins for a feature, counting the one for missing values."),
    Parameter("tree_method", (), "hist", _choice("hist", "auto"),
              "How candidate splits are found."),
    Parameter("grow_policy", (), "depthwise", _choice("depthwise"),
              "The order in which nodes are split."),
    Parameter("booster", (), "gbtree", _choice("gbtree"),
              "The kind of model."),
    Parameter("random_state", ("seed",), 0, whole(-(2**63), 2**63 - 1),
              "Stored with the model. No step of training is random, so it changes no tree."),
    Parameter("device", (), "auto", _DEVICE,
              "Where to run.", in_model=False),
    Parameter("n_jobs", ("nthread",), 0, whole(-1, 2**16),
              "The most CPU threads to use. 0 or -1 means all.", in_model=False),
    Parameter("verbosity", (), 1, whole(0, 3),
              "0 hides the progress bar.", in_model=False),
)

# Features of XGBoost that gpuboost lacks, each with the one value that asks for nothing.
_SWITCHED_OFF = {
    "colsample_bylevel": 1, "colsample_bynode": 1, "colsample_bytree": 1,
    "interaction_constraints": None, "max_cat_threshold": 64, "max_cat_to_onehot": 4,
    "max_delta_step": 0, "max_leaves": 0, "monotone_constraints": None,
    "multi_strategy": "one_output_per_tree", "num_parallel_tree": 1, "sampling_method": "uniform",
    "scale_pos_weight": 1, "subsample": 1,
}
# fmt: on

BY_NAME = {name: each for each in PARAMETERS for name in (each.name, *each.aliases)}
IN_MODEL = tuple(each.name for each in PARAMETERS if each.in_model)


def unknown(what: str, name: object, known: Iterable[str]) -> ValueError:
    """The error for a name that isn't one of `known`."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name), known, n=1, cutoff=0.7)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Known: {', '.join(sorted(known))}."
    return ValueError(f"Unknown {what} {name!r}. {advice}")


def is_switched_off(name: str, value: Any) -> bool:
    """Whether this turns off a feature that gpuboost lacks. Turning one on is an error."""
    if name not in _SWITCHED_OFF:
        return False
    if value is None or (np.isscalar(value) and value == _SWITCHED_OFF[name]):
        return True
    raise ValueError(f"gpuboost does not support XGBoost's parameter {name!r}.")


def check(name: str, value: Any, values: Values) -> Any:
    try:
        return values.read(value)
    except (ValueError, OverflowError):
        raise ValueError(f"{name} must be {values.description}, but is {value!r}.") from None


def parse(given: Mapping[str, Any] | Iterable[tuple[str, Any]] | None) -> dict[str, Any]:
    """The parameters that were set, checked and under their main names. None means unset."""
    parsed: dict[str, Any] = {}
    for name, value in given.items() if isinstance(given, Mapping) else given or ():
        if is_switched_off(name, value):
            continue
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

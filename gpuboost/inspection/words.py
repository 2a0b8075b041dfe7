"""Names, thresholds and categories, as a reader is shown them."""

import json
import math
import re
from collections.abc import Sequence
from datetime import timedelta
from decimal import ROUND_CEILING, Context

import numpy as np

from gpuboost.forest import Category, Model

_BRIEF_DIGITS = 4
_BOUNDARY_OF_ZERO = -(2.0**-150)  # where XGBoost's threshold of 0 parts float64 values
_MOST_SECONDS = 9e12  # whose microseconds fit 63 bits
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_UNCLEAR_IN_A_SET = re.compile(r"[,{}]|^ | $|^$")


def feature_names(model: Model) -> list[str]:
    """Without names of their own, features are f0, f1 and so on."""
    return model.feature_names or [f"f{i}" for i in range(model.n_features)]


def output_names(model: Model) -> list[str]:
    """The labels of many classes, the levels of quantiles, or else numbers from 0."""
    if model.params["objective"] == "reg:quantileerror":
        return list(map(str, model.params["quantile_alpha"]))
    if model.classes is not None and len(model.classes) == model.n_outputs:
        return list(map(str, model.classes.tolist()))
    return list(map(str, range(model.n_outputs)))


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def visible(text: str) -> str:
    """With escapes such as \\n for the characters that would break a line or steer a terminal."""
    return _CONTROL.sub(lambda found: json.dumps(found[0])[1:-1], text)


def category_text(category: Category) -> str:
    """As typed, but within quotes if a list of them would be unclear without."""
    text = str(category)
    return f'"{text}"' if _UNCLEAR_IN_A_SET.search(text) else text


def set_text(categories: Sequence[str], most: int) -> str:
    if len(categories) <= most:
        return f"{{{', '.join(categories)}}}"
    return f"{{{', '.join(categories[: most - 1])} and {len(categories) - most + 1:,} more}}"


def threshold_text(threshold: float, time: str | None = None, brief: bool = False) -> str:
    """A number in full, or a time to the microsecond. If `brief`, four digits or whole seconds.

    Rounding is upwards, so a value with no more digits is below both thresholds or below neither.
    """
    if brief and time == "duration" and abs(threshold) < 60:  # where fractions matter
        return f"{threshold_text(threshold, brief=True)} s"
    if time and abs(threshold) < _MOST_SECONDS:
        return _time_text(threshold, time, 1 if brief else 10**6)
    if brief and threshold == _BOUNDARY_OF_ZERO:
        return "0"
    if brief and math.isfinite(threshold):
        digits = max(_BRIEF_DIGITS, len(str(int(abs(threshold)))) + 1)  # 2018.5 keeps its half
        near = f"{threshold:.{digits + 2}g}"  # a midpoint may have moved by a float32 step
        threshold = float(Context(digits, ROUND_CEILING).create_decimal(near))
    return repr(threshold).removesuffix(".0")


def _time_text(seconds: float, time: str, per_second: int) -> str:
    whole = math.floor(seconds)
    ticks = round((seconds - whole) * per_second)
    ticks += whole + ticks / per_second < seconds
    microseconds = whole * 10**6 + ticks * 10**6 // per_second
    if time == "duration":
        return "-" * (microseconds < 0) + str(timedelta(microseconds=abs(microseconds)))
    instant = str(np.datetime64(microseconds, "us")).replace("T", " ")
    return instant.removesuffix(".000000").removesuffix(" 00:00:00")

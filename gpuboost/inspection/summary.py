"""A few facts about a model, for `repr`, a notebook and rich."""

import html
from typing import Any

import numpy as np

from gpuboost import params as parameters
from gpuboost.forest import Model
from gpuboost.inspection import importance
from gpuboost.inspection.words import category_text, counted, feature_names, visible
from gpuboost.notes import notes_of

_MOST_NAMED = 5  # classes or features
_LONGEST = 60  # characters of one name or value
_SHOWN_APART = ("objective", "num_class")
_EMPTY = "empty Booster"


def _short(text: str) -> str:
    return visible(text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…")


def headline(model: Model | None) -> str:
    if model is None:
        return _EMPTY
    sizes = counted(len(model.forest), "tree"), counted(model.n_features, "feature")
    return "Booster of {} on {}, {}".format(*sizes, model.params["objective"])


def facts(model: Model | None) -> dict[str, str]:
    """What the headline leaves out, as plain text by label."""
    if model is None:
        return {"Next step": "call load_model, or get one from train"}
    found = {
        "Rounds": _rounds(model),
        "Trees": _trees(model),
        "Classes": _classes(model),
        "Features": _features(model),
        "Most gain": _most_gain(model),
        "Parameters": _parameters(model),
    }
    return {label: text for label, text in found.items() if text}


def _rounds(model: Model) -> str:
    text, best = f"{model.n_rounds:,}", notes_of(model).get("best_iteration")
    if model.trees_per_round > 1:
        text += f", of {model.trees_per_round:,} trees each"
    if best is not None and model.best_score is not None:
        text += f"; best_iteration {_short(best)} scored {model.best_score:.6g}"
    return text


def _trees(model: Model) -> str:
    if not len(forest := model.forest):
        return ""
    leaves = np.mean((forest.sizes + 1) // 2)
    return f"{leaves:,.1f} leaves on average, depth up to {forest.depths().max():,}"


def _classes(model: Model) -> str:
    labels = [] if model.classes is None else model.classes.tolist()
    more = f" and {len(labels) - _MOST_NAMED:,} more" if labels[_MOST_NAMED:] else ""
    return ", ".join(_short(category_text(each)) for each in labels[:_MOST_NAMED]) + more


def _features(model: Model) -> str:
    n_categorical, n_times = len(model.categorical), len(model.times)
    kinds = {
        "numeric": model.n_features - n_categorical - n_times,
        "categorical": n_categorical,
        "date or time": n_times,
    }
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    return f"{counts}; {len(importance.scores(model, 'weight')):,} used in splits"


def _most_gain(model: Model) -> str:
    shares, names = importance.shares(model, "total_gain"), feature_names(model)
    first = np.argsort(-shares, kind="stable")[:_MOST_NAMED]
    return ", ".join(f"{_short(names[i])} {shares[i]:.0%}" for i in first if shares[i] > 0)


def _parameters(model: Model) -> str:
    """Those that differ from their defaults."""
    return ", ".join(
        f"{name}={_short(f'{value:g}' if isinstance(value, float) else str(value))}"
        for name, value in model.params.items()
        if value != parameters.BY_NAME[name].default and name not in _SHOWN_APART
    )


def as_html(model: Model | None) -> str:
    """The classes keep a notebook's MathJax from reading $x$ as maths."""
    left = 'style="text-align: left"'
    rows = "".join(
        f"<tr><th {left}>{label}</th><td {left}>{html.escape(text)}</td></tr>"
        for label, text in facts(model).items()
    )
    head = f'<thead><tr><th colspan="2" {left}>{html.escape(headline(model))}</th></tr></thead>'
    return f'<table class="tex2jax_ignore mathjax_ignore">{head}<tbody>{rows}</tbody></table>'


def as_rich(model: Model | None) -> Any:
    from rich.console import Group
    from rich.table import Column, Table
    from rich.text import Text

    table = Table.grid(Column(style="dim"), Column(overflow="fold"), padding=(0, 2))
    for label, text in facts(model).items():
        table.add_row(label, Text(text))
    return Group(Text(headline(model), "bold"), table)

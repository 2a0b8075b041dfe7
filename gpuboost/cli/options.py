"""The options that several commands share, and the values of `--param`."""

import ast
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import StrEnum
from typing import Annotated, Any

import typer

from gpuboost.cli import reading

_NOT_A_LITERAL = (MemoryError, RecursionError, SyntaxError, TypeError, ValueError)

Data = Annotated[
    str,
    typer.Argument(metavar="DATA", help="A CSV, TSV, Parquet or LIBSVM file, or a glob in quotes."),
]
ModelFile = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model file of gpuboost or of XGBoost.")
]
Device = Annotated[
    str | None,
    typer.Option("--device", metavar="NAME", help="auto (the default), cpu, cuda or cuda:N."),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore", metavar="COLUMNS", help="Columns to skip, if the model's have no names."
    ),
]
BaseMargin = Annotated[
    list[str] | None,
    typer.Option(
        "--base-margin",
        metavar="COLUMNS",
        help="Where the margins start: a column for each output.",
    ),
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only warnings and errors.")]


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    RANKING = "ranking"


def column_names(given: Iterable[str] | None, source: "reading.Source") -> list[str]:
    source.require(names := source.listed(given))
    return names


def read_params(given: Sequence[str]) -> list[tuple[str, Any]]:
    pairs = []
    for each in given:
        name, equals, text = each.partition("=")
        if not equals:
            raise ValueError(f"-p takes name=value, such as max_depth=8, but is given {each!r}.")
        pairs.append((name.strip(), read_value(text.strip())))
    return pairs


def read_value(text: str) -> Any:
    """JSON, a Python literal, a list such as auc,logloss, or else the text itself."""
    with suppress(*_NOT_A_LITERAL):
        return json.loads(text)
    with suppress(*_NOT_A_LITERAL):
        return json.loads(json.dumps(ast.literal_eval(text)))  # in JSON's types
    is_list = "," in text or text.startswith(("[", "("))
    if not is_list or text.startswith("{") or any(bracket in text[1:-1] for bracket in "[("):
        return text
    return [read_value(each.strip(" '\"")) for each in text.strip("[](),").split(",")]

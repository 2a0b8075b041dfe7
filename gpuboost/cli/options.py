"""The options that several commands share, and the values of `--param`."""

import json
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Annotated, Any

import typer

from gpuboost.cli import reading

Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A CSV, TSV or Parquet file, or a glob in quotes.")
]
ModelFile = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model file of gpuboost or of XGBoost.")
]
Device = Annotated[
    str | None,
    typer.Option("--device", metavar="NAME", help="auto (the default), cpu, cuda or cuda:N."),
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
    """JSON, a list such as auc,logloss with or without brackets, or else the text itself."""
    try:
        return json.loads(text)
    except ValueError:
        if text.startswith("{") or ("," not in text and not text.startswith(("[", "("))):
            return text
        if any(bracket in text[1:-1] for bracket in "[("):
            return text
        return [read_value(each.strip(" '\"")) for each in text.strip("[](),").split(",")]

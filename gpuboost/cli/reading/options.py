"""The options that settle what a file leaves open."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any

import typer

NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))"
_MARKERS, _FIRST_INDEX = "missing_in_files", "first_index_in_files"


def _option(flag: str, metavar: str | None, text: str) -> Any:
    panel = "Reading files"
    return typer.Option(flag, metavar=metavar, help=text, show_default=False, rich_help_panel=panel)


@dataclass(frozen=True)
class Options:
    """Each field is also a command-line option. None leaves the matter to the file."""

    separator: Annotated[
        str | None, _option("--separator", "TEXT", "What divides cells, such as ';' or 'tab'.")
    ] = None
    decimal: Annotated[
        str | None, _option("--decimal", "MARK", "The decimal mark: '.' or ','.")
    ] = None
    date_format: Annotated[
        str | None, _option("--date-format", "FORMAT", "How dates are written, such as %d/%m/%Y.")
    ] = None
    missing: Annotated[
        list[str] | None, _option("--missing", "TEXT", "Also means missing. Repeatable.")
    ] = None
    not_missing: Annotated[
        list[str] | None, _option("--not-missing", "TEXT", "Is a value, such as NA. Repeatable.")
    ] = None
    categorical: Annotated[
        list[str] | None, _option("--categorical", "COLUMN", "Holds categories. Repeatable.")
    ] = None
    numeric: Annotated[
        list[str] | None, _option("--numeric", "COLUMN", "Holds numbers, such as 007. Repeatable.")
    ] = None
    header: Annotated[
        bool | None, _option("--header/--no-header", None, "Whether a line names the columns.")
    ] = None
    names: Annotated[
        str | None, _option("--names", "A,B,...", "The columns' names, for a file without them.")
    ] = None
    skip: Annotated[
        int | None, _option("--skip", "LINES", "The number of lines above the table.")
    ] = None
    encoding: Annotated[
        str | None, _option("--encoding", "NAME", "If not UTF-8: latin-1 or utf-16.")
    ] = None
    first_index: Annotated[
        int | None, _option("--first-index", "0|1", "In a LIBSVM file, the index of feature 0.")
    ] = None

    @property
    def listed_names(self) -> list[str] | None:
        return None if self.names is None else [name.strip() for name in self.names.split(",")]

    @property
    def for_the_model(self) -> dict[str, str]:
        """Attributes that keep markers like -999, which a later file would pass off as values."""
        numbers = [each for each in self.missing or () if re.fullmatch(NUMBER, each)]
        kept = {_MARKERS: " ".join(numbers)} if numbers else {}
        return kept | ({} if self.first_index is None else {_FIRST_INDEX: str(self.first_index)})

    def as_in_training(self, attributes: Mapping[str, str]) -> "Options":
        kept = [
            m for m in attributes.get(_MARKERS, "").split() if m not in (self.not_missing or ())
        ]
        first_index = self.first_index
        if first_index is None:
            first_index = {"0": 0, "1": 1}.get(attributes.get(_FIRST_INDEX, ""))
        return replace(self, missing=[*(self.missing or ()), *kept], first_index=first_index)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', but is {self.decimal!r}.")
        if self.first_index not in (None, 0, 1):
            raise ValueError(f"--first-index must be 0 or 1, but is {self.first_index}.")
        if (self.skip or 0) < 0:
            raise ValueError(f"--skip must be 0 or more, but is {self.skip}.")
        if self.separator is not None and not 1 <= len(self.separator.encode()) <= 4:
            raise ValueError(f"--separator must take 1 to 4 bytes, but is {self.separator!r}.")
        if self.encoding not in (None, "utf-8", "utf-16", "latin-1"):
            raise ValueError(
                f"--encoding must be utf-8, utf-16 or latin-1, but is {self.encoding!r}."
            )


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command an option for each field of Options, in place of its parameter `how`."""

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        how = Options(**{field.name: kwargs.pop(field.name) for field in fields(Options)})
        command(*args, **kwargs, how=how)

    own = inspect.signature(command, eval_str=True).parameters.values()
    added = inspect.signature(Options).parameters.values()
    parameters = [each for each in own if each.name != "how"]
    parameters += [each.replace(kind=each.KEYWORD_ONLY) for each in added]
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run

"""What `train` found and did: as plain data for the report, and drawn for the terminal."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from rich.table import Table
from rich.text import Text

from gpuboost.cli import reading
from gpuboost.cli.output import facts_table, harmless, listing
from gpuboost.cli.training.examples import Examples
from gpuboost.inspection.words import counted

_MOST_TABLE_ROWS = 40  # more columns are listed by kind
_MOST_NAMES = 60  # of one kind
_MOST_CLASSES = 5
_LONGEST_VALUE = 16
_LEAST_ID_ROWS = 50
_LOW_TRUST = 0.2

Column = dict[str, Any]


def describe_columns(names: Sequence[str], examples: Examples) -> tuple[list[Column], Table]:
    """An entry for each of the file's columns, and their view. Each is read once."""
    roles = {name: role for role, name in examples.roles.items()}
    is_listed, table = len(names) <= _MOST_TABLE_ROWS, examples.table
    found, values = {name: {"name": name, "role": "ignored"} for name in names}, {}
    for name, column in zip(table.column_names, table.itercolumns(), strict=True):
        found[name] |= {"role": roles.get(name, "feature"), **_describe(column)}
        values[name] = _values(found[name], column) if is_listed else ""
    columns = list(found.values())
    return columns, _one_by_one(columns, values) if is_listed else _by_kind(columns)


def _describe(column: pa.ChunkedArray) -> Column:
    found = {"read_as": reading.describe(column), "missing": column.null_count}
    if pa.types.is_floating(column.type):
        found["missing"] += pc.sum(pc.is_nan(column), min_count=0).as_py()
    if found["read_as"] == "category":
        found["categories"] = len(pc.unique(column).drop_null())
    return found


def likely_ids(columns: Sequence[Column], n_rows: int) -> list[str]:
    features = (each for each in columns if each["role"] == "feature")
    return [each["name"] for each in features if each.get("categories") == n_rows >= _LEAST_ID_ROWS]


def _one_by_one(columns: Sequence[Column], values: Mapping[str, str]) -> Table:
    table = _table("Column", "Read as", ">Missing", "Values")
    for each in columns:
        name, role = harmless(each["name"]), each["role"]
        if role == "ignored":
            table.add_row(Text(name), "ignored", style="dim")
            continue
        table.add_row(
            Text(name),
            each["read_as"] if role == "feature" else f"{each['read_as']} ({role})",
            f"{each['missing']:,}" if each["missing"] else "",
            Text(values[each["name"]], no_wrap=True, overflow="ellipsis"),
            style=None if role == "feature" else "cyan",
        )
    return table


def _values(described: Column, column: pa.ChunkedArray) -> str:
    if described["missing"] == len(column) or described["read_as"] == "true/false":
        return ""
    if "categories" in described:
        some = pc.unique(column.drop_null()[:1000])[:3].to_pylist()
        more = ", ..." if described["categories"] > len(some) else ""
        return f"{described['categories']:,}: {', '.join(map(_short, some))}{more}"
    if pa.types.is_duration(column.type):
        return ""
    ends = pc.min_max(column).values()
    if pa.types.is_temporal(column.type):  # Python's own have no nanoseconds, nor a year 10000
        shown = [re.split("[ .]", each.cast(pa.string()).as_py())[0] for each in ends]
    else:
        shown = [_short(each.as_py()) for each in ends]
    return " to ".join(dict.fromkeys(shown))


def _short(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.5g}"
    text = harmless(str(value))
    is_long = isinstance(value, str) and len(text) > _LONGEST_VALUE
    return text[: _LONGEST_VALUE - 2] + ".." if is_long else text


def _by_kind(columns: Sequence[Column]) -> Table:
    names = defaultdict(list)
    for each in columns:
        names[each["read_as"] if each["role"] == "feature" else each["role"]].append(each["name"])
    table = _table("Read as", ">Columns", "Names")
    for kind, group in sorted(names.items(), key=lambda item: -len(item[1])):
        rest = " (--report lists all)" if len(group) > _MOST_NAMES else ""
        shown = listing(group, _MOST_NAMES // 4 if rest else _MOST_NAMES)
        table.add_row(kind, f"{len(group):,}", Text(shown + rest))
    return table


def target_view(name: str, y: NDArray[Any], classes: NDArray[Any] | None) -> str:
    if classes is None:
        return f"{harmless(name)}, with a mean of {_short(float(y.mean()))}"
    counts = np.bincount(y.astype(np.intp))
    shares = [
        f"{_short(classes[i].item())} ({_share(int(counts[i]), len(y))})"
        for i in np.argsort(-counts, kind="stable")
    ]
    n_classes = counted(len(classes), "class", "classes")
    return f"{harmless(name)}, with {n_classes}: {listing(shares, _MOST_CLASSES)}"


def _share(count: int, total: int) -> str:
    return f"{count / total:.0%}" if 0.01 <= count / total <= 0.99 else counted(count, "row")


def choice_view(chosen: Mapping[str, Any], names: Sequence[str] | None) -> str:
    """The features' trust is shown only where it is low."""
    shown = ", ".join(f"{k}={each:g}" for k, each in chosen.items() if k != "feature_trust")
    trust = enumerate(chosen.get("feature_trust", ()))
    doubted = [names[i] if names else f"f{i}" for i, each in trust if each <= _LOW_TRUST]
    return f"{shown}; little trust in {listing(doubted, _MOST_CLASSES)}" if doubted else shown


def scores_view(scores: Mapping[str, Mapping[str, float]]) -> Table:
    table = _table("Metric", ">Model", ">Constant guess")
    for name, both in scores.items():
        if name in ("error", "merror"):
            name, cells = "accuracy", [f"{1 - each:.2%}" for each in both.values()]
        else:
            cells = [
                f"{each:,.0f}" if 1e3 < each < 1e15 else f"{each:#.4g}" for each in both.values()
            ]
        table.add_row(name, Text(cells[0], "bold"), cells[1])
    return table


def facts_view(facts: Mapping[str, str]) -> Table:
    """Several of these, printed at different times, line up."""
    return facts_table({name.ljust(7): value for name, value in facts.items() if value})


def _table(*titles: str) -> Table:
    """A title that starts with > is set to the right."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in titles:
        is_right = title.startswith(">")
        table.add_column(
            title.lstrip(">"), justify="right" if is_right else "left", overflow="fold"
        )
    return table

"""Dates and durations from text."""

import re
from contextlib import suppress
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.reading import sql
from gpuboost.cli.reading.cells import every, matches, only

_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d(\d\d)?|[A-Za-z]{3,9} \d\d?,? \d{4}"
)
_INSTANT = r"[1-9]\d{3}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,6})?"
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_CLEAR = ["%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
_ORDERS = {  # the column that each order applies to, and its formats
    "%d/%m/%Y": ("spaced", ["%d %m %y", "%d %m %Y"]),
    "%m/%d/%Y": ("undotted", ["%m %d %y", "%m %d %Y"]),  # with points, the day comes first
    "%y/%m/%d": ("undotted", ["%y %m %d"]),
}

_DURATION = (
    r"(?:(?P<days>-?\d{1,7}) days?,? ?)?(?:(?P<sign>[+-]?)(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d)(?:\.(?P<fraction>\d{1,6})\d{0,3})?)?)?"
)


def dates(values: Any, date_format: str | None) -> dict[str, Any]:
    """The values under each order of day, month and year, with null for those that fit none."""
    orders = _ORDERS if date_format is None else {date_format: ("written", [date_format])}
    if date_format is None and (instants := _plain_iso(values)) is not None:
        return dict.fromkeys(orders, instants)
    shaped = only(values, matches(values, rf"({_DAY})(,?[ T]\d.*)?"))
    if date_format is None and shaped.null_count == len(values):
        return dict.fromkeys(orders, pa.nulls(len(values), pa.timestamp("us")))
    year_first = only(shaped, matches(shaped, r"\d{4}.*"))
    spaced = pc.replace_substring_regex(shaped, r"^(\w+)\W+(\w+)\W+(\d+),?", r"\1 \2 \3")
    columns = {
        "written": values,
        "iso": pc.replace_substring_regex(year_first, r"^(\d+)\D(\d+)\D", r"\1-\2-"),
        "spaced": spaced,
        "undotted": only(spaced, pc.invert(matches(shaped, r"\d+\..*"))),
    }

    def parse(column: str, days: list[str]) -> str:
        formats = [day + clock for day in days for clock in _CLOCKS]
        return f"try_strptime({column}, {sql.literal(formats)})::TIMESTAMP"

    iso = f"TRY_CAST(iso AS TIMESTAMPTZ)::TIMESTAMP, {parse('iso', ['%Y-%m-%d'])}"
    # ISO is the quickest, but a format of the user's comes first, or %Y-%d-%m could never apply.
    tried = "{own}, {iso}" if date_format else "{iso}, {own}"
    items = [
        f"coalesce({tried.format(own=parse(*each), iso=iso)}, {parse('spaced', _CLEAR)})"
        for each in orders.values()
    ]
    try:
        with sql.connect() as connection:
            found = connection.from_arrow(pa.table(columns)).select(", ".join(items))
            parsed = [column.combine_chunks() for column in found.to_arrow_table().columns]
    except duckdb.InvalidInputException:
        raise ValueError(
            f"--date-format must use strptime's codes, like %d/%m/%Y, but is {date_format!r}."
        ) from None
    return dict(zip(orders, parsed, strict=True))


def _plain_iso(values: Any) -> Any:
    """The quick way, for timestamps as programs write them, where every row may have its own."""
    for ending, zone in (("", None), (r"(Z|[+-]\d\d:\d\d)", "UTC")):
        if every(matches(values, _INSTANT + ending)):
            with suppress(pa.ArrowInvalid):
                return values.cast(pa.timestamp("us", zone)).cast(pa.timestamp("us"))
    return None


def spelled_like(value: str, order: str) -> str:
    """A date format with the value's own separator and length of year."""
    year = "%Y" if re.match(r"\d+\D\d+\D\d{4}", value) else "%y"
    return order.replace("/", re.findall(r"\D", value)[0]).replace("%Y", year)


def durations(values: Any) -> Any:
    """From 9:30, 09:30:00.5 or pandas' -1 days +23:00:00. Null for anything else."""
    parts = pc.extract_regex(values, f"^{_DURATION}$")
    if parts.null_count == len(parts):
        return pa.nulls(len(values), pa.duration("us"))

    def microseconds(name: str, seconds: int) -> Any:
        digits = pc.utf8_lpad(pc.struct_field(parts, name), 1, "0")
        return pc.multiply(digits.cast(pa.int64()), seconds * 10**6)

    clock = pc.utf8_rpad(pc.struct_field(parts, "fraction"), 6, "0").cast(pa.int64())
    for name, seconds in (("hours", 3600), ("minutes", 60), ("seconds", 1)):
        clock = pc.add(clock, microseconds(name, seconds))
    clock = pc.if_else(pc.equal(pc.struct_field(parts, "sign"), "-"), pc.negate(clock), clock)
    return pc.add(microseconds("days", 86400), clock).cast(pa.duration("us"))

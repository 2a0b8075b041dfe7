"""Turns columns of text into numbers, times or categories, or says why it can't."""

import functools
import re
import shlex
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.reading import numbers, times
from gpuboost.cli.reading.cells import Cells, every, markers, matches, only
from gpuboost.cli.reading.kinds import Kind, Reading
from gpuboost.cli.reading.options import Options
from gpuboost.forest import Category

_FEW_WORDS = 10


class Parser:
    """Remembers what a file has shown of its spelling, from column to column and batch to batch."""

    def __init__(self, how: Options, semicolons: bool) -> None:
        """Files with semicolons often have decimal commas, so 1.234 is in doubt there."""
        self._how, self._semicolons = how, semicolons
        self._marks: set[str] = set()  # the decimal marks that some column needs
        self._orders: dict[str, list[str]] = {}  # by column: those that fit its dates so far
        self._na_is_missing = False  # as a column of numbers shows
        self._marked: dict[str, None] = {}

    @property
    def notes(self) -> list[str]:
        notes = ["decimal comma"] * ("," in self._marks)
        return notes + [f"{marker!r} means missing" for marker in self._marked]

    def plain_columns(
        self, head: Sequence[list[str]], names: Sequence[str], readings: Sequence[Reading]
    ) -> dict[int, tuple[str, bool]]:
        """The columns whose first cells are bare numbers: their decimal mark, and if they're whole.

        All of `head` is parsed as one column, since a table may have thousands.
        """
        if re.fullmatch(r"(%\w)+", self._how.date_format or ""):
            return {}  # dates like 20240131 look like numbers
        text = pa.chunked_array([[cell for column in head for cell in column]], pa.string())
        cells = Cells("", text, self._how, str)

        def throughout(mask: Any) -> Any:
            """For each column, whether the mask holds for all cells where it is not null."""
            found = cells.spread(mask.fill_null(True)).to_numpy(zero_copy_only=False)
            return found.reshape(len(head), len(head[0])).all(axis=1)

        is_free = np.array(list(map(self._is_free, names, readings)))
        wanted = is_free | [reading is Kind.NUMBER for reading in readings]
        wanted &= ~throughout(cells.values.is_null())
        spelled = {".": cells.values, ",": numbers.exchange_marks(cells.values)}
        point, comma = (
            wanted & throughout(pc.invert(cells.strays(numbers.with_point(each))))
            for each in spelled.values()
        )
        self._marks.update("." * (point & ~comma).any().item(), "," * (comma & ~point).any().item())
        has_na = ~throughout(pc.not_equal(cells.trimmed, "NA"))
        self._na_is_missing = bool((has_na & (point | comma)).any())
        if (mark := self._likely_mark()) is None:
            return {}
        wanted &= throughout(matches(spelled[mark], numbers.PLAIN))
        is_whole = is_free & throughout(matches(cells.values, r"-?\d+"))
        # float64 would round long ones, and codes of one width may show their zeros only later.
        wanted &= ~is_whole | throughout(matches(cells.values, ".{0,15}"))
        for width in range(2, 16):
            wanted &= ~is_whole | ~throughout(matches(cells.values, rf"\d{{{width}}}"))
        return {each: (mark, is_whole[each]) for each in np.flatnonzero(wanted).tolist()}

    def _is_free(self, name: str, reading: Reading) -> bool:
        """Whether a column's values are to say what it is."""
        return reading is None and name not in (self._how.categorical or ())

    def parse(self, columns: Sequence[Cells], readings: Sequence[Reading]) -> list[Any]:
        found = self._survey(columns, readings)
        parsed = []
        for position, (cells, reading) in enumerate(zip(columns, readings, strict=True)):
            if reading is None:
                values = self._infer(cells, found.get(position))
            elif position in found:
                values = self._numbers(cells, found[position], required=True)
            elif reading is Kind.DATETIME:
                values = self._dates(cells, required=True)
            elif reading is Kind.DURATION:
                values = self._durations(cells, required=True)
            elif isinstance(reading, frozenset):
                values = self._known(cells, reading)
            else:
                kept = cells.without(["", *(self._how.missing or ())]).is_valid()
                values = only(cells.written, kept).cast(pa.string())
            column = cells.spread(values)
            is_coded = isinstance(reading, frozenset) and position in found
            parsed.append(column.dictionary_encode() if is_coded else column)
        return parsed

    def _survey(self, columns: Sequence[Cells], readings: Sequence[Reading]) -> dict[int, Any]:
        """Reads what may be numbers under both decimal marks, and learns which the file has."""
        found = {}
        for position, (cells, reading) in enumerate(zip(columns, readings, strict=True)):
            is_free = self._is_free(cells.name, reading)
            if is_free or reading is Kind.NUMBER or _are_numbers(cells.name, reading):
                found[position] = numbers.readings(cells.values)
                fitting = [mark for mark, each in found[position].items() if cells.fits(each)]
                if len(fitting) == 1:
                    self._marks.update(fitting)
                if fitting and cells.values.null_count:
                    self._na_is_missing |= pc.index(cells.trimmed, "NA").as_py() >= 0
        return found

    def _likely_mark(self) -> str | None:
        if self._how.decimal is not None:
            return self._how.decimal
        if len(self._marks) == 1:
            return min(self._marks)
        return None if self._marks or self._semicolons else "."

    def _has_given_dates(self, cells: Cells) -> bool:
        given = self._how.date_format
        return given is not None and cells.fits(times.dates(cells.values, given)[given])

    def _infer(self, cells: Cells, as_numbers: dict[str, Any] | None) -> Any:
        if as_numbers is None:
            return self._categories(cells)
        if cells.values.null_count == len(cells.values):
            words = self._categories(cells)  # such as "None" throughout
            return words if words.null_count < len(words) else words.cast(pa.float64())
        has_dates = self._has_given_dates(cells)
        is_padded = pc.any(pc.starts_with(cells.values, "0")).as_py() and _width(cells.values) > 1
        if is_padded and not has_dates:
            return cells.values.cast(pa.string())  # codes like 007
        parsers = [
            functools.partial(self._numbers, cells, as_numbers),
            functools.partial(self._dates, cells),
            functools.partial(self._durations, cells),
        ]
        for parser in parsers[has_dates:]:
            if (values := parser(required=False)) is not None:
                return values
        return self._categories(cells)

    def _numbers(self, cells: Cells, options: dict[str, Any], required: bool) -> Any:
        point, comma = options["."], options[","]
        if self._how.decimal == "." and not cells.fits(point) and cells.fits(comma):
            raise ValueError(f"{cells.first(cells.strays(point))[1]}, but --decimal is '.'.")
        if not cells.fits(point) and not cells.fits(comma):
            best = min(point, comma, key=lambda each: each.null_count)
            return _refuse_strays(cells, best, "a number", required)
        if not cells.fits(comma) or point.equals(comma):
            return point
        if not cells.fits(point):
            if self._how.decimal is None and "." in self._marks:
                raise ValueError(
                    f"{cells.first(cells.strays(point))[1]}, but other columns have decimal points."
                    f" Give --decimal , if it is a number{_or_categorical(cells, required)}."
                )
            return comma
        has_comma = pc.any(pc.match_substring(cells.values, ",")).as_py()
        mark = self._likely_mark()
        if mark is None or (has_comma and not self._marks and self._how.decimal is None):
            differ = pc.not_equal(point, comma)
            one, other = (f"{each.filter(differ)[0].as_py():g}" for each in (point, comma))
            raise ValueError(
                f"{cells.first(differ)[1]}, which is {one} with --decimal . and {other} with "
                "--decimal , so give one of the two."
            )
        return options[mark]

    def _dates(self, cells: Cells, required: bool) -> Any:
        options = times.dates(cells.values, self._how.date_format)
        if cells.values.null_count == len(cells.values):
            return next(iter(options.values()))
        options = {
            o: options[o] for o in self._orders.get(cells.name, ()) if o in options
        } or options
        fitting = {order: each for order, each in options.items() if cells.fits(each)}
        if not fitting:
            best = min(options.values(), key=lambda each: each.null_count)
            return _refuse_strays(cells, best, "a date", required)
        (order, first), *others = fitting.items()
        for other, second in others:
            if not first.equals(second):
                value, start = cells.first(pc.not_equal(first, second))
                one, two = (_spelled_like(value, each) for each in (order, other))
                raise ValueError(f"{start}, which may be {one} or {two}. Give --date-format.")
        self._orders[cells.name] = list(fitting)
        return first

    def _durations(self, cells: Cells, required: bool) -> Any:
        parsed = times.durations(cells.values)
        if not required and not pc.any(pc.match_substring(cells.values, ":")).as_py():
            return None  # "30 days" is as likely a label
        if cells.fits(parsed):
            return parsed
        return _refuse_strays(cells, parsed, "a duration like 02:30:00", required)

    def _categories(self, cells: Cells) -> Any:
        missing = markers(self._how, among_numbers=False)
        if "NA" in missing and "NA" not in (self._how.missing or ()) and self._na_is_code(cells):
            missing.remove("NA")
        values = cells.without(missing)
        self._marked |= dict.fromkeys(
            filter(None, cells.trimmed.filter(values.is_null()).to_pylist())
        )
        # A space at the end is part of a value, unless it is padding or splits a category in two.
        spaced = only(pc.utf8_ltrim_whitespace(cells.written), values.is_valid())
        is_padding = every(pc.not_equal(spaced, values))
        if is_padding or pc.count_distinct(values) != pc.count_distinct(spaced):
            return values.cast(pa.string())
        return spaced.cast(pa.string())

    def _na_is_code(self, cells: Cells) -> bool:
        """Whether NA stands beside empty cells, or among codes, as Namibia's does."""
        if self._na_is_missing:
            return False
        if cells.has_gaps and cells.values.null_count < len(cells.values):
            return True
        are_codes = every(matches(cells.values, "[A-Z]+"))
        return are_codes and bool(pc.any(matches(cells.values, "[A-Z]{2}")).as_py())

    def _known(self, cells: Cells, known: frozenset[Category]) -> Any:
        """Text that is spelled as the model's categories are."""
        missing = set(markers(self._how, among_numbers=False))

        def match(written: str, trimmed: str) -> Category | None:
            for each in (written, trimmed):
                if each in known:
                    return each
            if trimmed in missing:
                return None
            if cells.was_typed or re.fullmatch(r"\d+\.0|(?i:true|false)", trimmed):
                return _by_key(known, _value).get(_value(trimmed), trimmed)
            return _by_key(known, str.strip).get(trimmed, trimmed)

        pairs = zip(cells.written.to_pylist(), cells.trimmed.to_pylist(), strict=True)
        return pa.array([match(*pair) for pair in pairs], pa.string())


def _width(values: Any) -> int:
    """The number of digits, if every value is just that many. Otherwise 0."""
    least, most = pc.min_max(pc.binary_length(values)).as_py().values()
    return int(most or 0) if least == most and every(pc.ascii_is_decimal(values)) else 0


def _value(text: str) -> str:
    """One spelling for 7, 007 and 7.0, and one for True and TRUE."""
    return re.sub(r"^0+(?=\d)|\.0$", "", text.strip().lower())


@functools.lru_cache(maxsize=1024)
def _by_key(known: frozenset[Category], key: Callable[[str], str]) -> dict[str, Category]:
    return {key(str(each)): each for each in sorted(known, key=str)}


@functools.lru_cache(maxsize=1024)
def _are_numbers(name: str, reading: Reading) -> bool:
    """Whether a reading is a set of categories that are numbers."""
    are_text = {isinstance(each, str) for each in reading} if isinstance(reading, frozenset) else ()
    if len(are_text) == 2:
        raise ValueError(
            f"The model's categories of {name!r} mix numbers and strings, which a file can't "
            "tell apart. Predict in Python, or train again with strings only."
        )
    return False in are_text


def _spelled_like(value: str, order: str) -> str:
    """A date format with the value's own separator and length of year."""
    year = "%Y" if re.match(r"\d+\D\d+\D\d{4}", value) else "%y"
    return order.replace("/", re.findall(r"\D", value)[0]).replace("%Y", year)


def _or_categorical(cells: Cells, required: bool) -> str:
    return "" if required else f", or --categorical {shlex.quote(cells.name)} for categories"


def _refuse_strays(cells: Cells, parsed: Any, what: str, required: bool) -> None:
    """Raises unless the column is free to be categories, and has too many words to be else."""
    strays = cells.strays(parsed)
    n_words, n_parsed = pc.sum(strays).as_py(), pc.count(parsed).as_py()
    if not required:
        if not n_parsed:
            return
        # Whole numbers among many words are codes, such as ticket numbers.
        are_codes = n_words > _FEW_WORDS and parsed.type == pa.float64()
        are_codes = are_codes and every(pc.equal(parsed, pc.floor(parsed)))
        rows_parsed = pc.count(cells.spread(parsed)).as_py()
        if (n_parsed < n_words or are_codes) and rows_parsed < 9 * pc.sum(
            cells.spread(strays)
        ).as_py():
            return
    value, start = cells.first(strays)
    if value == cells.name:
        raise ValueError(f"{start}, so a header is among the rows. Remove it, or give --header.")
    reason = "as in training" if required else "like most of its values"
    hint = {"a number": "", "a date": ", --date-format if it is a date"}.get(what, "")
    raise ValueError(
        f"{start}, which should be {what}, {reason}. Correct it, or give "
        f"--missing={shlex.quote(value[:80])} if it means missing{hint}"
        f"{_or_categorical(cells, required)}."
    )

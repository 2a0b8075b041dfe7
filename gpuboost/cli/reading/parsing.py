"""Decides whether a column holds numbers, times or categories, or says why it can't."""

import functools
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.reading import categories, numbers, times
from gpuboost.cli.reading.cells import Cells, every, markers, only, without
from gpuboost.cli.reading.kinds import Kind, Reading, kind_of
from gpuboost.cli.reading.options import NUMBER, Options

_FEW_WORDS = 10
_NO_WORD = r"^\W*(\d|(?i:inf|true|false))|^[A-Za-z]{3,9} \d"  # how a number or a time may start


class Parser:
    """Remembers what a file has shown of its spelling, from column to column and batch to batch."""

    def __init__(
        self, columns: list[tuple[str, Reading]], how: Options, untyped: set[str], semicolons: bool
    ) -> None:
        """Only `untyped` text may turn out to be numbers. With `semicolons`, 1.234 is in doubt."""
        self.names = [name for name, _ in columns]
        self._places = {name: place for place, name in enumerate(self.names)}
        self._readings = [
            Kind.NUMBER if reading is None and name in (how.numeric or ()) else reading
            for name, reading in columns
        ]
        self._how, self._untyped, self._semicolons = how, untyped, semicolons
        self._markers = markers(how, among_numbers=False)
        self._marks: dict[str, tuple[str, Any]] = {}  # each decimal mark, and a column that has it
        self._formats: dict[str, set[str]] = {}  # by column: those that fit its dates so far
        self._markers_met: set[str] = set()

    @property
    def notes(self) -> list[str]:
        notes = ["decimal comma"] * ("," in self._marks)
        return notes + [f"{marker!r} means missing" for marker in sorted(self._markers_met - {""})]

    def parse(self, columns: Sequence[Any], locate: Callable[[int], str]) -> Any:
        """A table of these columns. All are surveyed first, as one may settle another's 1,234."""
        found = self._survey_all(self.names, self._readings, columns, locate)
        return pa.table(list(map(self._column, found, self._readings)), self.names)

    def parse_in_turns(
        self,
        turns: Iterable[Sequence[str]],
        load: Callable[[str], Any],
        locate: Callable[[int], str],
    ) -> Iterator[tuple[str, Any]]:
        """As `parse`, a few columns at a time. Those that need another's mark come last."""
        readings, waiting = dict(zip(self.names, self._readings, strict=True)), []
        for names in turns:
            own = [readings[name] for name in names]
            found = self._survey_all(names, own, [*map(load, names)], locate)
            for name in names:
                if _is_in_doubt(each := found.pop(0)) and not self._marks:
                    waiting.append(name)
                else:
                    yield name, self._column(each, readings[name])
        for name in waiting:
            (each,) = self._survey_all([name], [readings[name]], [load(name)], locate)
            yield name, self._column(each, readings[name])

    def leaves_alone(self, name: str) -> bool:
        """Whether `unmarked` is all that would happen to this column, if it held numbers."""
        reading = self._readings[self._places[name]]
        is_free = reading is None and name not in (self._how.categorical or ())
        return is_free or reading is Kind.NUMBER

    def unmarked(self, column: Any) -> Any:
        return _unmarked(column, self._how)

    def _survey_all(
        self,
        names: Sequence[str],
        readings: Sequence[Reading],
        columns: Sequence[Any],
        locate: Callable[[int], str],
    ) -> list[Any]:
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            survey = functools.partial(self._survey, locate)
            found, marks = zip(*pool.map(survey, names, readings, columns), strict=True)
        for name, column, mark in zip(names, columns, marks, strict=True):
            if mark:
                self._marks.setdefault(mark, (name, column if mark == "," else None))
        self._refuse_both_marks()
        return list(found)

    def _column(self, surveyed: Any, reading: Reading) -> Any:
        column = self._finish(surveyed, reading) if isinstance(surveyed, Cells) else surveyed
        return column if reading is Kind.RAW else self.unmarked(column)

    def _survey(
        self, locate: Callable[[int], str], name: str, reading: Reading, column: Any
    ) -> tuple[Any, str]:
        """The finished column or else its Cells, and the decimal mark that it shows, if any."""
        how, kind = self._how, kind_of(column.type)
        is_free = reading is None and name not in (how.categorical or ())
        if kind is Kind.CATEGORY:
            is_ready = name not in self._untyped and reading in (None, kind)
        else:
            is_ready = is_free or reading is kind
        if is_ready or reading is Kind.RAW:
            return column, ""
        may_be_bare = column.type == "string" and (is_free or reading is Kind.NUMBER)
        if may_be_bare and (bare := numbers.bare(column, markers(how, among_numbers=True))):
            return bare
        cells = Cells(name, column, how, locate)
        start = "." if how.date_format else _NO_WORD
        if not (
            reading is Kind.NUMBER
            or (is_free and pc.any(pc.match_substring_regex(cells.values, start)).as_py())
            or (isinstance(reading, frozenset) and categories.are_numbers(name, reading))
        ):
            return cells, ""
        cells.as_numbers = numbers.readings(cells.values)
        fitting = [mark for mark, each in cells.as_numbers.items() if cells.fits(each)]
        return cells, fitting[0] if len(fitting) == 1 else ""

    def _refuse_both_marks(self) -> None:
        if "," in self._marks and (self._how.decimal or "." * ("." in self._marks)) == ".":
            name, text = self._marks[","]
            value = text.filter(pc.match_substring_regex(text.cast(pa.string()), "[.,]"))[0].as_py()
            raise ValueError(
                f"Column {name!r} has {value!r}, but the file's decimal mark is '.'. Give "
                f"--decimal , if it is a number, or --categorical {shlex.quote(name)} if not."
            )

    def _finish(self, cells: Cells, reading: Reading) -> Any:
        if reading is None:
            values = self._infer(cells)
        elif cells.as_numbers:
            values = self._numbers(cells, required=True)
        elif reading is Kind.DATETIME:
            values = self._dates(cells, required=True)
        elif reading is Kind.DURATION:
            values = _durations(cells, required=True)
        else:
            known = reading if isinstance(reading, frozenset) else frozenset()
            values = categories.matching(cells, known, self._markers)
        is_coded = isinstance(reading, frozenset) and cells.as_numbers
        return cells.spread(values).dictionary_encode() if is_coded else cells.spread(values)

    def _infer(self, cells: Cells) -> Any:
        if cells.as_numbers:
            given = self._how.date_format
            if given is not None and cells.fits(times.dates(cells.values, given)[given]):
                return self._dates(cells, required=True)
            if numbers.are_padded(cells.values):
                return cells.values
            for parser in (self._numbers, self._dates, _durations):
                if (values := parser(cells, required=False)) is not None:
                    return values
        words = categories.new(cells, self._markers)
        self._markers_met.update(cells.trimmed.filter(words.is_null()).to_pylist())
        return words if words.null_count < len(words) else words.cast(pa.float64())

    def _numbers(self, cells: Cells, required: bool) -> Any:
        point, comma = cells.as_numbers["."], cells.as_numbers[","]
        best = min(point, comma, key=lambda each: each.null_count)
        if not cells.fits(best):
            return _refuse_strays(cells, best, "a number", required)
        if point.null_count != comma.null_count or point.equals(comma):
            return best
        if shown := self._how.decimal or "".join(self._marks):
            return cells.as_numbers[shown]
        if not self._semicolons and not pc.any(pc.match_substring(cells.values, ",")).as_py():
            return point
        differ = pc.not_equal(point, comma)
        one, other = (f"{each.filter(differ)[0].as_py():g}" for each in (point, comma))
        raise ValueError(
            f"{cells.first(differ)[1]}, which is {one} with --decimal . and {other} with "
            "--decimal , so give one of the two."
        )

    def _dates(self, cells: Cells, required: bool) -> Any:
        options = times.dates(cells.values, self._how.date_format)
        left = [each for each in options if each in self._formats.get(cells.name, options)]
        if not (fitting := [each for each in left if cells.fits(options[each])]):
            best = min((options[each] for each in left), key=lambda each: each.null_count)
            return _refuse_strays(cells, best, "a date", required)
        first = options[fitting[0]]
        for other in fitting[1:]:
            if not first.equals(options[other]):
                value, start = cells.first(pc.not_equal(first, options[other]))
                one, two = (times.spelled_like(value, each) for each in (fitting[0], other))
                raise ValueError(f"{start}, which may be {one} or {two}. Give --date-format.")
        self._formats[cells.name] = set(fitting)
        return first


def _is_in_doubt(surveyed: Any) -> bool:
    """Whether the decimal mark could change this column's numbers."""
    both = surveyed.as_numbers if isinstance(surveyed, Cells) else {}
    return bool(both) and not both["."].equals(both[","])


def _unmarked(column: Any, how: Options) -> Any:
    """With null for NaN, and for the user's markers in typed columns."""
    if pa.types.is_floating(column.type) and pc.any(nans := pc.is_nan(column)).as_py():
        column = only(column, pc.invert(nans))
    if how.missing and column.type == "string":
        return without(column, how.missing)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        for marker in (each for each in how.missing or () if re.fullmatch(NUMBER, each)):
            wide = column.cast(pa.float64(), safe=False)
            column = only(column, pc.not_equal(wide, float(marker)))
    return column


def _durations(cells: Cells, required: bool) -> Any:
    if not required and not pc.any(pc.match_substring(cells.values, ":")).as_py():
        return None  # "30 days" is as likely a label
    if cells.fits(parsed := times.durations(cells.values)):
        return parsed
    return _refuse_strays(cells, parsed, "a duration like 02:30:00", required)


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
        are_common = rows_parsed < 9 * pc.sum(cells.spread(strays)).as_py()
        if are_common and (n_parsed < n_words or are_codes):
            return
    value, start = cells.first(strays)
    if value == cells.name:
        raise ValueError(f"{start}, so a header is among the rows. Remove it, or give --header.")
    ways = [f"--missing={shlex.quote(value[:80])} if it means missing"]
    ways += ["--date-format if it is a date"] * (what == "a date")
    ways += [f"--categorical {shlex.quote(cells.name)} for categories"] * (not required)
    reason = "as in training" if required else "like most of its values"
    raise ValueError(
        f"{start}, which should be {what}, {reason}. Correct it, or give {', or '.join(ways)}."
    )

"""Choosing the columns that hold the signal and its times."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, lru_cache

import numpy as np

from shapewatch.connectors.files import dates
from shapewatch.connectors.files.numbers import MISSING, is_number, readings
from shapewatch.connectors.files.request import Request, UnclearError, listed, quoted
from shapewatch.kernels.arrays import Floats

# Both are matched against `simplified` names.
_TIME_NAME = re.compile(
    r"time|date|datum|zeit|epoch|elapsed|unix|millis|^(t|ts|s|ms|sec|seconds?)\b"
)
_COUNTER_NAME = re.compile(
    r"(|i|n|id|idx|index|no|nr|num|number|(row|line|record|sample|scan|seq|sequence|step|frame)"
    r"( ?(id|no|nr|num|number|index))?|unnamed 0)"
)


class Kind(Enum):
    EMPTY = auto()
    NUMBER = auto()
    DATE = auto()
    CLOCK = auto()
    TEXT = auto()

    @property
    def is_value(self) -> bool:
        return self in (Kind.NUMBER, Kind.DATE, Kind.CLOCK)

    @staticmethod
    @lru_cache(maxsize=1 << 14)
    def of(cell: str) -> "Kind":
        if cell.casefold() in MISSING:
            return Kind.EMPTY
        if is_number(cell):
            return Kind.NUMBER
        if len(cell) > 80:
            return Kind.TEXT
        if dates.is_clock(cell):
            return Kind.CLOCK
        return Kind.DATE if dates.is_date(cell) else Kind.TEXT


def simplified(name: str) -> str:
    """Return a name's words, without case or punctuation."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))


def is_axis_name(name: str) -> bool:
    """Tell whether a name is that of a row counter or of a time."""
    return bool(_COUNTER_NAME.fullmatch(simplified(name)) or _TIME_NAME.search(simplified(name)))


@dataclass(frozen=True)
class Column:
    index: int
    name: str  # empty if it has none
    sample: list[str]  # its first cells

    def __str__(self) -> str:
        return quoted(self.name) if self.name else str(self.index + 1)

    @cached_property
    def kind(self) -> Kind:
        """What most cells hold. Loggers fill columns of numbers with codes of their own."""
        counts = Counter(map(Kind.of, self.sample))
        del counts[Kind.EMPTY]
        if counts[Kind.TEXT]:
            counts[Kind.TEXT] = len({cell for cell in self.sample if Kind.of(cell) is Kind.TEXT})
        return max(Kind, key=lambda kind: counts[kind])

    @cached_property
    def numbers(self) -> Floats:
        values = [next(iter(found.values())) for found in map(readings, self.sample) if found]
        return np.clip(values, -1e200, 1e200)  # so that steps are finite

    def is_counter(self) -> bool:
        steps = np.diff(self.numbers)
        if self.kind is not Kind.NUMBER or np.any(self.numbers % 1) or self.is_epoch():
            return False
        if self.name and _COUNTER_NAME.fullmatch(simplified(self.name)):
            return _mostly(steps > 0)
        return len(steps) > 0 and _mostly(steps == 1)

    def is_axis(self) -> bool:
        """Tell whether numbers count the rows or the time."""
        return self.is_counter() or self.is_time()

    def is_time(self) -> bool:
        if self.kind is not Kind.NUMBER:
            return self.kind in (Kind.DATE, Kind.CLOCK)
        steps = np.diff(self.numbers)
        # t is time, but T is temperature.
        if _TIME_NAME.search(simplified(self.name)) and not re.match(r"T\b", self.name):
            moves = not len(steps) or steps.any() or self.is_epoch()
            return bool(
                moves and (_mostly(steps >= 0) or (_mostly(steps <= 0) and self.is_epoch()))
            )
        if self.name or self.index or self.is_counter():
            return False
        if self.is_epoch():
            return _mostly(steps >= 0)
        return len(steps) > 1 and steps[0] > 0 and _mostly(np.isclose(steps, np.median(steps), 0.1))

    def has_unknown_times(self) -> bool:
        """Tell whether the name promises times, and the cells spell them in some other way."""
        is_named_so = self.kind is Kind.TEXT and _TIME_NAME.search(simplified(self.name))
        return bool(is_named_so and re.search(r"\d", self.sample[0]))

    def is_epoch(self) -> bool:
        return bool(dates.epoch_unit(self.numbers[0]))


def _mostly(truths: Sequence[bool] | np.ndarray) -> bool:
    return 20 * int(np.count_nonzero(truths)) >= 19 * len(truths)


def choose(columns: list[Column], request: Request, *, hasty: bool) -> tuple[Column, list[Column]]:
    """Return the signal's column, and those that make up its time.

    `hasty` says that the sample is only what a pipe has brought so far.
    """
    signal = _named(columns, request.column, "--column") if request.column else None
    others = [column for column in columns if column is not signal]
    if request.time_column is None:
        first = _likeliest_time(others if len(columns) > 1 else [])
    elif request.time_column.lower() == "none":
        first = None
    else:
        first = _named(columns, request.time_column, "--time-column")
        if not first.kind.is_value:
            raise UnclearError(f"column {first} holds no times: {_first_cell(first)}")
    times = _whole_time(first, others) if first else []
    signal = signal or _only_signal([each for each in columns if each not in times], hasty)
    written = {cell for cell in signal.sample if Kind.of(cell) is not Kind.EMPTY}
    if written - set(request.missing) and not len(signal.numbers):
        raise UnclearError(f"column {signal} holds no numbers: {_first_cell(signal)}")
    return signal, times


def _named(columns: list[Column], wanted: str, option: str) -> Column:
    for key in (str.strip, str.casefold, lambda name: simplified(name).replace(" ", "")):
        found = [column for column in columns if key(wanted) and key(column.name) == key(wanted)]
        if len(found) == 1:
            return found[0]
        if found:
            places = " or ".join(str(column.index + 1) for column in found)
            raise ValueError(f"several columns are named {quoted(wanted)}; pass {option} {places}")
    if wanted.isdecimal() and 1 <= int(wanted) <= len(columns):
        return columns[int(wanted) - 1]
    raise UnclearError(
        f"there is no column {quoted(wanted)}; {option} takes a name, or a number from 1. "
        f"The columns are {listed([each for each in columns if each.name or any(each.sample)])}"
    )


def _likeliest_time(columns: list[Column]) -> Column | None:
    rank = {Kind.DATE: 0, Kind.NUMBER: 1, Kind.CLOCK: 2}
    times = [column for column in columns if column.is_time()]
    # One that stands still may be the start of the recording.
    return min(times, key=lambda each: (rank[each.kind], len(set(each.sample)) == 1), default=None)


def _whole_time(first: Column, columns: list[Column]) -> list[Column]:
    """Join a date to the clock time, and that to the AM or PM, in other columns."""
    days = [
        column
        for column in columns
        if column.is_time()
        and all(map(dates.is_date, filter(None, column.sample[:3])))
        and not any(map(dates.has_clock, column.sample))
    ]
    clocks = [column for column in columns if column.kind is Kind.CLOCK]
    parts = [first]
    if first in days:
        parts += clocks[:1]
    elif first in clocks:
        parts = days[:1] + parts
    following = [column for column in columns if column.index == parts[-1].index + 1]
    return parts + [each for each in following if each.sample[:1] in (["AM"], ["PM"])]


def _only_signal(columns: list[Column], hasty: bool) -> Column:
    numeric = [column for column in columns if column.kind is Kind.NUMBER]
    silent = [
        each for each in columns if each.kind is Kind.EMPTY and (each.name or any(each.sample))
    ]
    candidates = [column for column in numeric if not column.is_axis()]
    if (
        len(candidates) > 1
        and candidates[1].name
        and not (candidates[0].name or candidates[0].index)
    ):
        del candidates[0]  # the index of a pandas frame, which need not count
    if hasty and silent and numeric:
        raise UnclearError(f"column {silent[0]} is empty so far; choose one with --column")
    candidates = candidates or silent  # a sensor may begin late
    if not candidates and len(numeric) == 1 == sum(any(column.sample) for column in columns):
        # With nothing else it could be counting, a ramp is a signal unless its name says not.
        name = simplified(numeric[0].name)
        is_named_axis = name and (_COUNTER_NAME.fullmatch(name) or numeric[0].is_epoch())
        candidates = [] if is_named_axis else numeric
    if len(candidates) > 1:
        raise UnclearError(
            f"several columns hold numbers; choose one with --column: {listed(candidates)}"
        )
    if not candidates:
        texts = [f"; in column {each}, {_first_cell(each)}" for each in columns if any(each.sample)]
        raise UnclearError(
            f"found no column of numbers but for times and row counts{''.join(texts[:4])}; "
            "--column names one"
        )
    return candidates[0]


def _first_cell(column: Column) -> str:
    return f"the first cell is {quoted(next(filter(None, column.sample), ''))}"

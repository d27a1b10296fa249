"""Cells as times: dates, clock times and epoch numbers."""

import datetime
import functools
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from shapewatch.connectors.files.request import DATE_ORDERS, UnclearError, quoted
from shapewatch.kernels.arrays import Floats
from shapewatch.times import Times

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_CLOCK = re.compile(
    r"(?<!\d)(?:(?P<days>\d+) days?,? )?"  # of a duration
    r"(?P<hour>\d{1,4}):(?P<minute>\d\d?)(?::(?P<second>\d\d?))?(?:[.,:](?P<fraction>\d+))?"
    r"\s?(?:(?P<half>[AaPp])\.?\s?[Mm]\.?)? ?(?:[A-Z]{1,4}\b)? ?(?P<offset>[-+]\d\d(?::?\d\d)?)?"
    r"(?: [A-Z]{3,4}$| \([\w ]+\)$)?"  # a zone's name
)
_CLOCK_WITHOUT_COLONS = re.compile(r"(?<=\d[ T_])(\d\d?)[-.](\d\d)[-.](\d\d)$")  # after a date
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+)?"
    r"(?:(\d{1,4}|[a-z]{3,9})[-/., ]+(\d\d?|[a-z]{3,9})[-/., ]+(\d{1,4})"
    r"|(\d{4})-?(\d\d)(\d\d)?)[t,_ ]*",
    re.IGNORECASE,
)
_PACKED = re.compile(
    r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[T_ ]?(\d\d)(\d\d)(\d\d(?:\.\d+)?)?)?Z?"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_EARLIEST, _LATEST = np.datetime64("1678-01-01", "s"), np.datetime64("2262-01-01", "s")
_HALVES = ("AM", "PM")
_EPOCH_DAY = "1970-01-01"
_DAY = np.timedelta64(86_400 * 10**9, "ns")
_SPREADSHEET_EPOCH = 25_569  # the serial number of 1970-01-01


def is_clock(cell: str) -> bool:
    return bool(_CLOCK.fullmatch(cell))


def is_date(cell: str) -> bool:
    """Tell whether a cell holds a date, with or without a clock time."""
    date = _split(cell)[0]
    return any(_iso_date(date, order) for order in DATE_ORDERS)


def has_clock(cell: str) -> bool:
    return bool(_split(cell)[1])


def _split(cell: str) -> tuple[str, str]:
    """Return a cell's date as written, and its clock time in ISO 8601 or as nothing."""
    if packed := _PACKED.fullmatch(cell):
        year, month, day, hour, minute, second = packed.groups()
        return f"{year}-{month}-{day}", f"{hour}:{minute}:{second or '00'}" if hour else ""
    cell = _CLOCK_WITHOUT_COLONS.sub(r"\1:\2:\3", cell)
    if not (clock := _CLOCK.search(cell)):
        return cell, ""
    days, hour, minute, second, fraction, half, offset = clock.groups("")
    if fraction and not second:  # 12:34.5 is minutes and seconds
        hour, minute, second = int(hour) // 60, int(hour) % 60, minute
    if half:
        hour = int(hour) % 12 + 12 * (half in "Pp")
    if days:
        hour = int(hour) + 24 * int(days)
    date = cell[: clock.start()] + cell[clock.end() :]
    return date, f"{hour:0>2}:{minute:0>2}:{second:0>2}.{fraction or 0}{offset}"


@functools.lru_cache(maxsize=4096)
def _iso_date(text: str, order: str) -> str | None:
    """Return a date in ISO 8601. `order` counts only where the spelling leaves it open."""
    if not (match := _DATE.fullmatch(text.strip())):
        return None
    parts = match.groups()[:3] if match[1] else match.groups("1")[3:]
    if parts[0].isalpha():
        order = "mdy"
    elif len(parts[0]) == 4:
        order = "ymd"
    elif parts[1].isalpha():
        order = "ymd" if order == "ymd" and len(parts[2]) == 2 else "dmy"
    day, month, year = (parts[order.index(letter)] for letter in "dmy")
    with suppress(ValueError):
        century = {2: 1900 if int(year) >= 69 else 2000, 4: 0}.get(len(year), -10_000)
        number = _MONTHS.index(month[:3].lower()) + 1 if month.isalpha() else int(month)
        return datetime.date(century + int(year), number, int(day)).isoformat()
    return None


def _parse_iso(cells: list[str]) -> Times:
    import pandas as pd

    times = pd.to_datetime(np.array(cells, object), format="ISO8601", utc=True, errors="coerce")
    times = times.tz_localize(None)
    return times.where((times > _EARLIEST) & (times < _LATEST)).to_numpy("M8[ns]", copy=True)


def _parse_halves(cells: list[str]) -> Times:
    """Read times that are in ISO 8601 but for an AM or PM; NaT for the others."""
    times = _parse_iso([cell[:-2] if cell.endswith(_HALVES) else "" for cell in cells])
    is_after_noon = np.array([cell.endswith("PM") for cell in cells], int)
    reads_twelve = times - times.astype("M8[D]") >= _DAY / 2
    times += (is_after_noon - reads_twelve) * (_DAY / 2)
    return times


def _hours_past_a_day(cell: str, day: str) -> tuple[str, int]:
    """Return a cell in ISO 8601 and the days to add, as clocks may run to 24:00 and beyond."""
    hour, _, rest = cell.partition(":")
    days, hours = divmod(int(hour or 0), 24)
    return f"{day} {hours:02}:{rest or '00'}", days


def _parse(cells: list[str], order: str, day: str | None = None) -> Times:
    """Read dates, or the clock times of `day`; NaT where a cell is none."""
    # Most cells become ISO 8601 by swapping the date, which they share with the cell before.
    quick, written, iso = [], "\0", ""
    if day:
        quick = [f"{day} {cell}" if cell.count(":") == 2 else "" for cell in cells]
    elif _ISO.match(cells[0]) and all(len(cell) > 9 and cell[4] == "-" for cell in cells):
        quick = cells
    else:
        for cell in cells:
            if not cell.startswith(written):
                date, clock = _split(cell)
                found = _iso_date(date, order) if clock and cell.startswith(date) else None
                written, iso = (date, f"{found} ") if found else ("\0", "")
            quick.append(iso and iso + cell[len(written) :])
    times = _parse_halves(quick) if quick[0].endswith(_HALVES) else _parse_iso(quick)
    respelled = {}
    for index in np.flatnonzero(np.isnat(times)).tolist():
        date, clock = _split(cells[index].strip())
        found = _iso_date(date, order) if not day else day if clock and not date else None
        if found:
            respelled[index] = _hours_past_a_day(clock, found)
    if respelled:
        texts, days = zip(*respelled.values(), strict=True)
        times[list(respelled)] = _parse_iso(list(texts)) + np.array(days) * _DAY
    return times


class Dates:
    """Reads a column of dates, and learns the order of day and month from them."""

    def __init__(self, sample: Sequence[str], name: str, order: str | None) -> None:
        hint = re.search(r"(dd|mm|yy)y*\W+(dd|mm)\W+(dd|yy)", name.lower())
        if not order and hint:
            order = "".join(part[0] for part in hint.groups())
        dates = list(dict.fromkeys(_split(cell)[0] for cell in sample))
        self.order_matters = bool(re.match(r"\d\d?\W+\d", dates[0]))
        self.orders = ["dmy"]
        if order and order in DATE_ORDERS:
            self.orders = [order]
        elif self.order_matters:
            self.orders = _possible_orders(dates)
        self.doubt: UnclearError | None = None  # set while the order matters and is open

    def read(self, cells: list[str], lines: Sequence[int]) -> Times:
        """Return the times, by the first of the orders that remain."""
        times = _parse(cells, self.orders[0])
        for index in np.flatnonzero(np.isnat(times)).tolist():
            date = _split(cells[index].strip())[0]
            if is_date(date) and not _iso_date(date, self.orders[0]):
                raise ValueError(
                    f"line {lines[index]:,}: {quoted(cells[index])} is no date when read "
                    f"{DATE_ORDERS[self.orders[0]]}; pass --date-order, or --time-column none"
                )
        return times

    def study(self, cells: list[str], lines: Sequence[int]) -> None:
        """Drop the orders that make no date of some cell."""
        date = "\0"
        for index, cell in enumerate(cells):
            if cell.startswith(date):
                continue
            date = _split(cell.strip())[0] or "\0"
            days = {order: day for order in self.orders if (day := _iso_date(date, order))}
            self.orders = list(days) or self.orders
            if len(set(days.values())) > 1 and not self.doubt:
                choices = " or ".join(f"{day} (--date-order {key})" for key, day in days.items())
                self.doubt = UnclearError(
                    f"line {lines[index]:,}: {quoted(cells[index])} may be {choices}; pass one"
                )
        if len(self.orders) == 1:
            self.doubt = None


def _possible_orders(dates: Sequence[str]) -> list[str]:
    # Few write the year first in two digits. Where they do, the last field is the one that moves.
    fields = [re.findall(r"\d+", date) for date in dates]
    first, last = (len({parts[at] for parts in fields}) for at in (0, -1))
    year_first = len(fields[0][-1]) == 2 and (last > first or (last == first and "-" in dates[0]))
    orders = ["dmy"] if re.match(r"\d\d?\.", dates[0]) else ["dmy", "mdy"]  # nobody writes 12.31.
    return orders + ["ymd"] * year_first


class Clocks:
    """Reads clock times without a date as durations, which run on past midnight."""

    def __init__(self) -> None:
        self._last = np.zeros(1, "m8[ns]")
        self._days = 0

    def read(self, cells: list[str]) -> Times:
        times: Times = _parse(cells, "ymd", _EPOCH_DAY) - np.datetime64(_EPOCH_DAY, "ns")
        known = ~np.isnat(times)
        if known.any():
            days = self._days + np.cumsum(np.diff(times[known], prepend=self._last) < -_DAY / 2)
            self._last, self._days = times[known][-1:], days[-1]
            times[known] += days * _DAY
        return times


def is_packed_date(cell: str) -> bool:
    """Tell whether a number may be a date, as 20240131 may."""
    return bool(_PACKED.fullmatch(cell))


def epoch_unit(first: float) -> int | None:
    """Return the nanoseconds in the unit that puts a number between 1990 and 2100, if one does."""
    return next((10**power for power in (9, 6, 3, 0) if 6.3e17 < first * 10**power < 4.1e18), None)


def from_epoch(cells: list[str], numbers: Floats, unit: int) -> Times:
    known = np.abs(numbers) < 9e18 / unit
    if unit == 1 and known.all():
        with suppress(ValueError):  # as floats, nanoseconds have lost their last digits
            return np.array(cells, np.int64).view("M8[ns]")
    fraction, whole = np.modf(np.where(known, numbers, 0))
    ticks = whole.astype(np.int64) * unit + np.rint(fraction * unit / 1000).astype(np.int64) * 1000
    return np.where(known, ticks.view("M8[ns]"), np.datetime64("NaT", "ns"))


def from_serial(days: Floats) -> Times:
    """Read a spreadsheet's day numbers, to the millisecond."""
    return from_epoch([], np.rint((days - _SPREADSHEET_EPOCH) * 86_400_000), 10**6)

"""How a table's columns become points: which to take, and how to read each."""

import re
from collections.abc import Callable, Sequence

from shapewatch.connectors.files import dates
from shapewatch.connectors.files.columns import Column, Kind, choose
from shapewatch.connectors.files.numbers import Numbers, decimal_mark, may_group_by_points
from shapewatch.connectors.files.request import DATE_ORDERS, Request, UnclearError, quoted
from shapewatch.times import Times

_SERIALS = (20_000, 80_000)  # a spreadsheet's numbers for the years 1954 to 2119


class Plan:
    def __init__(
        self, columns: list[Column], request: Request, *, mark: str | None, hasty: bool = False
    ) -> None:
        """`mark` is the decimal mark to assume for a column that shows none."""
        self.signal, self.time_columns = choose(columns, request, hasty=hasty)
        self._request, self._mark = request, mark
        self._columns = columns
        self.numbers = self._numbers(self.signal)
        self._dates: dates.Dates | None = None
        self._read_times = self._time_reader() if self.time_columns else None

    @property
    def doubt(self) -> UnclearError | None:
        """The error to raise if no later date shows the order of day and month."""
        return self._dates.doubt if self._dates else None

    def time_cells(self, column: Callable[[int], list[str]]) -> list[str]:
        """Return each row's time as one text, given a function from an index to its cells."""
        parts = [column(each.index) for each in self.time_columns]
        return parts[0] if len(parts) == 1 else list(map(" ".join, zip(*parts, strict=True)))

    def study_dates(self, column: Callable[[int], list[str]], lines: Sequence[int]) -> None:
        if self._dates and len(self._dates.orders) > 1:
            self._dates.study(column(self.time_columns[0].index), lines)

    def times(self, cells: list[str], lines: Sequence[int]) -> Times | None:
        return self._read_times(cells, lines) if self._read_times else None

    def announce(self, where: str = "") -> None:
        """Say what was chosen, unless there was nothing to choose."""
        self._request.named(self.signal.name)
        if len(self._columns) == 1 and not self.signal.name and not where:
            return
        times = " and ".join(map(str, self.time_columns))
        order = self._dates and self._dates.order_matters and DATE_ORDERS[self._dates.orders[0]]
        self._request.say(
            f"reading column {self.signal}{where}"
            + (f", with times from column {times}" if times else "")
            + (f" ({order})" if order else "")
        )
        if not times and not self._request.time_column:
            for column in filter(Column.has_unknown_times, self._columns):
                self._request.warn(
                    f"the times in column {column} are not understood, and are left out: "
                    f"{quoted(column.sample[0])}"
                )

    def _numbers(self, column: Column) -> Numbers:
        mark = self._request.decimal or decimal_mark(column.sample) or self._mark
        return Numbers(mark, self._request.missing, wary=may_group_by_points(column.sample))

    def _time_reader(self) -> Callable[[list[str], Sequence[int]], Times]:
        first = self.time_columns[0]
        if first.kind is Kind.CLOCK:
            clocks = dates.Clocks()
            return lambda cells, _: clocks.read(cells)
        written = [cell for cell in first.sample if Kind.of(cell) is first.kind]
        if first.kind is Kind.DATE or all(map(dates.is_packed_date, written)):
            self._dates = dates.Dates(written, first.name, self._request.date_order)
            return self._dates.read
        read = self._numbers(first).read
        if unit := dates.epoch_unit(first.numbers[0]):
            return lambda cells, lines: dates.from_epoch(cells, read(cells, lines)[0], unit)
        if _SERIALS[0] < first.numbers[0] < _SERIALS[1] and re.search("(?i)dat|stamp", first.name):
            return lambda cells, lines: dates.from_serial(read(cells, lines)[0])
        return lambda cells, lines: read(cells, lines)[0]

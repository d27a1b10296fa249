"""Turning rows into points, and keeping count of what could not be read."""

import re
from collections import Counter

import numpy as np

from shapewatch.connectors.files.columns import Kind
from shapewatch.connectors.files.layout import Layout, is_comment
from shapewatch.connectors.files.numbers import is_number
from shapewatch.connectors.files.plan import Plan
from shapewatch.connectors.files.request import Request, quoted
from shapewatch.connectors.files.rows import SPACES, Rows
from shapewatch.feed import Chunk
from shapewatch.kernels.arrays import Floats, Ints

_POINT, _EMPTY, _SKIPPED = range(3)  # the fates of a row; an empty one is a point unless it is last
_TOTAL = re.compile(
    r"(?i)(grand |sub)?(totals?|summe?|count|mean|average|avg|median"
    r"|min|max|minimum|maximum|std|std?\.? ?dev)\W*"
)


class RowReader:
    """Reads one table's rows, block after block."""

    def __init__(self, layout: Layout, plan: Plan, request: Request, *, eager: bool) -> None:
        self._layout, self._plan, self._request = layout, plan, request
        self._eager = eager  # tell of the first trouble at once, as the end may never come
        self._counts = Counter[str]()
        self._firsts: dict[str, str] = {}
        self._empty: list[int] = []  # the lines of the empty rows since the last point
        self._any_number = False
        valued = [each for each in layout.columns if each.kind.is_value]
        # Between spaces an empty cell leaves no trace; between commas a decimal comma adds a cell.
        self._least_width = valued[-1].index + 1 if layout.separator == SPACES and valued else 0
        self._most_width = max(len(layout.columns), 1) if layout.separator == "," else None
        self._skips_totals = not any(map(_TOTAL.fullmatch, layout.columns[0].sample[:3]))

    def points(self, rows: Rows) -> Chunk:
        """Read a block at once, then look again at the few rows that may not be readings."""
        values, spoilt = self._values(rows)
        stamps = self._plan.time_cells(rows.column) if self._plan.time_columns else None
        times = self._plan.times(stamps, rows.lines) if stamps else None
        unread = np.flatnonzero(np.isnan(values if times is None else times)).tolist()
        fates = np.full(len(values), _POINT)
        for at in sorted({*unread, *spoilt, *self._labelled_rows(rows)}):
            line = rows.lines[at]
            fates[at] = self._fate(rows.row(at), line, stamps[at] if stamps else None, at in spoilt)
            if fates[at] == _POINT and at in spoilt:
                self._count("unreadable cells, taken as missing points", line, spoilt[at])
            if fates[at] == _POINT and stamps and times is not None and np.isnan(times[at]):
                self._count("points without a readable time", line, stamps[at])
        kept = fates == _POINT
        self._any_number = self._any_number or not np.isnan(values[kept]).all()
        if times is not None:
            return Chunk(values[kept], times[kept])
        return Chunk(self._without_last_empties(values, fates, rows))

    def report(self) -> None:
        for trouble, count in self._counts.items():
            if count > 1 or not self._eager:
                self._request.warn(f"{trouble}: {count:,}, the first {self._firsts[trouble]}")
        if not self._any_number:
            raise ValueError(f"column {self._plan.signal} holds no numbers")

    def _values(self, rows: Rows) -> tuple[Floats, dict[int, str]]:
        """Return the signal, and by its index the text of each point that could not be read."""
        cells = rows.column(self._plan.signal.index)
        values, unreadable = self._plan.numbers.read(cells, rows.lines)
        shifted = [at for at in rows.unlike(self._layout.width) if self._is_shifted(rows.row(at))]
        values[shifted] = np.nan
        spoilt = {at: cells[at] for at in unreadable}
        return values, spoilt | {at: " ".join(rows.row(at)) for at in shifted}

    def _labelled_rows(self, rows: Rows) -> list[int]:
        """Return the comments and totals that neither their time nor their signal gives away."""
        if self._plan.time_columns or not self._plan.signal.index:
            return []
        labels = rows.column(0)
        if not re.search("[#A-DF-Za-df-z]", "".join(labels)):  # all numbers, as in 1e-3
            return []
        odd = {each for each in set(labels) if _TOTAL.fullmatch(each) or "#" in each}
        return [at for at, label in enumerate(labels) if label in odd]

    def _fate(self, written: list[str], line: int, stamp: str | None, unreadable: bool) -> int:
        row = [cell.strip() for cell in written]
        if not any(row):
            # A spreadsheet saves the empty cell of a lone column as a blank line, and pandas as "".
            if stamp is not None or (len(row) < 2 and self._layout.width > 1):
                return _SKIPPED
            may_end_title = line == self._layout.start + 1
            return _POINT if written == [""] and not may_end_title else _EMPTY
        if is_comment(row):
            return _SKIPPED
        if self._is_aside(row, stamp, unreadable):
            self._count("rows that are not readings, skipped", line, " ".join(row))
            return _SKIPPED
        return _POINT

    def _is_shifted(self, row: list[str]) -> bool:
        """Tell whether a cell too few or too many may have moved the signal from its place."""
        if self._most_width:
            return any(is_number(cell.strip()) for cell in row[self._most_width :])
        return 0 < len(row) < self._least_width

    def _is_aside(self, row: list[str], stamp: str | None, unreadable: bool) -> bool:
        """Tell whether a row is a repeated header, a total or a message."""
        if row == self._layout.header or (self._skips_totals and _TOTAL.fullmatch(row[0])):
            return True
        if stamp is None:
            return False
        no_value = unreadable or len(row) <= self._plan.signal.index or not any(row[1:])
        kind = Kind.of(stamp.strip())
        is_word = kind is Kind.TEXT and not re.search(r"\d", stamp)
        return (no_value or is_word) and kind is not self._plan.time_columns[0].kind

    def _without_last_empties(self, values: Floats, fates: Ints, rows: Rows) -> Floats:
        """Hold empty rows back until a point follows them."""
        points = np.flatnonzero(fates == _POINT)
        empty = np.flatnonzero(fates == _EMPTY)
        if not len(points):
            self._empty += [rows.lines[at] for at in empty]
            return values[:0]
        end = points[-1] + 1
        earlier, self._empty = self._empty, [rows.lines[at] for at in empty[empty >= end]]
        for line in earlier + [rows.lines[at] for at in empty[empty < end]]:
            self._count("empty rows, taken as missing points", line)
        return np.concatenate(([np.nan] * len(earlier), values[:end][fates[:end] != _SKIPPED]))

    def _count(self, trouble: str, line: int, text: str | None = None) -> None:
        self._counts[trouble] += 1
        if trouble not in self._firsts:
            self._firsts[trouble] = f"on line {line:,}" + (f": {quoted(text)}" if text else "")
            if self._eager:
                self._request.warn(f"{trouble}: the first {self._firsts[trouble]}")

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
        self._empty: list[int] = []  # lines of empty rows, which are points unless they are last
        self._any_number = False
        valued = [each for each in layout.columns if each.kind.is_value]
        self._least_width = valued[-1].index + 1 if layout.separator == SPACES and valued else 0
        self._most_width = max(len(layout.columns), 1) if layout.separator == "," else None
        self._labelled = not any(map(_TOTAL.fullmatch, layout.columns[0].sample[:3]))

    def points(self, rows: Rows) -> Chunk:
        plan = self._plan
        cells = rows.column(plan.signal.index)
        values, unreadable = plan.numbers.read(cells, rows.lines)
        shifted = [at for at in rows.unlike(self._layout.width) if self._is_shifted(rows.row(at))]
        values[shifted] = np.nan
        stamps = plan.time_cells(rows.column) if plan.time_columns else []
        times = plan.times(stamps, rows.lines)
        spoilt = {*unreadable, *shifted}
        keep = np.ones(len(values), bool)
        empty = np.zeros(len(values), bool)
        for at in self._suspects(rows, np.isnan(values if times is None else times), shifted):
            row, line = [cell.strip() for cell in rows.row(at)], rows.lines[at]
            if not any(row):
                # A spreadsheet saves the empty cell of a lone column as a blank line.
                keep[at] = times is None and (len(row) > 1 or self._layout.width == 1)
                # pandas writes "" there: surely a point, unless it only ends a title.
                is_written = rows.row(at) == [""] and line > self._layout.start + 1
                empty[at] = keep[at] and not is_written
            elif is_comment(row):
                keep[at] = False
            elif self._is_aside(row, None if times is None else stamps[at], at in spoilt):
                keep[at] = False
                self._count("rows that are not readings, skipped", line, " ".join(row))
            elif times is not None and np.isnan(times[at]):
                self._count("points without a readable time", line, stamps[at])
        for at in sorted(spoilt):
            if keep[at]:
                text = " ".join(rows.row(at)) if at in shifted else cells[at]
                self._count("unreadable cells, taken as missing points", rows.lines[at], text)
        self._any_number = self._any_number or not np.isnan(values[keep]).all()
        if times is not None:
            return Chunk(values[keep], times[keep])
        return Chunk(self._without_last_empties(values, keep, empty, rows))

    def report(self) -> None:
        for trouble, count in self._counts.items():
            if count > 1 or not self._eager:
                self._request.warn(f"{trouble}: {count:,}, the first {self._firsts[trouble]}")
        if not self._any_number:
            raise ValueError(f"column {self._plan.signal} holds no numbers")

    def _suspects(self, rows: Rows, unread: np.ndarray, shifted: list[int]) -> list[int]:
        """Return the rows that may not be readings."""
        suspects = {*np.flatnonzero(unread).tolist(), *shifted}
        if not self._plan.time_columns and self._plan.signal.index:
            labels = rows.column(0)
            if re.search("[#A-Za-z]", "".join(labels)):
                odd = {each for each in set(labels) if _TOTAL.fullmatch(each) or "#" in each}
                suspects.update(at for at, label in enumerate(labels) if label in odd)
        return sorted(suspects)

    def _is_shifted(self, row: list[str]) -> bool:
        """Tell whether a cell too few or too many may have moved the signal from its place."""
        if self._most_width:
            return any(is_number(cell.strip()) for cell in row[self._most_width :])
        return 0 < len(row) < self._least_width

    def _is_aside(self, row: list[str], stamp: str | None, unreadable: bool) -> bool:
        """Tell whether a row is a repeated header, a total or a message."""
        if row == self._layout.header or (self._labelled and _TOTAL.fullmatch(row[0])):
            return True
        if stamp is None:
            return False
        no_value = unreadable or len(row) <= self._plan.signal.index or not any(row[1:])
        kind = Kind.of(stamp.strip())
        is_word = kind is Kind.TEXT and not re.search(r"\d", stamp)
        return (no_value or is_word) and kind is not self._plan.time_columns[0].kind

    def _without_last_empties(
        self, values: np.ndarray, keep: np.ndarray, empty: np.ndarray, rows: Rows
    ) -> np.ndarray:
        """Hold empty rows back until a row follows them."""
        full = np.flatnonzero(keep & ~empty)
        end = full[-1] + 1 if len(full) else 0
        earlier = len(self._empty) if end else 0
        self._empty += [rows.lines[at] for at in np.flatnonzero(empty)]
        settled = earlier + int(empty[:end].sum())
        for line in self._empty[:settled]:
            self._count("empty rows, taken as missing points", line)
        del self._empty[:settled]
        return np.concatenate((np.full(earlier, np.nan), values[:end][keep[:end]]))

    def _count(self, trouble: str, line: int, text: str | None = None) -> None:
        self._counts[trouble] += 1
        if trouble not in self._firsts:
            self._firsts[trouble] = f"on line {line:,}" + (f": {quoted(text)}" if text else "")
            if self._eager:
                self._request.warn(f"{trouble}: the first {self._firsts[trouble]}")

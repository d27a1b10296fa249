"""Finding the table in a text's first lines: where its data begin, and what names them.

The later rows are surely data, so they show what a row of data looks like. The data begin at the
first row that looks so, and the header is the likeliest of the rows above.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import zip_longest

from shapewatch.connectors.files.columns import Column, Kind, is_axis_name, simplified
from shapewatch.connectors.files.numbers import MISSING
from shapewatch.connectors.files.request import Request, UnclearError, quoted
from shapewatch.connectors.files.rows import SPACES, split_sample

Row = list[str]

_MOST_COLUMNS = 20_000
_HEADER_REACH = 12  # lines of details, some like data, that may stand above a header
_ERROR_CODE = re.compile(r"#(?:[A-Z/0]+[!?]|N/[AV]|-?\d+)")  # a spreadsheet's, or a logger's
_ROUGH_NUMBER = re.compile(r"(about|approx|ca)?\W{0,3}\d+(\W\d+)?\W?")  # <0.1, (5), about 5
_UNIT = re.compile(
    r"[\[(].*[\])]|\S{0,5}[/%°µ]\S{0,5}|[mkM]?(?:s|m|g|V|A|W|Wh|Hz|Pa|bar)|deg ?[CF]?|[CFK-]"
    r"|sec|min|rpm|ppm|psi|(?i:avg|smp|tot|max|utc)"
)
_WRAPPING = re.compile(r"[\[\]]$|```|sep=")
_FAILURES = {"err", "error", "fault", "invalid", "overflow", "unavailable", "unknown"}


@dataclass(frozen=True)
class Layout:
    separator: str
    start: int  # the index of the first line of data
    columns: list[Column]
    header: Row  # as written, to know it when a logger repeats it
    width: int  # of most rows
    caveat: str  # what to tell the user if the data may begin a line earlier or later


def find_layout(lines: Sequence[str], separator: str, request: Request) -> Layout:
    table = _Table(lines, separator, request)
    start, caveat = table.find_start()
    data = [table.rows[at] for at in table.filled if at >= start]
    header = table.find_header(start)
    names = [] if header is None else table.names(header, start, data)
    return Layout(
        separator=separator,
        start=start,
        columns=_columns(data, names, max(table.width, len(names))),
        header=[] if header is None else table.rows[header],
        width=table.width,
        caveat=caveat,
    )


def is_comment(row: Row) -> bool:
    """Tell whether a row is a # comment, or only wraps the data, as a JSON list's brackets do."""
    first = row[0] if row else ""
    return bool(_WRAPPING.match(first)) or (
        first.startswith("#") and not _ERROR_CODE.fullmatch(first)
    )


def _is_failed_reading(cell: str) -> bool:
    is_rough = _ROUGH_NUMBER.fullmatch(cell) and Kind.of(cell) is Kind.TEXT
    return bool(is_rough or _ERROR_CODE.fullmatch(cell.upper()))


def _columns(rows: Sequence[Row], names: Row, width: int) -> list[Column]:
    cells = list(zip_longest(*(row[:width] for row in rows), fillvalue=""))
    padded = zip_longest(range(width), names[:width], cells, fillvalue="")
    return [Column(int(index), name, list(column)) for index, name, column in padded]


class _Role(Enum):
    DATA = auto()
    NAMES = auto()  # text over most columns of values
    NOTE = auto()  # a time, and text in place of numbers
    OTHER = auto()


class _Table:
    """A text's first lines as rows, each known by the index of its line."""

    def __init__(self, lines: Sequence[str], separator: str, request: Request) -> None:
        self._lines, self._separator, self._request = lines, separator, request
        column = request.column or ""
        self._wanted = "" if column.isdigit() else simplified(column)  # the name asked for
        self.rows = split_sample(lines, separator)
        self.filled = [at for at, row in enumerate(self.rows) if any(row) and not is_comment(row)]
        valued = [at for at in self.filled if any(Kind.of(cell).is_value for cell in self.rows[at])]
        if not valued:
            last = (f"; line {at + 1:,} is {quoted(lines[at])}" for at in self.filled[-1:])
            raise UnclearError("found no numbers" + "".join(last))
        self._first_valued = valued[0]
        body = [self.rows[at] for at in valued[len(valued) // 2 :]]
        self.width = Counter(map(len, reversed(body))).most_common(1)[0][0]
        if self.width > _MOST_COLUMNS:
            raise ValueError(f"a table may have {_MOST_COLUMNS:,} columns, not {self.width:,}")
        columns = _columns(body, [], self.width)
        # Only the columns of values tell data from other rows.
        self._kinds = {each.index: each.kind for each in columns if each.kind.is_value}
        self._timed = [index for index, kind in self._kinds.items() if kind is not Kind.NUMBER]
        self._roles = [self._role(row) for row in self.rows]

    def find_start(self) -> tuple[int, str]:
        """Return the first row of data, and a caveat if that is in doubt."""
        if not self._kinds:
            return self._first_valued, ""
        start, caveat = self._first_data_row(), ""
        if self._may_be_numbered_header(start):
            # With one or two columns, a signal that starts at 0 looks just the same.
            if self.width > 2 or not self.rows[start][0] or self._request.column == "0":
                start += 1
            else:
                caveat = f"{self._cite(start)} was read as data; if it is a header, pass --column 0"
        while start and self._is_spoilt_data(above := self._row_above(start)):
            start = above
        if self._may_be_unreadable_point(start - 1):
            caveat = f"{self._cite(start - 1)} was read as a heading, not as a missing point"
        return start, caveat

    def find_header(self, start: int) -> int | None:
        """Pick the row of names from among the titles, details and units above the data."""

        def merit(at: int) -> tuple[int, ...]:
            row = self._uncommented(at)
            names = [cell for cell in row if re.search(r"[^-=_\s]", cell)]  # not a ruled line
            has_wanted = bool(self._wanted) and self._wanted in map(simplified, names)
            is_units = sum(bool(_UNIT.fullmatch(name)) for name in names) > len(names) / 2
            texts = self._kinds_in(row).count(Kind.TEXT) if names else 0
            fits = not any(row[self.width + 1 :])  # a last column, for remarks, may be unused
            has_time = self.width > 1 and any(re.search("(?i)time|date", name) for name in names)
            return has_wanted, not is_units, texts, fits, has_time, at  # the weightiest first

        half = max(len(self._kinds), 1) / 2
        broad = [at for at in range(start) if sum(map(bool, self._uncommented(at))) >= half]
        rows = (at for at in broad if not _WRAPPING.match(self.rows[at][0]))
        return max(rows, key=merit, default=None)

    def names(self, header: int, start: int, data: Sequence[Row]) -> Row:
        """Return the header's names, each at the index of its column."""
        names = self._uncommented(header)
        if self._separator == SPACES:
            return self._names_between_spaces(header, names)
        if len(names) == self.width - 1 and self._has_row_names(names, start, data):
            return ["", *names]
        return names

    def _role(self, row: Row) -> _Role:
        found = self._kinds_in(row)
        texts = found.count(Kind.TEXT)
        has_values = any(kind.is_value for kind in found)
        if self._timed:
            at = self._timed[0]
            has_time = at < len(row) and Kind.of(row[at]) is self._kinds[at]
            if has_time and (len(row) > 1 or len(self._kinds) == 1):  # a date alone is a title
                return _Role.NOTE if texts and Kind.NUMBER not in found else _Role.DATA
        elif has_values and not texts and len(row) > max(self._kinds) / 2:
            return _Role.DATA
        return _Role.NAMES if not has_values and texts > len(self._kinds) / 2 else _Role.OTHER

    def _first_data_row(self) -> int:
        data = [at for at in self.filled if self._roles[at] is _Role.DATA] or self.filled[-1:]
        names = next((at for at, role in enumerate(self._roles) if role is _Role.NAMES), None)
        if self.width == 1 or names is None or not data[0] < names < data[0] + _HEADER_REACH:
            return data[0]
        # Details that look like data may stand above a header, but a message may interrupt data.
        is_message = names - 1 in data and names - 2 in data
        if is_message or is_comment(self.rows[names]):
            return data[0]
        return next((at for at in data if at > names), data[0])

    def _may_be_numbered_header(self, at: int) -> bool:
        """Tell whether a row is what pandas writes over columns that have no names: 0,1,2."""
        row = self.rows[at]
        is_indexed = len(row) > 1 and not row[0]
        if row[is_indexed:] != [str(number) for number in range(len(row) - is_indexed)]:
            return False
        if is_indexed:
            return True
        has_whole = any(cell.lstrip("-").isdigit() for each in self.rows[1:] for cell in each)
        return at == 0 and (self._request.column == "0" or (len(self.filled) > 1 and not has_whole))

    def _row_above(self, at: int) -> int:
        """In a lone column, look past comments."""
        if self.width > 1 or not is_comment(self.rows[at - 1]):
            return at - 1
        return max((each for each in self.filled if each < at), default=at - 1)

    def _may_be_unreadable_point(self, at: int) -> bool:
        """Tell whether a lone column has a second heading that is no unit and was not asked for."""
        if self.width > 1 or at not in self.filled or at - 1 not in self.filled:
            return False
        text = self.rows[at][0]
        return text == "-" or (not _UNIT.fullmatch(text) and simplified(text) != self._wanted)

    def _is_spoilt_data(self, at: int) -> bool:
        """Tell whether a row just above the data is data too, with missing or unreadable cells."""
        row = self.rows[at]
        cells = [row[index].casefold() for index in self._kinds if index < len(row)]
        if not row:  # which is how a spreadsheet saves the empty cell of a lone column
            return self.width == 1 and not self._lines[at].strip()
        if is_comment(row) or set(cells) - {""} == {"-"}:  # a dash stands for a unit
            return False
        if self._timed:
            return self._roles[at] is _Role.NOTE  # a point has a time
        is_below_header = _Role.NAMES in self._roles[:at]
        marks = MISSING | {mark.casefold() for mark in self._request.missing}
        if is_below_header and self._wanted not in cells:
            marks |= _FAILURES  # which are also names of columns
        if all(cell in marks or _is_failed_reading(cell) for cell in cells):
            # Without a header, a row with nothing in these columns is a title, or ends one.
            return is_below_header or any(cells) or self.width == 1
        return is_below_header and Kind.NUMBER in self._kinds_in(row)

    def _has_row_names(self, names: Row, start: int, data: Sequence[Row]) -> bool:
        """Tell whether a header is a name short because, as in R, row names have none."""
        first, *_, last = _columns(data, [], self.width)
        if last.kind is Kind.EMPTY or first.kind in (Kind.DATE, Kind.CLOCK):
            return False
        is_quoted = self._lines[start].startswith('"')
        return is_quoted or (first.is_counter() and not is_axis_name(names[0]))

    def _names_between_spaces(self, header: int, names: Row) -> Row:
        """Spaces also part the words of a name, and a date from its clock time."""
        if len(names) > self.width:
            names = re.split(r"\s{2,}|\t", self._lines[header].strip("#% \t"))
        unnamed = self.width - len(names)
        clock = next((at for at in self._timed if self._kinds[at] is Kind.CLOCK), 0)
        splits_time = unnamed > 0 and self._kinds.get(clock - 1) is Kind.DATE
        if unnamed - splits_time == 1:  # R and pandas give the row names no name
            names = ["", *names]
        if splits_time:
            names = [*names[:clock], "", *names[clock:]]
        return names if len(names) == self.width else []

    def _uncommented(self, at: int) -> Row:
        """Return a row without the # or % that NumPy and MATLAB put before a header."""
        first, *rest = self.rows[at] or [""]
        name = first.lstrip("#% ")
        if name == first or (not name and self._separator != SPACES):  # a column may be named #
            return self.rows[at]
        return [name, *rest] if name else rest

    def _kinds_in(self, row: Row) -> list[Kind]:
        """Return what a row holds in the columns of values."""
        return [Kind.of(row[index]) for index in self._kinds if index < len(row)]

    def _cite(self, at: int) -> str:
        return f"line {at + 1:,}, {quoted(self._lines[at])},"

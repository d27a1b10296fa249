"""Finding the table in a text's first lines: its separator, header and first row of data."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import zip_longest

from shapewatch.connectors.files.columns import Column, Kind, simplified
from shapewatch.connectors.files.numbers import MISSING, is_number
from shapewatch.connectors.files.request import Request, UnclearError, quoted
from shapewatch.connectors.files.rows import SPACES, WHOLE_LINE, split_line, split_sample

_SEPARATORS = ["\t", ";", "|", ",", SPACES, WHOLE_LINE]  # on a tie, the first wins
_LINES_TRIED = 30  # with each separator
_CHARACTERS_TRIED = 2000  # of each line
_MOST_COLUMNS = 20_000
_HEADER_REACH = 12  # lines of details, some like data, that may stand above a header
_VALUES = (Kind.NUMBER, Kind.DATE, Kind.CLOCK)
_ERROR = re.compile(r"#(?:[A-Z/0]+[!?]|N/[AV]|-?\d+)")  # a spreadsheet's, or a logger's code
_UNIT = re.compile(
    r"[\[(].*[\])]|\S{0,5}[/%°µ]\S{0,5}|[mkM]?(?:s|m|g|V|A|W|Wh|Hz|Pa|bar)|deg ?[CF]?|[CFK-]"
    r"|sec|min|rpm|ppm|psi|(?i:avg|smp|tot|max|utc)"
)


@dataclass(frozen=True)
class Layout:
    separator: str
    start: int  # the index of the first line of data
    columns: list[Column]
    header: list[str]  # as written, to know it when a logger repeats it
    width: int  # of most rows


def find_separator(lines: Sequence[str], request: Request) -> str:
    """Return the separator that finds numbers in most lines, and leaves least text over."""
    with_digits = [line for line in lines if re.match(r"(?!#\D).*\d", line)]
    tried = [line[:_CHARACTERS_TRIED] for line in with_digits[-_LINES_TRIED:]]
    hits, splits, text = Counter[str](), Counter[str](), Counter[str]()
    for separator in _SEPARATORS:
        if separator == WHOLE_LINE or any(separator in line.strip(" ") for line in tried):
            hits[separator] = 0
            for cells in (split_line(line, separator) for line in tried):
                if any(Kind.of(cell) in _VALUES for cell in cells):
                    hits[separator] += 1
                    splits[separator] += len(cells) > 1
                text[separator] += sum(len(cell) for cell in cells if Kind.of(cell) is Kind.TEXT)
    text[SPACES] *= 4  # they also part the words of a label
    ranked = sorted(hits, key=lambda each: (4 * hits[each] < max(hits.values()), text[each]))
    best = ranked[ranked[0] == "," and not _commas_part_columns(lines, request)]
    return best if 2 * splits[best] >= hits[best] > 0 else WHOLE_LINE


def _commas_part_columns(lines: Sequence[str], request: Request) -> bool:
    """Tell whether lines like 1,5 hold two numbers or one."""
    first = next((at for at, line in enumerate(lines) if is_number(line.strip())), None)
    if first is None:
        return True
    above = [line for line in lines[:first] if line.strip()]
    body = [line.strip() for line in lines[first:] if line[:1] != "#"]
    pairs = [line.split(",") for line in body if is_number(line)]
    if any(is_number(cell) for line in body if not is_number(line) for cell in line.split(",")):
        return True
    if request.decimal == ",":
        return False
    if above and "," in above[-1] and above[-1][0] != "#":
        return len(split_line(above[-1], ",")) > 1
    if any(len(pair) == 1 for pair in pairs[:-1]):  # the last may have been cut off
        return False
    if any(pair[0] == "-0" or re.match(r"0\d", pair[-1]) for pair in pairs):
        return False
    if request.column in ("1", "2") or request.decimal or any(len(pair) > 2 for pair in pairs):
        return True
    if Column(0, "", [pair[0] for pair in pairs]).is_axis() and len(pairs) > 2:
        return True
    if above and above[-1][0] != "#":
        return False
    raise UnclearError(
        f"line {first + 1:,}: {quoted(lines[first])} may be one number (--decimal ,) "
        "or two columns (--column 1 or 2); pass one"
    )


def find_layout(lines: Sequence[str], separator: str, request: Request) -> Layout:
    rows = split_sample(lines, separator)
    filled = [at for at, row in enumerate(rows) if any(row) and not is_comment(row)]
    with_values = [at for at in filled if any(Kind.of(cell) in _VALUES for cell in rows[at])]
    if not with_values:
        raise UnclearError(
            f"found no numbers; line {filled[-1] + 1:,} is {quoted(lines[filled[-1]])}"
            if filled
            else "found no numbers"
        )
    # The later rows are surely data, and show what a row of data looks like.
    body = [rows[at] for at in with_values[len(with_values) // 2 :]]
    width = Counter(len(row) for row in reversed(body)).most_common(1)[0][0]
    if width > _MOST_COLUMNS:
        raise ValueError(f"a table may have {_MOST_COLUMNS:,} columns, not {width:,}")
    kinds = {column.index: column.kind for column in _columns(body, [], width)}
    kinds = {index: kind for index, kind in kinds.items() if kind in _VALUES}

    start = _first_data_row(rows, filled, kinds, width) if kinds else with_values[0]
    above = [_uncommented(row, separator) for row in rows[:start]]
    at = _header_line(above, kinds, width, request)
    names = [] if at is None else above[at]
    if separator == SPACES and at is not None:
        names = _aligned(lines[at], names, kinds, width)
    data = [row for row in rows[start:] if any(row) and not is_comment(row)]
    return Layout(
        separator,
        start,
        _columns(data, names, max(width, len(names))),
        [] if at is None else rows[at],
        width,
    )


def is_comment(row: Sequence[str]) -> bool:
    return bool(row) and row[0].startswith(("#", "```")) and not _ERROR.fullmatch(row[0])


def _uncommented(row: list[str], separator: str) -> list[str]:
    if not row or row[0][:1] not in ("#", "%") or (row[0] in "#%" and separator != SPACES):
        return row
    first = row[0].lstrip("#% ")
    return [first, *row[1:]] if first else row[1:]


def _columns(rows: Sequence[list[str]], names: Sequence[str], width: int) -> list[Column]:
    cells = list(zip_longest(*(row[:width] for row in rows), fillvalue=""))
    padded = zip_longest(range(width), names[:width], cells, fillvalue="")
    return [Column(int(index), name, list(column)) for index, name, column in padded]


class _Role(Enum):
    DATA = auto()
    NAMES = auto()  # text over most columns of values
    NOTE = auto()  # a time, and text in place of numbers
    OTHER = auto()


def _role(row: list[str], kinds: dict[int, Kind]) -> _Role:
    found = {index: Kind.of(row[index]) if index < len(row) else Kind.EMPTY for index in kinds}
    timed = [index for index, kind in kinds.items() if kind is not Kind.NUMBER]
    texts = sum(kind is Kind.TEXT for kind in found.values())
    has_values = any(kind in _VALUES for kind in found.values())
    if timed and found[timed[0]] is kinds[timed[0]] and (len(row) > 1 or len(kinds) == 1):
        return _Role.DATA if Kind.NUMBER in found.values() or not texts else _Role.NOTE
    if not timed and has_values and not texts and len(row) > max(kinds) / 2:
        return _Role.DATA
    return _Role.NAMES if not has_values and 2 * texts > len(kinds) else _Role.OTHER


def _first_data_row(
    rows: list[list[str]], filled: list[int], kinds: dict[int, Kind], width: int
) -> int:
    roles = [_role(row, kinds) for row in rows]
    data = [at for at in filled if roles[at] is _Role.DATA] or filled[-1:]
    start = data[0]
    if width > 1 and _Role.NAMES not in roles[:start]:  # then a header may yet follow
        near = range(start, min(start + _HEADER_REACH, len(rows)))
        if headers := [at for at in near if roles[at] is _Role.NAMES and at in filled]:
            start = next((at for at in data if at > headers[0]), start)
    if len(rows[start]) > 1 and rows[start] == ["", *map(str, range(len(rows[start]) - 1))]:
        start += 1  # pandas' header for columns without names
    while start and _is_spoilt_data(rows, roles, start - 1, kinds):
        start -= 1
    return start


def _is_spoilt_data(
    rows: list[list[str]], roles: list[_Role], at: int, kinds: dict[int, Kind]
) -> bool:
    """Tell whether a row just above the data is data too, with missing or unreadable cells."""
    row = rows[at]
    cells = [row[index] for index in kinds if index < len(row)]
    if is_comment(row) or not row or set(cells) - {""} == {"-"}:  # a dash there stands for a unit
        return False
    if any(kind is not Kind.NUMBER for kind in kinds.values()):
        return roles[at] is _Role.NOTE  # a point has a time
    unmeasured = (cell.casefold() in MISSING or _ERROR.fullmatch(cell) for cell in cells)
    is_below_header = _Role.NAMES in roles[:at]
    if all(unmeasured):  # without a header, a row of bare separators ends a title
        return is_below_header or len(row) == 1 or any(cells)
    return is_below_header and any(Kind.of(cell) is Kind.NUMBER for cell in cells)


def _header_line(
    rows: list[list[str]], kinds: dict[int, Kind], width: int, request: Request
) -> int | None:
    """Pick the row of names from among titles, details and units."""

    def merit(at: int) -> tuple[bool | int, ...]:
        row = rows[at]
        names = [cell for cell in row if re.search(r"[^-=_\s]", cell)]  # not a ruled line
        wanted = simplified(request.column or "")
        return (  # what counts most comes first
            bool(wanted) and not wanted.isdigit() and wanted in map(simplified, names),
            2 * sum(bool(_UNIT.fullmatch(name)) for name in names) <= len(names),  # no units
            sum(Kind.of(row[index]) is Kind.TEXT for index in kinds if index < len(row))
            * bool(names),
            not any(row[width:]),  # no wider than the table
            any(re.search("(?i)time|date", name) for name in names) and width > 1,
            at,
        )

    named = [at for at, row in enumerate(rows) if 2 * sum(map(bool, row)) >= len(kinds)]
    return max((at for at in named if not rows[at][0].startswith("```")), key=merit, default=None)


def _aligned(line: str, names: list[str], kinds: dict[int, Kind], width: int) -> list[str]:
    """Put names over their columns, where spaces part the words of a name or a time as well."""
    if len(names) > width:
        names = re.split(r"\s{2,}|\t", line.strip("#% \t"))
    clocks = [index for index, kind in kinds.items() if kind is Kind.CLOCK]
    if len(names) < width and clocks and kinds.get(clocks[0] - 1) is Kind.DATE:
        names = [*names[: clocks[0]], "", *names[clocks[0] :]]
    if len(names) == width - 1:  # R and pandas leave the row numbers unnamed
        names = ["", *names]
    return names if len(names) == width else []

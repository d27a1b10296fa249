"""Reading a table of text: settle its layout on the first lines, then stream the rest."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator

from shapewatch.connectors.files.columns import Kind
from shapewatch.connectors.files.layout import Layout, find_layout
from shapewatch.connectors.files.lines import Lines
from shapewatch.connectors.files.numbers import decimal_mark, is_number
from shapewatch.connectors.files.plan import Plan
from shapewatch.connectors.files.points import RowReader
from shapewatch.connectors.files.request import Request, UnclearError
from shapewatch.connectors.files.rows import Rows, split_blocks, split_line
from shapewatch.connectors.files.separator import find_separator
from shapewatch.feed import Chunk

_SAMPLE_LINES = 1000
_SAMPLE_CHARACTERS = 1 << 20  # very wide tables settle on fewer lines
_FEW_LINES = 20  # in which the series may run along the rows
_LONG_ROW = 32  # cells
_FULL_PIPE = 1 << 15  # characters in one read which show that more are at hand
_LIVE_READS = 10  # after which a live source must have shown its layout
_DOUBLE_SPACED = re.compile(r"\n*(.+\n\n){3}")
_MAY_BE_DOUBLE_SPACED = re.compile(r"\n*(.+\n\n){0,2}(.+\n)?")


def read_text(lines: Lines, request: Request, where: str = "") -> Iterator[Chunk]:
    """Yield the points. `where` names the sheet that the text came from."""
    head, layout, plan = _settle(lines, request)
    if layout.start > 1:
        where += f" from line {layout.start + 1:,}"
    texts: Iterator[str] = itertools.chain([head.split("\n", layout.start)[-1]], lines)
    if layout.width == 1:
        texts = _single_spaced(texts, request)
    blocks = split_blocks(texts, layout.separator, layout.start + 1)
    reader = RowReader(layout, plan, request, eager=lines.is_pipe)
    for number, rows in enumerate(_with_dates_settled(blocks, plan, lines)):
        if not number:  # only now is the order of day and month known
            plan.announce(where)
            if layout.caveat:
                request.warn(layout.caveat)
        chunk = reader.points(rows)
        if len(chunk.values):
            yield chunk
    reader.report()


def _settle(lines: Lines, request: Request) -> tuple[str, Layout, Plan]:
    """Read until the layout is clear, and return the text read so far with what it shows.

    A file is studied once. A pipe is studied whenever it pauses, as it may be live.
    """
    head = ""
    for reads, block in enumerate(lines, 1):
        head += block
        count = head.count("\n")
        if count >= _SAMPLE_LINES or (len(head) > _SAMPLE_CHARACTERS and count > _FEW_LINES):
            break
        if lines.is_pipe and len(block) < _FULL_PIPE:
            try:
                return head, *_study(head, request, hasty=True)
            except UnclearError:
                if lines.is_live and reads >= _LIVE_READS:
                    break
    else:  # the head is the whole text
        head = _upright(head, request)
    return head, *_study(head, request, hasty=False)


def _study(head: str, request: Request, *, hasty: bool) -> tuple[Layout, Plan]:
    """`hasty` says that more lines may come, so that any doubt is a reason to wait for them."""
    sample = head.split("\n", _SAMPLE_LINES)[:-1]
    layout = find_layout(sample, find_separator(sample, request), request)
    _refuse_loose_commas(layout)
    if hasty and not _is_evident(layout):
        raise UnclearError("too few rows to tell data from a title, and a count from a signal")
    return layout, Plan(layout.columns, request, mark=_decimal_mark(layout), hasty=hasty)


def _decimal_mark(layout: Layout) -> str | None:
    """Return the mark that any column shows. Semicolons are chosen because commas are taken."""
    cells = [cell for each in layout.columns if each.kind is Kind.NUMBER for cell in each.sample]
    is_european = layout.separator == ";" and any("," in cell for cell in cells)
    return decimal_mark(cells) or ("," if is_european else None)


def _is_evident(layout: Layout) -> bool:
    """Tell whether a pipe's first rows can be nothing but data."""
    first = layout.columns[0]
    has_labels = any(column.kind is Kind.TEXT for column in layout.columns)
    is_plain = len(layout.columns) == 1 or (bool(layout.header) and not has_labels)
    return is_plain or first.is_time() or len(first.sample) >= 3


def _refuse_loose_commas(layout: Layout) -> None:
    """Refuse a table like time,value over 12:00,1,5."""
    named = len(layout.header)
    if layout.separator != "," or not 1 < named < len(layout.columns):
        return
    last, extra = layout.columns[named - 1 : named + 1]
    is_whole = all(re.fullmatch(r"-?\d+", cell) for cell in last.sample if is_number(cell))
    if last.name and not extra.name and is_whole and "".join(extra.sample).isdigit():
        raise UnclearError(
            f"line {layout.start + 1:,} has more cells than the header has names; if some "
            "of its commas are decimal commas, save the file with semicolons or quotes"
        )


def _upright(text: str, request: Request) -> str:
    """Turn a text whose series lie in one row, or in a few long ones, into columns."""
    lines = [line.strip("[] ") for line in text.rstrip().split("\n", _FEW_LINES)]
    if len(lines) > _FEW_LINES or is_number(lines[-1]):
        return text
    separator = find_separator(lines[-1:], request)
    rows = [split_line(line, separator) for line in lines]
    width = len(rows[-1])
    series = [row for row in rows[:-1] if sum(map(bool, row)) > width / 2]  # and not the titles
    series.append(rows[-1])
    if width < (3 if len(series) == 1 else _LONG_ROW) or not all(map(_is_series, series)):
        return text
    columns = io.StringIO()
    writer = csv.writer(columns, delimiter="\t", lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerows(itertools.zip_longest(*series, fillvalue=""))
    return columns.getvalue()


def _is_series(row: list[str]) -> bool:
    """Tell a row of numbers, perhaps after its name, from a header and from a dated record."""
    kinds = [Kind.of(cell) for cell in row[:100]]
    is_dated = Kind.DATE in kinds[:3] or Kind.CLOCK in kinds[:3]
    return not is_dated and kinds.count(Kind.TEXT) < len(kinds) / 2


def _single_spaced(texts: Iterator[str], request: Request) -> Iterator[str]:
    """Keep the blank lines of a double-spaced column from being read as missing points.

    They become comments, so that lines keep their numbers. Every second one of a run stays.
    """
    seen = next(texts)
    given = seen if seen.count("\n") == 1 else ""
    yield given  # a pipe's first point need not wait
    while _MAY_BE_DOUBLE_SPACED.fullmatch(seen) and (more := next(texts, "")):
        seen += more
    if is_double_spaced := _DOUBLE_SPACED.match(seen) and not re.search(r".\n.", seen):
        request.warn("every second line is blank; that is taken as spacing, not as missing points")
    for text in itertools.chain([seen.removeprefix(given)], texts):
        yield re.sub(r"(?m)^\n(\n?)", r"#\n\1", text) if is_double_spaced else text


def _with_dates_settled(blocks: Iterable[Rows], plan: Plan, lines: Lines) -> Iterator[Rows]:
    """Hold rows back while their dates could be read in more than one way."""
    held: list[Rows] = []
    for rows in blocks:
        held.append(rows)
        plan.study_dates(rows.column, rows.lines)
        if not plan.doubt:
            yield from held
            held.clear()
        elif lines.is_live:
            break
    if plan.doubt:
        raise plan.doubt

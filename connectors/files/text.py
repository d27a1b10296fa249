"""Reading a table of text: settle its layout on the first lines, then stream the rest."""

import itertools
import re
from collections.abc import Iterable, Iterator

from shapewatch.connectors.files.columns import Kind
from shapewatch.connectors.files.layout import Layout, find_layout, find_separator
from shapewatch.connectors.files.lines import Lines
from shapewatch.connectors.files.numbers import decimal_mark, is_number
from shapewatch.connectors.files.plan import Plan
from shapewatch.connectors.files.points import RowReader
from shapewatch.connectors.files.request import Request, UnclearError
from shapewatch.connectors.files.rows import WHOLE_LINE, Rows, split_blocks, split_line
from shapewatch.feed import Chunk

_SAMPLE_LINES = 1000
_SAMPLE_CHARACTERS = 1 << 20  # very wide tables settle on fewer lines
_FULL_PIPE = 1 << 15  # characters in one read which show that more are at hand
_LIVE_READS = 10  # after which a live source must have shown its layout


def read_text(lines: Lines, request: Request, where: str = "") -> Iterator[Chunk]:
    """Yield the points. `where` names the sheet that the text came from."""
    head, layout, plan = _settle(lines, request)
    first = head.split("\n", layout.start)[-1]
    texts = itertools.chain([first], lines)
    blocks = split_blocks(
        _single_spaced(texts) if layout.width == 1 else texts, layout.separator, layout.start + 1
    )
    reader = RowReader(layout, plan, request, eager=lines.is_pipe)
    if layout.start > 1:
        where += f" from line {layout.start + 1:,}"
    for number, rows in enumerate(_with_dates_settled(blocks, plan, lines)):
        if not number:
            plan.announce(where)
        if len((chunk := reader.points(rows)).values):
            yield chunk
    reader.report()


def _settle(lines: Lines, request: Request) -> tuple[str, Layout, Plan]:
    """Read until the layout is clear. A pipe is tried after every pause, a file once."""
    head = ""
    for reads, block in enumerate(lines, 1):
        head += block
        count = head.count("\n")
        if count >= _SAMPLE_LINES or (len(head) > _SAMPLE_CHARACTERS and count > 20):
            break
        if lines.is_pipe and len(block) < _FULL_PIPE:
            try:
                return head, *_study(head, request, hasty=True)
            except UnclearError:
                if lines.is_live and reads >= _LIVE_READS:
                    break
    else:
        head = _upright(head, request)
    return head, *_study(head, request, hasty=False)


def _study(head: str, request: Request, *, hasty: bool) -> tuple[Layout, Plan]:
    sample = head.split("\n", _SAMPLE_LINES)[:-1]
    separator = find_separator(sample, request)
    layout = find_layout(sample, separator, request)
    if separator == "," and len(layout.header) > 1:
        _refuse_loose_commas(layout)
    if hasty and not _is_evident(layout):
        raise UnclearError("too few rows to tell data from a title, and a count from a signal")
    numbers = (each.sample for each in layout.columns if each.kind is Kind.NUMBER)
    mark = decimal_mark(itertools.chain.from_iterable(numbers))
    if not mark and separator == ";":  # which is chosen because commas are taken
        mark = "," if any("," in line for line in sample[layout.start :]) else None
    return layout, Plan(layout.columns, request, mark=mark, hasty=hasty)


def _is_evident(layout: Layout) -> bool:
    first = layout.columns[0]
    has_labels = any(column.kind is Kind.TEXT for column in layout.columns)
    is_plain = len(layout.columns) == 1 or (bool(layout.header) and not has_labels)
    return is_plain or first.is_time() or len(first.sample) >= 3


def _refuse_loose_commas(layout: Layout) -> None:
    """Refuse a table like time,value over 12:00,1,5."""
    extra = layout.columns[len(layout.header) :]
    if extra and layout.header[-1] and "".join(extra[0].sample).isdigit():
        before = layout.columns[len(layout.header) - 1]
        if all(re.fullmatch(r"-?\d+", cell) for cell in before.sample if is_number(cell)):
            raise UnclearError(
                f"line {layout.start + 1:,} has more cells than the header has names; if some "
                "of its commas are decimal commas, save the file with semicolons or quotes"
            )


def _upright(text: str, request: Request) -> str:
    """Turn a text whose numbers all lie in one row into a column."""
    *above, last = text.rstrip().split("\n")
    if request.column or len(above) > 20:
        return text
    last = last.strip("[] ")
    separator = find_separator([last], request) if not is_number(last) else WHOLE_LINE
    cells = split_line(last, separator)
    titles = [split_line(line, separator) for line in above]
    if (
        len(cells) < 3
        or 2 * sum(Kind.of(cell) is Kind.TEXT for cell in cells[:100]) >= len(cells[:100])
        or any(2 * sum(map(bool, title)) > len(cells) for title in titles)
        or any(Kind.of(cell) in (Kind.DATE, Kind.CLOCK) for cell in cells[:3])
    ):
        return text
    return "".join(f'"{cell}"\n' if "," in cell else f"{cell}\n" for cell in cells)


def _single_spaced(texts: Iterator[str]) -> Iterator[str]:
    """Make comments of blank lines if every other line is one, as doubled line ends cause."""
    first, _, rest = next(texts).partition("\n")
    given = "" if rest.strip() else f"{first}\n"  # a pipe's first point need not wait
    yield given
    seen = f"{first}\n{rest}"
    while re.fullmatch(r"(.+\n\n){0,2}(.+\n)?", seen) and (more := next(texts, "")):
        seen += more
    is_double = re.match(r"(.+\n\n){3}", seen)
    for text in itertools.chain([seen[len(given) :]], texts):
        yield re.sub(r"(?m)^\n", "#\n", text) if is_double else text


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

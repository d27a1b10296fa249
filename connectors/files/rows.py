"""Text as rows of cells."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

SPACES = " "  # as a separator: any run of spaces and tabs
WHOLE_LINE = "\x1f"  # as a separator: none, for a file of one column

_END = "\x01"  # stands for a line's end among cells


@dataclass(frozen=True)
class Rows:
    """Consecutive rows. Those of one width lie in a flat list, which is far quicker to build."""

    lines: Sequence[int]  # each row's line in the file, from 1
    ragged: list[list[str]] | None = None
    flat: list[str] | None = None  # each row's cells, then `_END`

    def column(self, index: int) -> list[str]:
        if self.flat is None:
            return [row[index] if index < len(row) else "" for row in self.ragged or ()]
        stride = len(self.flat) // len(self.lines)
        return self.flat[index::stride] if index < stride - 1 else [""] * len(self.lines)

    def row(self, index: int) -> list[str]:
        if self.flat is None:
            return (self.ragged or [])[index]
        stride = len(self.flat) // len(self.lines)
        return self.flat[index * stride : (index + 1) * stride - 1]

    def unlike(self, width: int) -> Iterable[int]:
        """Return the indices of the rows that do not have `width` cells."""
        if self.flat is None:
            return [index for index, row in enumerate(self.ragged or ()) if len(row) != width]
        return range(len(self.lines) * (len(self.row(0)) != width))


def split_line(line: str, separator: str) -> list[str]:
    return split_sample([line], separator)[0]


def split_sample(lines: Sequence[str], separator: str) -> list[list[str]]:
    """Return each line's cells, stripped; none for a line that continues a quoted cell."""
    rows: list[list[str]] = [[] for _ in lines]
    for first, row in _split_lines(lines, separator):
        rows[first] = [cell.strip() for cell in row]
    return rows


def split_blocks(blocks: Iterable[str], separator: str, line: int) -> Iterator[Rows]:
    """Split blocks of whole lines, of which the first is number `line`."""
    carried = ""  # a row whose quoted cell goes on in the next block
    for block in blocks:
        text, carried = carried + block, ""
        count = text.count("\n")
        if flat := _split_evenly(text, separator, count):
            yield Rows(range(line, line + count), flat=flat)
        elif count:
            lines = text.split("\n")[:-1]
            *rows, (last, _) = _split_lines([*lines, _END], separator, line)
            carried, count = "".join(f"{each}\n" for each in lines[last:]), last
            if rows:
                yield Rows([line + first for first, _ in rows], ragged=[row for _, row in rows])
        line += count
    if carried.count("\n") > 1:
        raise ValueError(f"the quote opened on line {line:,} is never closed")
    if carried:  # cut off while it was written
        yield Rows([line], ragged=[split_line(carried, separator)])


def _split_evenly(text: str, separator: str, count: int) -> list[str] | None:
    """Return the cells as `Rows.flat`, unless quotes matter or rows have several widths."""
    if '"' in text:
        parts = text.split('"')
        inside = "".join(parts[1::2])
        if separator == SPACES or separator in inside or "\n" in inside:
            return None
        text = "".join(parts)
    if not count:
        return None
    marked = text.replace("\n", f"{separator}{_END}{separator}")
    cells = marked.split() if separator == SPACES else marked.split(separator)[:-1]
    stride = len(cells) // count
    even = len(cells) == stride * count and cells[stride - 1 :: stride].count(_END) == count
    return cells if even and not text.startswith("\n") and "\n\n" not in text else None


def _split_lines(
    lines: Sequence[str], separator: str, start: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row after the index of its first line. A blank line has no cells."""
    tidy = (
        " ".join(line.split()) if separator == SPACES else line if line.strip(" ") else ""
        for line in lines
    )
    reader = csv.reader(tidy, delimiter=separator, skipinitialspace=True)
    first = 0
    try:
        for row in reader:
            yield first, row
            first = reader.line_num
    except csv.Error:
        raise ValueError(
            f"line {start + first:,} opens a quote that is not closed, or holds a cell of over "
            f"{csv.field_size_limit():,} characters"
        ) from None

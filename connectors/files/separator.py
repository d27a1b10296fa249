"""Finding what parts the cells of a text's lines."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from shapewatch.connectors.files.columns import Column, Kind
from shapewatch.connectors.files.numbers import is_number
from shapewatch.connectors.files.request import Request, UnclearError, quoted
from shapewatch.connectors.files.rows import SPACES, WHOLE_LINE, split_line

_SEPARATORS = ["\t", ";", "|", ",", SPACES]  # on a tie, the first wins
_LINES_TRIED = 30  # with each separator
_CHARACTERS_TRIED = 2000  # of each line
_DIGITS_OUTSIDE_COMMENT = re.compile(r"(?!#\D).*\d")


class _Trial(NamedTuple):
    """What one separator makes of some lines."""

    separator: str
    read: int  # lines in which it finds a value
    split: int  # those of them that it cuts into several cells
    left_over: int  # characters in cells of text


def find_separator(lines: Sequence[str], request: Request) -> str:
    """Return the separator that finds values in many lines, and leaves least text over."""
    with_digits = list(filter(_DIGITS_OUTSIDE_COMMENT.match, lines))
    tried = [line[:_CHARACTERS_TRIED] for line in with_digits[-_LINES_TRIED:]]
    present = [each for each in _SEPARATORS if any(each in line.strip(" ") for line in tried)]
    trials = [_try(separator, tried) for separator in (*present, WHOLE_LINE)]
    enough = max(trial.read for trial in trials) / 4
    trials.sort(key=lambda trial: (trial.read < enough, trial.left_over))
    best = trials[0]
    if best.separator == "," and not _commas_part_columns(lines, request):
        best = trials[1]
    return best.separator if best.split >= best.read / 2 > 0 else WHOLE_LINE


def _try(separator: str, lines: Sequence[str]) -> _Trial:
    rows = [split_line(line, separator) for line in lines]
    read = [row for row in rows if any(Kind.of(cell).is_value for cell in row)]
    left_over = sum(len(cell) for row in rows for cell in row if Kind.of(cell) is Kind.TEXT)
    if separator == SPACES:
        left_over *= 4  # spaces also part the words of a label
    return _Trial(separator, len(read), sum(len(row) > 1 for row in read), left_over)


def _commas_part_columns(lines: Sequence[str], request: Request) -> bool:
    """Tell whether lines like 1,5 hold two numbers or one. The surest signs come first."""
    first = next((at for at, line in enumerate(lines) if is_number(line.strip())), None)
    if first is None:
        return True
    body = [line.strip() for line in lines[first:] if not line.startswith("#")]
    pairs = [line.split(",") for line in body if is_number(line)]
    others = [line.split(",") for line in body if not is_number(line)]
    heading = next((line for line in reversed(lines[:first]) if line.strip()), "#")
    names = [] if heading.startswith("#") else split_line(heading, ",")

    if any(is_number(cell) for row in others for cell in row):  # 1,-5
        return True
    if request.decimal == ",":
        return False
    if names and "," in heading:  # a,b or "a, b"
        return len(names) > 1
    if any(len(pair) == 1 for pair in pairs[:-1]):  # 4; the last line may have been cut off
        return False
    if any(pair[0] == "-0" or re.match(r"0\d", pair[-1]) for pair in pairs):  # -0,5 or 4,05
        return False
    if request.column in ("1", "2") or request.decimal:
        return True
    if any(len(pair) > 2 or not pair[-1] for pair in pairs):  # 1,234,567 or 4,
        return True
    if len(pairs) > 2 and Column(0, "", [pair[0] for pair in pairs]).is_axis():
        return True
    if names:
        return False
    raise UnclearError(
        f"line {first + 1:,}: {quoted(lines[first])} may be one number (--decimal ,) "
        "or two columns (--column 1 or 2); pass one"
    )

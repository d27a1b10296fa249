"""Cells as numbers."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapewatch.connectors.files.request import UnclearError, quoted
from shapewatch.kernels.arrays import Floats

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "---"})

_SPACERS = " '\u2019\u00a0\u202f"  # between thousands
_RESPELL = str.maketrans(
    "\u2212dD", "-ee", _SPACERS + "%"
)  # the typographic minus; Fortran's exponent
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?(?=[{mark}]?\d)(?:[1-9]\d{{0,2}}(?:[{other}{_SPACERS}]\d{{3}})+|\d*)"
        rf"(?:[{mark}]\d*)?(?:[eE][-+]?\d+|[dD][-+]\d+|[{_SPACERS}]?%)?|[-+]?(?i:inf|infinity)"
    )
    for mark, other in (".,", ",.")
}


def readings(cell: str) -> dict[str, float]:
    """Return a cell's value under each decimal mark that makes a number of it."""
    return {
        mark: float(cell.replace(other, "").replace(",", ".").translate(_RESPELL))
        for mark, other in (".,", ",.")
        if _NUMBER[mark].fullmatch(cell)
    }


def is_number(cell: str) -> bool:
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark of the first cell that shows one: 12,5 does and 1,234 does not."""
    for cell in cells:
        if len(values := readings(cell)) == 1:
            return next(iter(values))
    return None


def may_group_by_points(cells: Sequence[str]) -> bool:
    """Tell whether cells look like 950 and 1.020, where the point could part thousands."""
    whole = [cell for cell in cells if re.fullmatch(r"-?\d+", cell)]
    return any(100 <= abs(float(cell)) < 1000 for cell in whole) and not decimal_mark(cells)


def without_sentinels(values: NDArray[Any], missing: Sequence[str]) -> NDArray[Any]:
    """Return `values` with NaN for those that the user named as missing."""
    for text in missing:
        if sentinel := readings(text):
            values = np.where(values == next(iter(sentinel.values())), np.nan, values)
    return values


class Numbers:
    """Reads a column. A cell that is a number under one decimal mark only is read by that mark."""

    def __init__(self, mark: str | None, missing: Sequence[str] = (), *, wary: bool) -> None:
        self._mark = mark
        self._wary = wary and not mark  # 1.234 is then as much in doubt as 1,234
        self._missing = MISSING | {text.casefold() for text in missing if not is_number(text)}

    def read(self, cells: list[str], lines: Sequence[int]) -> tuple[Floats, list[int]]:
        """Return the values, NaN where there is none, and the indices of unreadable cells."""
        plain = self._with_points(cells)
        values = np.empty(len(cells))
        unreadable = []
        with suppress(ValueError):
            values[:] = plain
            return values, []
        known: dict[str, float | None] = {}  # the few odd spellings tend to repeat
        for index, cell in enumerate(plain):
            if cell not in known:
                try:
                    values[index] = float(cell)
                    continue
                except ValueError:
                    known[cell] = self._odd(cells[index].strip(), lines[index])
            if (value := known[cell]) is None:
                unreadable.append(index)
            values[index] = math.nan if value is None else value
        return values, unreadable

    def _with_points(self, cells: list[str]) -> list[str]:
        """Respell cells so that `float` reads the plain ones right and refuses those in doubt."""
        if self._mark == "," or self._wary:
            swapped = "\0".join(cells).translate(str.maketrans(".,", ",." if self._mark else ",;"))
            if len(parts := swapped.split("\0")) == len(cells):
                return parts
            return [f"?{cell}" for cell in cells]  # a cell holds a NUL
        return cells

    def _odd(self, cell: str, line: int) -> float | None:
        if cell.casefold() in self._missing:
            return math.nan
        values = readings(cell)
        if len(set(values.values())) < 2:
            return next(iter(values.values()), None)
        if not self._mark:
            raise UnclearError(
                f"line {line:,}: {quoted(cell)} may be {values['.']:g} (--decimal .) "
                f"or {values[',']:g} (--decimal ,); pass one"
            )
        return values[self._mark]

"""Results: frozen sets of NumPy columns."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from shapewatch.times import Times

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """Rows in read-only columns, and an account of the data behind them."""

    COLUMNS: ClassVar[tuple[str, ...]]  # fields with an item a row, in order; None if not in use

    time: Times | None = None
    windows: int = 0  # how many were considered
    missing: int = 0  # those of them that held a missing point
    flat: int = 0  # those of them left out for having no shape
    filled: int = 0  # points interpolated
    disordered: int = 0  # times that repeated or went backward
    reason: str = ""  # why there are no rows

    def __post_init__(self) -> None:
        for item in fields(self):
            if isinstance(value := getattr(self, item.name), np.ndarray):
                value.flags.writeable = False

    def columns(self) -> dict[str, NDArray[Any]]:
        """Return the columns by name."""
        columns = ((name, getattr(self, name)) for name in self.COLUMNS)
        return {name: column for name, column in columns if column is not None}

    def __len__(self) -> int:
        return len(next(iter(self.columns().values())))

    def to_frame(self) -> "pd.DataFrame":
        """Return the rows as a pandas table."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def notes(self) -> list[str]:
        """Return what a reader should know before trusting the rows."""
        notes = [] if len(self) or not self.reason else [self.reason]
        left_out = self.missing + self.flat
        if 2 * left_out > self.windows and (len(self) or left_out < self.windows):
            notes.append(f"most windows were left out: {self._left_out()}")
        if self.filled:
            notes.append(f"missing points filled in: {self.filled:,}")
        if self.disordered:
            notes.append(f"times that repeat or go backward (points kept): {self.disordered:,}")
        return notes

    def _left_out(self) -> str:
        return f"of {self.windows:,} windows, {self.missing:,} missing and {self.flat:,} flat"

    def _rows(self, indices: Any) -> Self:
        chosen: dict[str, Any] = {name: column[indices] for name, column in self.columns().items()}
        return replace(self, **chosen)

    def __repr__(self) -> str:
        title = f"{type(self).__name__}: {len(self):,} row{'s' * (len(self) != 1)}"
        lines = [f"{title} ({self._left_out()})" if self.missing or self.flat else title]
        if len(self):
            shown = self._rows(slice(_ROWS_SHOWN)).columns()
            cells = [[name, *map(format_cell, column)] for name, column in shown.items()]
            padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
            lines += ["  ".join(row) for row in zip(*padded, strict=True)]
        if len(self) > _ROWS_SHOWN:
            lines.append(f"... and {len(self) - _ROWS_SHOWN:,} more; to_frame() has them all")
        return "\n".join(lines + self.notes())


def format_cell(value: Any) -> str:
    """Write a column's item for people."""
    if isinstance(value, np.datetime64):
        seconds, _, fraction = str(value).replace("T", " ", 1).partition(".")
        return "NaT" if np.isnat(value) else f"{seconds}.{fraction}".rstrip("0").rstrip(".")
    if isinstance(value, np.timedelta64):
        return f"{value / np.timedelta64(1, 's'):.15g}s"
    if isinstance(value, float):  # large ones are often epoch times, which need every digit
        return f"{value:.15g}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    return str(value)


def why_no_windows(windows: int, missing: int, flat: int) -> str:
    """Say why no window could be used; nothing if some could."""
    if not windows or missing + flat < windows:
        return ""
    if not flat:
        return "every window holds a missing point (NaN or infinity); fill bridges short runs"
    return f"every window is flat{' or missing' * bool(missing)}, so there is no shape to compare"

"""What the user asked of a file, and the way to tell them how it was read."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass

DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_LISTED = 30  # items named in a message


def ignore(_: str) -> None:
    pass


@dataclass(frozen=True)
class Request:
    column: str | None = None
    time_column: str | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    say: Callable[[str], None] = ignore  # choices made for the user
    warn: Callable[[str], None] = warnings.warn  # cells that could not be read
    named: Callable[[str], None] = ignore  # the name of the column taken

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.date_order not in (None, *DATE_ORDERS):
            raise ValueError(f"date_order must be dmy, mdy or ymd, not {self.date_order!r}")


class UnclearError(ValueError):
    """The rows so far do not show how to read the file, though more rows might."""


def quoted(text: str) -> str:
    """Return a cell as a message shows it."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(items: Iterable[object]) -> str:
    """Return columns, sheets or files as a message lists them."""
    names = list(map(str, items))
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more

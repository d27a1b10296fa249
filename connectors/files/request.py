"""What the user asked of a file, and the way to tell them how it was read."""

from collections.abc import Callable
from dataclasses import dataclass

DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


@dataclass(frozen=True)
class Request:
    column: str | None
    time_column: str | None
    missing: tuple[str, ...]
    decimal: str | None
    date_order: str | None
    sheet: str | None
    say: Callable[[str], None]  # choices made for the user
    warn: Callable[[str], None]  # cells that could not be read
    named: Callable[[str], None]  # the name of the column taken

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

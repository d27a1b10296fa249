"""Rows and events as text for programs: JSON Lines and CSV."""

import csv
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

import numpy as np

from shapewatch.results import Result

Record = dict[str, Any]

_ROWS_AT_ONCE = 10_000
_FORMULA_STARTS = ("=", "+", "-", "@")


def records(result: Result) -> Iterator[Record]:
    """Yield a result's rows by column name."""
    columns = result.columns()
    for first in range(0, len(result), _ROWS_AT_ONCE):
        parts = [column[first : first + _ROWS_AT_ONCE] for column in columns.values()]
        items = [part if part.dtype.kind in "Mm" else part.tolist() for part in parts]
        for row in zip(*items, strict=True):
            yield dict(zip(columns, row, strict=True))


def plain(value: Any) -> Any:
    """Return a value as JSON can hold it: dates in ISO 8601, durations in seconds, NaN as None."""
    if isinstance(value, np.datetime64):
        seconds, _, fraction = str(value).partition(".")
        return None if np.isnat(value) else f"{seconds}.{fraction}".rstrip("0").rstrip(".")
    if isinstance(value, np.timedelta64):
        value = value / np.timedelta64(1, "s")
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def json_line(record: Record) -> str:
    return json.dumps({name: plain(value) for name, value in record.items()}) + "\n"


class CsvWriter:
    """Writes records under one header, in which no text can become a spreadsheet formula."""

    def __init__(self, file: TextIO, names: Sequence[str]) -> None:
        self._names = names
        self._writer = csv.writer(file, lineterminator="\n")
        self._writer.writerow(names)

    def write(self, rows: Iterable[Record]) -> None:
        self._writer.writerows([_cell(row.get(name)) for name in self._names] for row in rows)


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return plain(value)
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text

"""What goes to standard output: results, as tables for people or rows for programs."""

import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from shapewatch.connectors.cli.console import warn
from shapewatch.connectors.cli.options import Format
from shapewatch.connectors.formats import CsvWriter, json_line, printable, records
from shapewatch.results import Result, format_cell

if TYPE_CHECKING:
    from rich.console import RenderableType

View = Iterable["RenderableType"]  # tables and lines of plain text, top to bottom

TABLE_ROWS = 40  # people read no more; programs get every row


def table(title: str, columns: Mapping[str, Any]) -> View:
    """Lay columns out for people, leaving out those that are None. A tuple is a cell's lines."""
    from rich.box import SIMPLE_HEAD
    from rich.table import Column, Table
    from rich.text import Text

    shown = {name: column for name, column in columns.items() if column is not None}
    headers = (Column(name, justify="right", overflow="fold") for name in shown)
    grid = Table(*headers, box=SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for row in zip(*(column[:TABLE_ROWS] for column in shown.values()), strict=True):
        cells = (cell if isinstance(cell, tuple) else [cell] for cell in row)
        grid.add_row(*(Text("\n".join(map(printable, map(format_cell, cell)))) for cell in cells))
    yield Text(printable(title), style="bold")
    yield grid
    if (hidden := len(next(iter(shown.values()))) - TABLE_ROWS) > 0:
        yield f"... and {hidden:,} more; --format csv or json gives every row"


def print_view(view: View) -> None:
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    for part in view:
        console.print(part, soft_wrap=isinstance(part, str))


def print_result(result: Result, view: View, style: Format) -> None:
    """Print the rows, and on standard error what the reader should know about them."""
    for note in result.notes():
        warn(note)
    if style is Format.JSON:
        sys.stdout.writelines(map(json_line, records(result)))
    elif style is Format.CSV:
        CsvWriter(sys.stdout, list(result.columns())).write(records(result))
    else:
        print_view(view)
    sys.stdout.flush()

"""A command's options for reading a file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Annotated, Any

from typer import Option

from shapewatch.connectors.cli.console import say, warn
from shapewatch.connectors.files import joined, read_chunks
from shapewatch.connectors.files.request import ignore
from shapewatch.feed import Chunk


def _option(description: str, metavar: str) -> Any:
    return Option(help=description, metavar=metavar, show_default=False, rich_help_panel="Input")


@dataclass(frozen=True)
class Reading:
    column: Annotated[
        str | None, _option("The signal's column: a name, or a number from 1.", "NAME")
    ] = None
    time_column: Annotated[str | None, _option("The column of times, or none.", "NAME")] = None
    missing: Annotated[
        list[str] | None, _option("A value that marks a missing point; repeatable.", "VALUE")
    ] = None
    decimal: Annotated[str | None, _option("The decimal mark, if 1,234 is unclear.", ".|,")] = None
    date_order: Annotated[
        str | None, _option("dmy, mdy or ymd, if 01/02/24 is unclear.", "ORDER")
    ] = None
    sheet: Annotated[str | None, _option("A workbook's sheet.", "NAME")] = None

    def chunks(self, source: str, named: Callable[[str], None] = ignore) -> Iterator[Chunk]:
        """Yield the points of a file or of standard input, saying how it was read."""
        options = {each.name: getattr(self, each.name) for each in fields(Reading)}
        return read_chunks(source, **options, say=say, warn=warn, named=named)

    def whole(self, source: str) -> Chunk:
        """Return all of a source's points."""
        return joined(self.chunks(source))

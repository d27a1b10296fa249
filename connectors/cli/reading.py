"""A command's options for reading a file."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from typer import Option

from shapewatch.connectors.files import read_chunks
from shapewatch.feed import Chunk


@dataclass(frozen=True)
class Reading:
    column: Annotated[
        str | None, Option(help="The column that holds the signal.", rich_help_panel="Input")
    ] = None

    def chunks(self, source: str) -> Iterator[Chunk]:
        """Yield the points of a file or of standard input, saying how it was read."""
        yield from read_chunks(source, self.column)

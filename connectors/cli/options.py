"""Options that several commands share."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, Option

Source = Annotated[
    str, Argument(metavar="SOURCE", help="A file, - for standard input, or a ZeroMQ address.")
]
Normalize = Annotated[bool, Option(help="Compare shapes, whatever their level and size.")]


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


@dataclass(frozen=True)
class Engine:
    fill: Annotated[
        int,
        Option(help="Interpolate runs of up to this many missing points.", rich_help_panel="Input"),
    ] = 0
    device: Annotated[
        str, Option(help="auto, cpu, cuda or cuda:N.", rich_help_panel="Hardware")
    ] = "auto"
    threads: Annotated[
        int | None,
        Option(help="CPU threads.", show_default="one a core", rich_help_panel="Hardware"),
    ] = None

    def keywords(self) -> dict[str, Any]:
        """Return the keyword arguments that every operator takes."""
        return {"fill": self.fill, "device": self.device, "threads": self.threads}


@dataclass(frozen=True)
class Output:
    format: Annotated[
        Format,
        Option(help="json is JSON Lines.", case_sensitive=False, rich_help_panel="Output"),
    ] = Format.TABLE

"""Options that several commands share."""

import os
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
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
    plot: Annotated[
        Path | None,
        Option(help="Draw the result: PNG, SVG or PDF.", metavar="FILE", rich_help_panel="Output"),
    ] = None

    def __post_init__(self) -> None:
        """Refuse a picture that cannot be saved before the search, rather than after it."""
        if not (path := self.plot):
            return
        if path.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise ValueError(f"--plot must end in .png, .svg or .pdf, not {str(path)!r}")
        if not path.parent.is_dir():
            raise ValueError(f"--plot {path}: there is no folder {path.parent}")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"--plot {path}: a file cannot be written there")

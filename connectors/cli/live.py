"""Running a command on a live source: a ZeroMQ address, or a pipe."""

import math
import os
import stat
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from shapewatch.connectors.cli.security import Security
from shapewatch.connectors.zeromq.choices import MAX_MESSAGE, MAX_SENSORS, Receiving, Wire

if TYPE_CHECKING:
    from shapewatch.connectors.cli.search import Common, Search

EVERY = 10  # seconds between the results of a socket
_PANEL = "Live sources"


def _option(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel=_PANEL, **settings)


@dataclass(frozen=True)
class Live:
    security: Security
    every: Annotated[
        float | None,
        _option(
            metavar="SECONDS", help="Seconds between results.", show_default=f"{EVERY} for a socket"
        ),
    ] = None
    socket: Annotated[Receiving, _option(help="pull loses nothing, by making the sender wait.")] = (
        Receiving.SUB
    )
    bind: Annotated[bool, _option("--bind", help="Bind the address, rather than connect.")] = False
    topic: Annotated[
        list[str] | None,
        _option(metavar="PREFIX", help="Take only topics that start with this. Repeat it."),
    ] = None
    wire: Annotated[Wire, _option(metavar="FORMAT", help="native, json, text, f32 or f64.")] = (
        Wire.NATIVE
    )
    silent_after: Annotated[
        float | None,
        _option(metavar="SECONDS", help="Seconds without a message that make a silent event."),
    ] = None
    max_sensors: Annotated[int, _option(min=1, metavar="N", help="Most sensors at a time.")] = (
        MAX_SENSORS
    )
    max_message: Annotated[int, _option(min=1, metavar="BYTES", help="Skip larger ones.")] = (
        MAX_MESSAGE
    )

    def __post_init__(self) -> None:
        for name, seconds in {"--every": self.every, "--silent-after": self.silent_after}.items():
            if seconds is not None and not 0 < seconds < math.inf:
                raise ValueError(f"{name} must be a number of seconds above 0, not {seconds:g}")

    def applies_to(self, source: str) -> bool:
        return "://" in source or (source == "-" and not stat.S_ISREG(os.fstat(0).st_mode))


def follow(source: str, search: "Search", common: "Common") -> Any:
    """Print events and results until the source or a signal ends it; return a pipe's operator."""
    if source == "-":
        from shapewatch.connectors.cli.pipe import follow_pipe

        return follow_pipe(search, common)
    from shapewatch.connectors.cli.sockets import follow_sockets

    return follow_sockets([source], search, common)


def follow_pair(a: str, b: str, search: "Search", common: "Common") -> None:
    """Join the first sensor at each of two addresses. Two topics go to one side each."""
    from shapewatch.connectors.cli.sockets import follow_sockets

    follow_sockets([a, b], search, common)

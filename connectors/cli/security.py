"""The options that say who may reach a socket."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from shapewatch.connectors.zeromq.endpoint import Endpoint

_PANEL = "Security"


@dataclass(frozen=True)
class Security:
    key: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="This side's secret CURVE certificate.", rich_help_panel=_PANEL
        ),
    ] = None
    client_key: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="When binding: a peer's public certificate. Repeat it.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    server_key: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="When connecting: the peer's public certificate.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    insecure: Annotated[
        bool,
        Option("--insecure", help="Bind beyond loopback with no keys.", rich_help_panel=_PANEL),
    ] = False

    def endpoint(self, address: str, bind: bool) -> "Endpoint":
        from shapewatch.connectors.zeromq.endpoint import Endpoint

        clients = tuple(self.client_key or ())
        return Endpoint(address, bind, self.key, clients, self.server_key, self.insecure)

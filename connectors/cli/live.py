"""Running a command on a live source."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shapewatch.connectors.cli.search import Common, Search


@dataclass(frozen=True)
class Live:
    def applies_to(self, source: str) -> bool:
        return "://" in source


def follow(source: str, search: "Search", common: "Common") -> None:
    raise ValueError(f"{source} is not a file")

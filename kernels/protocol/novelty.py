"""Distances to earlier windows, for alerts."""

from typing import NamedTuple, Protocol


class NoveltySettings(NamedTuple):
    pass


class NoveltyScan(Protocol):
    pass

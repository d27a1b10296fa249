"""Nearest neighbours, for discords."""

from typing import NamedTuple, Protocol


class NeighborSettings(NamedTuple):
    pass


class NeighborSearch(Protocol):
    pass

"""Telling when a window stands out from a sensor's own past, for alerts.

Each point's decision rests on what the points before it taught, and a live poll brings only a few
points. So this primitive runs the whole rule in one call, on the host whatever the backend.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from shapewatch.kernels.arrays import Span


class NoveltySettings(NamedTuple):
    history: int  # at least 128, and 4 times the longest length
    lengths: tuple[int, ...]  # rising, from 4 up
    margins: tuple[float, ...]  # the first raises alerts; those of the others are only counted


class Novelty(NamedTuple):
    """The window that opened an episode. It ends with the point that decided it."""

    start: int
    end: int
    score: float  # to the nearest earlier window; infinite if there is none
    cause: str  # "shape", whose score is normalised, or "raw", "high", "low" or "rough"


class Freeze(NamedTuple):
    """Equal points from `start` on, which had gone on too long by `end` − 1."""

    start: int
    end: int
    value: float


class NoveltyScan(Protocol):
    """Follows one stream. Its findings do not depend on how the stream is cut into calls."""

    def advance(self, points: Span) -> Iterator[Novelty | Freeze]:
        """Take in the points not seen before, which follow `history` points (or all) that were.

        A call that is cut short loses nothing: the next one yields what was not yet taken.
        """
        ...

    def alert_counts(self) -> list[int]:
        """Count the alerts so far at each margin."""
        ...

    def warmup(self) -> int:
        """Return how many points, if none is missing or flat, it takes until all is watched."""
        ...

    def whole_windows(self) -> int:
        """Count the windows of the shortest length so far that hold no missing point."""
        ...

    def state(self) -> dict[str, Any]:
        """Return what has been learned. It outlives the points, so a checkpoint must hold it."""
        ...

    def restore(self, state: dict[str, Any]) -> None:
        """Take back the `state()` of a scan with the same settings."""
        ...

"""What the join returns."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from shapewatch.events import Event, Time
from shapewatch.kernels.arrays import Floats, Ints
from shapewatch.results import Result
from shapewatch.times import Times


@dataclass(frozen=True, kw_only=True)
class Pair(Event):
    """A segment of series `side`, and a window of the other series. `time` is at `a_start`."""

    event: str = field(default="pair", init=False)
    side: str
    a_start: int
    b_start: int
    length: int
    distance: float
    b_time: Time | None = None


@dataclass(frozen=True, kw_only=True)
class Overflow(Event):
    """When a had `at` points and b `b_at`, the segments of `side` gave too many pairs to report."""

    event: str = field(default="overflow", init=False)
    side: str
    at: int
    b_at: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Pairs(Result):
    """Pairs, best first by distance/√length. `time` is at `a_start`."""

    COLUMNS: ClassVar[tuple[str, ...]] = (
        "side",
        "a_start",
        "b_start",
        "length",
        "distance",
        "time",
        "b_time",
    )

    side: NDArray[np.str_]
    a_start: Ints
    b_start: Ints
    length: Ints
    distance: Floats
    b_time: Times | None = None
    # Each of these has an item for a, and one for b. A flat series has no range or prominence.
    segments: tuple[int, ...]  # matched against the other series
    ranges: tuple[tuple[float, float] | None, ...]
    prominence: tuple[float | None, ...]
    skipped: int = 0  # segments over `max_length`
    remarks: tuple[str, ...] = ()

    def notes(self) -> list[str]:
        return [*super().notes(), *self.remarks]

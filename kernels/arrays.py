"""The array types that cross between operators and backends."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Ints = NDArray[np.int64]
Ints32 = NDArray[np.int32]
Flags = NDArray[np.bool_]


class Span(NamedTuple):
    """Consecutive points of a stream. A missing point is NaN, never infinity.

    The point at a position never changes, so a backend may copy each point once. The array is
    contiguous, writable and lent for one call only: the ring buffer reuses it.
    """

    values: Floats
    start: int  # stream position of values[0]

    @property
    def stop(self) -> int:
        return self.start + len(self.values)


def ramps(counts: Ints) -> Ints:
    """Return 0, 1, … count − 1 for each count, end to end."""
    firsts: Ints = np.repeat(counts.cumsum() - counts, counts)
    return np.arange(len(firsts)) - firsts


def places(groups: Ints) -> Ints:
    """Number the items of each group from 0, given that they are in order of group."""
    return np.arange(len(groups)) - groups.searchsorted(groups)

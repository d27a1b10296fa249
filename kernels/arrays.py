"""The array types that cross between operators and backends."""

from types import SimpleNamespace
from typing import Any, NamedTuple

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
    as from `as_floats`, must not be written to, and is lent for one call only: the ring reuses it.
    """

    values: Floats
    start: int  # stream position of values[0]

    @property
    def stop(self) -> int:
        return self.start + len(self.values)


def as_floats(array: NDArray[Any]) -> Floats | None:
    """Return a view that kernels can read, or None if that would take a copy.

    The view of a read-only array claims to be writable, or numba would compile all kernels again.
    """
    if array.dtype != np.float64 or not (array.flags.c_contiguous and array.flags.aligned):
        return None
    if array.flags.writeable:
        return array
    interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def ramps(counts: Ints) -> Ints:
    """Return 0, 1, … count − 1 for each count, end to end."""
    firsts: Ints = np.repeat(counts.cumsum() - counts, counts)
    return np.arange(len(firsts)) - firsts


def places(groups: Ints) -> Ints:
    """Number the items of each group from 0, given that they are in order of group."""
    return np.arange(len(groups)) - groups.searchsorted(groups)

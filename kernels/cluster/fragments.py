"""Cutting a DTW scan into fragments, of whatever size is wanted next."""

from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Ints, Span
from shapewatch.kernels.protocol.dtw import Queries, Request

STRIPE = 1 << 20  # window positions; it bounds the points that a rank is sent at once


class Fragment(NamedTuple):
    queries: slice
    first: Ints  # for each of those queries, as in a request
    stop: Ints
    windows: int
    points: range  # the positions of its windows' points, and of their rivals'


class Fragments:
    """Lays the windows out stripe by stripe and, in a stripe, query by query, and cuts that line.

    One query is thus cut by position, and a join's many segments are dealt out whole.
    """

    def __init__(self, points: Span, queries: Queries, request: Request) -> None:
        self._points, self._request = points, request
        self._before = queries.spacing - 1
        self._after = self._before + queries.lengths - 1
        self._width = max(STRIPE, 8 * int(self._after.max()))
        self._edge = points.start  # of the stripes so far
        self._ends: Ints = np.zeros(1, np.int64)  # of each query's windows, along the stripe
        self._taken = 0
        self.left = int(np.maximum(request.stop - request.first, 0).sum())

    def cut(self, size: int) -> Fragment:
        """Return up to `size` of the windows that are `left`."""
        while self._taken == self._ends[-1]:
            self._next_stripe()
        low, high = self._taken, min(self._taken + size, int(self._ends[-1]))
        self._taken, self.left = high, self.left - (high - low)
        which = slice(self._ends.searchsorted(low, "right"), self._ends.searchsorted(high) + 1)
        first, stop = self._first[which].copy(), self._stop[which].copy()
        first[0] = stop[0] - (self._ends[which.start] - low)  # the queries between go whole
        stop[-1] -= self._ends[which.stop - 1] - high
        used = first < stop
        lent = range(
            max(int((first - self._before[which])[used].min()), self._points.start),
            min(int((stop + self._after[which])[used].max()), self._points.stop),
        )
        return Fragment(which, first, stop, high - low, lent)

    def _next_stripe(self) -> None:
        self._first = np.maximum(self._request.first, self._edge)
        self._edge += self._width
        self._stop = np.maximum(np.minimum(self._request.stop, self._edge), self._first)
        self._ends, self._taken = (self._stop - self._first).cumsum(), 0


def some_queries(queries: Queries, which: slice) -> Queries:
    offsets = queries.offsets[which.start : which.stop + 1]
    values = queries.values[offsets[0] : offsets[-1]]
    return Queries(values, offsets - offsets[0], queries.radius[which], queries.spacing[which])

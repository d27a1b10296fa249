"""The DTW scan, which match and join share.

A scan slides queries over points and returns their occurrences. It keeps no state, so any cut of
the windows into fragments gives the same hits, provided each fragment is lent the points of the
`spacing` − 1 windows on either side of it.

A backend need not implement all this. `cpu/dtw/rounds.py` plans the work, tightens the cutoffs and
settles occurrences in float64, around a `sift` method that only has to estimate distances.
"""

from typing import NamedTuple, Protocol

import numpy as np

from shapewatch.kernels.arrays import Floats, Ints, Span


class ScanSettings(NamedTuple):
    normalize: bool
    # Whether `top` counts over all queries by distance/√length, instead of for each by distance.
    pooled: bool = False


class Queries(NamedTuple):
    """Queries laid end to end. Each has at least 3 points, none missing, and is not flat.

    They never change, so a backend may keep what it derives while it is passed the same object.
    """

    values: Floats  # not normalised
    offsets: Ints  # query k is values[offsets[k] : offsets[k + 1]]
    radius: Ints  # of each query's Sakoe-Chiba band, in points
    spacing: Ints  # an occurrence beats the windows that start less than this far away

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def cells(self) -> Ints:
        """Of each query's banded DTW matrix."""
        return self.lengths * (2 * self.radius + 1)


class Request(NamedTuple):
    """Which occurrences are wanted. The arrays have an item for each query."""

    first: Ints  # the windows that start from this stream position
    stop: Ints  # up to this one; they lie within the points, and there are none if stop ≤ first
    cutoff: Floats  # the greatest distance wanted; may be infinite
    top: int | None = None  # hits that are worse than this many others may be left out
    limit: int | None = None  # see `TooManyHitsError`
    share: float = 1  # of this device's work, if a cluster has cut a larger request up


class Hits(NamedTuple):
    """Occurrences, in no particular order."""

    query: Ints
    start: Ints
    distance: Floats  # from `cpu.dtw.exact.warped_distance`
    windows: int  # requested, summed over the queries
    missing: int  # those of them that hold a missing point
    flat: int  # those of them that are flat, if normalised


class TooManyHitsError(ValueError):
    """A scan found more hits than its limit, or a random sample promises ten times as many."""


class DtwScan(Protocol):
    def scan(self, points: Span, queries: Queries, request: Request) -> Hits:
        """Return the requested windows that are occurrences within their query's cutoff.

        An occurrence is nearer to the query than every window in `points`, requested or not, that
        starts less than `spacing` away; a tie goes to the earlier. Missing windows, and flat ones
        if normalised, take no part. Hits that tie with the last of the `top` are all returned.
        Distances are compared, with each other and with cutoffs, as `rank_value` rounds them.
        """
        ...


def no_hits() -> Hits:
    return Hits(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), 0, 0, 0)


def merge_hits(parts: list[Hits]) -> Hits:
    """Put the hits of disjoint requests together."""
    if len(parts) <= 1:
        return parts[0] if parts else no_hits()
    query, start, distance, *counts = zip(*parts, strict=True)
    return Hits(
        np.concatenate(query), np.concatenate(start), np.concatenate(distance), *map(sum, counts)
    )

"""Nearest neighbours of windows, for discords.

Each window keeps a *witness*: the best neighbour known for it. The distance to the witness bounds
the distance to its nearest neighbour from above, so most windows are ruled out without a search.
All positions are stream positions, and all distances are rounded by `rank_value`.
"""

from typing import NamedTuple, Protocol

import numpy as np

from shapewatch.kernels.arrays import Floats, Ints, Span

NO_NEIGHBOR = -1
EVIDENCE_BUDGET = 256 * 2**20  # bytes kept between passes; lengths past it are searched afresh
_LAST_POSITION = 2**63 - 1


class NeighborSettings(NamedTuple):
    normalize: bool
    min_std: float
    # A cluster deals blocks of windows to its ranks in turn. This search then counts, suspects,
    # searches and keeps witnesses for the windows whose start / block is `part` modulo `parts`.
    part: int = 0
    parts: int = 1
    block: int = 8192  # a multiple of 512


class Floor(NamedTuple):
    """A step function of position. A window with a neighbour nearer than its level is out."""

    edges: Ints  # ascending; `levels[k + 1]` holds from `edges[k]` on
    levels: Floats

    def at(self, starts: Ints) -> Floats:
        return self.levels[self.edges.searchsorted(starts, "right")]


class Neighbors(NamedTuple):
    """A neighbour for each of some windows: NO_NEIGHBOR, infinitely far, where there is none."""

    starts: Ints
    distances: Floats


def nearest_of(starts: Ints, distances: Floats) -> Neighbors:
    """Merge the findings of several searches, a row each: the nearest, the earliest of equals."""
    if len(starts) == 1:
        return Neighbors(starts[0], distances[0])
    least = distances.min(axis=0)
    return Neighbors(np.where(distances == least, starts, _LAST_POSITION).min(axis=0), least)


class NeighborSearch(Protocol):
    """Bounds and finds nearest neighbours, one length at a time.

    Missing windows, and flat ones if normalised, are neither suspects nor neighbours.
    """

    width: int  # how many windows `nearest` needs in a call to keep the hardware busy

    def begin(self, points: Span, again: bool) -> None:
        """Start a pass over ascending lengths. The points stay valid until the pass ends.

        `again` says that another pass may follow on a later span of the same stream, so that
        witnesses are worth keeping for each length.
        """

    def focus(self, length: int) -> tuple[int, int]:
        """Move on to a length, carrying the witnesses. Count the missing and the flat windows."""

    def suspects(self, floor: Floor, count: int) -> Ints:
        """Return up to `count` windows that no witness rules out, the greatest bounds first.

        It returns none only if there are none, leaves out those settled at this length, and
        passes over close neighbours of those returned, which their new witnesses often serve.
        """

    def nearest(self, starts: Ints, levels: Floats, since: int) -> Neighbors:
        """Search the windows from position `since` on for a neighbour of each window.

        The search for a window may stop at any neighbour nearer than its level. Otherwise it
        gives the nearest, the earliest of equals. The windows may belong to any part.
        """

    def adopt(self, starts: Ints, levels: Floats, found: Neighbors) -> None:
        """Make the neighbours found witnesses, also for the windows along their diagonals.

        A window whose neighbour is not under its level is *settled*. Other parts' are passed over.
        """

"""The unit of work in a scan, and what a filter makes of it."""

from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Floats, Floats32, Ints, ramps
from shapewatch.kernels.protocol.dtw import Queries, Request

# The columns of a table of pieces. A piece judges one query's windows from FIRST to STOP, for which
# it must estimate those from BEGIN to END. All four are indices into the scan's points.
QUERY, BEGIN, FIRST, STOP, END = range(5)

_PIECES_WANTED = 256
_SHORTEST, _LONGEST = 2048, 16384
_SPACINGS_A_PIECE = 8  # so that estimating the rivals on both sides adds at most a quarter


class Candidates(NamedTuple):
    """The windows of some pieces that may be within the cutoff, by piece and then by start."""

    piece: Ints  # row of the table
    start: Ints  # an index into the scan's points
    estimate: Floats32  # of the squared distance, in the units and accuracy of `plan.py`
    missing: int  # windows from FIRST to STOP, summed over the pieces
    flat: int


class Cutoffs(NamedTuple):
    """The greatest distance still wanted of each query. Other threads may lower it at any time."""

    distance: Floats
    best_only: bool  # whether a filter may lower it to any upper bound of one of its windows

    def abandon(self) -> None:
        """Make the threads that are still at work rule everything out, and so finish soon."""
        self.distance.fill(0)


def lone_pieces(query: Ints, first: Ints, stop: Ints) -> Ints:
    """Return a table of pieces that look at no rivals outside themselves."""
    return np.array((query, first, first, stop, stop)).T.copy()


def cut_pieces(queries: Queries, request: Request, count: int) -> Ints:
    """Return a table of pieces, for a request in indices of `count` points."""
    windows = np.maximum(request.stop - request.first, 0)
    usual = min(max(int(windows.sum()) // _PIECES_WANTED, _SHORTEST), _LONGEST)
    sizes = np.maximum(usual, _SPACINGS_A_PIECE * queries.spacing)
    counts = -(-windows // sizes)
    query = np.arange(len(counts)).repeat(counts)
    number = ramps(counts)
    first = request.first[query] + number * sizes[query]
    stop = np.minimum(first + sizes[query], request.stop[query])
    reach = queries.spacing[query] - 1
    end = np.minimum(stop + reach, count + 1 - queries.lengths[query])
    return np.array((query, np.maximum(first - reach, 0), first, stop, end)).T.copy()

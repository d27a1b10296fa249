"""What the full scan of a window proves about the longer windows that contain it.

Two windows' *misfit* is their distance or, if normalised, the norm of what is left of the first
after the second has been shifted and scaled to fit it best. It cannot fall when both gain points
at the same ends. A discord mostly grows in place, so the least misfit of each tile at one length
rules most tiles out at the next few.
"""

import math
from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Floats, Ints
from shapewatch.kernels.cpu.distance import SAME_SHAPE
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.neighbors.tiles import TILE, Windows

NO_PRECEDENT = -1
_ROWS = 64
_GROWTH = 1 + 1 / 16  # a window that has grown by more is worth a full scan again


class Precedents(NamedTuple):
    """Some windows that were scanned in full during this pass, a row each."""

    starts: Ints  # stream positions
    lengths: Ints  # 0 in a free row
    misfits: Floats  # by row and tile: no window of the tile has a smaller one; 0 if unknown

    @classmethod
    def allocate(cls, tiles: int) -> "Precedents":
        starts, lengths = np.zeros((2, _ROWS), np.int64)
        return cls(starts, lengths, np.zeros((_ROWS, tiles)))

    def expect(self, starts: Ints, length: int) -> None:
        """Give the oldest rows to those windows, about to be scanned, that have no precedent."""
        for start in starts[:_ROWS].tolist():
            if find_precedent(self, start, length) == NO_PRECEDENT:
                row = self.lengths.argmin()
                self.starts[row], self.lengths[row], self.misfits[row] = start, length, 0


@kernel()
def find_precedent(precedents: Precedents, start: int, length: int) -> int:
    """Return the row of the longest window within this one, if it is not much shorter."""
    found, longest = NO_PRECEDENT, length / _GROWTH
    for row in range(len(precedents.starts)):
        shift, inner = precedents.starts[row] - start, precedents.lengths[row]
        if inner > longest and 0 <= shift <= TILE and shift + inner <= length:
            found, longest = row, inner
    return found


@kernel(inner=True)
def misfit(windows: Windows, norm: float, distance: float) -> float:
    """Convert a distance from a window whose centred points have this norm."""
    if not windows.normalize:
        return distance
    gap = distance * distance / (2 * windows.length)  # 1 − correlation
    return norm * math.sqrt(gap * (2 - gap)) if gap < 1 else norm


@kernel(inner=True)
def is_ruled_out(
    windows: Windows, misfits: Floats, shift: int, tile: int, norm: float, distance: float
) -> bool:
    """Tell whether a precedent, `shift` after the query, puts a whole tile beyond a distance."""
    distance += 2 * SAME_SHAPE * windows.normalize
    limit = misfit(windows, norm, distance) * (1 + 1e-6) + 1e-300  # past all rounding, and ties
    reach = tile + (shift > 0)  # the shorter windows run into the next tile
    if reach == len(misfits) or windows.firsts[reach] > windows.firsts[tile] + TILE:
        return False
    return bool(misfits[tile] > limit and misfits[reach] > limit)

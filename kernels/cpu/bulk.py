"""Plain passes over many points. One thread cannot use the memory's whole bandwidth."""

import numpy as np

from shapewatch.kernels.arrays import Flags, Floats
from shapewatch.kernels.cpu.crew import ALL, Crew, muster, portion, share_out
from shapewatch.kernels.cpu.jit import kernel

_SECONDS_A_POINT = 1e-9
_POINTS_A_CALL = 1 << 26  # so that Ctrl-C is prompt, even if the points are on a disk


def copy_points(source: Floats, target: Floats, threads: int) -> None:
    _copy(ALL, muster(len(source) * _SECONDS_A_POINT, threads), source, target)


def blocks_beyond(points: Floats, block: int, largest: float, threads: int) -> list[int]:
    """Return the start of each block of points that holds NaN, or a size above `largest`."""
    beyond, step = np.zeros(-(-len(points) // block), np.bool_), _POINTS_A_CALL // block
    for first in range(0, len(beyond), step):
        part = points[first * block : (first + step) * block]
        crew = muster(len(part) * _SECONDS_A_POINT, threads)
        _mark_blocks(ALL, crew, part, block, largest, beyond[first:])
    return [block * index for index in beyond.nonzero()[0].tolist()]


@kernel()
def _copy(share: int, crew: Crew, source: Floats, target: Floats) -> None:
    if share == ALL:
        share_out(crew)
        return
    first, stop = portion(len(source), share, crew)
    source, target = source[first:stop], target[first:stop]
    for k in range(len(source)):
        target[k] = source[k]


@kernel()
def _mark_blocks(
    share: int, crew: Crew, points: Floats, block: int, largest: float, beyond: Flags
) -> None:
    if share == ALL:
        share_out(crew)
        return
    first, stop = portion(len(points), share, crew)
    for index in range(first // block, -(-stop // block)):
        mine, within = points[max(first, index * block) : min(stop, (index + 1) * block)], 0
        for k in range(len(mine)):
            within += abs(mine[k]) <= largest
        if within < len(mine):
            beyond[index] = True

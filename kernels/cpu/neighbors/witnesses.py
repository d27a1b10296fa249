"""Each window's witness, and the bound that it gives."""

from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Flags, Floats, Ints, Ints32
from shapewatch.kernels.cpu.distance import window_distance
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.neighbors.diagonals import bound_diagonal, correlation_error
from shapewatch.kernels.cpu.neighbors.tiles import (
    FLAT,
    MISSING,
    TILE,
    Tiles,
    Windows,
    prepare_tile,
    tile_range,
)
from shapewatch.kernels.protocol.neighbors import NO_NEIGHBOR, Floor

SETTLED = -3.0  # a bound; like MISSING and FLAT, it is under every level
STALE = -1  # an `oldest`, before every span


class Evidence(NamedTuple):
    """What outlives a pass, for one length. A tile whose summary holds need not be opened."""

    lag: Ints32  # by slot: from a window to its witness; 0 for none
    peak: Floats  # by tile, as are the rest: no bound in the tile is greater
    oldest: Ints  # the stream position of the earliest window that the summary rests on
    missing: Ints
    flat: Ints

    @classmethod
    def allocate(cls, tiles: int, lag: Ints32 | None = None) -> "Evidence":
        lag = np.zeros(tiles * TILE, np.int32) if lag is None else lag
        return cls(lag, np.zeros(tiles), np.full(tiles, STALE), *np.zeros((2, tiles), np.int64))


class Bounds(NamedTuple):
    """The bounds at the current length."""

    start: int  # the stream position of window 0
    opened: Flags  # by tile: whether its `distance` is set
    distance: Floats  # by slot
    hint: Ints32  # by slot: the previous length's lags, for windows without one


@kernel()
def find_suspects(
    windows: Windows,
    tiles: Tiles,
    evidence: Evidence,
    bounds: Bounds,
    floor: Floor,
    part: Ints,
    scratch: Floats,
    found: Ints,
) -> int:
    """Open the tiles in `part` (ascending) that need it, and list the suspects in them.

    Of the suspects within a length of each other, only the one with the greatest bound is
    listed. The floor's edges are window indices. Returns how many were put in `found`.
    """
    edges, levels, distance, shift = floor.edges, floor.levels, bounds.distance, windows.shift
    count = step = group_stop = 0
    for tile in part:
        first, stop = tile_range(windows, tile)
        while step < len(edges) and edges[step] <= first:
            step += 1
        lowest, later = levels[step], step
        while later < len(edges) and edges[later] < stop:
            later += 1
            lowest = levels[later] if levels[later] < lowest else lowest
        stale = evidence.oldest[tile] < bounds.start
        if not bounds.opened[tile] and (stale or evidence.peak[tile] >= lowest):
            _open_tile(windows, tiles, evidence, bounds, tile, scratch)
        if evidence.peak[tile] < lowest or lowest == np.inf:
            continue

        peak = SETTLED
        for i in range(first, stop):
            if distance[i + shift] >= lowest:
                while step < len(edges) and edges[step] <= i:
                    step += 1
                if _is_suspect(windows, evidence, distance, i, levels[step]):
                    if i >= group_stop:
                        found[count], group_stop = i, i + windows.length
                        count += 1
                    elif distance[i + shift] > distance[found[count - 1] + shift]:
                        found[count - 1] = i
            peak = distance[i + shift] if distance[i + shift] > peak else peak
        evidence.peak[tile] = peak
    return count


@kernel(inner=True)
def _is_suspect(
    windows: Windows, evidence: Evidence, distance: Floats, i: int, level: float
) -> bool:
    """Compare a bound with its level, without its slack if that could decide it, as in a tie."""
    slot, length = i + windows.shift, windows.length
    slack = 8 * length * correlation_error(length) + 1e-7 * length if windows.normalize else 1e-279
    if level <= distance[slot] < np.inf and distance[slot] ** 2 <= level**2 * (1 + 1e-6) + slack:
        j = i + evidence.lag[slot]
        a, b = windows.points[i : i + length], windows.points[j : j + length]
        distance[slot] = window_distance(a, b, windows.normalize)
    return bool(level <= distance[slot] and level < np.inf)


@kernel(inner=True)
def _open_tile(
    windows: Windows, tiles: Tiles, evidence: Evidence, bounds: Bounds, tile: int, scratch: Floats
) -> None:
    """Compute a tile's bounds from its witnesses, and renew its summary."""
    prepare_tile(windows, tiles, tile)
    first, stop = tile_range(windows, tile)
    length, last = windows.length, len(windows.points) - windows.length
    slots = slice(first + windows.shift, stop + windows.shift)
    lags, hints, weights = evidence.lag[slots], bounds.hint[slots], tiles.weight[slots]
    distance = bounds.distance[slots]

    missing = flat = 0
    oldest = first
    for k in range(stop - first):
        i, own, hint = first + k, lags[k], hints[k]
        lag = own if (own != 0) & (i + own >= 0) else hint
        usable = (weights[k] >= 0) & (abs(lag) >= length) & (i + lag >= 0) & (i + lag <= last)
        lags[k] = lag if usable else 0
        oldest = i + lags[k] if i + lags[k] < oldest else oldest
        missing += weights[k] == MISSING
        flat += weights[k] == FLAT

    peak, k = SETTLED, 0
    while k < stop - first:
        i, run = first + k, 1
        if lags[k]:
            while k + run < len(lags) and lags[np.uint64(k + run)] == lags[k]:
                run += 1
            bound_diagonal(windows, i, lags[k] + 0, run, scratch)  # + 0 widens: one compilation
            target = distance[k:]
            for along in range(run):
                target[along] = scratch[along] if scratch[along] < np.inf else np.inf
                peak = target[along] if target[along] > peak else peak
        elif weights[k] < 0:
            distance[k] = weights[k]
        elif i < length and i + length > last:  # no room for a neighbour, until the stream grows
            distance[k], oldest = SETTLED, STALE - bounds.start
        else:
            distance[k] = peak = np.inf
        k += run

    growing = stop + windows.shift < (tile + 1) * TILE
    evidence.oldest[tile] = STALE if growing else bounds.start + oldest
    evidence.peak[tile], evidence.missing[tile], evidence.flat[tile] = peak, missing, flat
    bounds.opened[tile] = True


@kernel()
def adopt_witnesses(
    windows: Windows,
    evidence: Evidence,
    bounds: Bounds,
    starts: Ints,
    levels: Floats,
    neighbors: Ints,
    distances: Floats,
    reach: tuple[int, int],
    scratch: Floats,
) -> None:
    """Record the neighbours found for those of `starts` within `reach`, and spread them there."""
    shift, last = windows.shift, len(windows.points) - windows.length
    for k, i in enumerate(starts):
        if not reach[0] <= i < reach[1]:
            continue
        lag, tile = neighbors[k] - i, (i + shift) // TILE
        if neighbors[k] != NO_NEIGHBOR and distances[k] < bounds.distance[i + shift]:
            _set_witness(windows, evidence, bounds, i, lag, distances[k])
            low = reach[0] if reach[0] + lag > 0 else -lag
            high = reach[1] if reach[1] + lag <= last else last + 1 - lag
            for direction in (-1, 1):
                _spread(windows, evidence, bounds, i, lag, direction, (low, high), scratch)
        if distances[k] >= levels[k]:
            bounds.distance[i + shift], evidence.oldest[tile] = SETTLED, STALE


@kernel(inner=True)
def _spread(
    windows: Windows,
    evidence: Evidence,
    bounds: Bounds,
    origin: int,
    lag: int,
    direction: int,
    reach: tuple[int, int],
    scratch: Floats,
) -> None:
    """Offer a lag to ever longer stretches on one side of a window, while it still helps."""
    size, edge = 16, origin + (direction > 0)
    while True:
        first, stop = (edge, edge + size) if direction > 0 else (edge - size, edge)
        first, stop = first if first > reach[0] else reach[0], stop if stop < reach[1] else reach[1]
        if first >= stop:
            return
        bound_diagonal(windows, first, lag, stop - first, scratch)
        helped_far_end = False
        for i in range(first, stop):
            slot = i + windows.shift
            if scratch[i - first] < bounds.distance[slot] and bounds.opened[slot // TILE]:
                _set_witness(windows, evidence, bounds, i, lag, scratch[i - first])
                helped_far_end |= (stop - i if direction > 0 else i + 1 - first) <= 8
        if not helped_far_end:
            return
        size, edge = 2 * size if size < TILE else TILE, stop if direction > 0 else first


@kernel(inner=True)
def _set_witness(
    windows: Windows, evidence: Evidence, bounds: Bounds, i: int, lag: int, distance: float
) -> None:
    slot, witness = i + windows.shift, bounds.start + i + lag
    evidence.lag[slot], bounds.distance[slot] = lag, distance
    if witness < evidence.oldest[slot // TILE]:
        evidence.oldest[slot // TILE] = witness

"""Each window's witness, and the bound that it gives."""

from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Flags, Floats, Ints, Ints32
from shapewatch.kernels.cpu.crew import ALL, Crew, portion, share_out
from shapewatch.kernels.cpu.distance import window_distance
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import LANES, first_bit, greatest, load_padded, maximum, spread
from shapewatch.kernels.cpu.neighbors.diagonals import bound_diagonal, correlation_error
from shapewatch.kernels.cpu.neighbors.tiles import (
    TILE,
    Tiles,
    Windows,
    count_left_out,
    holds,
    prepare_tile,
    slot_shift,
    tile_at,
    tile_range,
)
from shapewatch.kernels.protocol.neighbors import Floor, Neighbors

SETTLED = -3.0  # a bound; like MISSING and FLAT, it is under every level
STALE = -1  # an `oldest`, before every span
_SORTED_WHOLE = 500  # spare suspects; with more it pays to select first


class Evidence(NamedTuple):
    """What outlives a pass, for one length. A tile whose summary holds need not be opened."""

    lag: Ints32  # by slot: from a window to its witness; 0 for none
    peak: Floats  # by tile, as are the rest: no bound in the tile is greater
    oldest: Ints  # the stream position of the earliest window that the summary rests on
    missing: Ints
    flat: Ints

    @classmethod
    def unproved(cls, lag: Ints32) -> "Evidence":
        tiles = len(lag) // TILE
        return cls(lag, np.zeros(tiles), np.full(tiles, STALE), *np.zeros((2, tiles), np.int64))


class Bounds(NamedTuple):
    """The bounds at the current length."""

    block: int  # slots are in step with windows between multiples of this stream position
    opened: Flags  # by tile: whether its `distance` is set
    distance: Floats  # by slot


class Suspects(NamedTuple):
    starts: Ints  # stream positions
    ranks: Floats  # the negated bounds

    def within(self, extents: Ints) -> "Suspects":
        """Return the parts from each row's first to its stop, end to end."""
        parts = [(self.starts[a:b], self.ranks[a:b]) for a, b in extents.tolist()]
        return Suspects(*map(np.concatenate, zip(*parts, strict=True)) if parts[1:] else parts[0])

    def first(self, count: int) -> Ints:
        """Return the starts of those with the greatest bounds, in that order."""
        starts, ranks = self
        if len(starts) > count + _SORTED_WHOLE:
            kept = ranks <= np.partition(ranks, count - 1)[count - 1]
            starts, ranks = starts[kept], ranks[kept]
        return starts[ranks.argsort(kind="stable")[:count]] if len(starts) > 1 else starts


@kernel()
def find_suspects(
    share: int,
    crew: Crew,
    windows: Windows,
    tiles: Tiles,
    evidence: Evidence,
    bounds: Bounds,
    floor: Floor,
    wanted: Ints,
    group: int,
    scratch: Floats,
    found: Suspects,
    extents: Ints,
) -> None:
    """Open those of the `wanted` tiles (ascending) that need it, and list the suspects in them.

    Of the suspects within `group` of each other, only the one with the greatest bound is listed.
    `found` has equal room for each tile, and a share's row of `extents` says where it put its own.
    """
    if share == ALL:
        share_out(crew)
        return
    low, high = portion(len(wanted), share, crew)
    edges, levels, distance, origin = floor.edges, floor.levels, bounds.distance, windows.origin
    count = extents[share, 0] = low * (len(found.starts) // max(len(wanted), 1))
    step = group_stop = 0
    for tile in wanted[low:high]:
        first, stop = tile_range(windows, tile)
        while step < len(edges) and edges[step] <= origin + first:
            step += 1
        lowest, later = levels[step], step
        while later < len(edges) and edges[later] < origin + stop:
            later += 1
            lowest = levels[later] if levels[later] < lowest else lowest
        stale = evidence.oldest[tile] < origin
        if not bounds.opened[tile] and (stale or evidence.peak[tile] >= lowest):
            prepare_tile(windows, tiles, tile)
            _open_tile(windows, tiles, evidence, bounds, tile, scratch[share])
        if evidence.peak[tile] < lowest or lowest == np.inf:
            continue

        shift = slot_shift(windows, tile)
        in_tile = distance[first + shift : stop + shift]
        for at in range(0, len(in_tile), LANES):
            reaching = load_padded(in_tile, at, SETTLED) >= lowest
            while reaching:
                i = first + at + first_bit(reaching)
                reaching &= reaching - 1
                while step < len(edges) and edges[step] <= origin + i:
                    step += 1
                if not _is_suspect(windows, evidence, distance, i, i + shift, levels[step]):
                    continue
                if i >= group_stop:
                    count, group_stop = count + 1, i + group
                elif -distance[i + shift] >= found.ranks[count - 1]:
                    continue
                found.starts[count - 1], found.ranks[count - 1] = origin + i, -distance[i + shift]
        evidence.peak[tile] = _peak(in_tile)
    extents[share, 1] = count


@kernel(inner=True)
def _is_suspect(
    windows: Windows, evidence: Evidence, distance: Floats, i: int, slot: int, level: float
) -> bool:
    """Compare a bound with its level, without its slack if that could decide it, as in a tie."""
    length = windows.length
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
    """Compute a prepared tile's bounds from its witnesses, and renew its summary."""
    first, stop = tile_range(windows, tile)
    length, last = windows.length, len(windows.points) - windows.length
    shift = slot_shift(windows, tile)
    slots = slice(first + shift, stop + shift)
    lags, weights, distance = evidence.lag[slots], tiles.weight[slots], bounds.distance[slots]
    missing, flat = count_left_out(windows, tiles, tile)
    for k in range(len(weights) if missing + flat else 0):
        lags[k] = lags[k] if weights[k] >= 0 else 0

    oldest, k = first, 0
    while k < len(lags):
        i, lag = first + k, lags[k] + 0  # as 64 bits, so that callees compile once
        if abs(lag) >= length and 0 <= i + lag <= last:
            run = _run_length(lags[k : last - lag - first + 1])
            bound_diagonal(windows, i, lag, distance[k : k + run], scratch)
            oldest = i + lag if i + lag < oldest else oldest
            k += run
            continue
        lags[k], distance[k] = 0, weights[k] if weights[k] < 0 else np.inf
        if weights[k] >= 0 and i < length and i + length > last:  # no room for a neighbour yet
            distance[k], oldest = SETTLED, STALE - windows.origin
        k += 1

    growing = stop + shift < (tile + 1) * TILE
    evidence.oldest[tile] = STALE if growing else windows.origin + oldest
    evidence.missing[tile], evidence.flat[tile] = missing, flat
    evidence.peak[tile], bounds.opened[tile] = _peak(distance), True


@kernel(inner=True)
def _run_length(lags: Ints32) -> int:
    """Count the leading lags that are equal."""
    for run in range(len(lags)):
        if lags[run] != lags[0]:
            return run
    return len(lags)


@kernel(inner=True)
def _peak(distance: Floats) -> float:
    peak = spread(SETTLED)
    for k in range(0, len(distance), LANES):
        peak = maximum(load_padded(distance, k, SETTLED), peak)
    return float(greatest(peak))


@kernel()
def adopt_witnesses(
    share: int,
    crew: Crew,
    windows: Windows,
    evidence: Evidence,
    bounds: Bounds,
    starts: Ints,
    levels: Floats,
    found: Neighbors,
    is_kept: bool,
    scratches: Floats,
) -> None:
    """Make each pair found witnesses of each other, and spread them. A share keeps to its tiles.

    In evidence that `is_kept`, no window is given an earlier witness unasked: it would leave the
    history first, and cost a later pass more than it saves this one.
    """
    if share == ALL:
        share_out(crew)
        return
    first_tile, stop_tile = portion(len(windows.firsts), share, crew)
    if first_tile == stop_tile:
        return
    count, scratch = len(windows.points) - windows.length + 1, scratches[share]
    first, stop = tile_range(windows, first_tile)[0], tile_range(windows, stop_tile - 1)[1]
    stop = min(stop, count)
    for k in range(len(starts)):
        distance, ahead = found.distances[k], found.starts[k] - starts[k]
        for side in range(1 if is_kept and ahead > 0 else 2):
            start, lag = (found.starts[k], -ahead) if side else (starts[k], ahead)
            i = start - windows.origin
            if not first <= i < stop:
                continue
            tile = tile_at(windows, i)
            if not holds(windows, tile, i):
                continue
            shift = slot_shift(windows, tile)
            if bounds.opened[tile] and distance < bounds.distance[i + shift]:
                _set_witness(evidence, bounds, start, i + shift, lag, distance)
                edge = i - start % bounds.block
                low, high = max(first, edge), min(stop, edge + bounds.block)
                reach = max(low, -lag), min(high, count - lag)
                for direction in (-1, 1):
                    _spread(windows, evidence, bounds, i, shift, lag, direction, reach, scratch)
            if side == 0 and distance >= levels[k]:
                bounds.distance[i + shift], evidence.oldest[tile] = SETTLED, STALE


@kernel(inner=True)
def _spread(
    windows: Windows,
    evidence: Evidence,
    bounds: Bounds,
    origin: int,
    shift: int,
    lag: int,
    direction: int,
    reach: tuple[int, int],
    scratch: Floats,
) -> None:
    """Offer a lag to ever longer stretches on one side of a window, until it fails to help one."""
    size, edge = 16, origin + (direction > 0)
    while True:
        first, stop = (edge, edge + size) if direction > 0 else (edge - size, edge)
        first, stop = first if first > reach[0] else reach[0], stop if stop < reach[1] else reach[1]
        if first >= stop:
            return
        bound_diagonal(windows, first, lag, scratch[: stop - first], scratch[TILE:])
        for step in range(stop - first):
            i = first + step if direction > 0 else stop - 1 - step
            slot = i + shift
            if not (scratch[i - first] < bounds.distance[slot] and bounds.opened[slot // TILE]):
                return
            _set_witness(evidence, bounds, windows.origin + i, slot, lag, scratch[i - first])
        size, edge = 2 * size if size < TILE else TILE, stop if direction > 0 else first


@kernel(inner=True)
def _set_witness(
    evidence: Evidence, bounds: Bounds, start: int, slot: int, lag: int, distance: float
) -> None:
    witness = start + lag
    evidence.lag[slot], bounds.distance[slot] = lag, distance
    if witness < evidence.oldest[slot // TILE]:
        evidence.oldest[slot // TILE] = witness

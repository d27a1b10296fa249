"""The search for a window's nearest neighbour: float32 dot products, confirmed in float64."""

import math
from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Flags, Floats, Floats32, Ints, Ints32
from shapewatch.kernels.cpu.crew import ALL, Crew, share_out
from shapewatch.kernels.cpu.distance import standardize, window_distance
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import (
    LANES,
    first_bit,
    greatest,
    load,
    maximum,
    muladd,
    spread,
    store,
)
from shapewatch.kernels.cpu.neighbors.diagonals import bound_diagonal
from shapewatch.kernels.cpu.neighbors.precedents import (
    NO_PRECEDENT,
    Precedents,
    find_precedent,
    is_ruled_out,
    misfit,
)
from shapewatch.kernels.cpu.neighbors.tiles import (
    TILE,
    Tiles,
    Windows,
    count_left_out,
    dot_error,
    holds,
    prepare_tile,
    slot_shift,
    tile_at,
    tile_range,
)
from shapewatch.kernels.protocol.neighbors import NO_NEIGHBOR, Neighbors

_WORK_PER_CALL = 2**30  # multiply-adds, after which Python gets to look for Ctrl-C
_LOWEST_SCORE = -1e38
_BORROWING_REACH = 32  # windows on each side


class Queries(NamedTuple):
    """The windows whose neighbours are wanted. All threads share this."""

    starts: Ints  # stream positions, as are the neighbours found
    levels: Floats
    lag: Ints32  # by slot; the search for a window begins at its old witness
    beaten: Flags  # set by the thread that finds a neighbour under the level
    since: int  # the earliest window that counts


class Space(NamedTuple):
    """Working space for windows of up to some length: one share's, or a row for each share."""

    query: Floats32
    points: Floats32
    scores: Floats32
    scratch: Floats

    @classmethod
    def allocate(cls, shares: int, length: int) -> "Space":
        sizes = LANES + length, TILE + length, 2 * TILE  # LANES keeps rows off each other's line
        query, points, scores = (np.zeros((shares, size), np.float32) for size in sizes)
        return cls(query, points, scores, np.empty((shares, 3 * TILE)))


@kernel()
def scan_tiles(
    share: int,
    crew: Crew,
    windows: Windows,
    tiles: Tiles,
    precedents: Precedents,
    queries: Queries,
    findings: Neighbors,
    spaces: Space,
    left: Ints,
) -> None:
    """Go on with the queries that a share has `left`, and put what it finds in its row.

    A query first borrows a witness, which often spares the scan. The share's tiles, which are every
    `len(crew)`-th, are then taken outward from that witness, where a good neighbour is most likely,
    bar those that a precedent rules out. Shares begin at different queries, so that an easy one is
    beaten by one thread alone.
    """
    if share == ALL:
        share_out(crew)
        return
    found = Neighbors(findings.starts[share], findings.distances[share])
    space = Space(spaces[0][share], spaces[1][share], spaces[2][share], spaces[3][share])
    count, shares, length = len(queries.starts), len(crew), windows.length
    low, high = tile_at(windows, queries.since), len(windows.firsts)
    work, done = 0, count - left[share]
    while done < count and work < _WORK_PER_CALL:
        k = (done + share * count // shares) % count
        i = queries.starts[k] - windows.origin
        done += 1
        found.starts[k], found.distances[k] = NO_NEIGHBOR, np.inf
        if queries.beaten[k]:
            continue
        j = _borrow_witness(windows, queries, i, space.scratch)
        if j != i:
            _confirm(windows, queries, found, k, j)
        work += 2 * _BORROWING_REACH * length
        if queries.beaten[k]:
            continue

        window = windows.points[i : i + length]
        scale, mean, norm = standardize(window)
        for at in range(length if windows.normalize else 0):
            space.query[at] = ((window[at] - window[0]) * scale - mean) * (1 / norm)
        row = find_precedent(precedents, queries.starts[k], length)
        misfits, shift = precedents.misfits[row], precedents.starts[row] - queries.starts[k]
        has_precedent = row != NO_PRECEDENT and precedents.lengths[row] < length
        sets_precedent = row != NO_PRECEDENT and not has_precedent and queries.since == 0

        center = tile_at(windows, j)
        center = center if center > low else low
        above = center + (share - center) % shares
        below = above - shares
        while (above < high or below >= low) and not queries.beaten[k]:
            nearer_above = above - center <= center - below
            if below < low or (above < high and nearer_above):
                tile, above = above, above + shares
            else:
                tile, below = below, below - shares
            best = found.distances[k]
            if has_precedent and is_ruled_out(windows, misfits, shift, tile, norm / scale, best):
                continue
            prepare_tile(windows, tiles, tile)
            least = _search_tile(windows, tiles, queries, found, space, k, tile)
            # A flat window has no score, but may have a shape once it is longer.
            if sets_precedent and not count_left_out(windows, tiles, tile)[1]:
                misfits[tile] = misfit(windows, norm / scale, least)
            work += TILE * (length + 16)
    left[share] = count - done


@kernel(inner=True)
def _borrow_witness(windows: Windows, queries: Queries, i: int, scratch: Floats) -> int:
    """Return window i's best neighbour on the diagonals of the witnesses around it, or else i."""
    tile, length = tile_at(windows, i), windows.length
    if not holds(windows, tile, i):
        return i
    slot, reach = i + slot_shift(windows, tile), _BORROWING_REACH
    best, least, tried = i, np.inf, i
    for lag in queries.lag[slot - reach if slot > reach else 0 : slot + reach]:
        j = i + lag
        if j != tried and abs(lag) >= length and queries.since <= j <= len(windows.points) - length:
            tried = j
            bound_diagonal(windows, i, j - i, scratch[:1], scratch[1:])
            if scratch[0] < least:
                best, least = j, scratch[0]
    return best


@kernel(inner=True)
def _search_tile(
    windows: Windows,
    tiles: Tiles,
    queries: Queries,
    found: Neighbors,
    space: Space,
    k: int,
    tile: int,
) -> float:
    """Improve query k's neighbour from a prepared tile; return a lower bound of its distances."""
    i, length, scores = queries.starts[k] - windows.origin, windows.length, space.scores
    first, stop = tile_range(windows, tile)
    first = first if first > queries.since else queries.since
    if first >= stop or (first > i - length and stop <= i + length):
        return np.inf
    window, count = windows.points[i : i + length], stop - first
    center, per_unit = tiles.center[tile], 1 / tiles.unit[tile]
    _rescale(windows.points[first : stop + length - 1], center, per_unit, space.points)

    # A window nearer than d scores above `perfect − (d·per_distance)²`.
    perfect, per_distance = 1.0, 1 / math.sqrt(2 * length)
    if not windows.normalize:
        energy, per_distance = _rescale_query(window, center, per_unit, space.query), per_unit
        perfect = energy - dot_error(length) * (2 * math.sqrt(energy * length) + length)
    shift = slot_shift(windows, tile)
    slots = slice(first + shift, stop + shift)
    _score(space.query[:length], space.points, tiles.weight[slots], tiles.bias[slots], scores)
    for j in range(first if first > i - length else i - length + 1, i + length):
        if j >= stop:
            break
        scores[j - first] = -np.inf

    # The best score goes first, as its distance then rules most of the others out.
    top = spread(np.float32(-np.inf))
    for at in range(0, count, LANES):
        top = maximum(load(scores, at), top)
    best = greatest(top)
    needed = _needed_score(perfect, found.distances[k] * per_distance)
    for limit in (best, needed):
        for at in range(0, count if best >= needed else 0, LANES):
            passed = load(scores, at) >= limit
            while passed and not queries.beaten[k]:
                j = first + at + first_bit(passed)
                passed &= passed - 1
                if scores[j - first] >= needed:
                    scores[j - first] = -np.inf
                    _confirm(windows, queries, found, k, j)
                    needed = _needed_score(perfect, found.distances[k] * per_distance)
    shortfall = perfect * (1 - 1e-12) - best
    return math.sqrt(shortfall) / per_distance if shortfall > 0 else 0.0


@kernel(inner=True)
def _needed_score(perfect: float, distance: float) -> np.float32:
    """Return the least score of a window that could be as near as `distance`, once rounded."""
    needed = perfect * (1 - 1e-12) - distance * distance * (1 + 2.0**-29)
    return np.float32(needed if needed > _LOWEST_SCORE else _LOWEST_SCORE)


@kernel(inner=True)
def _confirm(windows: Windows, queries: Queries, found: Neighbors, k: int, j: int) -> None:
    i, length, best = queries.starts[k] - windows.origin, windows.length, found.distances[k]
    earlier = windows.origin + j < found.starts[k]
    if best > 0 or earlier:
        a, b = windows.points[i : i + length], windows.points[j : j + length]
        distance = window_distance(a, b, windows.normalize)
        if distance < best or (distance == best and earlier):
            found.starts[k], found.distances[k] = windows.origin + j, distance
            if distance < queries.levels[k]:
                queries.beaten[k] = True


@kernel(inner=True)
def _rescale(points: Floats, center: float, per_unit: float, out: Floats32) -> None:
    for at in range(len(points)):
        value = np.float32((points[at] - center) * per_unit)
        out[at] = value if value == value else np.float32(0)


@kernel("reassoc", inner=True)
def _rescale_query(window: Floats, center: float, per_unit: float, out: Floats32) -> float:
    """Put a raw query in a tile's units and return its energy: NaN if float32 cannot hold it."""
    energy = 0.0
    for at in range(len(window)):
        value = (window[at] - center) * per_unit
        out[at] = value
        energy += value * value
    if energy < 1e50:
        return energy
    for at in range(len(window)):
        out[at] = 0
    return np.nan


@kernel(inner=True)
def _score(
    query: Floats32, points: Floats32, weight: Floats32, bias: Floats32, scores: Floats32
) -> None:
    """Score each window, and give −inf to the rest of the last vector."""
    count, length = len(weight), len(query)
    for at in range(0, count, 4 * LANES):  # four vectors hide the multiply-add's latency
        a = b = c = d = spread(np.float32(0))
        # Unaligned loads are the bottleneck. Vectors b and d need the points of a and c, but
        # LANES terms earlier, so one load serves two.
        for k in range(min(LANES, length)):
            a = muladd(query[k], load(points, at + k), a)
            c = muladd(query[k], load(points, at + k + 2 * LANES), c)
            tail = np.uint64(length - 1 - k)
            b = muladd(query[tail], load(points, at + length - 1 - k + LANES), b)
            d = muladd(query[tail], load(points, at + length - 1 - k + 3 * LANES), d)
        later = query[LANES:]
        for k in range(len(later)):
            near, far = load(points, at + k + LANES), load(points, at + k + 3 * LANES)
            a, b = muladd(later[k], near, a), muladd(query[k], near, b)
            c, d = muladd(later[k], far, c), muladd(query[k], far, d)
        store(scores, at, a)
        store(scores, at + LANES, b)
        store(scores, at + 2 * LANES, c)
        store(scores, at + 3 * LANES, d)
    for at in range(count):
        scores[at] = scores[at] * weight[at] + bias[at]
    store(scores, count, spread(np.float32(-np.inf)))

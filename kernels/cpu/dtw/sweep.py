"""DTW in float32, on 16 windows or 16 groups of windows at once.

Rows are the query's points and columns the data's. A *group* is 16 adjacent windows. Its columns
are intervals that hold each point under the normalisation of any of them, so that one DTW with a
wider band and a free start bounds them all.
"""

from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Floats32, Ints32
from shapewatch.kernels.cpu.dtw.envelope import slide_minimum
from shapewatch.kernels.cpu.dtw.screen import CORNER, Query
from shapewatch.kernels.cpu.dtw.stage import Stage
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import (
    LANES,
    Vector,
    gather,
    greatest,
    least,
    load,
    maximum,
    minimum,
    muladd,
    select,
    spread,
    store,
)

STRIP = 4  # rows swept together, so that their cells stay in registers
_NEVER = np.float32(np.inf)


class Board(NamedTuple):
    """Room for one sweep. Item 16·j + k belongs to column or strip j of lane k."""

    center: Floats32  # each column's interval
    half: Floats32
    row: Floats32  # the costs in the last row swept, from column −1
    columns_left: Floats32  # a bound of what the columns from j on still cost
    strips_left: Floats32  # and, on top of it, the strips from j on
    lowest: Floats32  # envelopes of the columns, a strip at a time
    highest: Floats32  # negated
    traits: Floats32  # five vectors that describe the lanes' normalisations


def make_board(longest: int) -> Board:
    return Board(*np.zeros((8, LANES * (longest + 3 * LANES)), np.float32))


@kernel(inner=True)
def load_windows(query: Query, stage: Stage, slots: Ints32, board: Board) -> None:
    """Put the windows staged at 16 `slots` on the board."""
    at = load(slots, 0)
    mean, inverse = gather(stage.mean, at), gather(stage.inverse, at)
    for j in range(len(query.shape)):
        store(board.center, j * LANES, (gather(stage.points[j:], at) - mean) * inverse)
        store(board.row, (j + 1) * LANES, spread(_NEVER))
    store(board.row, 0, spread(np.float32(0)))


@kernel(inner=True)
def load_groups(query: Query, stage: Stage, tails: Floats32, slots: Ints32, board: Board) -> None:
    """Put the groups staged at 16 `slots` on the board. A window is out if its tail is infinite."""
    traits = board.traits
    for k in range(LANES):
        live = load(tails, slots[k]) < _NEVER
        mean, inverse = load(stage.mean, slots[k]), load(stage.inverse, slots[k])
        traits[k] = least(select(live, mean, _NEVER))
        for place, values in ((LANES + k, inverse), (3 * LANES + k, (traits[k] - mean) * inverse)):
            low, high = least(select(live, values, _NEVER)), greatest(select(live, values, -_NEVER))
            traits[place], traits[place + LANES] = (high + low) / 2, (high - low) / 2

    at = load(slots, 0)
    for j in range(len(query.shape) + LANES - 1):
        value = gather(stage.points[j:], at) - load(traits, 0)
        store(board.center, j * LANES, muladd(value, load(traits, LANES), load(traits, 3 * LANES)))
        half = muladd(abs(value), load(traits, 2 * LANES), load(traits, 4 * LANES))
        store(board.half, j * LANES, half)
        store(board.row, (j + 1) * LANES, spread(_NEVER))
    for j in range(LANES):  # a path pays for its window's last corner as it sets out
        store(board.row, j * LANES, gather(tails[j:], at))


@kernel(inner=True)
def bound_the_rest(query: Query, board: Board, extra: int, tail: Vector) -> Vector:
    """Fill in what is left to pay from each column and strip on; return the bound of the whole.

    A column pays at least its gap to the query's envelope. A row pays, on top of that, its gap to
    the envelope of the columns moved into the query's (Lemire's LB_Improved, Pattern Recognition
    2009). Neither counts the last corner, which costs `tail`. Groups have `extra` columns.
    """
    length, zero, never = len(query.shape), spread(np.float32(0)), spread(_NEVER)
    counted, strips = length - CORNER, (length + STRIP - 1) // STRIP
    radius = min(query.radius, length - 1)
    behind, ahead = (radius + STRIP - 1) // STRIP, (radius + extra + STRIP - 1) // STRIP
    for k in range(behind + strips + ahead):
        store(board.lowest, k * LANES, never)
        store(board.highest, k * LANES, never)

    left, lowest, highest = zero, never, -never
    store(board.columns_left, (length + extra) * LANES, left)
    for j in range(length + extra - 1, -1, -1):
        # The rows that a group's column meets are those of its first and of its last window.
        early, late = max(j - extra, 0), min(j, length - 1)
        lower, upper = query.lower[late], query.upper[late]
        for k in range(early, late, 2 * radius + 1):
            lower, upper = min(lower, query.lower[k]), max(upper, query.upper[k])
        low = high = load(board.center, j * LANES)
        if extra:
            low, high = low - load(board.half, j * LANES), high + load(board.half, j * LANES)
        if j < counted:
            gap = maximum(maximum(low - upper, lower - high), zero)
            left = muladd(gap, gap, left)
            low, high = minimum(low, upper), maximum(high, lower)
            low, high = maximum(low, lower), minimum(high, upper)
        store(board.columns_left, j * LANES, left)
        lowest, highest = minimum(lowest, low), maximum(highest, high)
        if j % STRIP == 0:
            store(board.lowest, (behind + j // STRIP) * LANES, lowest)
            store(board.highest, (behind + j // STRIP) * LANES, -highest)
            lowest, highest = never, -never
    slide_minimum(board.lowest, strips * LANES, behind + ahead + 1, LANES)
    slide_minimum(board.highest, strips * LANES, behind + ahead + 1, LANES)

    left = zero
    store(board.strips_left, strips * LANES, zero)
    for strip in range(strips - 1, -1, -1):
        lowest, highest = load(board.lowest, strip * LANES), -load(board.highest, strip * LANES)
        for i in range(strip * STRIP, min((strip + 1) * STRIP, counted)):
            gap = minimum(maximum(lowest, query.shape[i]), highest) - query.shape[i]
            left = muladd(gap, gap, left)
        store(board.strips_left, strip * LANES, left + tail if strip * STRIP <= counted else zero)
    return load(board.strips_left, 0) + load(board.columns_left, extra * LANES)


@kernel(inner=True)
def sweep(query: Query, board: Board, extra: int, limit: float) -> Vector:
    """Return each lane's squared distance, or for groups a bound of it, if within `limit`.

    Columns in which no lane can stay within the limit are left out from both sides.
    """
    shape, radius, row, never = query.shape, query.radius, board.row, spread(_NEVER)
    length = len(shape)
    rows = (length - CORNER) // STRIP * STRIP if extra else length
    first, last = -1, extra - 1  # the live columns of the last row swept
    left0 = left1 = left2 = left3 = never
    for i in range(0, rows, STRIP):
        allowance = np.float32(limit) - load(board.strips_left, (i // STRIP + 1) * LANES)
        low, high = i - radius, i + radius + extra  # the band of the strip's first row
        j = first = max(first, low, 0)
        end = min(high + STRIP, length + extra)
        stop = min(last + 1 + STRIP, end)
        diagonal = load(row, j * LANES)
        store(row, j * LANES, never)
        left0 = left1 = left2 = left3 = never
        while j < stop:
            # At the band's edges, a row that is outside it takes an infinite point.
            point0 = shape[i] if j <= high else _NEVER
            point1 = shape[min(i + 1, length - 1)] if low < j <= high + 1 else _NEVER
            point2 = shape[min(i + 2, length - 1)] if low + 1 < j <= high + 2 else _NEVER
            point3 = shape[min(i + 3, length - 1)] if low + 2 < j else _NEVER
            until = min(stop, high + 1) if low + 2 < j <= high else j + 1
            for at in range(j * LANES, until * LANES, LANES):
                center, up = load(board.center, at), load(row, at + LANES)
                gap0, gap1 = center - point0, center - point1
                gap2, gap3 = center - point2, center - point3
                if extra:
                    half = load(board.half, at)
                    gap0, gap1 = maximum(abs(gap0) - half, 0), maximum(abs(gap1) - half, 0)
                    gap2, gap3 = maximum(abs(gap2) - half, 0), maximum(abs(gap3) - half, 0)
                cost0 = muladd(gap0, gap0, minimum(minimum(diagonal, up), left0))
                cost1 = muladd(gap1, gap1, minimum(minimum(left0, left1), cost0))
                cost2 = muladd(gap2, gap2, minimum(minimum(left1, left2), cost1))
                left3 = muladd(gap3, gap3, minimum(minimum(left2, left3), cost2))
                left0, left1, left2, diagonal = cost0, cost1, cost2, up
                store(row, at + LANES, left3)
            j = until
            if j == stop:
                cheapest = minimum(minimum(left0, left1), minimum(left2, left3))
                if cheapest + load(board.columns_left, j * LANES) <= allowance:
                    stop = min(stop + STRIP, end)

        if i + STRIP >= length:
            final = (left0, left1, left2, left3)[length - 1 - i]
            return final if stop == length else never
        last = stop - 1
        while last >= first:
            at = (last + 1) * LANES
            if load(row, at) + load(board.columns_left, at) <= allowance:
                break
            store(row, at, never)
            last -= 1
        if last < first:
            return never
        at = (first + 1) * LANES
        while not load(row, at) + load(board.columns_left, at) <= allowance:
            first, at = first + 1, at + LANES

    bound = never
    for at in range((first + 1) * LANES, (last + 2) * LANES, LANES):
        bound = minimum(bound, load(row, at) + load(board.columns_left, at))
    return bound

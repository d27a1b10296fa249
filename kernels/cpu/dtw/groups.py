"""A quick lower bound of DTW for 16 groups of windows at once, in 16-bit integers.

A *group* is a few adjacent windows, or just one. Its columns are intervals that hold each point
under the normalisation of any of its windows, so that one DTW with a wider band and a free start
bounds them all. Intervals are rounded outward and costs down, so no rounding raises the bound.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapewatch.kernels.arrays import Floats32, Ints
from shapewatch.kernels.cpu.dtw.envelope import slide_envelope
from shapewatch.kernels.cpu.dtw.screen import NEVER, Query
from shapewatch.kernels.cpu.dtw.stage import Stage, aligned_rows
from shapewatch.kernels.cpu.dtw.sweep import Board, make_board, sweep
from shapewatch.kernels.cpu.dtw.vectors import (
    add_gap,
    gather_four,
    greater,
    lesser,
    plus,
    truncate,
    within,
)
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import (
    LANES,
    Vector,
    greatest,
    if_less,
    load,
    load_padded,
    maximum,
    minimum,
    muladd,
    spread,
    store,
)

WIDEST = 64  # windows in a group
_TOP, _MIDDLE = 32767, 16384  # the greatest integer, and the one that stands for a point of 0
_ROOT_LIMIT = 32000  # the shifted gap that alone costs the limit
_LIMIT = _ROOT_LIMIT**2 >> 16
_BLOCK = 4  # rows that share an envelope


class GroupRoom(NamedTuple):
    board: Board
    lower: NDArray[np.int16]  # the query's envelope over the wider band, an item a column
    upper: NDArray[np.int16]
    floor: NDArray[np.int16]  # each lane's envelope of its columns, for each block of rows
    ceiling: NDArray[np.int16]


def make_group_room(longest: int) -> GroupRoom:
    columns = longest + 2 * WIDEST
    return GroupRoom(make_board(columns, np.int16), *aligned_rows(4, LANES * columns, np.int16))


@kernel(inner=True)
def bound_groups(
    query: Query, stage: Stage, slots: Ints, widths: Floats32, limit: float, room: GroupRoom
) -> int:
    """Return a bit for each of the 16 groups at `slots` that may have a window within `limit`."""
    length, extra, board = len(query.shape), int(greatest(load(widths, 0))) - 1, room.board
    # Points use the range of the integers, and the shift magnifies their gaps to suit the limit.
    root = math.sqrt(limit)
    shift = min(int(math.log2((query.peak + root) / root)) + 2, 15)
    unit = min(_ROOT_LIMIT / (root * (1 << shift)), _ROOT_LIMIT / 2 / query.peak)
    zero, never, allowed = spread(np.int16(0)), spread(np.int16(_TOP)), spread(np.int16(_LIMIT))

    # Past the query's ends its envelope repeats them, which changes nothing.
    for j in range(0, length + extra + LANES, LANES):
        at = min(j, length - 1)
        store(board.shape, j, _whole(load_padded(query.shape, at, 0), unit))
        store(
            room.lower,
            extra + j,
            _whole(load_padded(query.lower, at, query.lower[length - 1]), unit),
        )
        store(
            room.upper,
            extra + j,
            _whole(load_padded(query.upper, at, query.upper[length - 1]), unit),
        )
    for j in range(extra):
        room.lower[j], room.upper[j] = room.lower[extra], room.upper[extra]
    slide_envelope(room.lower, room.upper, length + extra, extra + 1, 1)

    # A path pays for its window's last corner as it sets out.
    origin, outside = gather_four(stage.mean, slots, 0)[0], spread(NEVER)
    least_scale = least_offset = outside
    most_scale = most_offset = -outside
    for first in range(0, extra + 1, 4):
        tails, means = gather_four(stage.tails, slots, first), gather_four(stage.mean, slots, first)
        inverses = gather_four(stage.inverse, slots, first)
        for k in range(4):
            tail = if_less(first + k, load(widths, 0), tails[k], outside)
            store(board.row, (first + k) * LANES, truncate(minimum(tail * (_LIMIT / limit), _TOP)))
            out, scale = if_less(tail, outside, 0, outside), inverses[k] * unit
            offset = (origin - means[k]) * scale
            least_scale, most_scale = (
                minimum(least_scale, scale + out),
                maximum(most_scale, scale - out),
            )
            least_offset, most_offset = (
                minimum(least_offset, offset + out),
                maximum(most_offset, offset - out),
            )
    for j in range(extra + 1, length + extra + 1):
        store(board.row, j * LANES, never)

    # Half a unit on each side makes up for rounding the query.
    least_offset, most_offset = least_offset + (_MIDDLE - 0.52), most_offset + (_MIDDLE + 1.52)
    for first in range(0, length + extra, 4):
        points = gather_four(stage.points, slots, first)
        for k in range(4):
            at, value = (first + k) * LANES, points[k] - origin
            small, large = value * least_scale, value * most_scale
            store(board.low, at, _clipped(minimum(small, large) + least_offset))
            store(board.high, at, _clipped(maximum(small, large) + most_offset))

    # What is left to pay: each column at least its gap to the query's envelope, and on top of that
    # each row its gap to the envelope of the columns moved into the query's (Lemire's LB_Improved).
    counted, radius = length - query.corner, min(query.radius, length - 1)
    blocks, behind = (length + _BLOCK - 1) // _BLOCK, (radius + _BLOCK - 1) // _BLOCK
    width = behind + 1 + (radius + extra + _BLOCK - 1) // _BLOCK
    for k in range(blocks + width):
        store(room.floor, k * LANES, never)
        store(room.ceiling, k * LANES, zero)
    left = zero
    store(board.columns_left, (length + extra) * LANES, left)
    for j in range(length + extra - 1, -1, -1):
        low, high = load(board.low, j * LANES), load(board.high, j * LANES)
        if j < counted:
            lower, upper = spread(room.lower[np.uint64(j)]), spread(room.upper[np.uint64(j)])
            left = add_gap(left, lesser(greater(low, lower), upper), low, high, shift)
            low, high = lesser(low, upper), greater(high, lower)
        store(board.columns_left, j * LANES, left)
        at = (behind + j // _BLOCK) * LANES
        store(room.floor, at, lesser(load(room.floor, at), low))
        store(room.ceiling, at, greater(load(room.ceiling, at), high))
    slide_envelope(room.floor, room.ceiling, blocks * LANES, width, LANES)
    left = zero
    store(board.rows_left, (counted + 1) // 2 * LANES, left)
    for i in range(counted - 1, -1, -1):
        point, at = spread(board.shape[np.uint64(i)]), i // _BLOCK * LANES
        left = add_gap(left, point, load(room.floor, at), load(room.ceiling, at), shift)
        store(board.rows_left, i // 2 * LANES, left)

    live: int = within(plus(left, load(board.columns_left, extra * LANES)), allowed)
    if live:
        rows = counted // 2 * 2
        live &= within(sweep(board, length, rows, radius, extra, shift, allowed, never), allowed)
    return live


@kernel(inner=True)
def _whole(points: Vector, unit: float) -> Vector:
    return _clipped(muladd(points, unit, _MIDDLE + 0.5))


@kernel(inner=True)
def _clipped(values: Vector) -> Vector:
    return truncate(minimum(maximum(values, 0), _TOP))

"""A quick lower bound of DTW for 16 groups of windows at once, in 16-bit integers.

A *group* is a few adjacent windows, or just one. Its columns are intervals that hold each point
under the normalisation of any of its windows, so that one DTW with a wider band and a free start
bounds them all. Intervals are rounded outward and costs down, so no rounding raises the bound.

At a *grain* of g, each row and column is the interval of g points. Every g-th cell of a warping
path is a path through that smaller matrix, in g ways that share no cell, so one of them costs at
most a g-th of the whole. (Sakurai, Yoshikawa and Faloutsos, "FTW", PODS 2005.)
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapewatch.kernels.arrays import Floats32, Ints
from shapewatch.kernels.cpu.dtw.envelope import slide_envelope
from shapewatch.kernels.cpu.dtw.screen import NEVER, Query
from shapewatch.kernels.cpu.dtw.stage import Stage, aligned_rows
from shapewatch.kernels.cpu.dtw.sweep import Board, make_board, row_interval, sweep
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
_TOP, _MIDDLE = 65535, 32768  # the greatest integer, and the one that stands for a point of 0
_ROOT_LIMIT = 64000  # the shifted gap that alone costs the limit
_LIMIT = _ROOT_LIMIT**2 >> 16
_BLOCK = 4  # rows that share an envelope


class GroupRoom(NamedTuple):
    board: Board
    lower: NDArray[np.uint16]  # the query's envelope over the wider band, an item a column
    upper: NDArray[np.uint16]
    floor: NDArray[np.uint16]  # each lane's envelope of its columns, for each block of rows
    ceiling: NDArray[np.uint16]


def make_group_room(longest: int) -> GroupRoom:
    columns = longest + 4 * WIDEST
    return GroupRoom(make_board(columns, np.uint16), *aligned_rows(4, LANES * columns, np.uint16))


class _Matrix(NamedTuple):
    """Its sizes are in grains."""

    grain: int
    length: int
    counted: int  # the rows and columns before the last corner
    radius: int
    extra: int  # columns for a group's later windows
    unit: float  # integers for each filter unit
    shift: int


@kernel(inner=True)
def bound_groups(
    query: Query,
    stage: Stage,
    slots: Ints,
    widths: Floats32,
    grain: int,
    limit: float,
    room: GroupRoom,
) -> int:
    """Return a bit for each of the 16 groups at `slots` that may have a window within `limit`."""
    length, extra = -(-len(query.shape) // grain), -((1 - int(greatest(load(widths, 0)))) // grain)
    counted = (len(query.shape) - query.corner) // grain
    radius = min(-(-query.radius // grain), length - 1)
    # Points use the range of the integers, and the shift magnifies their gaps to suit the limit.
    root = math.sqrt(limit / grain)
    shift = min(int(math.log2((query.peak + root) / root)) + 2, 15)
    unit = min(_ROOT_LIMIT / (root * (1 << shift)), _ROOT_LIMIT / 2 / query.peak)
    matrix = _Matrix(grain, length, counted, radius, extra, unit, shift)

    _lay_rows(query.shape, matrix, room)
    _lay_columns(stage, slots, load(widths, 0), _LIMIT / limit, matrix, room.board)
    never, allowed = spread(np.uint16(_TOP)), spread(np.uint16(_LIMIT))
    live: int = within(_bound_rest(matrix, room), allowed)
    if live:
        costs = sweep(room.board, length, counted // 2 * 2, radius, extra, shift, allowed, never)
        live &= within(costs, allowed)
    return live


@kernel(inner=True)
def _lay_rows(shape: Floats32, matrix: _Matrix, room: GroupRoom) -> None:
    """Fill in the query's intervals, and their envelope."""
    bottom, top, grain, last = room.board.bottom, room.board.top, matrix.grain, len(shape) - 1
    for i in range(0, len(shape) + grain, LANES):
        points = load_padded(shape, min(i, last), shape[last])
        whole = _clipped(muladd(points, matrix.unit, _MIDDLE + 0.5))
        store(bottom, i, whole)
        store(top, i, whole)
    slide_envelope(bottom, top, len(shape), grain, 1)
    for i in range(matrix.length if grain > 1 else 0):
        bottom[i], top[i] = bottom[i * grain], top[i * grain]

    before = matrix.radius + matrix.extra  # past its ends the query repeats them
    for j in range(0, matrix.length + 2 * before, LANES):
        end = 0 if j < before else matrix.length - 1
        store(room.lower, j, spread(bottom[end]))
        store(room.upper, j, spread(top[end]))
    for i in range(0, matrix.length, LANES):
        store(
            room.lower,
            before + i,
            load_padded(bottom[: matrix.length], i, bottom[matrix.length - 1]),
        )
        store(room.upper, before + i, load_padded(top[: matrix.length], i, top[matrix.length - 1]))
    slide_envelope(
        room.lower, room.upper, matrix.length + matrix.extra, before + matrix.radius + 1, 1
    )


@kernel(inner=True)
def _lay_columns(
    stage: Stage, slots: Ints, widths: Vector, to_cost: float, matrix: _Matrix, board: Board
) -> None:
    """Fill in the groups' intervals, and the row from which their paths set out."""
    grain, columns = matrix.grain, matrix.length + matrix.extra
    for j in range(columns + 1):
        store(board.row, j * LANES, spread(np.uint16(_TOP)))
    origin, outside = gather_four(stage.mean, slots, 0)[0], spread(NEVER)
    least_scale = least_offset = outside
    most_scale = most_offset = -outside
    for first in range(0, int(greatest(widths)), 4):
        tails, means = gather_four(stage.tails, slots, first), gather_four(stage.mean, slots, first)
        inverses = gather_four(stage.inverse, slots, first)
        for k in range(4):
            tail = if_less(first + k, widths, tails[k], outside)
            cost = _clipped(tail * to_cost)  # a path pays for its last corner as it sets out
            for j in ((first + k) // grain, (first + k + grain - 1) // grain):
                store(board.row, j * LANES, lesser(load(board.row, j * LANES), cost))
            out, scale = if_less(tail, outside, 0, outside), inverses[k] * matrix.unit
            offset = (origin - means[k]) * scale
            least_scale = minimum(least_scale, scale + out)
            most_scale = maximum(most_scale, scale - out)
            least_offset = minimum(least_offset, offset + out)
            most_offset = maximum(most_offset, offset - out)

    # Half a unit on each side makes up for rounding the query.
    least_offset, most_offset = least_offset + (_MIDDLE - 0.52), most_offset + (_MIDDLE + 1.52)
    least, most, at = outside, -outside, 0
    for first in range(0, columns * grain, 4):
        points = gather_four(stage.points, slots, first)
        for k in range(4):
            least, most = minimum(points[k], least), maximum(points[k], most)
            if (first + k + 1) & (grain - 1) == 0:
                least, most = least - origin, most - origin
                low = minimum(least * least_scale, least * most_scale) + least_offset
                high = maximum(most * least_scale, most * most_scale) + most_offset
                store(board.low, at, _clipped(low))
                store(board.high, at, _clipped(high))
                least, most, at = outside, -outside, at + LANES


@kernel(inner=True)
def _bound_rest(matrix: _Matrix, room: GroupRoom) -> Vector:
    """Fill in what is left to pay from each column and row, and return what every path pays.

    Each column costs at least its gap to the query's envelope, and on top of that each row its gap
    to the envelope of the columns moved into the query's (Lemire's LB_Improved).
    """
    board, shift, columns = room.board, matrix.shift, matrix.length + matrix.extra
    blocks, behind = -(-matrix.length // _BLOCK), -(-matrix.radius // _BLOCK)
    width = behind + 1 + (matrix.radius + matrix.extra + _BLOCK - 1) // _BLOCK
    left = zero = spread(np.uint16(0))
    for k in range(blocks + width):
        store(room.floor, k * LANES, spread(np.uint16(_TOP)))
        store(room.ceiling, k * LANES, zero)
    store(board.columns_left, columns * LANES, left)
    for j in range(columns - 1, -1, -1):
        low, high = load(board.low, j * LANES), load(board.high, j * LANES)
        if j < matrix.counted:
            lower, upper = spread(room.lower[np.uint64(j)]), spread(room.upper[np.uint64(j)])
            left = add_gap(left, (lower, upper), (low, high), shift)
            low, high = lesser(low, upper), greater(high, lower)
        store(board.columns_left, j * LANES, left)
        at = (behind + j // _BLOCK) * LANES
        store(room.floor, at, lesser(load(room.floor, at), low))
        store(room.ceiling, at, greater(load(room.ceiling, at), high))
    slide_envelope(room.floor, room.ceiling, blocks * LANES, width, LANES)
    left = zero
    store(board.rows_left, (matrix.counted + 1) // 2 * LANES, left)
    for i in range(matrix.counted - 1, -1, -1):
        at = i // _BLOCK * LANES
        envelope = load(room.floor, at), load(room.ceiling, at)
        left = add_gap(left, row_interval(board, i), envelope, shift)
        store(board.rows_left, i // 2 * LANES, left)
    return plus(left, load(board.columns_left, matrix.extra * LANES))


@kernel(inner=True)
def _clipped(values: Vector) -> Vector:
    return truncate(minimum(maximum(values, 0), _TOP))

"""Banded DTW in 16 lanes at once, in float32 or uint16. Rows are the query's points."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shapewatch.kernels.cpu.dtw.stage import aligned_rows
from shapewatch.kernels.cpu.dtw.vectors import add_gap, cheaper, plus, within
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import LANES, Vector, load, spread, store


class Board(NamedTuple):
    """What a sweep works on. Past the first two, item 16·j + k belongs to column j of lane k."""

    bottom: NDArray[Any]  # each row's interval
    top: NDArray[Any]
    low: NDArray[Any]  # each column's interval
    high: NDArray[Any]
    row: NDArray[Any]  # the costs in the last row swept, from column −1
    columns_left: NDArray[Any]  # a bound of what the columns from j on still cost
    rows_left: NDArray[Any]  # and, on top of it, the rows from 2j on


def make_board(columns: int, dtype: DTypeLike) -> Board:
    return Board(*aligned_rows(len(Board._fields), LANES * columns, dtype))


@kernel(inner=True)
def sweep(
    board: Board,
    length: int,
    rows: int,
    radius: int,
    extra: int,
    shift: int,
    limit: Vector,
    never: Vector,
) -> Vector:
    """Return each lane's least cost if it is within `limit`; a bound of it if `rows` < `length`.

    The band and the matrix have `extra` more columns on the right. Two rows are swept together,
    and columns in which no lane can stay within the limit are left out from both sides.
    """
    row, to_pay = board.row, board.columns_left
    first, last = -1, extra - 1  # the live columns of the last row swept
    for i in range(0, rows, 2):
        rest = load(board.rows_left, (i // 2 + 1) * LANES)
        point0, point1 = row_interval(board, i), row_interval(board, i + 1)
        j = first = max(first, i - radius, 0)
        end = min(i + radius + 1, length) + extra  # of the upper row's band
        diagonal, left0, left1 = load(row, j * LANES), never, never
        store(row, j * LANES, never)
        if j == i - radius:  # only the upper row's band has this column
            up = load(row, (j + 1) * LANES)
            left0, diagonal = add_gap(cheaper(diagonal, up), point0, _column(board, j), shift), up
            j += 1
            store(row, j * LANES, never)
        stop = min(last + 4, end)
        while True:
            for column in range(j, stop):
                at = column * LANES
                up, value = load(row, at + LANES), _column(board, column)
                above = add_gap(cheaper(cheaper(diagonal, up), left0), point0, value, shift)
                left1 = add_gap(cheaper(cheaper(left0, left1), above), point1, value, shift)
                left0, diagonal = above, up
                store(row, at + LANES, left1)
            least = plus(plus(cheaper(left0, left1), load(to_pay, stop * LANES)), rest)
            if stop == end or not within(least, limit):
                break
            j, stop = stop, min(stop + 4, end)
        if i + 1 == length:
            return left0 if stop == length else never
        if stop == end < length + extra:  # and only the lower row's this one
            value, stop = _column(board, end), end + 1
            store(row, stop * LANES, add_gap(cheaper(left0, left1), point1, value, shift))

        last = stop - 1
        while not within(plus(_through(board, last), rest), limit):
            if last <= first:
                return never
            store(row, (last + 1) * LANES, never)
            last -= 1
        while not within(plus(_through(board, first), rest), limit):
            first += 1

    if rows == length:
        return load(row, length * LANES)
    bound = never
    for j in range(first, last + 1):
        bound = cheaper(bound, _through(board, j))
    return bound


@kernel(inner=True)
def row_interval(board: Board, row: int) -> tuple[Vector, Vector]:
    return spread(board.bottom[np.uint64(row)]), spread(board.top[np.uint64(row)])


@kernel(inner=True)
def _column(board: Board, column: int) -> tuple[Vector, Vector]:
    return load(board.low, column * LANES), load(board.high, column * LANES)


@kernel(inner=True)
def _through(board: Board, column: int) -> Vector:
    """Bound the cost of the paths through a cell of the last row swept."""
    at = (column + 1) * LANES
    return plus(load(board.row, at), load(board.columns_left, at))

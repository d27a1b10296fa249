"""The float32 DTW distance of 16 windows at once."""

import numpy as np

from shapewatch.kernels.arrays import Ints
from shapewatch.kernels.cpu.dtw.screen import NEVER, Query
from shapewatch.kernels.cpu.dtw.stage import Stage
from shapewatch.kernels.cpu.dtw.sweep import Board, sweep
from shapewatch.kernels.cpu.dtw.vectors import gather_four
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import (
    LANES,
    Vector,
    load,
    maximum,
    minimum,
    muladd,
    spread,
    store,
)


@kernel(inner=True)
def estimate_windows(
    query: Query, stage: Stage, slots: Ints, extra: int, limit: float, board: Board
) -> Vector:
    """Return the squared distances of the windows at `slots`, where they are within `limit`.

    With `extra` (at most the radius), return a bound for that many following windows as well. They
    must share the first one's normalisation.
    """
    length, zero, never = len(query.shape), spread(np.float32(0)), spread(NEVER)
    mean, inverse = gather_four(stage.mean, slots, 0)[0], gather_four(stage.inverse, slots, 0)[0]
    for first in range(0, length + extra, 4):
        points = gather_four(stage.points, slots, first)
        for k in range(4):
            store(board.low, (first + k) * LANES, (points[k] - mean) * inverse)

    # Before the last corner, what is left to pay is that corner and LB_Keogh.
    counted, left = length - query.corner, zero
    tail = zero if extra else gather_four(stage.tails, slots, 0)[0]
    for i in range(0, length + 2, 2):
        store(board.rows_left, i // 2 * LANES, tail if i <= counted else zero)
    store(board.row, 0, zero)
    store(board.columns_left, (length + extra) * LANES, zero)
    for j in range(length + extra - 1, -1, -1):
        if j < counted:
            value, at, early = (
                load(board.low, j * LANES),
                np.uint64(j),
                np.uint64(max(j - extra, 0)),
            )
            lower = min(query.lower[early], query.lower[at])
            upper = max(query.upper[early], query.upper[at])
            gap = value - minimum(maximum(value, lower), upper)
            left = muladd(gap, gap, left)
        store(board.columns_left, j * LANES, left)
        store(board.row, (j + 1) * LANES, zero if j < extra else never)
    for i in range(length):
        board.bottom[i] = query.shape[i]
    rows = (length - 1) // 2 * 2 if extra else length
    return sweep(board, length, rows, query.radius, extra, 0, spread(np.float32(limit)), never)

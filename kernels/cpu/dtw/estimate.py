"""The float32 DTW distance of 16 windows at once."""

import numpy as np

from shapewatch.kernels.arrays import Ints
from shapewatch.kernels.cpu.dtw.screen import NEVER, Query
from shapewatch.kernels.cpu.dtw.stage import Stage
from shapewatch.kernels.cpu.dtw.sweep import Board, sweep
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import (
    LANES,
    Vector,
    gather,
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
    length, at, zero, never = len(query.shape), load(slots, 0), spread(np.float32(0)), spread(NEVER)
    mean, inverse, left = gather(stage.mean, at), gather(stage.inverse, at), zero
    store(board.row, 0, zero)
    store(board.columns_left, (length + extra) * LANES, zero)
    for j in range(length + extra - 1, -1, -1):
        value = (gather(stage.points[j:], at) - mean) * inverse
        if j < length:
            early = max(j - extra, 0)
            lower, upper = (
                min(query.lower[early], query.lower[j]),
                max(query.upper[early], query.upper[j]),
            )
            gap = value - minimum(maximum(value, lower), upper)
            left, board.shape[j] = muladd(gap, gap, left), query.shape[j]
        store(board.low, j * LANES, value)
        store(board.columns_left, j * LANES, left)
        store(board.row, (j + 1) * LANES, zero if j < extra else never)
    rows = (length - 1) // 2 * 2 if extra else length
    return sweep(board, length, rows, query.radius, extra, 0, spread(np.float32(limit)), never)

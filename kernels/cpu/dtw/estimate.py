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
def estimate_windows(query: Query, stage: Stage, slots: Ints, limit: float, board: Board) -> Vector:
    """Return the squared distances of the windows at `slots`, where they are within `limit`."""
    length, at, never = len(query.shape), load(slots, 0), spread(NEVER)
    mean, inverse = gather(stage.mean, at), gather(stage.inverse, at)
    left = spread(np.float32(0))
    store(board.row, 0, left)
    store(board.columns_left, length * LANES, left)
    for j in range(length - 1, -1, -1):
        value = (gather(stage.points[j:], at) - mean) * inverse
        gap = value - minimum(maximum(value, query.lower[j]), query.upper[j])
        left, board.shape[j] = muladd(gap, gap, left), query.shape[j]
        store(board.low, j * LANES, value)
        store(board.columns_left, j * LANES, left)
        store(board.row, (j + 1) * LANES, never)
    return sweep(board, length, length, query.radius, 0, 0, spread(np.float32(limit)), never)

"""The cheap bounds, on 16 adjacent windows at once: LB_Kim, then LB_Keogh.

Kraeva and Zymbler's cascade (best match under DTW, 2019), after Rakthanmanon et al., KDD 2012.
"""

from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Floats32, Ints
from shapewatch.kernels.cpu.dtw.stage import Stage
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import Vector, load, maximum, minimum, muladd, spread

CORNER = 2  # rows and columns at each end of the DTW matrix that LB_Kim accounts for
_STRIDE = 8  # points of LB_Keogh between looks at the limit


class Query(NamedTuple):
    """One query's part of the plan."""

    shape: Floats32
    lower: Floats32
    upper: Floats32
    order: Ints
    radius: int


@kernel(inner=True)
def screen(query: Query, stage: Stage, at: int, live: int, limit: float) -> tuple[int, Vector]:
    """Return which `live` windows from `at` pass, and a bound of the cost of their last corners."""
    shape, points, length = query.shape, stage.points, len(query.shape)
    inverse = load(stage.inverse, at)
    shift = -load(stage.mean, at) * inverse
    head = tail = spread(np.float32(0))
    if length < 2 * CORNER:
        return live, tail

    for end, step in ((length - 1, -1), (length & 0, 1)):
        outer = muladd(load(points, at + end), inverse, shift)
        inner = muladd(load(points, at + end + step), inverse, shift)
        gap = outer - shape[end]
        second = minimum(abs(inner - shape[end]), abs(outer - shape[end + step]))
        second = minimum(second, abs(inner - shape[end + step]))
        tail, head = head, muladd(second, second, gap * gap)
    bound = head + tail
    live &= bound <= limit

    for done in range(0, length - _STRIDE + 1, _STRIDE):
        if not live:
            break
        before = bound
        for k in range(done, done + _STRIDE):
            j = query.order[k]
            if CORNER <= j < length - CORNER:
                value = muladd(load(points, at + j), inverse, shift)
                gap = value - minimum(maximum(value, query.lower[j]), query.upper[j])
                bound = muladd(gap, gap, bound)
        live &= bound <= limit
        # The most telling points come first. Give up if this pace cannot rule every window out.
        if live & (muladd(bound - before, (length - done) / (4 * _STRIDE), bound) <= limit):
            break
    return live, tail

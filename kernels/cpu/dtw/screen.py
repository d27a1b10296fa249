"""The cheap bounds, on 16 adjacent windows at once: LB_Kim, LB_Keogh, and DTW in the corners.

LB_Keogh is taken over means of blocks of points, which by convexity is a bound of it in turn.
The cascade follows Kraeva's thesis on best-match search (South Ural State University, 2018).
"""

from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Floats32, Ints
from shapewatch.kernels.cpu.dtw.stage import Stage
from shapewatch.kernels.cpu.dtw.vectors import cheaper
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import (
    ALL_LANES,
    LANES,
    Vector,
    load,
    maximum,
    minimum,
    muladd,
    select,
    spread,
    store,
)

NEVER = np.float32(np.inf)
_STRIDE = 4  # probes between looks at the limit


class Query(NamedTuple):
    """One query's part of the plan."""

    shape: Floats32
    lower: Floats32
    upper: Floats32
    probe_start: Ints
    probe_lower: Floats32
    probe_upper: Floats32
    probe_size: int
    radius: int
    corner: int
    peak: float  # the greatest size of a point


@kernel(inner=True)
def screen(query: Query, stage: Stage, at: int, count: int, limit: float, room: Floats32) -> bool:
    """Fill in `stage.tails` for `count` windows from slot `at`. Return whether any passed."""
    shape, points, length, size = query.shape, stage.points, len(query.shape), query.probe_size
    probes, passed = (length - 2 * query.corner) // size, False
    sums, summed = points[at:], 1
    while summed < size:
        for k in range(0, count + length, LANES):
            store(stage.blocks, k, load(sums, k) + load(sums, k + summed))
        sums, summed = stage.blocks, 2 * summed

    for slot in range(at, at + count, LANES):
        store(stage.tails, slot, spread(NEVER))
        inverse = load(stage.inverse, slot)
        shift = -load(stage.mean, slot) * inverse
        first = muladd(load(points, slot), inverse, shift) - shape[0]
        last = muladd(load(points, slot + length - 1), inverse, shift) - shape[length - 1]
        head, tail, between = first * first, last * last, spread(np.float32(0))
        live = (head + tail <= limit) & (ALL_LANES >> max(slot + LANES - at - count, 0))

        done, to_mean, ends = 0, inverse * (1 / size), head + tail
        while live and done + _STRIDE <= probes:
            gain = spread(np.float32(0))
            for k in range(_STRIDE):
                probe = np.uint64(done + k)
                mean = muladd(load(sums, slot - at + query.probe_start[probe]), to_mean, shift)
                nearest = minimum(maximum(mean, query.probe_lower[probe]), query.probe_upper[probe])
                gain = muladd(mean - nearest, mean - nearest, gain)
            between, done = muladd(gain, size, between), done + _STRIDE
            live &= ends + between <= limit

        if live:
            ceiling = select(live, limit - between, -1)
            for end, step in ((length - 1, -1), (0, 1)):
                other = head if step < 0 else tail
                cost = _corner(
                    query, points[slot:], inverse, shift, end, step, ceiling - other, room
                )
                live &= cost + other <= ceiling
                tail = cost if step < 0 else tail
                if not live:
                    break
            store(stage.tails, slot, select(live, tail, NEVER))
            passed |= live != 0
    return passed


@kernel(inner=True)
def _corner(
    query: Query,
    points: Floats32,
    inverse: Vector,
    shift: Vector,
    end: int,
    step: int,
    ceiling: Vector,
    room: Floats32,
) -> Vector:
    """Return the least cost of leaving a corner of the DTW matrix; stop early over the `ceiling`.

    The corner grows by a row and a column at a time, whose cells are `across` and `down`.
    """
    size = (query.corner + 1) * LANES
    values, across, down = room, room[size:], room[2 * size :]  # index 0 is before the matrix
    never, shape = spread(NEVER), query.shape
    store(across, 0, never)
    store(down, 0, never)
    cheapest = apex = spread(np.float32(0))
    for k in range(query.corner):
        value, point = muladd(load(points, end + k * step), inverse, shift), shape[end + k * step]
        first = max(k - query.radius, 0)
        row_diagonal, column_diagonal = load(across, first * LANES), load(down, first * LANES)
        cheapest = left = up = never
        for j in range(first, k):
            at = (j + 1) * LANES
            above, beside = load(across, at), load(down, at)
            gap = load(values, at) - point
            left = muladd(gap, gap, cheaper(cheaper(row_diagonal, above), left))
            gap = value - shape[np.uint64(end + j * step)]
            up = muladd(gap, gap, cheaper(cheaper(column_diagonal, beside), up))
            store(across, at, left)
            store(down, at, up)
            row_diagonal, column_diagonal = above, beside
            cheapest = cheaper(cheapest, cheaper(left, up))
        apex = muladd(value - point, value - point, cheaper(apex, cheaper(left, up)))
        cheapest, at = cheaper(cheapest, apex), (k + 1) * LANES
        store(values, at, value)
        store(across, at, apex)
        store(down, at, apex)
        if not cheapest <= ceiling:
            break
    return cheapest

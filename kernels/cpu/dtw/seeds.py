"""Seeds: a few windows that look like the query in outline, and so make a good first cutoff.

An outline is the rough means of some equal parts. Like DTW, and unlike the Euclidean distance, it
forgives small shifts. No result depends on it, so it need not be accurate.
"""

import math

import numpy as np

from shapewatch.kernels.arrays import Floats, Floats32, Ints, places
from shapewatch.kernels.cpu.dtw.pieces import FIRST, QUERY, STOP
from shapewatch.kernels.cpu.dtw.settle import Job
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import (
    LANES,
    first_bit,
    lane,
    load,
    maximum,
    muladd,
    spread,
    sqrt,
)

_PARTS = 16  # of an outline; up to twice as many
_AT_ONCE = 1024  # outlines
_STRETCHES_A_SEED = 4


def find_seeds(job: Job, pieces: Ints, count: int, pooled: bool) -> tuple[Ints, Ints]:
    """Return the piece and start of up to `count` seeds for each query, or if `pooled` in all.

    Pieces are in order of query and position. So are the queries' seeds, each query's best first
    and `spacing` or more apart.
    """
    groups = 1 if pooled else len(job.queries.radius)
    stretches = -(-_STRETCHES_A_SEED * count * groups // len(pieces))  # of each piece
    query = pieces[:, QUERY].repeat(stretches)
    start, score = np.empty_like(query), np.empty(len(query))
    room = np.empty((2, _AT_ONCE + 2 * _PARTS + LANES), np.float32)
    _nominate(job, pieces, stretches, start, score, room)

    order = np.lexsort((score, query))
    if pooled:
        chosen = order[score[order].argsort().argsort() < count]
    else:
        chosen = order[places(query) < count]
    chosen = chosen[score[chosen] < np.inf]
    return chosen // stretches, start[chosen]


@kernel()
def _nominate(
    job: Job, pieces: Ints, stretches: int, starts: Ints, scores: Floats, room: Floats32
) -> None:
    """Find the best window of each stretch, and the mean squared gap of its outline."""
    queries, plan, shape, means, previous = job.queries, job.plan, room[0], room[1], 0
    for item in range(len(starts)):
        piece, part = pieces[item // stretches], item % stretches
        query, windows = piece[QUERY], piece[STOP] - piece[FIRST]
        exact = plan.exact[queries.offsets[query] : queries.offsets[query + 1]]
        step, center, scale = max(len(exact) // _PARTS, 1), plan.center[query], plan.scale[query]
        parts = len(exact) // step
        _outline(exact, step, center, scale, shape[:parts])

        best, least = piece[FIRST] + windows * part // stretches, math.inf
        stop = piece[FIRST] + windows * (part + 1) // stretches
        for first in range(best, stop, _AT_ONCE * step):
            count = min((stop - first + step - 1) // step, _AT_ONCE)
            if job.normalize and job.points[first] == job.points[first]:
                center = job.points[first]
            _outline(job.points[first:], step, center, scale, means[: count + parts - 1])
            index, score = _nearest(shape[:parts], means, count, job.normalize)
            if score < least:
                best, least = first + index * step, score
        starts[item], scores[item] = best, least / scale / scale

        # Of two seeds in one occurrence, only the better stays.
        is_rival = previous < item and pieces[previous // stretches, QUERY] == query
        if is_rival and best - starts[previous] < queries.spacing[query]:
            scores[previous if scores[previous] > scores[item] else item] = math.inf
        previous = item if scores[item] < math.inf else previous


@kernel(inner=True)
def _outline(points: Floats, step: int, center: float, scale: float, means: Floats32) -> None:
    """Fill in the mean of four points from each block of `step`."""
    a, b, c, d = (
        points[step // 8 :],
        points[3 * step // 8 :],
        points[5 * step // 8 :],
        points[7 * step // 8 :],
    )
    for k in range(len(means)):
        at = np.uint64(k * step)
        means[k] = ((a[at] + b[at] + (c[at] + d[at])) * 0.25 - center) * scale


@kernel(inner=True)
def _nearest(shape: Floats32, means: Floats32, count: int, normalize: bool) -> tuple[int, float]:
    """Return which of `count` outlines is nearest to `shape`, and their mean squared gap."""
    parts, zero, best, least = len(shape), spread(np.float32(0)), 0, math.inf
    level = power = 0.0
    for point in shape:
        level, power = level + point / parts, power + point * point
    for k in range(0, count, LANES):
        origin, sums, squares, products = load(means, k) if normalize else zero, zero, zero, zero
        for j in range(parts):
            value = load(means, k + j) - origin
            sums, squares = sums + value, muladd(value, value, squares)
            products = muladd(value, shape[j], products)
        gaps = (squares - 2 * products + power) * (1 / parts)
        if normalize:
            variation = maximum(squares - sums * sums * (1 / parts), 1e-36)
            gaps = 2 - 2 * (products - sums * level) / sqrt(variation * power)
        better = gaps < least
        while better:
            j, better = first_bit(better), better & (better - 1)
            if k + j < count and lane(gaps, j) < least:
                best, least = k + j, lane(gaps, j)
    return best, least

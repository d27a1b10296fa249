"""What the float32 filters need to know about each query, and how far they may be off.

The filters work in *filter units*: standard deviations if normalised, otherwise the query's largest
deviation from its mean. With u = 2⁻²⁴ and m points a query, they differ from the definition in two
ways.

Each difference of two points is off by at most some δ. A warping path has under 2m cells, so by the
triangle inequality its length, and therefore the least length, moves by at most δ·√(2m): the
`slack`. Normalised, a filter must keep points within `conditioning` = R standard deviations of the
anchor it subtracts before rounding. Each rounding then costs at most u·R, and a difference takes
fewer than 16; running float64 sums over up to 8,192 steps add (m + 8,192)·2⁻⁵²·R² of a value that
is at most √m. Unnormalised, the query is at most 1 in size, so rounding it and a point costs 2u
plus u of their difference.

Squaring and adding up under 2m terms, none negative, rounds each term fewer than 2m + 32 times, so
the root is off by a factor under exp((m + 16)·u). The `margin` allows 16u more, which covers the
rounding of limits and for ranking.
"""

import math
from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Floats, Floats32, Ints
from shapewatch.kernels.cpu.distance import standardize
from shapewatch.kernels.cpu.dtw.envelope import slide_envelope
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import LANES
from shapewatch.kernels.protocol.dtw import Queries

ROUNDING = 2.0**-24
FAR = 1e12  # a filter clips points to this size, so that sums of squares stay finite
DEEPEST_CORNER = 10
_LARGEST_LIMIT = 3e38


class Plan(NamedTuple):
    # An item for each point of `Queries.values`:
    exact: Floats  # the query as `warped_distance` takes it
    shape: Floats32  # in filter units
    lower: Floats32  # the envelope of `shape` over the band
    upper: Floats32
    order: Ints  # indices within the query, the most telling for LB_Keogh first
    # An item for each query:
    center: Floats  # an unnormalised point in filter units is (point − center)·scale
    scale: Floats
    conditioning: Floats
    slack: Floats
    margin: Floats
    peak: Floats  # the greatest size of a point of `shape`
    corner: Ints  # rows and columns at each end of the DTW matrix, which come last in `order`


def make_plan(queries: Queries, normalize: bool) -> Plan:
    lengths, size = queries.lengths, len(queries.values)
    conditioning = 100 + 4 * np.sqrt(lengths)
    error = np.full(len(lengths), 4 * ROUNDING)
    if normalize:
        drift = (lengths + 8192) * 2.0**-52 * conditioning**2 * np.sqrt(lengths)
        error = 16 * ROUNDING * conditioning + drift
    shape, lower, upper = np.empty((3, size), np.float32)
    plan = Plan(
        queries.values.copy(),
        shape,
        lower,
        upper,
        np.empty(size, np.int64),
        np.zeros(len(lengths)),
        np.ones(len(lengths)),
        conditioning,
        slack=error * np.sqrt(2 * lengths),
        margin=np.exp(ROUNDING * (lengths + 32)),
        peak=np.empty(len(lengths)),
        corner=np.minimum(lengths // 8, 3 + queries.radius // 16).clip(1, DEEPEST_CORNER),
    )
    keys = np.empty(size)
    _fill_plan(queries, normalize, plan, keys, np.zeros((2, 3 * lengths.max() + LANES), np.float32))
    plan.peak[:] = np.maximum.reduceat(abs(shape), queries.offsets[:-1])
    plan.order[:] = np.argsort(keys) - np.repeat(queries.offsets[:-1], lengths)
    return plan


@kernel()
def _fill_plan(queries: Queries, normalize: bool, plan: Plan, keys: Floats, room: Floats32) -> None:
    for query in range(len(queries.radius)):
        first, stop = queries.offsets[query], queries.offsets[query + 1]
        values, shape, length = queries.values[first:stop], plan.shape[first:stop], stop - first
        scale, mean, norm = standardize(values)
        if normalize:
            for k in range(length):
                value = ((values[k] - values[0]) * scale - mean) * (math.sqrt(length) / norm)
                plan.exact[first + k] = shape[k] = value
        else:
            center, size = values[0] + mean / scale, 1e-300
            for value in values:
                size = max(size, abs(value - center))
            plan.center[query], plan.scale[query] = center, 1 / size
            for k in range(length):
                shape[k] = (values[k] - center) * (1 / size)

        radius = min(queries.radius[query], length - 1)
        lower, upper = room[0], room[1]
        for k in range(length + 2 * radius):
            lower[k] = upper[k] = shape[min(max(k - radius, 0), length - 1)]
        slide_envelope(lower, upper, length, 2 * radius + 1, 1)

        # A point tells most where the envelope is far from the mean, and little beside another.
        for k in range(length):
            plan.lower[first + k], plan.upper[first + k] = lower[k], upper[k]
            gap = max(lower[k], -upper[k])
            crowding = (k % 2 > 0) + (k % 4 > 0) + (k % 8 > 0)
            in_corner = min(k, length - 1 - k) < plan.corner[query]
            keys[first + k] = query + (0.5 if in_corner else 0.3 * math.atan(0.5 * crowding - gap))


@kernel(inner=True)
def filter_limit(plan: Plan, query: int, cutoff: float) -> float:
    """Return the greatest squared estimate that a window within `cutoff` can have."""
    root = (cutoff * plan.scale[query] + plan.slack[query]) * plan.margin[query]
    return min(root * root, _LARGEST_LIMIT)


@kernel(inner=True)
def distance_bounds(plan: Plan, query: int, estimate: float) -> tuple[float, float]:
    """Return the least and greatest distance of a window with this squared estimate."""
    root, margin, slack = math.sqrt(np.float64(estimate)), plan.margin[query], plan.slack[query]
    low = (root / margin - slack) / plan.scale[query]
    return low, (root * margin + slack) / plan.scale[query] if root < FAR / 2 else math.inf

"""What the float32 filters need to know about each query, and how far they may be off.

The filters work in *filter units*: standard deviations if normalised, otherwise the query's largest
deviation from its mean. With u = 2⁻²⁴ and m points a query, they differ from the definition in two
ways.

Each difference of two points is off by at most some δ. A warping path has under 2m cells, so by the
triangle inequality its length, and therefore the least length, moves by at most δ·√(2m): the
`slack`. Normalised, a filter must keep points within `conditioning` = R standard deviations of the
anchor it subtracts before rounding. Each rounding then costs at most u·R, and a difference takes
fewer than 16, even that of a mean of 1,024 points summed in pairs. Running float64 sums over up to
8,192 steps add (m + 8,192)·2⁻⁵²·R² of a value that is at most √m. Unnormalised, the query is at
most 1 in size, so rounding it and a point costs 2u plus u of their difference. A mean costs u more
of both for each of its 10 levels; as its bound covers only m cells, δ = 10u allows for that.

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
_FEWEST_PROBES, _LARGEST_PROBE = 18, 1024


class Plan(NamedTuple):
    # An item for each point of `Queries.values`:
    exact: Floats  # the query as `warped_distance` takes it
    shape: Floats32  # in filter units
    lower: Floats32  # the envelope of `shape` over the band
    upper: Floats32
    # In the same places, the probes of each query, the most telling first. A *probe* is a block
    # of points between the corners, whose mean is held against the mean of the envelope.
    probe_start: Ints
    probe_lower: Floats32
    probe_upper: Floats32
    # An item for each query:
    center: Floats  # an unnormalised point in filter units is (point − center)·scale
    scale: Floats
    conditioning: Floats
    slack: Floats
    margin: Floats
    peak: Floats  # the greatest size of a point of `shape`
    corner: Ints  # rows and columns at each end of the DTW matrix
    probe_size: Ints  # a power of two


def make_plan(queries: Queries, normalize: bool) -> Plan:
    size, count = len(queries.values), len(queries.radius)
    shape, lower, upper, probe_lower, probe_upper = np.empty((5, size), np.float32)
    plan = Plan(
        queries.values.copy(),
        shape,
        lower,
        upper,
        np.empty(size, np.int64),
        probe_lower,
        probe_upper,
        *np.empty((6, count)),
        *np.empty((2, count), np.int64),
    )
    _fill_plan(
        queries, normalize, plan, np.zeros((2, 3 * queries.lengths.max() + LANES), np.float32)
    )
    return plan


@kernel()
def _fill_plan(queries: Queries, normalize: bool, plan: Plan, room: Floats32) -> None:
    for query in range(len(queries.radius)):
        first, stop = queries.offsets[query], queries.offsets[query + 1]
        values, shape, length = queries.values[first:stop], plan.shape[first:stop], stop - first
        scale, mean, norm = standardize(values)
        conditioning, center, size = 100 + 4 * math.sqrt(length), 0.0, 1.0
        if normalize:
            for k in range(length):
                value = ((values[k] - values[0]) * scale - mean) * (math.sqrt(length) / norm)
                plan.exact[first + k] = shape[k] = value
            drift = (length + 8192) * 2.0**-52 * conditioning**2 * math.sqrt(length)
            error = 16 * ROUNDING * conditioning + drift
        else:
            center, size, error = values[0] + mean / scale, 1e-300, 10 * ROUNDING
            for value in values:
                size = max(size, abs(value - center))
            for k in range(length):
                shape[k] = (values[k] - center) * (1 / size)
        plan.center[query], plan.scale[query] = center, 1 / size
        plan.conditioning[query], plan.slack[query] = conditioning, error * math.sqrt(2 * length)
        plan.margin[query] = math.exp(ROUNDING * (length + 32))

        radius = min(queries.radius[query], length - 1)
        corner = plan.corner[query] = max(min(length // 8, 3 + radius // 24, DEEPEST_CORNER), 1)
        lower, upper, peak = room[0], room[1], 0.0
        for k in range(length + 2 * radius):
            lower[k] = upper[k] = shape[min(max(k - radius, 0), length - 1)]
        slide_envelope(lower, upper, length, 2 * radius + 1, 1)
        for k in range(length):
            plan.lower[first + k], plan.upper[first + k] = lower[k], upper[k]
            peak = max(peak, abs(shape[k]))
        plan.peak[query] = peak
        plan.probe_size[query] = _place_probes(plan, first, length, corner, room[0])


@kernel(inner=True)
def _place_probes(plan: Plan, first: int, length: int, corner: int, keys: Floats32) -> int:
    """Fill in the probes of the query at `first`, and return their size."""
    middle, size = length - 2 * corner, 1
    while middle >= 2 * size * _FEWEST_PROBES and size < _LARGEST_PROBE:
        size *= 2
    starts, lowers, uppers = (
        plan.probe_start[first:],
        plan.probe_lower[first:],
        plan.probe_upper[first:],
    )
    for probe in range(middle // size):
        start, lower, upper = corner + probe * size, 0.0, 0.0
        for k in range(first + start, first + start + size):
            lower, upper = lower + plan.lower[k] / size, upper + plan.upper[k] / size
        key, at = _dullness(lower, upper, probe), probe
        while at and keys[at - 1] > key:
            keys[at], starts[at] = keys[at - 1], starts[at - 1]
            lowers[at], uppers[at], at = lowers[at - 1], uppers[at - 1], at - 1
        keys[at], starts[at], lowers[at], uppers[at] = key, start, lower, upper
    return size


@kernel(inner=True)
def _dullness(lower: float, upper: float, index: int) -> float:
    """A probe tells most where the envelope is far from the mean, and little beside another."""
    crowding = (index % 2 > 0) + (index % 4 > 0) + (index % 8 > 0)
    return 0.25 * crowding - max(lower, -upper)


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

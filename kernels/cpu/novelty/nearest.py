"""The distance from the newest window to the nearest earlier one.

Nearly always it is enough to know that some neighbour is near enough. The neighbour of the last
window, moved on by one point, usually is, and otherwise the search stops at the first that is. The
idea is DAMP's: Lu, Wu, Mueen, Zuluaga and Keogh, "Matrix Profile XXIV", KDD 2022.
"""

import math

from shapewatch.kernels.arrays import Floats
from shapewatch.kernels.cpu.distance import (
    FLAT_RANGE,
    TINY_SQUARES,
    is_flat,
    standardize,
    window_distance,
)
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import (
    LANES,
    Vector,
    first_bit,
    if_less,
    least,
    load,
    minimum,
    muladd,
    select,
    spread,
    sqrt,
)

_SLACK = 1e-8  # covers a tile's rounding, and that of `window_distance` to 32 bits
_HUGE = 1e300  # above any squared distance
_ABANDON_EVERY = 16  # points


@kernel("reassoc", "contract", inner=True)
def squared_bound(history: Floats, length: int, normalize: bool, lag: int) -> float:
    """Bound the last window's squared distance to the one `lag` back; NaN if that is no use."""
    window, other = history[-length:], history[-length - lag : -lag]
    squares = 0.0
    if not normalize:
        for k in range(length):
            squares += (window[k] - other[k]) ** 2
        return squares * (1 + _SLACK)
    if not has_shape(other):
        return math.nan
    own_sum = own_squares = other_sum = products = 0.0
    for k in range(length):
        own, offset = _minus(window[k], window[0]), _minus(other[k], other[0])
        own_sum += own
        own_squares += own * own
        other_sum += offset
        squares += offset * offset
        products += own * offset
    if min(own_squares, squares) < TINY_SQUARES:
        return math.nan
    norms = math.sqrt(length * own_squares - own_sum**2) * math.sqrt(
        length * squares - other_sum**2
    )
    return 2 * length * (1 + _SLACK - (length * products - own_sum * other_sum) / norms)


@kernel(inner=True)
def _minus(a: float, b: float) -> float:
    """Subtract out of reach of "reassoc", which may otherwise add up the offsets first."""
    return a - b


@kernel(inner=True)
def nearest(
    history: Floats, length: int, normalize: bool, enough: float, lag: int
) -> tuple[float, int]:
    """Return the last window's distance to its nearest neighbour, and how far back that starts.

    The search begins `lag` back, and may stop at any distance up to `enough`. The distance is
    infinite if no neighbour can be used. The window must be neither missing nor (if normalised)
    flat, and `history` must hold at least `LANES` windows that do not overlap it.
    """
    newest = len(history) - length
    window = history[newest:]
    scale, mean, norm = standardize(window) if normalize else (1.0, 0.0, 0.0)
    last_tile = newest - length + 1 - LANES
    tile = min(newest - lag - LANES // 2, last_tile)
    best, limit = math.inf, _HUGE
    for _ in range(last_tile // LANES + 3):  # backward from there, and round from the end
        first = max(tile, 0)
        tile = tile - LANES if tile > 0 else last_tile
        if normalize:
            squares = _normalized_squares(history, first, window, scale, mean, norm)
        else:
            squares = _raw_squares(history, first, window, limit)
        while squares <= limit:  # never the NaN of a missing or constant window
            lane = first_bit(squares <= least(minimum(squares, math.inf)))
            squares = select(1 << lane, math.inf, squares)
            other = history[first + lane : first + lane + length]
            if normalize and not has_shape(other):
                continue
            distance = window_distance(window, other, normalize)
            if distance < best:
                best, lag = distance, newest - first - lane
                if best <= enough:
                    return best, lag
                limit = best * best * (1 + _SLACK) + _SLACK * length * normalize
    return best, lag


@kernel(inner=True)
def has_shape(window: Floats) -> bool:
    """Tell whether a window is not flat. Most show it by their two ends."""
    return abs(window[-1] - window[0]) > 2 * FLAT_RANGE * abs(window[0]) or not is_flat(window, 0.0)


@kernel(inner=True)
def _raw_squares(history: Floats, first: int, window: Floats, limit: float) -> Vector:
    """Return the squared distances to the windows from `first` on, until all pass `limit`."""
    squares = spread(0.0)
    for part in range(0, len(window), _ABANDON_EVERY):
        for k in range(part, min(part + _ABANDON_EVERY, len(window))):
            gaps = load(history, first + k) - window[k]
            squares = muladd(gaps, gaps, squares)
        if not squares <= limit:
            break
    return squares


@kernel(inner=True)
def _normalized_squares(
    history: Floats, first: int, window: Floats, scale: float, mean: float, norm: float
) -> Vector:
    """Return the squared normalised distances to the windows from `first` on.

    Every window is taken relative to its own first point, as in `standardize`, so that offsets and
    spikes cost no digits and nothing need be kept for each window. One that varies so little that
    its squares underflow gets 0, which leaves it to `window_distance`.
    """
    length = len(window)
    origins = load(history, first)
    sums = squares = products = spread(0.0)
    for k in range(1, length):
        offsets = load(history, first + k) - origins
        sums += offsets
        squares = muladd(offsets, offsets, squares)
        products = muladd(offsets, (window[k] - window[0]) * scale, products)
    correlations = (products - sums * mean) / (sqrt(squares - sums * sums * (1 / length)) * norm)
    unknown = if_less(0.0, abs(sums) + abs(products), 0.0, math.nan)
    return if_less(squares, TINY_SQUARES, unknown, 2 * length * (1 - correlations))

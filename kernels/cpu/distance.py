"""The float64 routines that settle what a window is, and how far apart two are.

Sums run in explicit lanes, so their order and rounding are the same wherever they are called.
"""

import math

from shapewatch.kernels.arrays import Floats
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import ALL_LANES, LANES, load_padded, select, spread, total
from shapewatch.kernels.cpu.ranking import rank_value

FLAT_RANGE = 4 * 2.0**-52  # of a window's largest size
SAME_SHAPE = 2.0**-25  # a smaller normalised distance is rounding noise, and counts as zero
TINY_SQUARES = 1e-280  # a smaller sum of squares may have lost terms to underflow
_MAGNIFIER = 2.0**600  # brings such terms back in range, and rounds nothing


@kernel(inner=True)
def is_flat(window: Floats, min_std: float) -> bool:
    """Tell whether a window without missing points has no shape."""
    low = high = window[0]
    for value in window:
        low = value if value < low else low
        high = value if value > high else high
    if high - low <= FLAT_RANGE * (high if high > -low else -low):
        return True
    scale, _, norm = standardize(window)
    return norm / math.sqrt(len(window)) < min_std * scale


@kernel(inner=True)
def standardize(window: Floats) -> tuple[float, float, float]:
    """Return `scale`, and the mean and centred Euclidean norm of `(window − window[0])·scale`.

    Relative to the first point an offset costs no digits, and since that point is part of the
    spread, centring afterwards cancels no more than a factor of the length.
    """
    first, scale = window[0], 1.0
    while True:
        sums = squares = spread(0.0)
        for k in range(0, len(window), LANES):
            offsets = (load_padded(window, k, first) - first) * scale
            sums += offsets
            squares += offsets * offsets
        if total(squares) > TINY_SQUARES or scale > 1:
            mean = total(sums) / len(window)
            return scale, mean, math.sqrt(total(squares) - mean * total(sums))
        scale = _MAGNIFIER


@kernel()
def window_distance(a: Floats, b: Floats, normalize: bool) -> float:
    """Return the Euclidean distance of two windows, rounded for ranking.

    Neither may hold a missing point or, if normalised, be flat.
    """
    length = len(a)
    if not normalize:
        scale = 1.0
        while True:
            squares = spread(0.0)
            for k in range(0, length, LANES):
                gaps = (load_padded(a, k, 0) - load_padded(b, k, 0)) * scale
                squares += gaps * gaps
            if total(squares) > TINY_SQUARES or scale > 1:
                return rank_value(math.sqrt(total(squares)) / scale)
            scale = _MAGNIFIER

    a_scale, a_mean, a_norm = standardize(a)
    b_scale, b_mean, b_norm = standardize(b)
    squares = spread(0.0)
    for k in range(0, length, LANES):
        a_shape = ((load_padded(a, k, 0) - a[0]) * a_scale - a_mean) * (1 / a_norm)
        b_shape = ((load_padded(b, k, 0) - b[0]) * b_scale - b_mean) * (1 / b_norm)
        gaps = a_shape - b_shape
        if k + LANES > length:
            gaps = select(ALL_LANES >> (k + LANES - length), gaps, 0)
        squares += gaps * gaps
    distance = math.sqrt(length * total(squares))
    return rank_value(distance) if distance >= SAME_SHAPE else 0.0

"""Upper bounds on the distances along a diagonal, at O(1) a window."""

import math

import numpy as np

from shapewatch.kernels.arrays import Floats
from shapewatch.kernels.cpu.distance import TINY_SQUARES
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import LANES, load_padded, muladd, spread, total
from shapewatch.kernels.cpu.neighbors.tiles import TILE, Windows, clearly_shaped

# Rolling sums keep the rounding error of the largest value they ever held. They start afresh
# once that is this many times (times the length, if centred) what they stand for.
_MAX_CANCELLATION = 64


@kernel(inner=True)
def correlation_error(length: int) -> float:
    """Bound the error of a correlation from sums rolled for up to a tile."""
    return 8 * (length + TILE) * 2.0**-52 * _MAX_CANCELLATION * length


@kernel(inner=True)
def bound_diagonal(windows: Windows, first: int, lag: int, bounds: Floats, scratch: Floats) -> None:
    """Bound the distances from up to TILE windows, from `first` on, to those `lag` after them.

    A bound is infinite where either window may be missing or flat. `scratch` holds 2·TILE.
    """
    span = len(bounds) + windows.length - 1
    a, b = windows.points[first : first + span], windows.points[first + lag : first + lag + span]
    if windows.normalize:
        _bound_normalized(windows, a, b, bounds, scratch, scratch[TILE:])
    else:
        _bound_raw(a, b, bounds)


@kernel(inner=True)
def _bound_raw(a: Floats, b: Floats, bounds: Floats) -> None:
    length = len(a) - len(bounds) + 1
    a_new, b_new = a[length - 1 :], b[length - 1 :]
    squares = peak = np.nan
    for i in range(len(bounds)):
        squares += (a_new[i] - b_new[i]) ** 2
        if not peak <= _MAX_CANCELLATION * squares:
            a_window, b_window, lanes = a[i : i + length], b[i : i + length], spread(0.0)
            for k in range(0, length, LANES):
                gaps = load_padded(a_window, k, 0) - load_padded(b_window, k, 0)
                lanes += gaps * gaps
            squares = peak = total(lanes)
        peak = squares if squares > peak else peak
        bounds[i] = squares
        squares -= (a[i] - b[i]) ** 2
    margin = 1 + 2.0**-30 + correlation_error(length) / length
    for i in range(len(bounds)):
        bounds[i] = math.sqrt(bounds[i] * margin + TINY_SQUARES) if bounds[i] >= 0 else np.inf


@kernel(inner=True)
def _bound_normalized(
    windows: Windows, a: Floats, b: Floats, bounds: Floats, a_spreads: Floats, b_spreads: Floats
) -> None:
    length, count = windows.length, len(bounds)
    per_point, allowed = 1 / length, float(_MAX_CANCELLATION * length)
    i = 0
    while i < count:
        a_base, b_base = a[i], b[i]
        a_sum, b_sum, a_squares, b_squares, products = _pair_sums(
            a[i : i + length], b[i : i + length]
        )
        a_peak, b_peak, fresh = a_squares, b_squares, i
        while True:
            a_spread = a_squares - a_sum * a_sum * per_point
            b_spread = b_squares - b_sum * b_sum * per_point
            if i > fresh and not (a_peak <= allowed * a_spread and b_peak <= allowed * b_spread):
                break
            at = np.uint64(i)  # unsigned, to spare the test for a negative index
            a_spreads[at], b_spreads[at] = a_spread, b_spread
            bounds[at] = products - a_sum * b_sum * per_point
            i += 1
            if i == count:
                break
            a_old, a_new = a[at] - a_base, a[at + np.uint64(length)] - a_base
            b_old, b_new = b[at] - b_base, b[at + np.uint64(length)] - b_base
            a_sum += a_new - a_old
            b_sum += b_new - b_old
            a_squares += (a_new - a_old) * (a_new + a_old)
            b_squares += (b_new - b_old) * (b_new + b_old)
            products += a_new * b_new - a_old * b_old
            a_peak = a_peak if a_peak > a_squares else a_squares
            b_peak = b_peak if b_peak > b_squares else b_squares

    ceiling = 1 + 2.0**-29 + correlation_error(length)
    for i in range(count):
        correlation = bounds[i] / (math.sqrt(a_spreads[i]) * math.sqrt(b_spreads[i]))
        sure = clearly_shaped(windows, a[i], a_spreads[i])
        sure &= clearly_shaped(windows, b[i], b_spreads[i])
        bounds[i] = math.sqrt(2 * length * (ceiling - correlation)) if sure else np.inf


@kernel(inner=True)
def _pair_sums(a: Floats, b: Floats) -> tuple[float, float, float, float, float]:
    """Return Σa, Σb, Σa², Σb² and Σab, each window taken relative to its first point."""
    a_sum = b_sum = a_squares = b_squares = products = spread(0.0)
    for k in range(0, len(a), LANES):
        a_part, b_part = load_padded(a, k, a[0]) - a[0], load_padded(b, k, b[0]) - b[0]
        a_sum += a_part
        b_sum += b_part
        a_squares = muladd(a_part, a_part, a_squares)
        b_squares = muladd(b_part, b_part, b_squares)
        products = muladd(a_part, b_part, products)
    return total(a_sum), total(b_sum), total(a_squares), total(b_squares), total(products)

"""Statistics and covariances of inner windows, straight from their points.

`points` must run on for `LANES` items past the last window, since whole vectors are read.
"""

from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Floats
from shapewatch.kernels.cpu.distance import FLAT_RANGE
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import (
    LANES,
    Vector,
    if_less,
    load,
    maximum,
    minimum,
    muladd,
    spread,
    sqrt,
    store,
)

_TERMS_AT_ONCE = 64  # long sums go in two levels, so that rounding does not pile up


class Windows(NamedTuple):
    """Consecutive inner windows. The mean is centre + residue, which is exact at any offset.

    cov(i + 1, j + 1) = cov(i, j) + f(i)·g(j) + g(i)·f(j), as in Zimmerman et al.'s SCAMP.
    """

    centre: Floats
    residue: Floats
    norm: Floats  # the root of the sum of squared deviations
    scale: Floats  # 1 / norm, or 0 if the window is flat
    f: Floats
    g: Floats

    @staticmethod
    def empty(count: int) -> "Windows":
        return Windows(*np.empty((len(Windows._fields), count + LANES)))


@kernel()
def describe(points: Floats, inner: int, count: int, windows: Windows) -> None:
    """Fill in the first `count` windows, rounded up to whole vectors, in two passes."""
    for at in range(0, count, LANES):
        low = high = origin = load(points, at)
        rise = spread(0.0)
        for offset in range(inner):
            values = load(points, at + offset)
            low, high = minimum(low, values), maximum(high, values)
            rise += values - origin
        centre = origin + rise / inner

        residue = squares = spread(0.0)
        for begin in range(0, inner, _TERMS_AT_ONCE):
            part = spread(0.0)
            for offset in range(begin, min(begin + _TERMS_AT_ONCE, inner)):
                deviation = load(points, at + offset) - centre
                residue += deviation
                part = muladd(deviation, deviation, part)
            squares += part
        norm = sqrt(squares - residue * residue / inner)
        scale = if_less(0.0, norm, 1.0 / norm, 0.0)
        residue = residue / inner
        entering = load(points, at + inner)
        change = entering - origin
        deviations = (entering - centre - residue) + (origin - centre - residue)
        store(windows.f, at, change * 0.5)
        store(windows.g, at, deviations - change / inner)
        store(windows.centre, at, centre)
        store(windows.residue, at, residue)
        store(windows.norm, at, norm)
        store(windows.scale, at, if_less(FLAT_RANGE * maximum(high, -low), high - low, scale, 0.0))


@kernel(inner=True)
def deviate(points: Floats, windows: Windows, at: int | np.intp, deviations: Floats) -> None:
    """Write one window's deviations from its mean."""
    window, centre, residue = points[at:], windows.centre[at], windows.residue[at]
    for offset in range(len(deviations)):
        deviations[offset] = (window[offset] - centre) - residue


@kernel(inner=True)
def covariances(deviations: Floats, points: Floats, centres: Floats, at: int) -> Vector:
    """Return the sums of products of `deviations` with those of `LANES` windows from `at`."""
    centre, products = load(centres, at), spread(0.0)
    for begin in range(0, len(deviations), _TERMS_AT_ONCE):
        part = spread(0.0)
        for offset in range(begin, min(begin + _TERMS_AT_ONCE, len(deviations))):
            part = muladd(load(points, at + offset) - centre, deviations[np.uintp(offset)], part)
        products += part
    return products

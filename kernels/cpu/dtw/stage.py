"""Staging: runs of windows become float32 points, with a mean and a scale for each window."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shapewatch.kernels.arrays import Floats, Floats32
from shapewatch.kernels.cpu.distance import FLAT_RANGE, is_flat
from shapewatch.kernels.cpu.dtw.plan import FAR
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import (
    ALL_LANES,
    LANES,
    convert,
    first_bit,
    greatest,
    load,
    load_padded,
    maximum,
    minimum,
    muladd,
    spread,
    sqrt,
    store,
)

RUN = 4096  # the most windows staged at once
_LINE = 64  # bytes in a cache line
_BLOCK = 256  # windows whose sums are taken before their conditioning is looked at


class Stage(NamedTuple):
    """Window k, normalised, is (points[k : k + m] − mean[k])·inverse[k]."""

    points: Floats32
    mean: Floats32
    inverse: Floats32
    tails: Floats32  # a bound of the cost of its last corner; infinite if the window is ruled out
    # Room for one run:
    exact: Floats  # the points before rounding
    sums: Floats
    squares: Floats
    blocks: Floats32  # sums of adjacent points


def make_stage(size: int, longest: int) -> Stage:
    points, mean, inverse, tails = aligned_rows(4, size, np.float32)
    inverse.fill(1)
    (exact,) = aligned_rows(1, RUN + longest + 2 * LANES, np.float64)
    (blocks,) = aligned_rows(1, RUN + 2 * longest + LANES, np.float32)
    sums, squares = aligned_rows(2, _BLOCK, np.float64)
    return Stage(points, mean, inverse, tails, exact, sums, squares, blocks)


def aligned_rows(count: int, size: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return rows of at least `size` zeros, each starting on a cache line."""
    line = _LINE // np.dtype(dtype).itemsize
    size = (size // (64 * line) + 1) * 64 * line + 11 * line  # so that rows share no cache sets
    items = np.zeros(count * size + line, dtype)
    first = -items.ctypes.data % _LINE // items.itemsize
    return items[first : first + count * size].reshape(count, size)


@kernel(inner=True)
def stage_points(source: Floats, center: float, scale: float, stage: Stage, at: int, k: int) -> int:
    """Stage `source` from index `k` on. Return where its first missing point is, or its size."""
    for first in range(k, len(source), LANES):
        values = (load_padded(source, first, center) - center) * scale
        store(stage.exact, first, values)
        rounded = convert(values, np.float32)
        store(stage.points, at + first, minimum(maximum(rounded, -FAR), FAR))
        present = rounded >= -np.inf
        if present != ALL_LANES:
            return int(first + first_bit(~present))
    return len(source)


@kernel(inner=True)
def stage_windows(source: Floats, length: int, conditioning: float, stage: Stage, at: int) -> int:
    """Stage the leading windows of `source` for normalising, and return how many.

    The first is neither missing nor flat. The run ends before a window that is missing, may be
    flat, or has a point more than `conditioning` of its standard deviations from the first point.
    """
    anchor, sizes = source[0], spread(5e-324)
    for k in range(0, length, LANES):
        sizes = maximum(sizes, abs(load_padded(source[:length], k, anchor) - anchor))
    scale = min(1 / greatest(sizes), 1e308)
    stage_points(source[:length], anchor, scale, stage, at, 0)
    values = stage.exact
    sum_ = square = 0.0
    for value in values[:length]:
        sum_ += value
        square += value * value
    # Starting the peak from the size of flatness makes one test do for both.
    peak = max(greatest(sizes) * scale, abs(anchor) * scale * FLAT_RANGE * conditioning)

    windows = len(source) - length + 1
    for first in range(0, windows, _BLOCK):
        count = min(_BLOCK, windows - first)
        stage_points(source[: first + count + length], anchor, scale, stage, at, first + length)
        leaving, entering = values[first:], values[first + length :]
        for k in range(count):
            stage.sums[k], stage.squares[k] = sum_, square
            change = entering[k] - leaving[k]
            sum_ += change
            square += change * (entering[k] + leaving[k])
        sizes = inverses = spread(np.float32(0))
        for k in range(0, count, LANES):
            mean, slot = load(stage.sums, k) * (1 / length), at + first + k
            variance = convert(muladd(load(stage.squares, k), 1 / length, -mean * mean), np.float32)
            inverse = 1 / sqrt(maximum(variance, 1e-36))
            store(stage.mean, slot, minimum(maximum(convert(mean, np.float32), -FAR), FAR))
            store(stage.inverse, slot, inverse)
            sizes = maximum(sizes, abs(load(stage.points, slot + length)))
            inverses = maximum(inverses, inverse)

        # Where the block's extremes together are unsound, look at its windows one by one.
        highest = max(peak, greatest(sizes))
        if _is_sound(highest, greatest(inverses), conditioning):
            peak = highest
            continue
        for k in range(first, first + count):
            if k and not _is_sound(peak, stage.inverse[at + k], conditioning):
                return k
            peak = max(peak, abs(stage.points[at + k + length]))
    return windows


@kernel(inner=True)
def _is_sound(peak: float, inverse: float, conditioning: float) -> bool:
    """A missing point is staged as −FAR."""
    return peak * inverse <= conditioning and peak < FAR / 2


@kernel(inner=True)
def count_missing(source: Floats, length: int) -> int:
    """Count the leading windows of `source` that hold a missing point."""
    windows, count = len(source) - length + 1, 0
    for k in range(len(source)):
        if k == count + length or count >= windows:
            break
        if source[k] != source[k]:
            count = k + 1
    return min(count, windows)


@kernel(inner=True)
def count_flat(source: Floats, length: int) -> int:
    """Count some or all of the leading flat windows of `source`, whose first is not missing."""
    low = high = source[0]
    for k in range(len(source)):  # as long as all the points together are flat
        low, high = min(low, source[k]), max(high, source[k])
        if source[k] != source[k] or high - low > FLAT_RANGE * min(abs(low), abs(high)):
            if k >= length:
                return k - length + 1
            close = high - low <= 2 * FLAT_RANGE * max(abs(low), abs(high))
            return int(close and is_flat(source[:length], 0.0))
    return len(source) - length + 1

"""Envelopes: sliding minima and maxima."""

from typing import Any

from numpy.typing import NDArray

from shapewatch.kernels.cpu.dtw.vectors import greater, lesser
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import LANES, load, store


@kernel(inner=True)
def slide_envelope(
    lows: NDArray[Any], highs: NDArray[Any], count: int, width: int, stride: int
) -> None:
    """Replace the first `count` items by the extreme of `width` items, `stride` apart, from there.

    Each pass doubles the width covered. The arrays must be `LANES` longer than what is read.
    """
    covered = 1
    while covered < width:
        step = covered if 2 * covered <= width else width - covered
        covered += step
        for k in range(0, count + (width - covered) * stride, LANES):
            store(lows, k, lesser(load(lows, k), load(lows, k + step * stride)))
            store(highs, k, greater(load(highs, k), load(highs, k + step * stride)))

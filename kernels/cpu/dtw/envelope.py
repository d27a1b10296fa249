"""Sliding minima, from which envelopes are made."""

from shapewatch.kernels.arrays import Floats32
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import LANES, load, minimum, store


@kernel(inner=True)
def slide_minimum(items: Floats32, count: int, width: int, stride: int) -> None:
    """Replace each of the first `count` items by the least of `width`, `stride` apart, from it on.

    Each pass doubles the width covered. The array must be `LANES` longer than what is read.
    """
    covered = 1
    while covered < width:
        step = covered if 2 * covered <= width else width - covered
        covered += step
        for k in range(0, count + (width - covered) * stride, LANES):
            store(items, k, minimum(load(items, k), load(items, k + step * stride)))

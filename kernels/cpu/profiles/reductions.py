"""Areas and summaries of profiles that are already computed."""

import numpy as np

from shapewatch.kernels.arrays import Floats, Floats32
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import (
    LANES,
    convert,
    greatest,
    least,
    load,
    maximum,
    minimum,
    spread,
    total,
)


@kernel()
def sum_areas(profiles: Floats32, cover: Floats32, areas: Floats) -> None:
    """Write each row's sum of fmin(row, cover)."""
    whole = len(cover) - len(cover) % LANES
    for row in range(len(profiles)):
        sums = spread(0.0)
        for at in range(0, whole, LANES):
            lesser = minimum(load(profiles, row * len(cover) + at), load(cover, at))
            sums += convert(lesser, np.float64)
        area = total(sums)
        for at in range(whole, len(cover)):
            area += profiles[row, at] if profiles[row, at] < cover[at] else cover[at]
        areas[row] = area


@kernel()
def summarize_blocks(profiles: Floats32, block: int, summary: Floats32) -> None:
    """Write the least, greatest and sum of each `block` items to the rows of `summary`."""
    for number in range(summary.shape[1]):
        low, high, sums = spread(np.float32(np.inf)), spread(np.float32(0)), spread(0.0)
        for at in range(number * block, (number + 1) * block, LANES):
            values = load(profiles, at)
            low, high = minimum(values, low), maximum(values, high)
            sums += convert(maximum(values, 0), np.float64)
        summary[0, number], summary[1, number] = least(low), greatest(high)
        summary[2, number] = total(sums)

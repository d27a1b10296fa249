"""Where windows wait between the steps of the filter, until there are enough to fill the lanes."""

from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Floats32, Ints
from shapewatch.kernels.cpu.dtw.screen import NEVER
from shapewatch.kernels.cpu.dtw.stage import Stage
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import ALL_LANES, LANES, first_bit, load

# The steps after the screen: the bound of a group, that of a lone window, and its estimate.
GROUP, LONE, ESTIMATE = range(3)
_FEWEST_IN_A_GROUP = 3


class Stacks(NamedTuple):
    """A row for each step."""

    slots: Ints  # of each item's first window
    widths: Floats32  # how many windows it spans
    heights: Ints


def make_stacks(size: int) -> Stacks:
    return Stacks(
        np.empty((3, size), np.int64), np.empty((3, size), np.float32), np.zeros(3, np.int64)
    )


@kernel(inner=True)
def push(stacks: Stacks, step: int, slot: int, width: int) -> None:
    height = stacks.heights[step]
    stacks.slots[step, height], stacks.widths[step, height] = slot, width
    stacks.heights[step] += 1


@kernel(inner=True)
def next_step(stacks: Stacks, clear: bool) -> int:
    """Return the step to take, or −1. Only to `clear` the stacks may it leave lanes idle."""
    for step in range(ESTIMATE, -1, -1):  # the last may lower the cutoff for the others
        if stacks.heights[step] >= LANES:
            return step
    for step in range(ESTIMATE + 1):
        if clear and stacks.heights[step]:
            return step
    return -1


@kernel(inner=True)
def pop_lanes(stacks: Stacks, step: int) -> int:
    """Lower a stack, leaving 16 items just above it. Return the lanes that are not mere padding."""
    count: int = min(stacks.heights[step], LANES)
    stacks.heights[step] -= count
    for k in range(count, LANES):
        stacks.slots[step, k], stacks.widths[step, k] = (
            stacks.slots[step, 0],
            stacks.widths[step, 0],
        )
    return (1 << count) - 1


@kernel(inner=True)
def stack_survivors(
    stacks: Stacks, stage: Stage, slot: int, stop: int, widest: int, tolerance: float
) -> None:
    """Stack the windows still standing from `slot` to `stop`, in groups where that pays.

    A group's windows normalise a point alike to within `tolerance`, or its bound would be weak.
    """
    while slot < stop:
        standing = load(stage.tails, slot) < NEVER
        if not standing & 1:
            slot += first_bit(standing) if standing else LANES
            continue
        mean, deviation = stage.mean[slot], 1 / stage.inverse[slot]
        end, last, members = min(slot + widest, stop), slot, 0
        for at in range(slot, end, LANES):
            inverse = load(stage.inverse, at)
            drift = abs(load(stage.mean, at) - mean) * inverse + abs(inverse * deviation - 1)
            standing = (load(stage.tails, at) < NEVER) & (ALL_LANES >> max(at + LANES - end, 0))
            apart = standing & (drift > tolerance)
            standing &= (apart & -apart) - 1  # those before the first that is apart
            while standing:
                last, members = at + first_bit(standing), members + 1
                standing &= standing - 1
            if apart:
                break
        last = last if members >= _FEWEST_IN_A_GROUP else slot
        push(stacks, GROUP if last > slot else LONE, slot, last + 1 - slot)
        slot = last + 1

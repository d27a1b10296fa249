"""Where windows wait between the steps of the filter, until there are enough to fill the lanes."""

from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Floats32, Ints
from shapewatch.kernels.cpu.dtw.screen import NEVER
from shapewatch.kernels.cpu.dtw.stage import Stage
from shapewatch.kernels.cpu.dtw.vectors import last_bit
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import ALL_LANES, LANES, count_bits, first_bit, load

# The steps after the screen. Up to GROUP they bound groups of windows, each step at half the grain
# of the one before. The last estimates lone windows.
GROUP, ESTIMATE = 6, 7
_FEWEST_GRAINS = 24  # in a query
_MOST_CREDIT, _RETRY = 64, 0.2


class Stacks(NamedTuple):
    """A row for each step."""

    slots: Ints  # of each item's first window
    widths: Floats32  # how many windows it spans
    heights: Ints
    credits: Floats32  # the groups that it has lately ruled out, over those that would pay for it


def make_stacks(size: int) -> Stacks:
    steps = ESTIMATE + 1
    return Stacks(
        np.empty((steps, size), np.int64),
        np.empty((steps, size), np.float32),
        np.zeros(steps, np.int64),
        np.zeros(steps, np.float32),
    )


@kernel(inner=True)
def grain_of(step: int) -> int:
    return 1 << (GROUP - step)


@kernel(inner=True)
def step_after(stacks: Stacks, step: int, length: int) -> int:
    """Return the next bound that is worth trying. Coarse ones tell little of a noisy signal."""
    step += 1
    while step < GROUP and (stacks.credits[step] < 0 or length < _FEWEST_GRAINS * grain_of(step)):
        step += 1
    return step


@kernel(inner=True)
def note_outcome(stacks: Stacks, step: int, tried: int, passed: int) -> None:
    """Credit a bound with what it ruled out. Those in debt get another try now and then."""
    price = count_bits(tried) * (1 / 8 + 1 / grain_of(step))  # laying out, and sweeping
    stacks.credits[step] = min(
        stacks.credits[step] + count_bits(tried & ~passed) - price, _MOST_CREDIT
    )
    for coarser in range(step):
        stacks.credits[coarser] += _RETRY * (stacks.credits[coarser] < 0)


@kernel(inner=True)
def push(stacks: Stacks, step: int, slot: int, width: int) -> None:
    step = ESTIMATE if step == GROUP and width == 1 else step  # which costs little more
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
    stacks: Stacks, step: int, stage: Stage, slot: int, stop: int, widest: int, tolerance: float
) -> None:
    """Stack the windows still standing from `slot` to `stop`, in groups.

    A group's windows normalise a point alike to within `tolerance`, or its bound would be weak.
    """
    tails, means, inverses = stage.tails, stage.mean, stage.inverse
    while slot < stop:
        standing = load(tails, slot) < NEVER
        if not standing & 1:
            slot += first_bit(standing) if standing else LANES
            continue
        mean, deviation = means[slot], 1 / inverses[slot]
        end, last = min(slot + widest, stop), slot
        for at in range(slot, end, LANES):
            inverse = load(inverses, at)
            drift = abs(load(means, at) - mean) * inverse + abs(inverse * deviation - 1)
            standing = (load(tails, at) < NEVER) & (ALL_LANES >> max(at + LANES - end, 0))
            apart = standing & (drift > tolerance)
            standing &= (apart & -apart) - 1  # those before the first that is apart
            last = at + last_bit(standing) if standing else last
            if apart:
                break
        push(stacks, step, slot, last + 1 - slot)
        slot = last + 1

"""The search for major extrema, which follows a series from one leg to the next."""

import math
from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Floats, Ints, Span
from shapewatch.kernels.cpu.jit import kernel

RESTART = -1  # stands among the extrema for a missing point, which no segment may span


class Zigzag(NamedTuple):
    """How far the search has come. The default is its state before any point."""

    direction: int = 0  # 1 rising, −1 falling, or 0 until the series has moved by the prominence
    low: float = math.inf  # of the current leg; until there is one, of all points
    high: float = -math.inf
    candidate: int = -1  # the furthest point of the current leg


def find_extrema(points: Span, prominence: float, state: Zigzag) -> tuple[Ints, Zigzag]:
    """Return the extrema that these further points confirm, with restarts, and the new state."""
    found = np.empty(len(points.values), np.int64)
    count, after = _follow(points.values, points.start, prominence, state, found)
    return found[:count].copy(), after


@kernel()
def _follow(
    values: Floats, start: int, prominence: float, state: Zigzag, found: Ints
) -> tuple[int, Zigzag]:
    direction, low, high, candidate = state
    count = 0
    for k in range(len(values)):
        value = values[k]
        if value != value:
            if direction:
                found[count] = RESTART
                count += 1
            direction, low, high, candidate = 0, math.inf, -math.inf, -1
            continue
        turns_up = direction <= 0 and value - low >= prominence
        if turns_up or (direction >= 0 and high - value >= prominence):
            if direction:  # the first leg has no end before it, so starts from no extremum
                found[count] = candidate
                count += 1
            direction, low, high, candidate = 1 if turns_up else -1, value, value, start + k
        elif value > high or value < low:
            if direction == (1 if value > high else -1):
                candidate = start + k
            low, high = min(low, value), max(high, value)
    return count, Zigzag(direction, low, high, candidate)

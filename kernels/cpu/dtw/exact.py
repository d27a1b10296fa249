"""The float64 DTW distance, which has the last word on every backend."""

import math

import numpy as np

from shapewatch.kernels.arrays import Floats
from shapewatch.kernels.cpu.distance import SAME_SHAPE, standardize
from shapewatch.kernels.cpu.jit import kernel

# Unnormalised points are magnified, which rounds nothing, so that their squares cannot underflow.
_MAGNIFIER = 2.0**160  # small enough for the largest values
_TINY, _TINY_MAGNIFIER = 1e-100, 2.0**800
_ROWS = 4


@kernel(inner=True)
def warped_distance(
    query: Floats, window: Floats, radius: int, normalize: bool, at_most: float, room: Floats
) -> float:
    """Return the DTW distance in a Sakoe-Chiba band.

    If `normalize`, the query is already normalised. The distance is known to be `at_most`, which
    spares the cells beyond it and changes no digit of the answer. `room` holds 4m + 8 numbers.
    """
    length = len(query)
    points, row = room[:length], room[length:]  # row[j + 1] is the cost of reaching column j
    unit = 1.0 if normalize else _TINY_MAGNIFIER
    for j in range(0 if normalize else length):
        if abs(window[j]) > _TINY or abs(query[j]) > _TINY:
            unit = _MAGNIFIER
            break
    scale, mean, norm = standardize(window) if normalize else (1.0, 0.0, 1.0)
    origin, stretch = (window[0], math.sqrt(length) / norm) if normalize else (0.0, unit)
    for j in range(length):
        points[j] = ((window[j] - origin) * scale - mean) * stretch
        row[j + 1] = math.inf
    row[0] = 0.0
    ceiling = (at_most * unit) ** 2

    # Four rows advance together, as each cell waits for the one before. A wall closes the band.
    walls, radius = room[2 * length + 1 :], min(radius, length)
    for k in range(2 * (radius + _ROWS) - 1):
        walls[k] = 0.0 if abs(k - radius - (_ROWS - 1)) <= radius else math.inf
    walls0, walls1, walls2, walls3 = walls[3:], walls[2:], walls[1:], walls
    first, last = 0, -1  # the columns of the row above that are within the ceiling
    costs = (math.inf, math.inf, math.inf, math.inf)
    for i in range(0, length, _ROWS):
        end = length - 1
        value0, value1 = query[i] * unit, query[min(i + 1, end)] * unit
        value2, value3 = query[min(i + 2, end)] * unit, query[min(i + 3, end)] * unit
        first, stop = max(first, i - radius), min(length, i + radius + _ROWS)
        diagonal, row[first] = row[first], math.inf
        left0 = left1 = left2 = left3 = math.inf
        for j in range(first, stop):
            point, up, at = points[np.uint64(j)], row[np.uint64(j + 1)], np.uint64(j - i + radius)
            cost0 = _cell(point - value0, walls0[at], diagonal, up, left0)
            cost1 = _cell(point - value1, walls1[at], left0, left1, cost0)
            cost2 = _cell(point - value2, walls2[at], left1, left2, cost1)
            left3 = row[np.uint64(j + 1)] = _cell(point - value3, walls3[at], left2, left3, cost2)
            diagonal, left0, left1, left2 = up, cost0, cost1, cost2
            if j > last and min(left0, left1, left2, left3) > ceiling:
                stop = j + 1
                break
        costs, last = (left0, left1, left2, left3), stop - 1
        while last > first and row[last + 1] > ceiling:
            row[last + 1] = math.inf
            last -= 1
        while first < last and row[first + 1] > ceiling:
            first += 1
    distance = math.sqrt(costs[(length - 1) % _ROWS]) / unit
    return 0.0 if normalize and distance < SAME_SHAPE else distance


@kernel(inner=True)
def _cell(gap: float, wall: float, first: float, second: float, latest: float) -> float:
    """Return the cost of a cell, given those of the three before it."""
    earlier = first if first < second else second
    return gap * gap + wall + (latest if latest < earlier else earlier)

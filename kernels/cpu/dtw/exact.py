"""The float64 DTW distance, which has the last word on every backend."""

import math

from shapewatch.kernels.arrays import Floats
from shapewatch.kernels.cpu.distance import SAME_SHAPE, standardize
from shapewatch.kernels.cpu.jit import kernel

# Unnormalised points are magnified, which rounds nothing, so that their squares cannot underflow.
_MAGNIFIER = 2.0**160  # small enough for the largest values
_TINY, _TINY_MAGNIFIER = 1e-100, 2.0**800


@kernel(inner=True)
def warped_distance(
    query: Floats, window: Floats, radius: int, normalize: bool, at_most: float, room: Floats
) -> float:
    """Return the DTW distance in a Sakoe-Chiba band.

    If `normalize`, the query is already normalised. The distance is known to be `at_most`, which
    spares the cells beyond it and changes no digit of the answer. `room` holds 2m + 2 numbers.
    """
    length = len(query)
    points, row = room[:length], room[length:]  # row[j + 1] is the cost of reaching column j
    unit = 1.0 if normalize else _TINY_MAGNIFIER
    for j in range(0 if normalize else length):
        if abs(window[j]) > _TINY or abs(query[j]) > _TINY:
            unit = _MAGNIFIER
            break
    scale, mean, norm = standardize(window) if normalize else (1.0, 0.0, 1.0)
    for j in range(length):
        shape = ((window[j] - window[0]) * scale - mean) * (math.sqrt(length) / norm)
        points[j] = shape if normalize else window[j] * unit
        row[j + 1] = math.inf
    row[0] = 0.0
    ceiling = (at_most * unit) ** 2

    first, last = 0, -1  # the columns of the row above that are within the ceiling
    for i in range(length):
        value, first, stop = query[i] * unit, max(first, i - radius), min(length, i + radius + 1)
        left, diagonal = math.inf, row[first]
        row[first] = math.inf
        for j in range(first, stop):
            gap, up = points[j] - value, row[j + 1]
            before = up if up < diagonal else diagonal
            left = gap * gap + (left if left < before else before)
            row[j + 1], diagonal = left, up
            if j > last and left > ceiling:
                stop = j + 1
                break
        last = stop - 1
        while last > first and row[last + 1] > ceiling:
            row[last + 1] = math.inf
            last -= 1
        while first < last and row[first + 1] > ceiling:
            first += 1
    distance = math.sqrt(row[length]) / unit
    return 0.0 if normalize and distance < SAME_SHAPE else distance

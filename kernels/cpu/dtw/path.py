"""The warping path of a match."""

import math

import numpy as np
from numpy.typing import NDArray

from shapewatch.kernels.arrays import Floats, Ints
from shapewatch.kernels.cpu.jit import kernel

MOST_CELLS = 10**9  # a byte each
_BOTH, _UP, _LEFT = range(3)  # where the cheapest path to a cell comes from


def cheapest_path(query: Floats, window: Floats, radius: int, normalize: bool) -> Ints:
    """Return the path's cells from the first to the last. Ties go to the diagonal step."""
    length = len(query)
    width = min(2 * radius + 1, length)
    if length * width > MOST_CELLS:
        raise ValueError(f"a path is traced through at most {MOST_CELLS:,} cells; narrow the band")
    shapes = np.array([query, window])
    shapes -= shapes[:, :1] if normalize else query[0]
    shapes /= abs(shapes).max(axis=1 if normalize else None, keepdims=True)  # for tiny units
    if normalize:
        shapes = (shapes - shapes.mean(axis=1, keepdims=True)) / shapes.std(axis=1, keepdims=True)
    path, moves = np.empty((2 * length, 2), np.int64), np.empty((length, width), np.int8)
    steps = _trace(shapes[0], shapes[1], radius, np.full(length + 1, np.inf), moves, path)
    return path[:steps][::-1].copy()


@kernel()
def _trace(
    query: Floats, window: Floats, radius: int, row: Floats, moves: NDArray[np.int8], path: Ints
) -> int:
    """Write the path backward, and return its length."""
    length, row[0] = len(query), 0.0
    for i in range(length):
        first = max(i - radius, 0)
        left, diagonal, row[first] = math.inf, row[first], math.inf
        for j in range(first, min(i + radius + 1, length)):
            up = row[j + 1]
            before = min(diagonal, up, left)
            moves[i, j - first] = _BOTH if diagonal == before else _UP if up == before else _LEFT
            left = row[j + 1] = before + (query[i] - window[j]) ** 2
            diagonal = up
    i, j, steps = length - 1, length - 1, 0
    while i >= 0:
        path[steps, 0], path[steps, 1] = i, j
        move = moves[i, j - max(i - radius, 0)]
        i, j, steps = i - (move != _LEFT), j - (move != _UP), steps + 1
    return steps

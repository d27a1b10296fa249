"""Window statistics, kept by tiles and brought up to a length only when a tile is needed."""

import math
from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Floats, Floats32, Ints
from shapewatch.kernels.cpu.distance import FLAT_RANGE, TINY_SQUARES, is_flat
from shapewatch.kernels.cpu.jit import kernel

TILE = 512  # windows

MISSING, FLAT = -1.0, -2.0  # the `weight` of a window that takes no part


class Windows(NamedTuple):
    """The windows of one length. Kernels name a window by its index in `points`."""

    points: Floats
    origin: int  # the stream position of window 0
    length: int
    normalize: bool
    min_std: float
    # The window in each tile's first slot. Tiles are aligned to stream positions, so the first may
    # begin before the points. They adjoin, except where other parts' blocks lie between.
    firsts: Ints


class Tiles(NamedTuple):
    """What a scan needs of each tile, and of the window in each slot.

    A tile's points enter float32 as y = (x − center)/unit. For a query q, the score
    `(q·y)·weight + bias` of a window rises as it gets nearer, and is never too low.
    """

    length: Ints  # the length that a tile's sums have reached
    center: Floats
    unit: Floats
    sums: Floats  # of a window's points, less its first
    squares: Floats
    weight: Floats32
    bias: Floats32

    @classmethod
    def allocate(cls, count: int) -> "Tiles":
        slots = count * TILE
        center, unit = np.empty((2, count))
        sums, squares = np.empty((2, slots))
        weight, bias = np.empty((2, slots), np.float32)
        return cls(np.zeros(count, np.int64), center, unit, sums, squares, weight, bias)


@kernel(inner=True)
def tile_range(windows: Windows, tile: int) -> tuple[int, int]:
    """Return a tile's first window, and the one after its last. It may have none."""
    first, count = windows.firsts[tile], len(windows.points) - windows.length + 1
    stop = first + TILE if first + TILE < count else count
    first = first if first > 0 else 0
    return first, stop if stop > first else first


@kernel(inner=True)
def slot_shift(windows: Windows, tile: int) -> int:
    """Return what to add to the index of one of a tile's windows to get its slot."""
    return int(tile * TILE - windows.firsts[tile])


@kernel(inner=True)
def tile_at(windows: Windows, i: int) -> int:
    """Return the tile that holds window i, or else the last one before it, or else the first."""
    low, high = 0, len(windows.firsts)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if windows.firsts[middle] <= i else (low, middle)
    return low


@kernel(inner=True)
def holds(windows: Windows, tile: int, i: int) -> bool:
    return bool(0 <= i - windows.firsts[tile] < TILE)


@kernel(inner=True)
def count_left_out(windows: Windows, tiles: Tiles, tile: int) -> tuple[int, int]:
    """Count the missing and the flat windows of a prepared tile."""
    first, stop = tile_range(windows, tile)
    weights = tiles.weight[first + slot_shift(windows, tile) :]
    missing = flat = 0
    for k in range(stop - first):
        missing += weights[k] == MISSING
        flat += weights[k] == FLAT
    return missing, flat


@kernel(inner=True)
def dot_error(length: int) -> float:
    """Bound a float32 dot product's error, relative to the product of the two norms.

    A sum of m products errs by at most m roundings; the rest covers the casts and the score.
    """
    return (length + 16) * 2.0**-24 * (1 + length * 2.0**-22)


@kernel(inner=True)
def prepare_tile(windows: Windows, tiles: Tiles, tile: int) -> None:
    """Bring a tile's statistics up to the current length.

    Mean and deviation follow from the last length's by one more term in two sums (Kraeva and
    Zymbler's recurrences, taken relative to each window's first point to keep their digits).
    """
    first, stop = tile_range(windows, tile)
    reached, length = tiles.length[tile], windows.length
    if reached == length or first >= stop:
        return
    tiles.length[tile] = length
    points, count = windows.points[first : stop + length - 1], stop - first
    shift = slot_shift(windows, tile)
    slots = slice(first + shift, stop + shift)
    sums, squares = tiles.sums[slots], tiles.squares[slots]

    if reached == 0:
        tiles.center[tile], tiles.unit[tile] = np.nan, 1e-300
        for i in range(count):
            sums[i] = squares[i] = 0.0
            if points[i] == points[i] and (i <= count // 2 or math.isnan(tiles.center[tile])):
                tiles.center[tile] = points[i]
    center, unit = tiles.center[tile], tiles.unit[tile]
    for value in points[reached + count - 1 if reached else 0 :]:
        unit = abs(value - center) if abs(value - center) > unit else unit
    tiles.unit[tile] = unit

    for k in range(reached, length):
        latest = points[k:]
        for i in range(count):
            offset = latest[i] - points[i]
            sums[i] += offset
            squares[i] += offset * offset

    weight, bias = tiles.weight[slots], tiles.bias[slots]
    if _weigh(windows, points, sums, squares, center, unit, weight, bias):
        _weigh_doubtful(windows, points, sums, weight, bias)


@kernel(inner=True)
def clearly_shaped(windows: Windows, first_point: float, spread: float) -> bool:
    """Tell from a window's centred sum of squares that it is neither missing, flat nor tiny."""
    flat_spread = (2 * FLAT_RANGE * first_point) ** 2 + 1.001 * windows.min_std**2
    return spread > windows.length * flat_spread + TINY_SQUARES


@kernel(inner=True)
def _weigh(
    windows: Windows,
    points: Floats,
    sums: Floats,
    squares: Floats,
    center: float,
    unit: float,
    weight: Floats32,
    bias: Floats32,
) -> int:
    """Set each window's weight and bias, and count those left in doubt, with a bias of NaN.

    Normalised, the query has norm 1 and the score is the correlation plus its error. Raw, the
    score is 2q·y − |y|², which is |q|² less the squared distance.
    """
    length, error = windows.length, np.float32(dot_error(windows.length))
    per_point, per_unit = 1 / length, 1 / unit
    doubtful = 0
    for i in range(len(sums)):
        mean = sums[i] * per_point
        spread = squares[i] - sums[i] * mean
        level = (points[i] - center + mean) * per_unit
        scaled = np.float32(spread * per_unit * per_unit)
        energy = scaled + np.float32(length * level * level)
        if windows.normalize:
            sure = clearly_shaped(windows, points[i], spread) & (scaled > np.float32(1e-30))
            weight[i] = np.float32(1) / np.sqrt(scaled)
            lift = error * np.sqrt(energy) * weight[i]
        else:
            sure = (spread >= 0) & (unit * unit > 1e20 * TINY_SQUARES)
            weight[i], lift = 2, -energy
        bias[i] = lift if sure else np.float32(np.nan)
        doubtful += not sure
    return doubtful


@kernel(inner=True)
def _weigh_doubtful(
    windows: Windows, points: Floats, sums: Floats, weight: Floats32, bias: Floats32
) -> None:
    """Make a doubtful window fail every filter if it takes no part, and otherwise pass all."""
    length, constant_until = windows.length, 0
    for i in range(len(sums)):
        if not math.isnan(bias[i]):
            continue
        constant_until = constant_until if constant_until > i else i + 1
        while constant_until < i + length and points[constant_until] == points[i]:
            constant_until += 1
        if math.isnan(sums[i]):
            weight[i], bias[i] = MISSING, -np.inf
        elif windows.normalize and (
            constant_until == i + length or is_flat(points[i : i + length], windows.min_std)
        ):
            weight[i], bias[i] = FLAT, -np.inf
        else:
            weight[i], bias[i] = 0, np.inf

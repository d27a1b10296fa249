"""One segment's profile, in one sweep along the series.

The segment's inner windows are the rows and the series' are the columns. A cell's *gap* is
1 − correlation, which is its squared distance over 2·inner. Covariances pass down the diagonals in
float64, and gaps are float32. With V vectors to a column, row i sits in vector i mod V and lane
i div V, so that a vector's diagonal predecessors are simply the vector before it.

A diagonal carries the rounding error of the largest windows it has passed. So a row or column
whose norm is `fall` times below the peak since the last such one is computed from its points.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapewatch.kernels.arrays import Floats, Floats32, Ints
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import (
    LANES,
    convert,
    least,
    load,
    maximum,
    minimum,
    muladd,
    spread,
    store,
)
from shapewatch.kernels.cpu.profiles.selection import step_down, step_up
from shapewatch.kernels.cpu.profiles.windows import (
    Windows,
    covariances,
    describe,
    deviate,
)

SEEDS = 4 * LANES  # columns for which the direct rows are computed in one go


class Shape(NamedTuple):
    inner: int
    width: int
    height: int  # `width`, rounded up to whole vectors
    rank: int
    fall: float
    zero: float  # a gap up to this is rounding error


class Workspace(NamedTuple):
    """One thread's arrays. Those of `height` items are in the order of the lanes."""

    rows: Windows  # in their own order
    slots: NDArray[np.uint32]  # [width] where each row sits; unsigned indices are the cheapest
    direct: NDArray[np.uint32]  # [width] the rows that are computed from their points
    f: Floats  # [height] of the row before, or 0 for a direct row
    g: Floats
    scale: Floats  # [height] NaN past the last row, which every minimum passes over
    flatness: Floats32  # [height] 1/2 for a flat row, else 0
    covariance: Floats  # [LANES + height] a spare vector, then the last column
    seeds: Floats  # [width·SEEDS] the direct rows' covariances with the next columns
    deviations: Floats  # [inner]
    gaps: Floats32  # [height·(width + 1)] this block of columns, then the last one's suffix minima
    prefix: Floats32  # [height] the rows' minima over this block so far
    minima: Floats32  # [2·height] of a window's rows, then of its columns


@kernel()
def sweep(
    history: Floats,
    points: Floats,
    columns: Windows,
    runs: Ints,
    shape: Shape,
    work: Workspace,
    out: Floats32,
    segments: Ints,
    places: Ints,
    begin: int,
    end: int,
) -> None:
    """Write the profile of the segment at `history[segments[i]]` from `out[places[i]]` on.

    `runs` are the [first, stop) of the windows of `points` that are not missing; those from `begin`
    to `end` are done. `columns` describes the inner windows of `points`.
    """
    for number in range(len(segments)):
        segment = history[segments[number] :]
        describe(segment, shape.inner, shape.width, work.rows)
        direct = _lay_out_rows(shape, work)
        for run in range(len(runs)):
            first, stop = max(runs[run, 0], begin), min(runs[run, 1], end)
            if first < stop:
                profile = out[places[number] + first : places[number] + stop]
                _sweep_run(segment, direct, points, columns, first, shape, work, profile)


@kernel(inner=True)
def _lay_out_rows(shape: Shape, work: Workspace) -> int:
    """Put the rows into their lanes, and return how many are direct."""
    direct, peak = 0, 0.0
    for row in range(shape.width):
        slot, scale = work.slots[row], work.rows.scale[row]
        work.scale[slot] = scale
        work.flatness[slot] = 0.0 if scale else 0.5
        if row == 0 or peak * scale > shape.fall:
            work.direct[direct] = row
            work.f[slot] = work.g[slot] = peak = 0.0
            direct += 1
        else:
            work.f[slot], work.g[slot] = work.rows.f[row - 1], work.rows.g[row - 1]
        peak = max(peak, work.rows.norm[row])
    return direct


@kernel(inner=True)
def _sweep_run(
    segment: Floats,
    direct: int,
    points: Floats,
    columns: Windows,
    first: int,
    shape: Shape,
    work: Workspace,
    profile: Floats32,
) -> None:
    """Write the profile at the windows from `first` on.

    Row minima over the last `width` columns come from van Herk's method: the lesser of a prefix
    of this block of columns and a suffix of the last.
    """
    width, height = shape.width, shape.height
    zero = np.float32(shape.zero)
    _fill_with_infinity(work.prefix)
    _fill_with_infinity(work.minima)
    flat_rows = False
    for at in range(0, height, LANES):
        flat_rows |= (load(work.flatness, at) > 0) != 0
    gap, peak, place = zero, 0.0, 0
    steps = len(profile) + width - 1
    first = max(first, 0)  # tells the compiler that no index counts from the end
    for step in range(steps):
        column = first + step
        if step % SEEDS == 0:
            for number in range(direct):
                deviate(segment, work.rows, np.intp(work.direct[number]), work.deviations)
                for at in range(0, min(SEEDS, steps - step), LANES):
                    ahead = covariances(work.deviations, points, columns.centre, column + at)
                    store(work.seeds, number * SEEDS + at, ahead)
        scale = columns.scale[column]
        if step == 0 or peak * scale > shape.fall:
            deviate(points, columns, column, work.deviations)
            _restart_diagonals(segment, shape, work)
            f = g = peak = 0.0
        else:
            # The last vector, moved up a lane, precedes the first.
            store(work.covariance, 0, load(work.covariance, height - 1))
            for number in range(direct):
                seed = work.seeds[number * SEEDS + step % SEEDS]
                work.covariance[work.slots[work.direct[number]]] = seed
            f, g = columns.f[column - 1], columns.g[column - 1]
        peak = max(peak, columns.norm[column])

        entering = _next_column(f, g, scale, place, work)
        if flat_rows or not scale:
            entering = _allow_for_flatness(np.float32(0.0 if scale else 0.5), place, work)
        entering = max(entering, zero)
        slot = np.uintp(height + place)
        leaving, work.minima[slot] = work.minima[slot], entering
        place += 1
        if step >= width - 1:
            # A column whose least gap is above the answer changes no minimum at or under it.
            may_rise, may_drop = leaving <= gap or step == width - 1, entering < gap
            if may_rise or may_drop:
                for at in range(0, height, LANES):
                    rows = minimum(load(work.prefix, at), load(work.gaps, _cell(at, place, work)))
                    store(work.minima, at, maximum(rows, zero))
                last = gap
                if may_drop:
                    gap = step_down(work.minima, shape.rank, gap)
                if may_rise and gap == last:
                    gap = step_up(work.minima, shape.rank, gap)
            profile[step - width + 1] = gap
        if place == width:
            _close_block(work)
            place = 0
    for at in range(len(profile)):
        profile[at] = math.sqrt(2.0 * shape.inner * profile[at]) if profile[at] > zero else 0.0


@kernel(inner=True)
def _next_column(f: float, g: float, scale: float, place: int, work: Workspace) -> np.float32:
    """Move the diagonals on, store the column's gaps at `place`, and return the least."""
    height = len(work.prefix)
    lowest = spread(np.float32(np.inf))
    for at in range(height - LANES, -1, -LANES):
        covariance = muladd(load(work.f, at), g, load(work.covariance, at))
        covariance = muladd(load(work.g, at), f, covariance)
        store(work.covariance, at + LANES, covariance)
        gaps = convert(muladd(covariance * load(work.scale, at), -scale, 1.0), np.float32)
        store(work.gaps, _cell(at, place, work), gaps)
        store(work.prefix, at, minimum(gaps, load(work.prefix, at)))
        lowest = minimum(gaps, lowest)
    return least(lowest)  # type: ignore[no-any-return]


@kernel(inner=True)
def _allow_for_flatness(flatness: np.float32, place: int, work: Workspace) -> np.float32:
    """Correct the column at `place`, and return its least gap.

    A flat window is all zeros, so its gap is not 1 but 1/2 from a shaped one, and 0 from its like.
    """
    lowest = spread(np.float32(np.inf))
    for at in range(0, len(work.prefix), LANES):
        gaps = load(work.gaps, _cell(at, place, work)) - load(work.flatness, at) - flatness
        store(work.gaps, _cell(at, place, work), gaps)
        store(work.prefix, at, minimum(gaps, load(work.prefix, at)))
        lowest = minimum(gaps, lowest)
    return least(lowest)  # type: ignore[no-any-return]


@kernel(inner=True)
def _close_block(work: Workspace) -> None:
    """Turn the block's gaps into suffix minima, and start a new prefix."""
    for at in range(0, len(work.prefix), LANES):
        lowest = spread(np.float32(np.inf))
        store(work.prefix, at, lowest)
        for cell in range(_cell(at, len(work.slots) - 1, work), _cell(at, 0, work), -LANES):
            lowest = minimum(load(work.gaps, cell), lowest)
            store(work.gaps, cell, lowest)


@kernel(inner=True)
def _cell(at: int, place: int, work: Workspace) -> int:
    """Return where `work.gaps` keeps the vector `at` of a column. Place `width` is infinite."""
    return at * (len(work.slots) + 1) + place * LANES


@kernel(inner=True)
def _restart_diagonals(segment: Floats, shape: Shape, work: Workspace) -> None:
    """Put each row's covariance with `work.deviations` in the place of its predecessor."""
    for first in range(0, shape.width, LANES):
        found = covariances(work.deviations, segment, work.rows.centre, first)
        store(work.covariance, shape.height, found)  # the last vector precedes nothing now
        for row in range(first, min(first + LANES, shape.width)):
            work.covariance[work.slots[row]] = work.covariance[shape.height + row - first]


@kernel(inner=True)
def _fill_with_infinity(values: Floats32) -> None:
    for at in range(0, len(values), LANES):
        store(values, at, spread(np.float32(np.inf)))

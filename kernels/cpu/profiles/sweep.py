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
    slide_terms,
)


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
    slots: Ints  # [width] where each row sits
    direct: Ints  # [width] the rows that are computed from their points
    f: Floats  # [height] the rows' slide terms, 0 for a direct row
    g: Floats
    scale: Floats  # [height]
    shift: Floats32  # [2·height] added to the gaps of a shaped column, then of a flat one
    covariance: Floats  # [LANES + height] a spare vector, then the last column
    seeds: Floats  # [height·LANES] the direct rows' covariances with a vector of columns
    deviations: Floats  # [inner]
    gaps: Floats32  # [(width + 1)·height] this block of columns, then the last one's suffix minima
    prefix: Floats32  # [height] the rows' minima over this block so far
    minima: Floats32  # [2·height] of a window's rows, then of its columns


@kernel()
def sweep(
    history: Floats,
    segments: Ints,
    points: Floats,
    columns: Windows,
    runs: Ints,
    shape: Shape,
    work: Workspace,
    out: Floats32,
    places: Ints,
) -> None:
    """Write the profile of the segment at `history[segments[i]]` from `out[places[i]]` on.

    `runs` are the [first, stop) of the windows of `points` to do, none of them missing, and
    `columns` describes the inner windows of `points`.
    """
    for number in range(len(segments)):
        segment = history[segments[number] :]
        describe(segment, shape.inner, shape.width, work.rows)
        direct = _lay_out_rows(segment, shape, work)
        for run in range(len(runs)):
            first, stop = runs[run, 0], runs[run, 1]
            profile = out[places[number] + first : places[number] + stop]
            _sweep_run(segment, direct, points, columns, first, shape, work, profile)


@kernel(inner=True)
def _lay_out_rows(segment: Floats, shape: Shape, work: Workspace) -> int:
    """Put the rows into their lanes, and return how many are direct."""
    direct, peak = 0, 0.0
    for row in range(shape.width):
        slot, scale = work.slots[row], work.rows.scale[row]
        work.scale[slot] = scale
        # A flat window is all zeros: its gap is 1/2 from a shaped one, and 0 from its like.
        work.shift[slot] = 0.0 if scale else -0.5
        work.shift[shape.height + slot] = work.shift[slot] - 0.5
        if row == 0 or peak * scale > shape.fall:
            work.direct[direct] = row
            work.f[slot] = work.g[slot] = peak = 0.0
            direct += 1
        else:
            work.f[slot], work.g[slot] = slide_terms(segment, work.rows, shape.inner, row)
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
    gap, distance, peak, place = zero, 0.0, 0.0, 0
    for step in range(len(profile) + width - 1):
        column = first + step
        if step % LANES == 0:
            for number in range(direct):
                deviate(segment, work.rows, work.direct[number], work.deviations)
                ahead = covariances(work.deviations, points, columns.centre, column)
                store(work.seeds, number * LANES, ahead)
        scale = columns.scale[column]
        if step == 0 or peak * scale > shape.fall:
            deviate(points, columns, column, work.deviations)
            _restart_diagonals(segment, shape, work)
            f = g = peak = 0.0
        else:
            # The last vector, moved up a lane, precedes the first.
            store(work.covariance, 0, load(work.covariance, height - 1))
            for number in range(direct):
                seed = work.seeds[number * LANES + step % LANES]
                work.covariance[work.slots[work.direct[number]]] = seed
            f, g = slide_terms(points, columns, shape.inner, column)
        peak = max(peak, columns.norm[column])

        entering = max(_next_column(f, g, scale, place * height, work), zero)
        leaving = work.minima[height + place]
        work.minima[height + place] = entering
        place += 1
        if step >= width - 1:
            # A column whose least gap is above the answer changes no minimum at or under it.
            may_rise, may_drop = leaving <= gap or step == width - 1, entering < gap
            if may_rise or may_drop:
                for at in range(0, height, LANES):
                    rows = minimum(load(work.prefix, at), load(work.gaps, place * height + at))
                    store(work.minima, at, maximum(rows, zero))
                last = gap
                if may_drop:
                    gap = step_down(work.minima, shape.rank, gap)
                if may_rise and gap == last:
                    gap = step_up(work.minima, shape.rank, gap)
                distance = math.sqrt(2.0 * shape.inner * gap) if gap > zero else 0.0
            profile[step - width + 1] = distance
        if place == width:
            for at in range((width - 1) * height - LANES, height - 1, -LANES):
                store(work.gaps, at, minimum(load(work.gaps, at), load(work.gaps, at + height)))
            _fill_with_infinity(work.prefix)
            place = 0


@kernel(inner=True)
def _next_column(f: float, g: float, scale: float, place: int, work: Workspace) -> np.float32:
    """Move the diagonals on, store the column's gaps at `place`, and return the least."""
    height = len(work.prefix)
    shifts = 0 if scale else height
    lowest = spread(np.float32(np.inf))
    for at in range(height - LANES, -1, -LANES):
        covariance = muladd(load(work.f, at), g, load(work.covariance, at))
        covariance = muladd(load(work.g, at), f, covariance)
        store(work.covariance, at + LANES, covariance)
        gaps = convert(muladd(covariance * load(work.scale, at), -scale, 1.0), np.float32)
        gaps += load(work.shift, shifts + at)
        store(work.gaps, place + at, gaps)
        store(work.prefix, at, minimum(gaps, load(work.prefix, at)))
        lowest = minimum(lowest, gaps)
    return least(lowest)  # type: ignore[no-any-return]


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

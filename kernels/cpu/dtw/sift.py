"""The CPU's filter: windows are staged, screened, bounded in ever smaller groups, and estimated."""

import math
from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Floats32, Ints
from shapewatch.kernels.cpu.dtw.estimate import estimate_windows
from shapewatch.kernels.cpu.dtw.groups import WIDEST, GroupRoom, bound_groups, make_group_room
from shapewatch.kernels.cpu.dtw.pieces import BEGIN, END, FIRST, QUERY, STOP, Cutoffs
from shapewatch.kernels.cpu.dtw.plan import DEEPEST_CORNER, distance_bounds, filter_limit
from shapewatch.kernels.cpu.dtw.screen import Query, screen
from shapewatch.kernels.cpu.dtw.settle import Job
from shapewatch.kernels.cpu.dtw.stacks import (
    ESTIMATE,
    GROUP,
    Stacks,
    grain_of,
    make_stacks,
    next_step,
    note_outcome,
    pop_lanes,
    push,
    stack_survivors,
    step_after,
)
from shapewatch.kernels.cpu.dtw.stage import (
    RUN,
    Stage,
    count_flat,
    count_missing,
    make_stage,
    stage_points,
    stage_windows,
)
from shapewatch.kernels.cpu.dtw.sweep import Board, make_board
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import LANES, first_bit, greatest, lane, load

# The items of `Workspace.state`: the piece in hand and how much of it is done, then counts.
PIECE, DONE, FOUND, MISSING, FLAT, _SEEN = range(6)

_RUNS_STAGED = 6
_CELLS_A_CALL = 1 << 29  # in vectors, were none pruned; so that Ctrl-C is prompt
_MARGIN = 3 * WIDEST + 2 * LANES  # slots past a run that vectors may touch
_TOLERANCE = 0.6  # of a group, in root-mean-square gaps of a window at the limit
_LONGEST_IN_INTEGERS = 2000  # beyond which rounding each cell down loses much of a bound
_PARTS = 4  # into which a group that survives is split


class Workspace(NamedTuple):
    """One thread's room. A *slot* is an index into the stage."""

    stage: Stage
    stacks: Stacks
    group_room: GroupRoom
    board: Board
    corners: Floats32
    origins: Ints  # by 16 slots: their piece, and what turns a slot into a start
    found: Ints  # piece and start
    estimates: Floats32
    state: Ints


def make_workspace(longest: int) -> Workspace:
    size = _RUNS_STAGED * RUN + (LANES + 1) * (longest + _MARGIN)
    return Workspace(
        make_stage(size, longest),
        make_stacks(size),
        make_group_room(longest),
        make_board(longest + _MARGIN, np.float32),
        corners=np.zeros(3 * (DEEPEST_CORNER + 1) * LANES, np.float32),
        origins=np.empty((size // LANES, 2), np.int64),
        found=np.empty((2 * size, 2), np.int64),
        estimates=np.empty(2 * size, np.float32),
        state=np.zeros(6, np.int64),
    )


@kernel()
def sift(job: Job, pieces: Ints, cutoffs: Cutoffs, work: Workspace) -> None:
    """Go on from window `DONE` of piece `PIECE`, until there is enough to hand back."""
    plan, stage, stacks, state = job.plan, work.stage, work.stacks, work.state
    room, at, cells, state[FOUND] = len(work.origins) * LANES, 0, 0, 0
    while True:
        piece = pieces[state[PIECE]]
        number, first = piece[QUERY], piece[BEGIN] + state[DONE]
        part = slice(job.queries.offsets[number], job.queries.offsets[number + 1])
        radius, length = job.queries.radius[number], part.stop - part.start
        query = Query(
            plan.shape[part],
            plan.lower[part],
            plan.upper[part],
            plan.probe_start[part],
            plan.probe_lower[part],
            plan.probe_upper[part],
            plan.probe_size[number],
            radius,
            plan.corner[number],
            plan.peak[number],
        )
        matrix = length * (2 * radius + 1)

        # Skip a run of unusable windows, or stage and screen a run of usable ones.
        count = min(max(_CELLS_A_CALL // matrix, 1) * LANES, RUN, piece[END] - first)
        if cutoffs.best_only:  # the cutoff falls fastest at first
            count = min(count, 2 * (LANES + state[_SEEN]))
        source = job.points[first : first + count + length - 1]
        count, kind = count_missing(source, length), MISSING
        if not count and job.normalize:
            count, kind = count_flat(source, length), FLAT
        if count:
            state[kind] += max(min(first + count, piece[STOP]) - max(first, piece[FIRST]), 0)
        else:
            if job.normalize:
                count = stage_windows(source, length, plan.conditioning[number], stage, at)
            else:
                center, scale = plan.center[number], plan.scale[number]
                count = stage_points(source, center, scale, stage, at, 0) - length + 1
            limit = filter_limit(plan, number, cutoffs.distance[number])
            if screen(query, stage, at, count, limit, work.corners):
                for k in range(at // LANES, (at + count - 1) // LANES + 1):
                    work.origins[k, 0], work.origins[k, 1] = state[PIECE], first - at
                step = step_after(stacks, -1, length)
                tolerance = _TOLERANCE * math.sqrt(limit / length)
                stack_survivors(stacks, step, stage, at, at + count, min(radius, WIDEST), tolerance)
                at += (count + length + LANES) // LANES * LANES
        state[DONE], state[_SEEN] = state[DONE] + count, state[_SEEN] + count
        if first + count == piece[END]:
            state[PIECE], state[DONE] = state[PIECE] + 1, 0

        # Work off the stacks: whole vectors, or everything if the stage is to be cleared.
        enough = cells > _CELLS_A_CALL or state[FOUND] > room // 2 or state[PIECE] == len(pieces)
        clear = (
            enough or pieces[state[PIECE], QUERY] != number or at + RUN + length + _MARGIN > room
        )
        step = next_step(stacks, clear)
        while step >= 0:
            cells += matrix
            live = pop_lanes(stacks, step)
            slots, widths = (
                stacks.slots[step, stacks.heights[step] :],
                stacks.widths[step, stacks.heights[step] :],
            )
            taken, estimates = load(slots, 0), load(widths, 0)
            taken_widths, limit = estimates, filter_limit(plan, number, cutoffs.distance[number])
            extra, tried = int(greatest(taken_widths)) - 1, live
            bounds = cutoffs.distance[number] < math.inf
            in_floats = step == GROUP and length > _LONGEST_IN_INTEGERS and not job.normalize
            if step == ESTIMATE or (bounds and in_floats):
                estimates = estimate_windows(query, stage, slots, extra, limit, work.board)
                live &= estimates <= limit
            elif bounds:
                live &= bound_groups(
                    query, stage, slots, widths, grain_of(step), limit, work.group_room
                )
                note_outcome(stacks, step, tried, live)
            while live:
                k, live = first_bit(live), live & (live - 1)
                slot, width = lane(taken, k), int(lane(taken_widths, k))
                if step < GROUP:
                    push(stacks, step_after(stacks, step, length), slot, width)
                elif step == GROUP:
                    widest = width // _PARTS + 1
                    stack_survivors(stacks, GROUP, stage, slot, slot + width, widest, math.inf)
                else:
                    origin, found = work.origins[slot // LANES], work.found[state[FOUND]]
                    found[0], found[1] = origin[0], origin[1] + slot
                    work.estimates[state[FOUND]] = lane(estimates, k)
                    state[FOUND] += 1
                    if cutoffs.best_only:
                        _, at_most = distance_bounds(plan, number, lane(estimates, k))
                        cutoffs.distance[number] = min(cutoffs.distance[number], at_most)
            step = next_step(stacks, clear)
        if enough:
            return
        at = 0 if clear else at

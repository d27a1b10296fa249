"""The CPU's filter: windows are staged, screened, bounded in groups, and at last estimated.

What survives one step waits in a queue until it fills the lanes of the next.
"""

from typing import NamedTuple

import numpy as np

from shapewatch.kernels.arrays import Floats32, Ints, Ints32
from shapewatch.kernels.cpu.dtw.pieces import BEGIN, END, FIRST, QUERY, STOP, Cutoffs
from shapewatch.kernels.cpu.dtw.plan import distance_bounds, filter_limit
from shapewatch.kernels.cpu.dtw.screen import Query, screen
from shapewatch.kernels.cpu.dtw.settle import Job
from shapewatch.kernels.cpu.dtw.stage import (
    RUN,
    Stage,
    count_flat,
    count_missing,
    make_stage,
    stage_points,
    stage_windows,
)
from shapewatch.kernels.cpu.dtw.sweep import (
    Board,
    bound_the_rest,
    load_groups,
    load_windows,
    make_board,
    sweep,
)
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.lanes import (
    ALL_LANES,
    LANES,
    count_bits,
    first_bit,
    gather,
    lane,
    load,
    select,
    spread,
    store,
)

# The items of `Workspace.state`.
PIECE, DONE, FOUND, MISSING, FLAT, _GROUPS, _WINDOWS, _CELLS = range(8)

_RUNS_STAGED = 6
_CELLS_A_CALL = 1 << 29  # in vectors, were none pruned; so that Ctrl-C is prompt
_FEWEST_IN_A_GROUP = 3


class Workspace(NamedTuple):
    """One thread's room. A *slot* is an index into the stage."""

    stage: Stage
    board: Board
    tails: Floats32  # by slot: a bound of the window's last corner; infinite if it is ruled out
    origins: Ints  # by group of slots: the piece, and the index of the first window
    groups: Ints32  # queues of slots
    windows: Ints32
    found: Ints  # piece and index
    estimates: Floats32
    state: Ints


def make_workspace(longest: int) -> Workspace:
    size = _RUNS_STAGED * (RUN + longest + 4 * LANES)
    return Workspace(
        make_stage(size, longest),
        make_board(longest),
        tails=np.empty(size, np.float32),
        origins=np.empty((size // LANES, 2), np.int64),
        groups=np.empty(LANES, np.int32),
        windows=np.empty(LANES, np.int32),
        found=np.empty((2 * size, 2), np.int64),
        estimates=np.empty(2 * size, np.float32),
        state=np.zeros(8, np.int64),
    )


@kernel()
def sift(job: Job, pieces: Ints, cutoffs: Cutoffs, work: Workspace) -> None:
    """Go on from window `DONE` of piece `PIECE`, until there is enough to hand back."""
    state, plan, room = work.state, job.plan, len(work.tails)
    state[FOUND] = state[_CELLS] = 0
    while state[PIECE] < len(pieces) and state[FOUND] < room and state[_CELLS] < _CELLS_A_CALL:
        number = pieces[state[PIECE], QUERY]
        part = slice(job.queries.offsets[number], job.queries.offsets[number + 1])
        radius = job.queries.radius[number]
        query = Query(
            plan.shape[part], plan.lower[part], plan.upper[part], plan.order[part], radius
        )
        length = len(query.shape)
        longest_run = min(max(_CELLS_A_CALL // (length * (2 * radius + 1)), 1) * LANES, RUN)

        at = 0
        while at + RUN + length + 4 * LANES <= room and state[_CELLS] < _CELLS_A_CALL:
            piece = pieces[state[PIECE]]
            first = piece[BEGIN] + state[DONE]
            source = job.points[first : min(first + longest_run, piece[END]) + length - 1]
            count, kind = count_missing(source, length), MISSING
            if not count and job.normalize:
                count, kind = count_flat(source, length), FLAT
            if count:
                state[kind] += max(min(first + count, piece[STOP]) - max(first, piece[FIRST]), 0)
            else:
                if job.normalize:
                    count = stage_windows(source, length, plan.conditioning[number], work.stage, at)
                else:
                    center, scale = plan.center[number], plan.scale[number]
                    count = stage_points(source, center, scale, work.stage, at, count) - length + 1
                if _screen_run(job, number, query, cutoffs, work, at, first, count):
                    at += (count + length + 2 * LANES) // LANES * LANES
            state[DONE] += count
            if first + count == piece[END]:
                state[PIECE], state[DONE] = state[PIECE] + 1, 0
                if state[PIECE] == len(pieces) or pieces[state[PIECE], QUERY] != number:
                    break
        _bound_groups(job, number, query, cutoffs, work)
        _estimate_windows(job, number, query, cutoffs, work)


@kernel(inner=True)
def _screen_run(
    job: Job,
    number: int,
    query: Query,
    cutoffs: Cutoffs,
    work: Workspace,
    at: int,
    first: int,
    count: int,
) -> bool:
    """Screen the `count` windows staged from slot `at`. Return whether any passed."""
    state, passed = work.state, False
    limit = filter_limit(job.plan, number, cutoffs.distance[number])
    for k in range(0, count, LANES):
        staged = ALL_LANES >> max(k + LANES - count, 0)
        live, tails = screen(query, work.stage, at + k, staged, limit)
        if not live:
            continue
        passed = True
        store(work.tails, at + k, select(live, tails, np.inf))
        origin = work.origins[(at + k) // LANES]
        origin[0], origin[1] = state[PIECE], first + k
        if count_bits(live) < _FEWEST_IN_A_GROUP or cutoffs.distance[number] == np.inf:
            _queue_windows(job, number, query, cutoffs, work, at + k)
        else:
            work.groups[state[_GROUPS]] = at + k
            state[_GROUPS] += 1
            if state[_GROUPS] == LANES:
                _bound_groups(job, number, query, cutoffs, work)
        limit = filter_limit(job.plan, number, cutoffs.distance[number])
    return passed


@kernel(inner=True)
def _bound_groups(job: Job, number: int, query: Query, cutoffs: Cutoffs, work: Workspace) -> None:
    """Empty the queue of groups into the queue of windows."""
    live = _take(work.groups, work.state, _GROUPS)
    if not live:
        return
    limit = filter_limit(job.plan, number, cutoffs.distance[number])
    extra = len(work.groups) - 1
    load_groups(query, work.stage, work.tails, work.groups, work.board)
    live &= bound_the_rest(query, work.board, extra, spread(np.float32(0))) <= limit
    if live:
        work.state[_CELLS] += len(query.shape) * (2 * query.radius + LANES)
        live &= sweep(query, work.board, extra, limit) <= limit
    while live:
        _queue_windows(job, number, query, cutoffs, work, int(work.groups[first_bit(live)]))
        live &= live - 1


@kernel(inner=True)
def _queue_windows(
    job: Job, number: int, query: Query, cutoffs: Cutoffs, work: Workspace, slot: int
) -> None:
    live = load(work.tails, slot) < np.inf
    while live:
        work.windows[work.state[_WINDOWS]] = slot + first_bit(live)
        work.state[_WINDOWS] += 1
        if work.state[_WINDOWS] == LANES:
            _estimate_windows(job, number, query, cutoffs, work)
        live &= live - 1


@kernel(inner=True)
def _estimate_windows(
    job: Job, number: int, query: Query, cutoffs: Cutoffs, work: Workspace
) -> None:
    """Empty the queue of windows into what was found."""
    state = work.state
    live = _take(work.windows, state, _WINDOWS)
    if not live:
        return
    limit = filter_limit(job.plan, number, cutoffs.distance[number])
    extra, tails = live & 0, gather(work.tails, load(work.windows, 0))
    load_windows(query, work.stage, work.windows, work.board)
    if not bound_the_rest(query, work.board, extra, tails) <= limit:
        return
    state[_CELLS] += len(query.shape) * (2 * query.radius + 1)
    estimates = sweep(query, work.board, extra, limit)
    live &= estimates <= limit
    while live:
        slot, estimate = work.windows[first_bit(live)], lane(estimates, first_bit(live))
        origin, found = work.origins[slot // LANES], work.found[state[FOUND]]
        found[0], found[1] = origin[0], origin[1] + slot % LANES
        work.estimates[state[FOUND]] = estimate
        state[FOUND] += 1
        if cutoffs.best_only:
            _, at_most = distance_bounds(job.plan, number, estimate)
            cutoffs.distance[number] = min(cutoffs.distance[number], at_most)
        live &= live - 1


@kernel(inner=True)
def _take(queue: Ints32, state: Ints, size: int) -> int:
    """Empty a queue, pad it with its first item, and return the lanes that are not padding."""
    count, state[size] = state[size], 0
    for k in range(count, LANES):
        queue[k] = queue[0]
    return int((1 << count) - 1)

"""From estimates to occurrences, computing in float64 only what the estimates leave open."""

from typing import NamedTuple

import numpy as np

from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Flags, Floats, Floats32, Ints
from shapewatch.kernels.cpu.dtw.exact import warped_distance
from shapewatch.kernels.cpu.dtw.pieces import FIRST, QUERY, STOP, Candidates
from shapewatch.kernels.cpu.dtw.plan import Plan, distance_bounds
from shapewatch.kernels.cpu.jit import kernel
from shapewatch.kernels.cpu.ranking import rank_value
from shapewatch.kernels.protocol.dtw import Queries

_CELLS_A_CALL = 1 << 27  # so that Ctrl-C is prompt


class Job(NamedTuple):
    """What stays the same throughout one scan."""

    points: Floats
    queries: Queries
    plan: Plan
    normalize: bool


class _Contest(NamedTuple):
    piece: Ints
    start: Ints
    low: Floats  # bounds of each candidate's distance, once it is known, both are its rank
    high: Floats
    distance: Floats
    won: Flags
    room: Floats
    latest: Ints  # the candidate confirmed last


def settle(job: Job, pieces: Ints, found: Candidates, cutoffs: Floats) -> tuple[Ints, Ints, Floats]:
    """Return the query, start and distance of each occurrence among the candidates."""
    count, room = len(found.start), np.empty(4 * int(job.queries.lengths.max()) + 8)
    low, high, distance = np.empty((3, count))
    won = np.zeros(count, np.bool_)
    contest = _Contest(found.piece, found.start, low, high, distance, won, room, np.full(1, -1))
    judged = 0
    while judged < count:
        progress.check()
        judged = _judge(job, pieces, cutoffs, found.estimate, contest, judged)
    return pieces[found.piece[won], QUERY], found.start[won], distance[won]


@kernel()
def _judge(
    job: Job, pieces: Ints, cutoffs: Floats, estimates: Floats32, contest: _Contest, first: int
) -> int:
    """Judge the candidates from `first` on, and return how far that got."""
    piece, start, low, high = contest.piece, contest.start, contest.low, contest.high
    for k in range(len(start) if first == 0 else 0):
        low[k], high[k] = distance_bounds(job.plan, pieces[piece[k], QUERY], estimates[k])
    cells = 0
    for k in range(first, len(start)):
        query = pieces[piece[k], QUERY]
        if not pieces[piece[k], FIRST] <= start[k] < pieces[piece[k], STOP]:
            continue
        # The first turn asks the estimates alone, and the second settles what they left open.
        spacing, standing = job.queries.spacing[query], low[k] <= cutoffs[query]
        for exactly in (False, True):
            if standing and exactly:
                cells += _confirm(job, query, contest, k)
                standing = low[k] <= rank_value(cutoffs[query])
            step, near = 0, True
            while standing and near:  # outward, since a rival that wins is usually close
                step, near = step + 1, False
                for rival in (k - step, k + step):
                    if not 0 <= rival < len(start) or piece[rival] != piece[k]:
                        continue
                    if abs(start[rival] - start[k]) < spacing:
                        near = True
                        if exactly and standing and low[rival] <= low[k]:
                            cells += _confirm(job, query, contest, rival)
                        if high[rival] < low[k] or (high[rival] == low[k] and rival < k):
                            standing = False
        contest.won[k] = standing
        if cells > _CELLS_A_CALL:
            return k + 1
    return len(start)


@kernel(inner=True)
def _confirm(job: Job, query: int, contest: _Contest, k: int) -> int:
    """Compute a candidate's distance. Return roughly how many cells that took."""
    if contest.low[k] == contest.high[k]:
        return 0
    exact = job.plan.exact[job.queries.offsets[query] : job.queries.offsets[query + 1]]
    length, radius, latest = len(exact), job.queries.radius[query], contest.latest[0]
    window = job.points[contest.start[k] : contest.start[k] + length]
    contest.latest[0] = k

    # A stuck or exactly periodic signal ties over and over.
    repeats = latest >= 0 and contest.piece[latest] == contest.piece[k]
    for j in range(length if repeats else 0):
        if window[j] != job.points[contest.start[latest] + j]:
            repeats = False
            break
    contest.distance[k] = (
        contest.distance[latest]
        if repeats
        else warped_distance(exact, window, radius, job.normalize, contest.high[k], contest.room)
    )
    contest.low[k] = contest.high[k] = rank_value(contest.distance[k])
    return length if repeats else length * (2 * radius + 1)

"""The scan for a few very long queries, which have too few occurrences for a cutoff to prune by.

Of a block of `spacing`/2 windows only the best can be an occurrence, and only if it beats the
blocks on both sides. So a sample of all three gives a cutoff for the block, which on a slope rules
it out at once. If a window remains, the rest of its neighbourhood is searched for anything better.
"""

import numpy as np

from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Floats, Ints
from shapewatch.kernels.cpu.dtw.pieces import Candidates, Cutoffs, lone_pieces
from shapewatch.kernels.cpu.dtw.rounds import SiftingScan, Tally
from shapewatch.kernels.cpu.dtw.settle import Job, settle
from shapewatch.kernels.cpu.lanes import LANES
from shapewatch.kernels.cpu.pool import parallel_map
from shapewatch.kernels.cpu.ranking import rank_value
from shapewatch.kernels.protocol.dtw import Hits, Queries, Request, merge_hits, no_hits

_MOST_BLOCKS = 256
_CELLS_A_BLOCK = 1 << 29  # were none pruned; below this the many small searches cost more
_SHORTEST_PIECE = 1024


def suits_blocks(queries: Queries, request: Request) -> bool:
    windows = np.maximum(request.stop - request.first, 0)
    blocks = int((-(-windows // queries.spacing)).sum())
    return 0 < blocks <= _MOST_BLOCKS and bool(
        windows @ queries.cells.astype(float) > blocks * _CELLS_A_BLOCK
    )


def scan_blocks(scan: SiftingScan, job: Job, request: Request) -> list[Hits]:
    """Return the occurrences, given a request in indices of the job's points."""
    queries, wanted = job.queries, np.maximum(request.stop - request.first, 0)
    tally = Tally(queries, request, scan.settings.pooled, int(wanted.sum()))
    weights, done = queries.cells.astype(float), 0.0
    for query in np.argsort(queries.lengths).tolist():
        spacing = int(queries.spacing[query])
        size, end = max(spacing // 2, 1), len(job.points) + 1 - int(queries.lengths[query])
        for first in range(request.first[query], request.stop[query], size):
            progress.report("windows", done, float(wanted @ weights))
            stop = min(first + size, int(request.stop[query]))
            block = range(first, stop)
            rivals = range(max(stop - spacing, 0), min(first + spacing, end))
            cutoffs = _sample(scan, job, query, rivals, block, tally.cutoffs.distance[query])
            best = _best(scan, job, query, block, cutoffs)
            for start, distance in zip(best.start.tolist(), best.distance.tolist(), strict=True):
                rank = rank_value(distance)
                before = range(max(start - spacing + 1, 0), first)
                after = range(stop, min(start + spacing, end))
                if _has_better(scan, job, query, before, rank) or _has_better(
                    scan, job, query, after, np.nextafter(rank, -1)
                ):
                    best = Hits(*no_hits()[:3], *best[3:])
            tally.add(best)
            done += (stop - first) * weights[query]
    progress.report("windows", done, done)
    return tally.parts


def _has_better(scan: SiftingScan, job: Job, query: int, windows: range, rank: float) -> bool:
    """Tell whether any of the windows ranks at most this high."""
    if not windows or rank < 0:
        return False
    cutoffs = _sample(scan, job, query, windows, windows, rank)
    if cutoffs.distance[query] < rank:
        return True
    best = _best(scan, job, query, windows, cutoffs)
    return any(rank_value(each) <= rank for each in best.distance)


def _sample(
    scan: SiftingScan, job: Job, query: int, windows: range, focus: range, cutoff: float
) -> Cutoffs:
    """Lower a cutoff by trying spread-out windows, and then around a best one near `focus`."""
    cutoffs = Cutoffs(np.full(len(job.queries.radius), cutoff), best_only=True)
    low, high = windows[0], windows[-1]
    while high - low > LANES and low < focus.stop and focus.start <= high:
        starts = np.linspace(low, high, LANES).astype(np.int64)
        found = scan.sift(job, _pieces(query, starts, starts + 1), cutoffs)
        if not len(found.start):
            break
        nearest = int(found.piece[found.estimate.argmin()])
        low, high = starts[max(nearest - 1, 0)], starts[min(nearest + 1, LANES - 1)]
    return cutoffs


def _best(scan: SiftingScan, job: Job, query: int, windows: range, cutoffs: Cutoffs) -> Hits:
    """Return the best of at most `spacing` windows, if it is within the cutoff."""
    count = max(min(scan.workers, len(windows) // _SHORTEST_PIECE), 1)
    edges = np.linspace(windows.start, windows.stop, count + 1).astype(np.int64)
    pieces = _pieces(query, edges[:-1], edges[1:])
    try:
        parts = parallel_map(
            lambda k: scan.sift(job, pieces[k : k + 1], cutoffs), range(count), count
        )
        _, start, estimate, missing, flat = zip(*parts, strict=True)
        starts, estimates = np.concatenate(start), np.concatenate(estimate)

        # Near a flat minimum hundreds of windows may need float64, so the threads share those too.
        def settle_share(share: Ints) -> Hits:
            found = Candidates(0 * share, starts[share], estimates[share], 0, 0)
            whole = _pieces(query, edges[:1], edges[-1:])
            return Hits(*settle(job, whole, found, cutoffs.distance), 0, 0, 0)

        shares = np.array_split(
            np.arange(len(starts)), 1 if scan.workers == 1 else 4 * scan.workers
        )
        settled = parallel_map(settle_share, shares, scan.workers)
    except BaseException:
        cutoffs.abandon()
        raise
    return Hits(*_first_least(merge_hits(settled)), len(windows), sum(missing), sum(flat))


def _first_least(hits: Hits) -> tuple[Ints, Ints, Floats]:
    best = np.argsort([rank_value(each) for each in hits.distance], kind="stable")[:1]
    return hits.query[best], hits.start[best], hits.distance[best]


def _pieces(query: int, first: Ints, stop: Ints) -> Ints:
    return lone_pieces(np.full(len(first), query), first, stop)

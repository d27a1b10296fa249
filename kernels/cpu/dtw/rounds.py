"""The scan around a backend's filter: batches of pieces, under cutoffs that hits tighten.

Pieces are taken in a scrambled order, so that each batch is a fair sample of the whole: the cutoffs
then tighten early wherever the good matches lie, and too loose a threshold shows at once. In a
search for the top, the pieces that hold seeds go first.
"""

import itertools
import threading
from abc import ABC, abstractmethod

import numpy as np

from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Floats, Ints, Span
from shapewatch.kernels.cpu.dtw.pieces import (
    FIRST,
    QUERY,
    STOP,
    Candidates,
    Cutoffs,
    cut_pieces,
    lone_pieces,
)
from shapewatch.kernels.cpu.dtw.plan import Plan, make_plan
from shapewatch.kernels.cpu.dtw.seeds import find_seeds
from shapewatch.kernels.cpu.dtw.settle import Job, settle
from shapewatch.kernels.cpu.pool import parallel_map
from shapewatch.kernels.protocol.dtw import (
    Hits,
    Queries,
    Request,
    ScanSettings,
    TooManyHitsError,
    merge_hits,
    no_hits,
)

_GOLDEN_RATIO = np.uint32(2**32 * (5**0.5 - 1) / 2)  # whose multiples wrap around evenly
_GROWTH = 3  # of one batch over the last, while cutoffs or the limit may cut the work short
# Cells of DTW matrices, were none pruned:
_SEEDING_COST = 100  # for each window, on a device much faster than its host
_CELLS_A_THREAD = 1 << 27  # worth waking a thread for
_CELLS_A_TURN = 1 << 33  # worth a thread's turn at the GIL, to end evenly
_CELLS_A_REPORT = 1 << 17  # for each window of a full batch, between reports of progress
_MOST_SEEDS = 1000
_SPARE_SEEDS = 30
_SEEDED_WINDOWS = 1 << 20  # past this many, seeds come from a sample
_SETTLED_ALONE = 64  # candidates
_FAIR_SAMPLE = 1 << 17  # hits; more than a few unusual pieces can hold
_TIE = 1 + 2.0**-30  # scores are rounded for ranking, so ones this close may yet be equal


class SiftingScan(ABC):
    """A `DtwScan` made of a float32 filter."""

    workers = 1  # threads that may call `sift` at once
    settlers = 1  # threads that settle what one call found
    first_batch = 1  # pieces, while cutoffs are loose
    batch_windows = 1 << 19  # the most that one call of `sift` is given, unless one piece has more

    def __init__(self, settings: ScanSettings) -> None:
        self.settings = settings
        self._planned: tuple[Queries, Plan] | None = None

    @abstractmethod
    def sift(self, job: Job, pieces: Ints, cutoffs: Cutoffs) -> Candidates:
        """Estimate the windows from BEGIN to END of each piece. Pieces are in order of query.

        Every window whose estimate is at most `plan.filter_limit` of its cutoff must be returned,
        and no missing or flat one. An estimate is a whole DTW in float32, never a mere bound.
        """

    def scan(self, points: Span, queries: Queries, request: Request) -> Hits:
        if not (request.stop > request.first).any():
            return no_hits()
        if not self._planned or self._planned[0] is not queries:
            self._planned = queries, make_plan(queries, self.settings.normalize)
        job = Job(points.values, queries, self._planned[1], self.settings.normalize)
        first, stop = request.first - points.start, request.stop - points.start
        hits = merge_hits(self._search(job, request._replace(first=first, stop=stop)))
        return hits._replace(start=hits.start + points.start)

    def _search(self, job: Job, request: Request) -> list[Hits]:
        """Return the occurrences, given a request in indices of the job's points."""
        pieces = cut_pieces(job.queries, request, len(job.points))
        turns = np.arange(len(pieces), dtype=np.uint32) * _GOLDEN_RATIO
        top, windows = request.top or 0, _count_windows(pieces)
        is_open = 0 < top <= _MOST_SEEDS and request.cutoff.max() == np.inf
        if is_open and self._seeding_pays(job.queries, top, windows):
            stride = -(-windows // max(_SEEDED_WINDOWS, windows // 16))
            count = 2 * top + _SPARE_SEEDS
            piece, start = find_seeds(job, pieces[::stride].copy(), count, self.settings.pooled)
            piece *= stride
            turns[piece[::-1]] = np.arange(len(piece))[::-1]
            guess = self._guess(job, lone_pieces(pieces[piece, QUERY], start, start + 1), request)
            # A guess is right if the top is found within it.
            tally = self._run(job, pieces[turns.argsort()], request._replace(cutoff=guess), windows)
            if tally.has_top((guess < np.inf).nonzero()[0]):
                return tally.parts
        return self._run(job, pieces[turns.argsort()], request, windows).parts

    def _guess(self, job: Job, seeds: Ints, request: Request) -> Floats:
        """Return cutoffs that the best of the seeds meet.

        Without one, whole matrices are computed until the top is full. It is only a guess, because
        two seeds may lead down to one occurrence.
        """
        tally, plan = Tally(job.queries, request, self.settings.pooled, len(seeds)), job.plan
        if len(seeds):
            found = self.sift(job, seeds, tally.cutoffs)
            if not tally.cutoffs.best_only or self.settings.pooled:
                query = seeds[found.piece, QUERY]
                roots = np.sqrt(found.estimate) * plan.margin[query] + plan.slack[query]
                tally.add(Hits(query, found.start, roots / plan.scale[query], len(seeds), 0, 0))
        return tally.cutoffs.distance

    def _seeding_pays(self, queries: Queries, top: int, windows: int) -> bool:
        """Weigh the cells that filling the top takes against a pass over outlines on the host."""
        spared = top * (queries.cells * queries.spacing.astype(float)).mean()
        return bool(spared > _SEEDING_COST * windows)

    def _run(self, job: Job, pieces: Ints, request: Request, windows: int) -> "Tally":
        tally = Tally(job.queries, request, self.settings.pooled, windows)
        caller = threading.get_ident()

        def work(batch: Ints) -> None:
            try:
                found = self.sift(job, batch, tally.cutoffs)
                rows = self._settle(job, batch, found, tally.cutoffs.distance)
                tally.add(Hits(*rows, _count_windows(batch), found.missing, found.flat))
            except BaseException:
                tally.cutoffs.abandon()
                raise
            if threading.get_ident() == caller:
                progress.report("windows", tally.judged, windows)

        gradual = request.limit is not None or (request.top or 0) > tally.cutoffs.best_only
        try:
            parallel_map(work, self._batches(job, pieces, windows, gradual), self.workers)
        except BaseException:
            tally.cutoffs.abandon()
            raise
        progress.report("windows", windows, windows)
        return tally

    def _settle(
        self, job: Job, pieces: Ints, found: Candidates, cutoffs: Floats
    ) -> tuple[Ints, Ints, Floats]:
        if not len(found.start):
            return no_hits()[:3]
        if self.settlers == 1 or len(found.start) < _SETTLED_ALONE:
            return settle(job, pieces, found, cutoffs)

        def settle_part(part: slice) -> Hits:
            some = Candidates(found.piece[part], found.start[part], found.estimate[part], 0, 0)
            return Hits(*settle(job, pieces, some, cutoffs), 0, 0, 0)

        # Rivals are in the same piece, so the candidates may be cut between pieces.
        every = -(-len(found.piece) // self.settlers)
        edges = sorted(
            {*np.searchsorted(found.piece, found.piece[::every]).tolist(), len(found.piece)}
        )
        parts = [slice(*pair) for pair in itertools.pairwise(edges)]
        return merge_hits(parallel_map(settle_part, parts, self.settlers))[:3]

    def _batches(self, job: Job, pieces: Ints, windows: int, gradual: bool) -> list[Ints]:
        if len(pieces) == 1:
            return [pieces]
        cells = windows * float(job.queries.cells.sum()) / len(job.queries.radius)
        shares = max(
            -(-windows // self.batch_windows),
            min(int(cells / _CELLS_A_THREAD), self.workers),
            min(int(cells / _CELLS_A_TURN), 4 * self.workers) if self.workers > 1 else 1,
            min(int(cells / _CELLS_A_REPORT / self.batch_windows), 100),
        )
        largest = -(-len(pieces) // shares)
        batches, taken, size = [], 0, min(self.first_batch, largest) if gradual else largest
        while taken < len(pieces):
            batch = pieces[taken : taken + size]
            batches.append(batch[batch[:, QUERY].argsort(kind="stable")])
            taken, size = taken + size, min(size * _GROWTH, largest)
        return batches


def _count_windows(pieces: Ints) -> int:
    return int((pieces[:, STOP] - pieces[:, FIRST]).sum())


class Tally:
    """The hits so far, and the cutoffs that they justify."""

    def __init__(self, queries: Queries, request: Request, pooled: bool, windows: int) -> None:
        best_only = request.top == 1 and bool((queries.spacing == 1).all())
        self.cutoffs = Cutoffs(request.cutoff.copy(), best_only)
        self.parts: list[Hits] = []
        self.judged = 0
        self._request, self._windows = request, windows
        self._weights = np.sqrt(queries.lengths) if pooled else None
        self._found = 0
        self._leaders: dict[int, Floats] = {}  # the best scores of each query, or of all
        self._lock = threading.Lock()

    def add(self, hits: Hits) -> None:
        with self._lock:
            self.parts.append(hits)
            self.judged += hits.windows
            self._found += len(hits.start)
            if self._request.top and len(hits.start):
                self._tighten(hits, self._request.top)
            if (limit := self._request.limit) is not None:
                promised = self._found * self._windows // self.judged
                if self._found > limit or (self._found > _FAIR_SAMPLE and promised > 10 * limit):
                    raise TooManyHitsError(promised)

    def has_top(self, queries: Ints) -> bool:
        """Tell whether the top is full for each of these queries."""
        groups = {query if self._weights is None else 0 for query in queries.tolist()}
        return all(len(self._leaders.get(group, ())) == self._request.top for group in groups)

    def _tighten(self, hits: Hits, top: int) -> None:
        cutoffs = self.cutoffs.distance
        if self._weights is not None:
            last = self._rank(0, hits.distance / self._weights[hits.query], top)
            np.minimum(cutoffs, last * _TIE * self._weights, out=cutoffs)
            return
        for query in set(hits.query.tolist()):
            last = self._rank(query, hits.distance[hits.query == query], top)
            cutoffs[query] = min(cutoffs[query], last * _TIE)

    def _rank(self, group: int, scores: Floats, top: int) -> float:
        """Add to a group's scores, and return the last of its top."""
        scores = np.concatenate((self._leaders.get(group, ()), scores))
        if len(scores) >= top:
            scores.partition(top - 1)
            scores = scores[:top]
        self._leaders[group] = scores
        return float(scores[-1]) if len(scores) == top else np.inf

"""The scan around a backend's filter: batches of pieces, under cutoffs that hits tighten.

Pieces are taken in a scrambled order, so that each batch is a fair sample of the whole: the cutoffs
then tighten early wherever the good matches lie, and too loose a threshold shows at once.
"""

import threading
from abc import ABC, abstractmethod

import numpy as np

from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Floats, Ints, Span
from shapewatch.kernels.cpu.dtw.pieces import FIRST, QUERY, STOP, Candidates, Cutoffs, cut_pieces
from shapewatch.kernels.cpu.dtw.plan import Plan, make_plan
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

_GOLDEN_RATIO = (5**0.5 - 1) / 2
_GROWTH = 3  # of one batch over the last, while cutoffs or the limit may cut the work short
_FAIR_SAMPLE = 1 << 17  # hits; more than a few unusual pieces can hold
_TIE = 1 + 2.0**-30  # scores are rounded for ranking, so ones this close may yet be equal


class SiftingScan(ABC):
    """A `DtwScan` made of a float32 filter."""

    workers = 1  # threads that may call `sift` at once
    batch_windows = 1 << 18  # the most that one call of `sift` is given, unless one piece has more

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
        pieces = cut_pieces(queries, request, points.start, len(points.values))
        if not len(pieces):
            return no_hits()
        if not self._planned or self._planned[0] is not queries:
            self._planned = queries, make_plan(queries, self.settings.normalize)
        job = Job(points.values, queries, self._planned[1], self.settings.normalize)
        hits = self._run(job, pieces, request)
        return hits._replace(start=hits.start + points.start)

    def _run(self, job: Job, pieces: Ints, request: Request) -> Hits:
        windows = int((pieces[:, STOP] - pieces[:, FIRST]).sum())
        tally = _Tally(job.queries, request, self.settings.pooled, windows)
        caller = threading.get_ident()

        def work(batch: Ints) -> None:
            found = self.sift(job, batch, tally.cutoffs)
            rows = no_hits()[:3]
            if len(found.start):
                rows = settle(job, batch, found, tally.cutoffs.distance)
            judged = int((batch[:, STOP] - batch[:, FIRST]).sum())
            tally.add(Hits(*rows, judged, found.missing, found.flat))
            if threading.get_ident() == caller and judged < windows:
                progress.report("windows", tally.judged, windows)

        gradual = request.limit is not None or (request.top or 0) > tally.cutoffs.best_only
        parallel_map(work, self._batches(pieces, windows, gradual), self.workers)
        progress.report("windows", windows, windows)
        return merge_hits(tally.parts)

    def _batches(self, pieces: Ints, windows: int, gradual: bool) -> list[Ints]:
        shares = 1 if self.workers == 1 else 4 * self.workers
        largest = -(-len(pieces) // max(shares, -(-windows // self.batch_windows)))
        order = np.argsort(np.arange(len(pieces)) * _GOLDEN_RATIO % 1)
        batches, taken, size = [], 0, 1 if gradual else largest
        while taken < len(pieces):
            batch = order[taken : taken + size]
            batches.append(pieces[batch[np.argsort(pieces[batch, QUERY], kind="stable")]])
            taken, size = taken + size, min(size * _GROWTH, largest)
        return batches


class _Tally:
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
            scores = np.partition(scores, top - 1)[:top]
        self._leaders[group] = scores
        return float(scores[-1]) if len(scores) == top else np.inf

"""Match and join across ranks. Rank 0 gives a fragment to whichever rank is free.

Pruning makes the cost of a fragment hard to foresee, so no fixed split would balance. Each fragment
goes out with its points and with the cutoffs that all ranks' hits so far justify. While fragments
are brief, each rank has its next one waiting, so that it need not wait for rank 0.
"""

import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Span
from shapewatch.kernels.cluster.fragments import Fragment, Fragments, some_queries
from shapewatch.kernels.cluster.shards import Hardware, Shards
from shapewatch.kernels.cluster.team import Shard, Team
from shapewatch.kernels.cpu.dtw.rounds import Tally
from shapewatch.kernels.protocol.dtw import (
    Hits,
    Queries,
    Request,
    ScanSettings,
    TooManyHitsError,
    merge_hits,
    no_hits,
)

# A fragment should be worth its messages, yet let cutoffs spread and Ctrl-C be heard.
SHORTEST_SECONDS, LONGEST_SECONDS = 2e-3, 0.25
FEWEST_WINDOWS = 2048
_RANKS_KEPT_BUSY = 8  # by rank 0, with the shortest fragments; more ranks need longer ones
_BRIEF_SECONDS = 0.05  # beyond this, fresh cutoffs are worth more than the wait for them
_SPACINGS_A_FRAGMENT = 8  # at least, as the rivals on both sides of it are scanned too

Work = tuple[Span | None, Queries, Request]  # no points if the rank still has them


class ClusterDtwScan:
    def __init__(self, team: Team, hardware: Hardware, settings: ScanSettings) -> None:
        self._shards = Shards(team, DtwShard, hardware, settings)
        self._pooled = settings.pooled
        self._pace = _Pace()

    def scan(self, points: Span, queries: Queries, request: Request) -> Hits:
        team = self._shards.team
        if not (request.stop > request.first).any():
            return no_hits()
        dealer = _Dealer(points, queries, request, self._pooled, self._pace, team.size)
        if dealer.windows < 2 * self._pace.windows_in(SHORTEST_SECONDS):
            self._work_here(dealer)
            return merge_hits(dealer.tally.parts)
        # Rank 0 scans on a second thread, so that this one can answer the others at once.
        with ThreadPoolExecutor(1, "shapewatch-rank-0") as helper, team.exchange():
            try:
                awaited = sum(self._give_work(dealer, rank) for rank in team.others)
                here = helper.submit(self._work_here, dealer)
                while awaited:
                    rank, _, reply = team.next_reply(eager=False)
                    dealer.take(rank, *reply)
                    awaited += self._give_work(dealer, rank) - 1
                    progress.report("windows", dealer.tally.judged, dealer.windows)
                here.result()
            finally:
                dealer.stop()
        progress.report("windows", dealer.windows, dealer.windows)
        return merge_hits(dealer.tally.parts)

    def _give_work(self, dealer: "_Dealer", rank: int) -> int:
        """Send a rank as many fragments as it has room for, and count them."""
        count = 0
        while work := dealer.deal(rank):
            self._shards.team.order(rank, self._shards.number, ("scan", work))
            count += 1
        return count

    def _work_here(self, dealer: "_Dealer") -> None:
        try:
            while work := dealer.deal(0):
                dealer.take(0, *self._shards.own.scan(*work))
        finally:
            dealer.stop()
            self._shards.own.forget_points()


class _Pace:
    """How fast a rank has lately been scanning. It sizes fragments, and so changes no hit."""

    def __init__(self) -> None:
        self._windows_a_second = 1e7

    def note(self, windows: int, seconds: float) -> None:
        self._windows_a_second += (windows / max(seconds, 1e-6) - self._windows_a_second) / 4

    def windows_in(self, seconds: float) -> int:
        return max(int(self._windows_a_second * seconds), FEWEST_WINDOWS)


class _Dealer:
    """One scan's fragments and hits. Both of rank 0's threads use it."""

    def __init__(
        self,
        points: Span,
        queries: Queries,
        request: Request,
        pooled: bool,
        pace: _Pace,
        ranks: int,
    ) -> None:
        self._points, self._queries, self._request = points, queries, request
        self._pace, self._ranks = pace, ranks
        self._fragments = Fragments(points, queries, request)
        self.windows = self._fragments.left
        # Fragments go out in order, so their hits are no sample from which to foretell the limit.
        self.tally = Tally(queries, request._replace(limit=None), pooled, self.windows)
        self._fewest = _SPACINGS_A_FRAGMENT * int(queries.spacing.max())
        self._found = 0
        self._in_hand: list[deque[Fragment]] = [deque() for _ in range(ranks)]
        self._room = [1] * ranks  # for fragments in hand
        self._lent: dict[int, range] = {}
        self._lock = threading.Lock()

    def deal(self, rank: int) -> Work | None:
        """Return a rank's next work, if any is left and it has room for more."""
        with self._lock:
            if not self._fragments.left or len(self._in_hand[rank]) >= self._room[rank]:
                return None
            fragment = self._fragments.cut(self._next_size())
            self._in_hand[rank].append(fragment)
        request = self._request._replace(
            first=fragment.first,
            stop=fragment.stop,
            cutoff=self.tally.cutoffs.distance[fragment.queries].copy(),
            share=fragment.windows * self._ranks / self.windows,
        )
        queries = some_queries(self._queries, fragment.queries)
        return self._lend(rank, fragment.points), queries, request

    def take(self, rank: int, reply: Hits | None, seconds: float) -> None:
        """Take in what a rank found."""
        if reply is None:
            raise TooManyHitsError(self._request.limit)
        hits = Hits(*reply)
        with self._lock:
            fragment = self._in_hand[rank].popleft()
            self.tally.add(hits._replace(query=hits.query + fragment.queries.start))
            self._room[rank] = 2 if seconds < _BRIEF_SECONDS else 1
            self._pace.note(hits.windows, seconds)
            self._found += len(hits.start)
            if self._request.limit is not None and self._found > self._request.limit:
                raise TooManyHitsError(self._found)

    def stop(self) -> None:
        with self._lock:
            self._fragments.left = 0

    def _next_size(self) -> int:
        """Go small at first, while cutoffs are loose, and at last, so that all end together."""
        even = min(2 * self.tally.judged, self._fragments.left // 3) // self._ranks
        crowding = max(self._ranks / _RANKS_KEPT_BUSY, 1) if self.tally.judged else 1
        least, most = map(self._pace.windows_in, (SHORTEST_SECONDS * crowding, LONGEST_SECONDS))
        return max(min(even, most), least, self._fewest)

    def _lend(self, rank: int, wanted: range) -> Span | None:
        held = self._lent.get(rank)
        if held and held.start <= wanted.start and wanted.stop <= held.stop:
            return None
        self._lent[rank] = wanted
        values = self._points.values[wanted.start - self._points.start :][: len(wanted)]
        return Span(values, wanted.start)


class DtwShard(Shard):
    def open(self, hardware: Hardware, settings: list[Any]) -> None:
        self._scanner = self.team.node.open_backend(*hardware).dtw_scan(ScanSettings(*settings))
        self._queries: Queries | None = None

    def scan(
        self, points: Span | None, queries: Queries, request: Request
    ) -> tuple[Hits | None, float]:
        """Return the hits, or None if there are too many, and the seconds that they took."""
        began = time.perf_counter()
        if points is not None:
            self._points = Span(*points)
        progress.check()  # the scan may have been cancelled while this fragment waited
        if not (self._queries and all(map(np.array_equal, queries, self._queries))):
            self._queries = Queries(*queries)  # the same object again spares planning afresh
        try:
            hits = self._scanner.scan(self._points, self._queries, Request(*request))
        except TooManyHitsError:
            return None, 0
        return hits, time.perf_counter() - began

    def forget_points(self) -> None:
        """On rank 0 they are the operator's, and only lent."""
        self._points = Span(np.empty(0), 0)

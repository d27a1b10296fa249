"""Match: where a shape occurs, under dynamic time warping."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from shapewatch.arguments import as_series, check_sizes, flag, real, whole
from shapewatch.collective import collective
from shapewatch.events import Event
from shapewatch.filling import Filler
from shapewatch.kernels.arrays import Floats, Ints, Span, places
from shapewatch.kernels.protocol.dtw import Hits, Queries, Request, ScanSettings, no_hits
from shapewatch.operators.base import SeriesOperator
from shapewatch.operators.warping import (
    ROWS_KEPT,
    Rows,
    band_radius,
    make_queries,
    provisional_span,
    ranked,
    stack_rows,
    take_rows,
)
from shapewatch.results import Result, why_no_windows

__all__ = ["Match", "MatchOperator", "Matches", "match", "warping_path"]

SHORTEST_QUERY = 4
LONGEST_QUERY = 1_000_000
_BATCH, _BATCH_WITH_EVENTS = 1 << 17, 1 << 13


@dataclass(frozen=True, kw_only=True)
class Match(Event):
    """An occurrence within the threshold. `query` is its name, if the queries have names."""

    event: str = field(default="match", init=False)
    query: str | None = None
    start: int
    distance: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Matches(Result):
    """Occurrences, best first; with named queries, one query after another."""

    COLUMNS: ClassVar[tuple[str, ...]] = ("query", "start", "time", "distance")

    start: Ints
    distance: Floats
    query: NDArray[np.str_] | None = None
    cut: bool = False  # whether there were more occurrences than an operator keeps
    options: Mapping[str, Any]  # of the search, with its `query`

    def path(self, series: Any, row: int = 0) -> Ints:
        """Return a row's warping path, as pairs of an index into the query and a position.

        `series` is the one that was searched, from its first point.
        """
        row, query = whole("row", row, 0, len(self) - 1), self.options["query"]
        query = query if self.query is None else query[self.query[row]]
        start, reach = int(self.start[row]), self.options["fill"] + 1
        before = min(start, reach)
        points = as_series("series", series)[start - before : start + len(query) + reach]
        window = Filler(self.options["fill"]).settle(points.astype(np.float64), final=True)
        path = warping_path(
            query,
            window[before : before + len(query)],
            band=self.options["band"],
            normalize=self.options["normalize"],
        )
        path[:, 1] += start
        return path

    def notes(self) -> list[str]:
        cut = f"only the best {ROWS_KEPT:,} occurrences of a query are kept; top raises that"
        return super().notes() + [cut] * self.cut


class MatchOperator(SeriesOperator[Matches]):
    """`match` on a stream. With a threshold, each occurrence is also an event.

    `result()` covers the last `history` points, or with None the whole stream, of which it keeps
    the best `top` or 10,000 rows a query, and no points. `batch` is 131,072 unless there are events
    to wait for, and then 8,192; `poll()` works at once.
    """

    kind = "match"
    _endless = _has_events = True
    _slice = 1 << 24

    def __init__(
        self,
        query: Any,
        *,
        band: float = 0.1,
        top: int | None = None,
        threshold: float | None = None,
        spacing: int | None = None,
        normalize: bool = True,
        history: int | None = None,
        fill: int = 0,
        batch: int | None = None,
        device: str = "auto",
        threads: int | None = None,
        comm: Any = None,
    ) -> None:
        self._names, shapes = _check_queries(query)
        lengths = np.array([len(shape) for shape in shapes])
        options: dict[str, Any] = {
            "query": dict(zip(self._names, shapes, strict=True)) if self._names else shapes[0],
            "band": real("band", band, most=1),
            "top": None if top is None else whole("top", top),
            "threshold": None if threshold is None else real("threshold", threshold),
            "spacing": None if spacing is None else whole("spacing", spacing),
            "normalize": flag("normalize", normalize),
            "history": None if history is None else whole("history", history, lengths.max()),
        }
        self._emits = self._has_events and threshold is not None
        if batch is None:
            batch = _BATCH_WITH_EVENTS if self._emits else _BATCH
        super().__init__(options, fill=fill, batch=batch, device=device, threads=threads, comm=comm)

        self._top: int | None = options["top"] or (1 if threshold is None else None)
        if self._top is None and self._endless and history is None:
            self._top = ROWS_KEPT + 1  # one more, to know whether any were cut
        # The best window of all is an occurrence at any spacing, and needs no rivals looked at.
        spacing = 1 if self._top == 1 and not self._emits else options["spacing"]
        self._queries: Queries = make_queries(np.concatenate(shapes), lengths, band, spacing)
        self._threshold = np.full(len(lengths), math.inf if threshold is None else float(threshold))
        self._scanner = self._backend.dtw_scan(ScanSettings(options["normalize"]))

        self._judged = np.zeros(len(lengths), np.int64)  # each query's windows that are final
        self._rows = self._rows_of(no_hits())
        self._counts = np.zeros(3, np.int64)  # windows, missing and flat

    def _advance(self) -> None:
        feed, history, queries = self._feed, self.options["history"], self._queries
        needed = feed.stop
        if self._emits or history is None:
            delay = queries.lengths + (0 if self._finished else queries.spacing - 1)
            final = np.maximum(feed.stop + 1 - delay, self._judged)
            if (final > self._judged).any():
                self._take_in(self._scan(feed.span(), self._judged, final, self._emits))
                self._judged = final
            needed = int((self._judged + 1 - queries.spacing).min())
        feed.release(needed if history is None else min(needed, feed.end - history))

    def _scan(self, points: Span, first: Ints, stop: Ints, every: bool = False) -> Hits:
        """Find the occurrences that may enter the result, or `every` one within the threshold."""
        cutoff, top = self._threshold, None if every else self._top
        if top and len(self._rows["query"]) >= top:
            cutoff = cutoff.copy()
            last = places(self._rows["query"]) == top - 1
            cutoff[self._rows["query"][last]] = self._rows["distance"][last]
        hits = self._scanner.scan(points, self._queries, Request(first, stop, cutoff, top))
        return hits._replace(distance=ranked(hits.distance))

    def _take_in(self, hits: Hits) -> None:
        if self.options["history"] is None:
            self._counts += hits[3:]
            if len(hits.start):
                self._rows = self._best(hits, ordered=self._top is not None)
        if self._emits and len(hits.start):
            order = np.argsort(hits.query)
            delays = (self._queries.lengths + self._queries.spacing - 2).tolist()
            columns = (column[order].tolist() for column in (hits.query, hits.start, hits.distance))
            for query, start, distance in zip(*columns, strict=True):
                name, time = self._names[query] if self._names else None, self._feed.time(start)
                event = Match(query=name, start=start, distance=distance, time=time)
                self._emit(start + delays[query], event)

    def _rows_of(self, hits: Hits) -> Rows:
        rows: Rows = {"query": hits.query, "start": hits.start, "distance": hits.distance}
        times = self._feed.times(hits.start)
        return rows if times is None else {**rows, "time": times}

    def _best(self, hits: Hits, ordered: bool = True) -> Rows:
        """Return the rows kept so far together with new hits, in order and cut to the top."""
        rows = stack_rows([self._rows, self._rows_of(hits)])
        if ordered:
            rows = take_rows(rows, np.lexsort((rows["start"], rows["distance"], rows["query"])))
        return take_rows(rows, places(rows["query"]) < self._top) if self._top else rows

    def _result(self) -> Matches:
        feed, history = self._feed, self.options["history"]
        start = feed.start if history is None else max(feed.end - history, 0)
        first = self._judged if history is None else np.full_like(self._judged, start)
        stop = feed.end + 1 - self._queries.lengths
        rows, counts = self._rows, self._counts
        if (stop > first).any():
            hits = self._scan(provisional_span(feed, start), first, stop)
            rows, counts = self._best(hits), counts + hits[3:]
        elif not self._top or feed.clock:  # they lack their order, or may lack times
            rows = self._best(no_hits())
        windows, missing, flat = counts.tolist()

        cut = False
        if self._top == ROWS_KEPT + 1 and not self.options["top"]:
            kept = places(rows["query"]) < ROWS_KEPT
            rows, cut = take_rows(rows, kept), not kept.all()
        reason = why_no_windows(windows, missing, flat)
        if not windows:
            reason = f"{feed.end:,} points are fewer than the query's {self._shortest():,}"
        elif not reason and self.options["threshold"] is not None:
            reason = f"no window is within {self.options['threshold']:g} of the query"
        return Matches(
            query=np.array(self._names)[rows["query"]] if self._names else None,
            start=rows["start"],
            distance=rows["distance"],
            time=rows.get("time"),
            windows=windows,
            missing=missing,
            flat=flat,
            cut=cut,
            options=self.options,
            reason="" if len(rows["start"]) else reason,
            **feed.counts(),
        )

    def _shortest(self) -> int:
        return int(self._queries.lengths.min())

    def _own_state(self) -> dict[str, Any]:
        return {"judged": self._judged, "rows": self._rows, "counts": self._counts}

    def _restore_own(self, state: dict[str, Any]) -> None:
        self._judged, self._rows, self._counts = state["judged"], state["rows"], state["counts"]


class PipeMatchOperator(MatchOperator):
    """For a series that ends, but may be watched as it comes: it keeps every row."""

    _endless = False


class FiniteMatchOperator(PipeMatchOperator):
    """For a series that is all there: it also spends no time on events."""

    _has_events = False


@collective
def match(
    series: Any,
    query: Any,
    *,
    band: float = 0.1,
    top: int | None = None,
    threshold: float | None = None,
    spacing: int | None = None,
    normalize: bool = True,
    fill: int = 0,
    device: str = "auto",
    threads: int | None = None,
    comm: Any = None,
) -> Matches:
    """Find where `query` occurs in `series`, under dynamic time warping.

    Parameters
    ----------
    query
        At least 4 numbers, or a dict of such queries by name, which are searched in one pass.
    band
        How far the warping may stray, as a share of the query's length. 0 is Euclidean.
    top, threshold
        Return the best `top` occurrences of each query, those within `threshold`, or the best of
        those. With neither, the best one.
    spacing
        An occurrence beats every window that starts less than this far away. Half the query's
        length by default.
    normalize
        Compare shapes, whatever their level and size.
    fill
        Interpolate runs of up to this many missing points.
    """
    return FiniteMatchOperator(
        query,
        band=band,
        top=top,
        threshold=threshold,
        spacing=spacing,
        normalize=normalize,
        fill=fill,
        device=device,
        threads=threads,
        comm=comm,
    )._run(series)


def warping_path(query: Any, window: Any, *, band: float = 0.1, normalize: bool = True) -> Ints:
    """Return the cheapest warping path between two shapes, as pairs of an index into each."""
    from shapewatch.kernels.cpu.dtw.path import cheapest_path

    normalize = flag("normalize", normalize)
    shapes = check_query("query", query), check_query("window", window, may_be_flat=not normalize)
    if len(shapes[0]) != len(shapes[1]):
        raise ValueError(f"window must have the query's {len(query):,} points, not {len(window):,}")
    radius = band_radius(real("band", band, most=1), np.array(len(query)))
    return cheapest_path(*shapes, int(radius), normalize)


def _check_queries(query: Any) -> tuple[list[str], list[Floats]]:
    """Return the queries' names, if they have any, and their points."""
    if not isinstance(query, Mapping):
        return [], [check_query("query", query)]
    if not query:
        raise ValueError("query is an empty dict; give at least one named query")
    for name in query:
        if not isinstance(name, str):
            raise TypeError(f"query must be keyed by names that are text, not by {name!r}")
    return list(query), [check_query(f"query {name!r}", each) for name, each in query.items()]


def check_query(name: str, query: Any, may_be_flat: bool = False) -> Floats:
    """Return a copy of a query that has a shape."""
    given = as_series(name, query)
    if not SHORTEST_QUERY <= len(given) <= LONGEST_QUERY:
        raise ValueError(
            f"{name} has {len(given):,} points; it needs {SHORTEST_QUERY} to {LONGEST_QUERY:,}"
        )
    check_sizes(name, given)
    shape = given.astype(np.float64)
    low, high = float(shape.min()), float(shape.max())
    if not math.isfinite(high - low):
        raise ValueError(
            f"{name} has a missing point (NaN or infinity) at index {np.isfinite(shape).argmin()}; "
            "cut it from a stretch without gaps, or interpolate it"
        )
    if not may_be_flat and high - low <= 4 * 2.0**-52 * max(high, -low):
        raise ValueError(f"{name} is flat, so it has no shape to look for; choose one that varies")
    return shape

"""The EP-M join: what two series share."""

import contextlib
import copy
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from shapewatch.arguments import LARGEST_VALUE, as_numbers, as_series, real, whole
from shapewatch.collective import collective
from shapewatch.events import Event
from shapewatch.kernels.arrays import Ints, Span, ramps
from shapewatch.kernels.protocol.dtw import (
    Hits,
    Queries,
    Request,
    ScanSettings,
    TooManyHitsError,
    no_hits,
)
from shapewatch.operators.base import Operator
from shapewatch.operators.join_side import JUDGED, LENGTH, START, Side
from shapewatch.operators.pairs import Overflow, Pair, Pairs
from shapewatch.operators.segments import check_prominence, extrema
from shapewatch.operators.warping import (
    ROWS_KEPT,
    Rows,
    make_queries,
    ranked,
    spacings,
    stack_rows,
    take_rows,
)
from shapewatch.results import why_no_windows
from shapewatch.times import as_event_time, index_times

__all__ = ["JoinOperator", "Overflow", "Pair", "Pairs", "extrema", "join"]

TOP = 10
WITHIN = 100_000
MAX_LENGTH = 4096
WARMUP = 10_000
MAX_LEAD = 1_000_000
MOST_PAIRS = 10_000_000  # from one call, or from one side's segments in one step
_NEVER = 2**53
_NO_PAIRS: Rows = {
    **{name: np.empty(0, np.int64) for name in ("side", "a_start", "b_start", "length")},
    "distance": np.empty(0),
    "score": np.empty(0),
}


class JoinOperator(Operator[Pairs]):
    """`join` on two streams. Each pair is an event once it is final, whichever side comes first.

    Ranges and prominences that are not given are measured on each side's first `warmup` points. A
    push that would lead the other side by more than `max_lead` points is refused, as is one of more
    than `batch` points that gives too many pairs. `result()` holds the best `top` or 10,000 pairs.
    """

    kind = "join"
    _sides = ("a", "b")
    _endless = True

    def __init__(
        self,
        *,
        threshold: float | None = None,
        top: int | None = None,
        band: float = 0.1,
        prominence: float | tuple[float, float] | None = None,
        spacing: int | None = None,
        ranges: Any = None,
        within: int | None = WITHIN,
        max_length: int | None = MAX_LENGTH,
        warmup: int = WARMUP,
        max_lead: int = MAX_LEAD,
        fill: int = 0,
        batch: int = 4096,
        device: str = "auto",
        threads: int | None = None,
        comm: Any = None,
    ) -> None:
        if threshold is None and self._endless:
            raise ValueError(
                "a join of live streams needs a threshold; the distances in a join of two "
                "recordings show what would do"
            )
        options: dict[str, Any] = {
            "threshold": None if threshold is None else real("threshold", threshold),
            "top": None if top is None else whole("top", top),
            "band": real("band", band, most=1),
            "prominence": _check_prominences(prominence),
            "spacing": None if spacing is None else whole("spacing", spacing),
            "ranges": _check_ranges(ranges),
            "within": None if within is None else whole("within", within, least=0),
            "max_length": None if max_length is None else whole("max_length", max_length, 3),
            "warmup": whole("warmup", warmup, least=2),
            "max_lead": whole("max_lead", max_lead),
        }
        super().__init__(options, fill=fill, batch=batch, device=device, threads=threads, comm=comm)
        own = zip(
            self._feeds,
            options["ranges"] or (None, None),
            options["prominence"] or (None, None),
            strict=True,
        )
        self._series = [
            Side(feed, options | {"range": span, "prominence": size}) for feed, span, size in own
        ]
        self._top: int | None = options["top"] or (TOP if threshold is None else None)
        self._scanner = self._backend.dtw_scan(ScanSettings(normalize=False, pooled=True))
        self._rows, self._found = _NO_PAIRS, 0
        self._overflows = 0
        self._may_refuse = not self._endless  # too many pairs, rather than report an overflow
        self._counts = np.zeros(2, np.int64)  # windows, and missing ones
        self._held = [(_NO_PAIRS, 0 * self._counts)] * 2  # of each side's doubtful segment

    def push_a(self, values: Any, times: Any = None) -> list[Event]:
        """Add points to series a; return the events that became final."""
        return self._push_side(0, values, times)

    def push_b(self, values: Any, times: Any = None) -> list[Event]:
        """Add points to series b; return the events that became final."""
        return self._push_side(1, values, times)

    def _push_side(self, number: int, values: Any, times: Any, name: str = "values") -> list[Event]:
        side, other = self._series[number], self._series[1 - number]
        count = 1 if isinstance(values, float) else as_numbers(name, values).size
        with self._lock:
            most = self.options["max_lead"]
            if (lead := side.pushed + count - other.pushed) > most:
                raise ValueError(
                    f"{side.name} would lead {other.name} by {lead:,} points, and max_lead is "
                    f"{most:,}; nothing was added: push {other.name} first, or raise max_lead"
                )
            events: list[Event] = []
            try:
                if self._endless and count > self.options["batch"]:
                    with self._all_or_nothing():
                        events = self._push(side.feed, values, times, name)
                else:
                    events = self._push(side.feed, values, times, name)
                side.pushed += count
            except BaseException:  # the points may be in or not
                side.pushed, self._ready = side.feed.pushed(), events + self._ready
                raise
            return events

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Take back a push that gives too many pairs, so that it can be made again in parts."""
        changed_in_place = ("_feeds", "_series", "_held", "_emitted")
        before = vars(self) | copy.deepcopy({name: vars(self)[name] for name in changed_in_place})
        try:
            self._may_refuse = True
            yield
        except TooManyHitsError:
            vars(self).update(before)
            raise ValueError(
                f"threshold {self.options['threshold']:g} gives more than {MOST_PAIRS:,} pairs at "
                "once; nothing was added: push fewer points at a time, or lower the threshold"
            ) from None
        finally:
            self._may_refuse = False

    def _advance(self) -> None:
        if self._match_segments():
            a_needs, b_needs = (side.needs() for side in self._series)
            self._feeds[0].release(min(a_needs[0], b_needs[1]))
            self._feeds[1].release(min(b_needs[0], a_needs[1]))
        else:
            for side in self._series:
                side.release_while_waiting(self._beginning())

    def _beginning(self) -> int:
        """Return where the join begins: 0, unless a side was flat for too long to keep all.

        Without a scale nothing can be matched, so the points must wait or go. Those that go are
        out of reach of the side's first change.
        """
        options = self.options
        if options["within"] is None or options["max_length"] is None:  # all points are kept
            return 0
        kept = options["warmup"] + options["max_lead"] + options["within"]
        return max(0, *(side.flat_for - kept for side in self._series))

    def _match_segments(self) -> bool:
        """Do what the points so far allow, which is nothing until both sides have a scale."""
        for side in self._series:
            if not side.scale:
                side.warm_up(self._finished)
        if not all(side.scale for side in self._series):
            return False
        for number, side in enumerate(self._series):
            verdict = side.find_segments(self._beginning())
            if verdict:
                self._take_in(*self._held[number])
            if verdict is not None:
                self._held[number] = _NO_PAIRS, 0 * self._counts
            rows, counts, side.active = self._slide(number, side.active, self._finished)
            side.retire()
            self._take_in(rows, counts)
            if len(side.doubtful) and not self._finished:
                rows, counts, side.doubtful = self._slide(number, side.doubtful, False)
                held_rows, held_counts = self._held[number]
                self._held[number] = stack_rows([held_rows, rows]), held_counts + counts
        return True

    def _slide(self, number: int, segments: Ints, to_the_end: bool) -> tuple[Rows, Ints, Ints]:
        """Match segments against the other series' new windows.

        Return the pairs, the counts of windows, and the segments with their progress.
        """
        side, other, options = self._series[number], self._series[1 - number], self.options
        spacing = spacings(segments[:, LENGTH], options["spacing"])
        stop = (
            (other.feed.end if to_the_end else other.feed.stop + 1 - spacing)
            + 1
            - segments[:, LENGTH]
        )
        if options["within"] is not None:
            stop = np.minimum(stop, segments[:, START] + options["within"] + 1)
        due = stop > segments[:, JUDGED]
        if not due.any():
            return _NO_PAIRS, 0 * self._counts, segments

        starts, lengths, first = segments[due].T
        own = side.mapped(int(starts[0]), int((starts + lengths).max()))
        values = own.values[np.repeat(starts - own.start, lengths) + ramps(lengths)]
        queries = make_queries(values, lengths.copy(), options["band"], options["spacing"])
        points = other.mapped(
            max(int((first + 1 - queries.spacing).min()), self._beginning()),
            int((stop[due] + queries.spacing + lengths).max()),
        )
        hits = self._scan(side, points, queries, self._request(first, stop[due], lengths))

        positions = (starts[hits.query], hits.start)[:: -1 if number else 1]
        rows: Rows = {
            "side": np.full(len(hits.start), number),
            "a_start": positions[0],
            "b_start": positions[1],
            "length": lengths[hits.query],
            "distance": ranked(hits.distance),
            "score": ranked(hits.distance / np.sqrt(lengths[hits.query])),
        }
        for name, feed, at in zip(("time", "b_time"), self._feeds, positions, strict=True):
            if (times := feed.times(at)) is not None:
                rows[name] = times
        segments = segments.copy()
        segments[due, JUDGED] = stop[due]
        return rows, np.array([hits.windows, hits.missing]), segments

    def _scan(self, side: Side, points: Span, queries: Queries, request: Request) -> Hits:
        """Points that were accepted cannot be refused, so of too many pairs they give the best."""
        try:
            return self._scanner.scan(points, queries, request)
        except TooManyHitsError:
            if self._may_refuse:
                raise
        hits = no_hits()._replace(windows=int((request.stop - request.first).sum()))
        with contextlib.suppress(TooManyHitsError):  # as when millions tie
            hits = self._scanner.scan(points, queries, request._replace(top=self._top or ROWS_KEPT))
        at, b_at = (feed.stop for feed in self._feeds)
        self._overflows += 1
        self._emit(max(at, b_at), Overflow(side=side.name, at=at, b_at=b_at))
        return hits

    def _request(self, first: Ints, stop: Ints, lengths: Ints) -> Request:
        threshold = self.options["threshold"]
        cutoff = np.full(len(first), math.inf if threshold is None else threshold)
        if self._endless or not self._top:
            return Request(
                first, stop, cutoff, limit=MOST_PAIRS - self._found * (not self._endless)
            )
        if len(self._rows["score"]) == self._top:
            last = self._rows["score"][-1] * (1 + 1e-9)  # rounded scores this close may tie
            cutoff = np.minimum(cutoff, last * np.sqrt(lengths))
        return Request(first, stop, cutoff, self._top)

    def _take_in(self, rows: Rows, counts: Ints) -> None:
        self._counts = self._counts + counts
        if len(rows["score"]):
            self._found += len(rows["score"])
            self._rows = self._best([rows])
            for pair in _as_events(rows) if self._endless else ():
                self._emit(max(pair.a_start, pair.b_start) + pair.length, pair)

    def _best(self, parts: list[Rows]) -> Rows:
        """Return the rows kept so far together with new ones, in order and cut to the top."""
        rows = stack_rows([self._rows, *parts])
        order = np.lexsort([rows[name] for name in ("side", "b_start", "a_start", "score")])
        return take_rows(rows, order[: self._top or (ROWS_KEPT if self._endless else None)])

    def _result(self) -> Pairs:
        trial = copy.copy(self)
        trial._emitted = []
        if not self._finished and not all(side.scale for side in self._series):
            # Still warming up: finish the copy, which measures what there is.
            trial._series, trial._held = [side.fork() for side in self._series], list(self._held)
            trial._finished = True
            trial._match_segments()
        return trial._pairs()

    def _pairs(self) -> Pairs:
        sides = self._series
        tails = [self._slide(number, side.active, True) for number, side in enumerate(sides)]
        untimed = take_rows(_NO_PAIRS, slice(0))
        for name, feed in zip(("time", "b_time"), self._feeds, strict=True):
            if (times := feed.times(untimed["a_start"])) is not None:
                untimed[name] = times
        rows = self._best([untimed, *(tail[0] for tail in tails)])
        windows, missing = (self._counts + tails[0][1] + tails[1][1]).tolist()
        remarks = [remark for side in sides for remark in side.remarks()] if windows else []
        if beginning := self._beginning():
            idle = max(sides, key=lambda side: side.flat_for)
            remarks.append(
                f"{idle.name} was flat or missing for its first {idle.flat_for:,} points and had "
                f"no scale, so the first {beginning:,} of both series were left out; give ranges "
                "and prominence to match from the start"
            )
        found = self._found + sum(len(tail[0]["score"]) for tail in tails)
        if self._overflows:
            remarks.append(f"over {MOST_PAIRS:,} pairs came at once, so some were left out")
        elif not self._top and found > len(rows["score"]):
            remarks.append(f"these are the best {ROWS_KEPT:,} of {found:,} pairs; top raises that")
        reason = "" if len(rows["score"]) else self._why_empty(windows, missing)
        columns: dict[str, Any] = {name: rows[name] for name in Pairs.COLUMNS if name in rows}
        columns["side"] = np.array(self._sides)[rows["side"]]
        counts = [feed.counts() for feed in self._feeds]
        return Pairs(
            **columns,
            segments=tuple(side.segments for side in sides),
            ranges=tuple(side.scale[:2] if side.scale else None for side in sides),
            prominence=tuple(side.scale.prominence if side.scale else None for side in sides),
            skipped=sum(side.skipped for side in sides),
            remarks=tuple(remark for remark in remarks if remark not in reason),
            reason=reason,
            windows=windows,
            missing=missing,
            **{name: counts[0][name] + counts[1][name] for name in counts[0]},
        )

    def _why_empty(self, windows: int, missing: int) -> str:
        sides = self._series
        if flat := [side for side in sides if not side.scale or not side.feed.end]:
            return "; ".join(side.why_no_segments() for side in flat)
        if not any(side.segments for side in sides):
            return "; ".join(side.why_no_segments() for side in sides)
        if self._overflows:
            return "too many pairs tie for the best"
        if not windows:
            return "no segment fits into the other series"
        if self.options["threshold"] is None:
            return (
                why_no_windows(windows, missing, 0)
                or "no occurrence lies within reach; raise within"
            )
        return (
            why_no_windows(windows, missing, 0)
            or f"no pair is within {self.options['threshold']:g}"
        )

    def _own_state(self) -> dict[str, Any]:
        return {
            "sides": [side.state() for side in self._series],
            "rows": self._rows,
            "found": self._found,
            "overflows": self._overflows,
            "counts": self._counts,
            "held": self._held,
        }

    def _restore_own(self, state: dict[str, Any]) -> None:
        for side, saved in zip(self._series, state["sides"], strict=True):
            side.restore(saved)
        self._rows, self._found = state["rows"], state["found"]
        self._overflows = state.get("overflows", 0)
        self._counts, self._held = state["counts"], state["held"]


class FiniteJoinOperator(JoinOperator):
    """For series that end: it measures them whole, keeps every row, and makes no events."""

    _endless = False

    def __init__(self, **options: Any) -> None:
        unbounded: dict[str, Any] = {
            "within": None,
            "max_length": None,
            "warmup": _NEVER,
            "max_lead": _NEVER,
        }
        super().__init__(**unbounded | options)

    def _advance(self) -> None:
        try:
            if self._finished:
                self._match_segments()
        except TooManyHitsError:
            raise ValueError(
                f"threshold {self.options['threshold']:g} gives more than {MOST_PAIRS:,} pairs; "
                "lower it, or use top for the best ones, which also shows their distances"
            ) from None


@collective
def join(
    a: Any,
    b: Any,
    *,
    threshold: float | None = None,
    top: int | None = None,
    band: float = 0.1,
    prominence: float | tuple[float, float] | None = None,
    spacing: int | None = None,
    ranges: Any = None,
    within: int | None = None,
    max_length: int | None = None,
    fill: int = 0,
    device: str = "auto",
    threads: int | None = None,
    comm: Any = None,
) -> Pairs:
    """Find the stretches that two series share, under dynamic time warping.

    Each series is mapped to [0, 1] and cut into segments at its major extrema, and each segment is
    slid over the other series.

    Parameters
    ----------
    threshold, top
        Return the pairs within `threshold`, the best `top` by distance/√length, or the best of
        those within it. With neither, the best 10.
    band
        How far the warping may stray, as a share of the segment's length.
    prominence
        How far a series must turn back from an extremum, as a share of its range: one number, or
        one for each series. By default 1.5 standard deviations.
    spacing
        A pair beats those of its segment that start less than this far away. Half the segment's
        length by default; 1 gives every pair.
    ranges
        `((low, high), (low, high))`: what maps to 0 and 1. By default, the extremes bar glitches.
    within
        Drop pairs whose starts differ by more.
    max_length
        Skip longer segments.
    fill
        Interpolate runs of up to this many missing points.
    """
    operator = FiniteJoinOperator(
        threshold=threshold,
        top=top,
        band=band,
        prominence=prominence,
        spacing=spacing,
        ranges=ranges,
        within=within,
        max_length=max_length,
        fill=fill,
        device=device,
        threads=threads,
        comm=comm,
    )
    operator._is_one_call = True
    for number, (name, series) in enumerate((("a", a), ("b", b))):
        operator._push_side(number, as_series(name, series), index_times(series), name)
    operator.finish()
    return operator.result()


def _as_events(rows: Rows) -> Iterable[Pair]:
    rows = take_rows(rows, np.lexsort((rows["b_start"], rows["a_start"])))
    count = len(rows["side"])
    numbers = (rows[name].tolist() for name in ("side", "a_start", "b_start", "length", "distance"))
    times = (
        map(as_event_time, rows[name]) if name in rows else [None] * count
        for name in ("time", "b_time")
    )
    for side, a_start, b_start, length, distance, time, b_time in zip(
        *numbers, *times, strict=True
    ):
        yield Pair(
            side="ab"[side],
            a_start=a_start,
            b_start=b_start,
            length=length,
            distance=distance,
            time=time,
            b_time=b_time,
        )


def _check_prominences(prominence: Any) -> list[float] | None:
    if prominence is None:
        return None
    pair = (
        list(prominence) if isinstance(prominence, list | tuple | np.ndarray) else [prominence] * 2
    )
    if len(pair) != 2:
        raise ValueError(f"prominence must be a number or a pair of them, not {prominence!r}")
    return [check_prominence(each) for each in pair]


def _check_ranges(ranges: Any) -> list[list[float]] | None:
    if ranges is None:
        return None
    table = as_numbers("ranges", ranges).astype(np.float64)
    if (
        table.shape != (2, 2)
        or not (abs(table) <= LARGEST_VALUE).all()
        or (table[:, 0] >= table[:, 1]).any()
    ):
        raise ValueError(
            f"ranges must be ((low, high), (low, high)) with low < high, not {ranges!r}"
        )
    return [list(map(float, row)) for row in table]

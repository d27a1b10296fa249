"""One series of a join, and how far each of its segments has been slid over the other."""

import copy
from typing import Any

import numpy as np

from shapewatch.feed import SLICE, Feed
from shapewatch.kernels.arrays import Ints, Span
from shapewatch.operators.segments import Scale, Segmenter, measure_scale
from shapewatch.operators.warping import provisional_span

# The columns of a table of segments. JUDGED is the first of the other series' windows still open.
START, LENGTH, JUDGED = range(3)
NO_SEGMENTS: Ints = np.empty((0, 3), np.int64)


class Side:
    """The options are those of the join, but `range` and `prominence` are this series' own."""

    def __init__(self, feed: Feed, options: dict[str, Any]) -> None:
        self.feed, self.options = feed, options
        self.pushed = 0
        self.scale: Scale | None = None
        self.level: float | None = None  # the first point that is not missing
        self.varies_at: int | None = None  # the first that differs from it
        self.watched = 0  # points searched for those two
        self.segmenter = Segmenter()
        self.active = NO_SEGMENTS
        self.segments = self.skipped = 0
        # A series that goes quiet may confirm its last segment much later, or never. That one is
        # matched in good time and its pairs are held back, so that no points need be kept for it.
        self.doubtful = NO_SEGMENTS
        if options["range"] and options["prominence"]:
            self.scale = self._measure()

    @property
    def name(self) -> str:
        return str(self.feed.side)

    @property
    def flat_for(self) -> int:
        """Count the points before the first change, or so far; 0 if the scale was given."""
        return self.watched if self.varies_at is None else self.varies_at

    def warm_up(self, finished: bool) -> None:
        """Fix the scale once `warmup` points have come, not counting a flat beginning."""
        new, self.watched = self.feed.span(self.watched).values, self.feed.stop
        if self.varies_at is None and len(present := np.flatnonzero(~np.isnan(new))):
            self.level = float(new[present[0]]) if self.level is None else self.level
            for index in present[new[present] != self.level][:1]:
                self.varies_at = self.feed.stop - len(new) + int(index)
        is_warm = self.varies_at is not None and self.feed.stop >= self._warmup_points().stop
        if finished or is_warm:
            self.scale = self._measure()

    def release_while_waiting(self, beginning: int) -> None:
        """Forget the points before the join's beginning, bar those yet to be measured."""
        self.feed.release(beginning if self.scale else min(beginning, self._warmup_points().start))

    def _warmup_points(self) -> range:
        warmup, flat_for = self.options["warmup"], self.flat_for
        return range(warmup) if flat_for < warmup else range(flat_for, flat_for + warmup - 1)

    def _measure(self) -> Scale | None:
        part = self._warmup_points()
        values = self.feed.span(part.start).values[: len(part)]
        if part.start and self.level is not None:
            values = np.append(values, self.level)
        return measure_scale(values, self.options["range"], self.options["prominence"])

    def mapped(self, start: int, stop: int) -> Span:
        """Return points mapped by the range, as if the stream ended here."""
        assert self.scale
        return Span(
            self.scale.apply(provisional_span(self.feed, start).values[: stop - start]), start
        )

    def find_segments(self, beginning: int) -> bool | None:
        """Activate the segments that new points confirm.

        Return True if the doubtful segment is among them, False if it fell through, else None.
        """
        assert self.scale
        verdict, longest = None, self.options["max_length"] or np.inf
        for first in range(max(self.segmenter.stop, beginning), self.feed.stop, SLICE):
            points = self.mapped(first, min(first + SLICE, self.feed.stop))
            starts, lengths = self.segmenter.cut(points, self.scale.prominence)
            new = self._table(starts, lengths, beginning)[lengths <= longest]
            self.segments, self.skipped = (
                self.segments + len(new),
                self.skipped + len(starts) - len(new),
            )
            if len(self.doubtful) and (new[:1, :JUDGED] == self.doubtful[:, :JUDGED]).all(1).any():
                new[:1], self.doubtful, verdict = self.doubtful, NO_SEGMENTS, True
            self.active = np.concatenate((self.active, new))

        start, length = self.segmenter.unconfirmed() or (0, 0)
        if len(self.doubtful) and [start, length] != self.doubtful[0, :JUDGED].tolist():
            self.doubtful, verdict = NO_SEGMENTS, False
        if not len(self.doubtful) and 0 < length <= longest < self.feed.stop - start - length:
            self.doubtful = self._table(np.array([start]), np.array([length]), beginning)
        return verdict

    def _table(self, starts: Ints, lengths: Ints, beginning: int) -> Ints:
        within = self.options["within"]
        first = 0 * starts if within is None else np.maximum(starts - within, beginning)
        return np.column_stack((starts, lengths, first))

    def _unfinished(self, table: Ints) -> Ints:
        within = self.options["within"]
        return table if within is None else table[table[:, JUDGED] <= table[:, START] + within]

    def retire(self) -> None:
        """Forget the segments that have passed the last window within their reach."""
        self.active = self._unfinished(self.active)

    def needs(self) -> tuple[int, int]:
        """Return the first point still needed of this series, and of the other."""
        longest, within = self.options["max_length"], self.options["within"]
        if longest is None or within is None:
            return 0, 0
        future = self.feed.stop - 2 * longest - 1  # no segment yet to be taken up starts earlier
        table = np.concatenate((self.active, self._unfinished(self.doubtful)))
        first_window = int(table[:, JUDGED].min(initial=future - within))
        return int(table[:, START].min(initial=future)), first_window - (
            self.options["spacing"] or longest
        )

    def why_no_segments(self) -> str:
        if not self.feed.end:
            return f"{self.name} has no points"
        if not self.scale or self.scale.prominence == np.inf:
            return f"{self.name} is flat or missing, so it has no segments at any prominence"
        if self.skipped:
            return (
                f"{self.name} has no segments within max_length; raise it, or lower the prominence"
            )
        points = self.mapped(self.feed.start, self.feed.end)
        tries = (float(f"{min(self.scale.prominence, 1) / 2**k:.2g}") for k in (1, 2, 3, 5, 8))
        enough = next((size for size in tries if len(Segmenter().cut(points, size)[0])), None)
        advice = (
            f"try prominence {enough:g}"
            if enough
            else "it hardly turns back, so a lower prominence is little help"
        )
        return f"{self.name} has no segments at prominence {self.scale.prominence:.3g}: {advice}"

    def remarks(self) -> list[str]:
        """Return what a reader of the pairs should know about this series."""
        longest = self.options["max_length"]
        if not self.segments:
            return [self.why_no_segments()]
        remarks = []
        if self.skipped:
            remarks.append(
                f"segments of {self.name} over {longest:,} points were skipped: {self.skipped:,}"
            )
        if longest and (quiet := self.segmenter.quiet()) > longest:
            remarks.append(
                f"{self.name} has had no extremum for {quiet:,} points, more than max_length"
            )
        return remarks

    def fork(self) -> "Side":
        """Return a copy that shares only the feed."""
        twin = copy.copy(self)
        twin.segmenter = copy.copy(self.segmenter)
        return twin

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SAVED} | {
            "segmenter": self.segmenter.state()
        }

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _SAVED})
        self.scale = Scale(*state["scale"]) if state["scale"] else None
        self.segmenter = Segmenter(state["segmenter"])


_SAVED = (
    "pushed",
    "scale",
    "level",
    "varies_at",
    "watched",
    "active",
    "segments",
    "skipped",
    "doubtful",
)

"""One series on its way into an operator: checked, gathered into a batch, filled and kept."""

import mmap
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapewatch.arguments import as_numbers, as_series, check_sizes
from shapewatch.events import Gap, Time
from shapewatch.filling import Filler
from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Floats, Ints, Span, as_floats
from shapewatch.ring import Ring
from shapewatch.times import (
    Clock,
    Times,
    as_event_time,
    as_times,
    index_times,
    plain_time,
    unknown_times,
)

SLICE = 1 << 20  # points copied in at once, so that a huge push needs little memory
_PLAIN_SLICES = 4  # or this many times more, if they go straight into the ring


class Chunk(NamedTuple):
    """Consecutive points, with their times if they have any."""

    values: NDArray[Any]
    times: Times | None = None

    def part(self, first: int, stop: int) -> "Chunk":
        return Chunk(
            self.values[first:stop], None if self.times is None else self.times[first:stop]
        )

    def copy(self) -> "Chunk":
        return Chunk(self.values.copy(), None if self.times is None else self.times.copy())

    def slices(self) -> Iterator["Chunk"]:
        return (self.part(first, first + SLICE) for first in range(0, len(self.values), SLICE))


def _is_mapped(owner: Any) -> bool:
    return isinstance(owner, mmap.mmap) or (
        isinstance(owner, np.ndarray) and _is_mapped(owner.base)
    )


class Feed:
    """The settled points of a series from `start` to `stop`, and those still waiting."""

    def __init__(self, fill: int, side: str | None, threads: int) -> None:
        self._threads = threads
        self.side = side
        self.filler = Filler(fill)
        self.clock: Clock | None = None
        self.expected = 0  # where the last push that came in several slices ends
        self.numbers: list[float] = []  # single points, waiting after `_chunks`
        self._stamps: list[Any] = []  # the times of the first of those
        self._chunks: list[Chunk] = []
        self._ring = Ring(np.float64)
        self._plain: NDArray[Any] | None = None  # the last array checked, if large and plain
        self._present: Ints = np.empty(0, np.int64)  # the real points of the last chunk filled

    @property
    def start(self) -> int:
        return self._ring.start

    @property
    def stop(self) -> int:
        return self._ring.stop

    @property
    def end(self) -> int:
        """`stop`, plus the missing points that `fill` holds back."""
        return self._ring.stop + self.filler.held

    def pushed(self) -> int:
        """Count the points so far, those that wait included."""
        return self.end + len(self.numbers) + sum(len(chunk.values) for chunk in self._chunks)

    def span(self, start: int | None = None) -> Span:
        """Return the settled points from `start` on; by default, all that are kept."""
        start = self.start if start is None else min(start, self.stop)
        return Span(self._ring.view(start), start)

    def release(self, before: int) -> None:
        """Forget the points before a position, and their times."""
        self._ring.release(before)
        if self.clock:
            self.clock.release(self.start)

    def times(self, positions: Ints) -> Times | None:
        """Return the times of kept points, for a result."""
        return self.clock.at(positions) if self.clock else None

    def time(self, position: int) -> Time | None:
        """Return the time of a kept point, for an event."""
        return as_event_time(self.clock.at(np.array(position))) if self.clock else None

    def arrival(self, position: int) -> int:
        """Return the point that settled a new one: itself, or if it is filled in, the next real."""
        later = self._present[self._present.searchsorted(position) :]
        return int(later[0]) if len(later) else position

    def counts(self) -> dict[str, Any]:
        """Return what a result reports of the feed."""
        return {
            "filled": self.filler.filled,
            "disordered": self.clock.disordered if self.clock else 0,
        }

    def check(self, values: Any, times: Any, name: str = "values") -> Chunk:
        """Return a push as a chunk, or refuse it with nothing changed."""
        array = as_numbers(name, values)
        if array.ndim != 1:
            array = as_series(name, np.atleast_1d(array))
        is_plain = check_sizes(name, array, self._threads, nan_is_plain=not self.filler.limit)
        # A smaller array is as quickly copied.
        self._plain = array if is_plain and len(array) >= SLICE // 16 else None
        if times is None and values is not array:
            times = index_times(values)
        if times is None:
            return Chunk(array)
        times = as_times(times, len(array))
        if not len(array):
            return Chunk(array)
        if self.clock and times.dtype != self.clock.ring.dtype:
            raise TypeError(f"times must be {self.clock.ring.dtype} as before, not {times.dtype}")
        return Chunk(array, times)

    def stamp(self, time: Any) -> bool:
        """Take the time of the next of `numbers`, if that is cheap; else it needs `check`."""
        if not self.clock or (time := plain_time(time, self.clock.ring.dtype)) is None:
            return False
        if len(self._stamps) < len(self.numbers):
            self._gather_numbers()
        self._stamps.append(time)
        return True

    def put(self, chunk: Chunk, *, copy: bool) -> None:
        """Let a checked chunk wait. Without `copy` it must be taken before its owner changes it."""
        if chunk.times is not None and not self.clock:
            clock = Clock(chunk.times.dtype, self.start)
            clock.append(unknown_times(self.end - self.start, chunk.times.dtype))
            self.clock = clock
        self._gather_numbers()
        self._chunks.append(chunk.copy() if copy else chunk)

    def drain(self, step: Callable[[list[Gap]], None], at_once: int) -> None:
        """Move the waiting points into the ring, and call `step` with the gaps of each slice.

        A large array that needs no conversion is not copied: the ring borrows it, `at_once` more
        points at a time, from when it holds no earlier point.
        """
        self._gather_numbers()
        if len(self._chunks) > 1:  # as a rule only the last is large, as it filled the batch
            joined = len(self._chunks) - (len(self._chunks[-1].values) > SLICE)
            self._chunks[:joined] = [self._join(self._chunks[:joined])]
        while self._chunks:
            chunk, origin = self._chunks[0], self.end
            try:
                if len(chunk.values) > SLICE or self._borrowable(chunk, origin) is not None:
                    self._drain_large(chunk, step, at_once)
                else:
                    step(self.absorb(chunk))
            except BaseException:  # Ctrl-C, say: the rest waits for the next call
                self._chunks[0] = chunk.part(self.end - origin, len(chunk.values))
                raise
            del self._chunks[0]
        self._plain = None

    def let_go(self) -> None:
        """Keep nothing of a caller's array. A mapped file stays, as it may exceed the memory."""
        self._ring.give_back()
        if self._chunks and not _is_mapped(self._chunks[-1].values):
            self._chunks[-1] = self._chunks[-1].copy()

    def _borrowable(self, chunk: Chunk, origin: int) -> Floats | None:
        is_ready = chunk.values is self._plain and self.start >= origin
        return as_floats(chunk.values) if is_ready else None

    def _drain_large(self, chunk: Chunk, step: Callable[[list[Gap]], None], at_once: int) -> None:
        origin, size = self.end, len(chunk.values)
        self.expected = origin + size
        try:
            while (done := self.end - origin) < size:
                progress.report("points", done, size)
                if chunk.values is not self._plain or self.filler.held:
                    step(self.absorb(chunk.part(done, done + SLICE)))
                    continue
                points = self._borrowable(chunk, origin)
                count = min(at_once, _PLAIN_SLICES * SLICE) if points is None else at_once
                part = chunk.part(done, done + count)
                self._keep_times(part, origin + done)
                if points is None:
                    self._ring.append(part.values)
                else:
                    self._ring.borrow(points[: done + count], origin)
                self.filler.anchor = float(part.values[-1])
                step(self._gaps(origin + done))
            progress.report("points", size, size)
        finally:
            self._ring.give_back()

    def absorb(self, chunk: Chunk, final: bool = False) -> list[Gap]:
        """Copy all the points into the ring, or none; return the gaps among those that settled."""
        first, end, before = self.stop, self.end, vars(self.filler).copy()
        values: Floats = chunk.values.astype(np.float64, copy=False)
        try:
            settled = self.filler.settle(values, final)
            if self.filler.filled > before["filled"]:
                self._present = end + np.flatnonzero(np.isfinite(values))
            self._keep_times(chunk, end)
            self._ring.append(settled)
        except BaseException:
            vars(self.filler).update(before)
            self._ring.stop = first
            raise
        return self._gaps(first)

    def _keep_times(self, chunk: Chunk, first: int) -> None:
        """Add the times of a chunk that starts at `first`, bar those that an earlier try added."""
        if self.clock:
            self.clock.append(self._times_of(chunk, self.clock)[self.clock.ring.stop - first :])

    def _gaps(self, first: int) -> list[Gap]:
        if not self.clock or not self.clock.gaps:
            return []
        return [
            Gap(at=at, step=step, time=self.time(at), side=self.side)
            for at, step in self.clock.gaps.items()
            if first <= at < self.stop
        ]

    def _gather_numbers(self) -> None:
        if self.numbers:
            values, times = np.array(self.numbers, np.float64), None
            if self.clock and self._stamps:
                times = unknown_times(len(values), self.clock.ring.dtype)
                times[: len(self._stamps)] = self._stamps
            self._chunks, self.numbers, self._stamps = [*self._chunks, Chunk(values, times)], [], []

    def _join(self, chunks: list[Chunk]) -> Chunk:
        values = np.concatenate([chunk.values for chunk in chunks], dtype=np.float64)
        if not self.clock:
            return Chunk(values)
        return Chunk(values, np.concatenate([self._times_of(each, self.clock) for each in chunks]))

    @staticmethod
    def _times_of(chunk: Chunk, clock: Clock) -> Times:
        if chunk.times is None:
            return unknown_times(len(chunk.values), clock.ring.dtype)
        return chunk.times

    def state(self) -> dict[str, Any]:
        self._gather_numbers()
        return {
            "start": self.start,
            "points": self._ring.view(),
            "waiting": list(self._join(self._chunks)) if self._chunks else None,
            "filler": asdict(self.filler),
            "clock": self.clock.state() if self.clock else None,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._ring = Ring(np.float64, state["start"])
        self._ring.append(state["points"])
        self._chunks = [Chunk(*state["waiting"])] if state["waiting"] else []
        self.filler = Filler(**state["filler"])
        self.clock = Clock.restore(state["clock"]) if state["clock"] else None

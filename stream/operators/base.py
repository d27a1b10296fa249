"""What all operators share: micro-batching, the order of events, and state."""

import contextlib
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from shapewatch.arguments import LARGEST_VALUE, as_series, whole
from shapewatch.collective import collective_init, is_stand_in
from shapewatch.events import Event, Gap
from shapewatch.feed import SLICE, Chunk, Feed
from shapewatch.interrupts import Outcome, interruptible_at_checks
from shapewatch.kernels.cluster import find_team
from shapewatch.kernels.cpu.pool import MAX_THREADS, usable_cores
from shapewatch.kernels.devices import open_backend
from shapewatch.results import Result
from shapewatch.times import index_times

ResultType = TypeVar("ResultType", bound=Result)

_NUMBERS = frozenset({float, int})
_NUMPY_NUMBERS = frozenset({np.float64, np.float32, np.int64, np.int32, np.int16})
_NO_POINTS = Chunk(np.empty(0))


class Operator(ABC, Generic[ResultType]):
    """A search over one or more streams. Its methods may be called from any thread.

    A subclass passes its checked arguments as `options`, from which a checkpoint rebuilds it.
    """

    kind: ClassVar[str]  # its name in checkpoints and pipeline files
    kinds: ClassVar[dict[str, type["Operator[Any]"]]] = {}
    _sides: ClassVar[tuple[str | None, ...]] = (None,)
    # If `_advance` can take more than `SLICE` new points that need no copying: how many a rank.
    _slice: int | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "kind" in vars(cls):
            Operator.kinds[cls.kind] = cls
        if "__init__" in vars(cls):
            cls.__init__ = collective_init(cls.__init__)  # type: ignore[method-assign]

    def __init__(
        self,
        options: dict[str, Any],
        *,
        fill: int,
        batch: int,
        device: str,
        threads: int | None,
        comm: Any,
    ) -> None:
        fill, batch = whole("fill", fill, least=0), whole("batch", batch)
        if threads is not None:
            threads = whole("threads", threads, most=MAX_THREADS)
        self.options = {**options, "fill": fill, "batch": batch}
        self._backend = open_backend(device, threads, comm)
        team, cores = find_team(comm), usable_cores()
        # A push is checked while the other ranks wait, so the check takes their threads too.
        checkers = min((threads or cores) * (team.node.ranks if team else 1), cores)
        self._feeds = [Feed(fill, side, checkers) for side in self._sides]
        self._at_once = self._slice * (team.size if team else 1) if self._slice else SLICE
        self._lock = threading.RLock()
        self._room = batch  # points until the batch is full
        self._finished = False
        self._is_one_call = False  # if so, it is thrown away after an error
        self._in_step = False  # stays set if Ctrl-C or an error cuts a step short
        self._emitted: list[tuple[int, Event]] = []
        self._ready: list[Event] = []

    def __repr__(self) -> str:
        if is_stand_in(self):
            return f"<{type(self).__name__}, held by rank 0>"
        with self._lock:
            pushed = " and ".join(f"{feed.pushed():,}" for feed in self._feeds)
            return (
                f"<{type(self).__name__}, points pushed: {pushed}{', finished' * self._finished}>"
            )

    def poll(self) -> list[Event]:
        """Work off the waiting points, and return the events that are final."""
        with self._lock:
            self._guarded(self._work_off)
            self._room = self.options["batch"]
            events, self._ready = self._ready, []
            return events

    def finish(self) -> list[Event]:
        """End the stream, and return the events that were held back."""
        with self._lock:
            if not self._finished:
                self._guarded(self._end_stream)
            return self.poll()

    def result(self) -> ResultType:
        """Return what the one-call function would return now. This changes no later output."""
        with self._lock:
            self._guarded(self._work_off)
            return self._guarded(self._result)

    def state(self) -> dict[str, Any]:
        """Return all that a checkpoint holds. Its arrays are valid until the next call."""
        with self._lock:
            with contextlib.suppress(Exception):  # a step that fails must not cost the points too
                self._guarded(self._resume_step)
            return {
                "kind": self.kind,
                "options": self.options,
                "feeds": [feed.state() for feed in self._feeds],
                "room": self._room,
                "finished": self._finished,
                "events": [event.to_dict() for event in self._ready],
                "own": self._own_state(),
            }

    @staticmethod
    def from_state(state: dict[str, Any], **engine: Any) -> "Operator[Any]":
        """Rebuild an operator from `state()`, on the given `device`, `threads` and `comm`."""
        operator = Operator.kinds[state["kind"]](**state["options"], **engine)
        for feed, saved in zip(operator._feeds, state["feeds"], strict=True):
            feed.restore(saved)
        operator._room, operator._finished = state["room"], state["finished"]
        operator._ready = [Event.from_dict(record) for record in state["events"]]
        operator._restore_own(state["own"])
        return operator

    def _push(self, feed: Feed, values: Any, times: Any, name: str = "values") -> list[Event]:
        with self._lock:
            if self._finished:
                raise ValueError("the stream was ended by finish(); make a new operator")
            number = float(values) if type(values) in _NUMPY_NUMBERS else values
            is_plain = type(number) in _NUMBERS and not abs(number) > LARGEST_VALUE  # or NaN
            if is_plain and (times is None or feed.stamp(times)):
                feed.numbers.append(number)
                self._room -= 1
            else:
                chunk = feed.check(values, times, name)
                self._room -= len(chunk.values)
                if len(chunk.values):
                    if self._room <= 0:
                        return self._take_uncopied(feed, chunk)
                    feed.put(chunk, copy=True)
            return [] if self._room > 0 else self.poll()

    def _take_uncopied(self, feed: Feed, chunk: Chunk) -> list[Event]:
        try:
            feed.put(chunk, copy=False)
            return self.poll()
        except BaseException:
            if not self._is_one_call:
                feed.let_go()
            raise

    def _guarded(self, work: Callable[[], Outcome]) -> Outcome:
        return work() if self._is_one_call else interruptible_at_checks(work)

    def _end_stream(self) -> None:
        self._work_off()
        gaps = [gap for feed in self._feeds for gap in feed.absorb(_NO_POINTS, final=True)]
        self._finished = self._in_step = True
        self._step(gaps)

    def _resume_step(self) -> None:
        if self._in_step:
            self._step([])

    def _work_off(self) -> None:
        self._resume_step()
        for feed in self._feeds:
            feed.drain(self._step, self._at_once)

    def _step(self, gaps: list[Gap]) -> None:
        self._in_step = True
        for gap in gaps:
            self._emit(gap.at, gap)
        self._advance()
        if self._emitted:
            self._emitted.sort(key=lambda entry: entry[0])
            self._ready, self._emitted = self._ready + [event for _, event in self._emitted], []
        self._in_step = False

    def _emit(self, decided_at: int, event: Event) -> None:
        """Queue an event. Sorting by the deciding point makes the order free of batch edges."""
        self._emitted.append((decided_at, event))

    @abstractmethod
    def _advance(self) -> None:
        """Take in newly settled points, emit what they decide, and release what is done with.

        The last call has `_finished` set. A call that is interrupted is made again.
        """

    @abstractmethod
    def _result(self) -> ResultType:
        """Return the answer so far, taking the end of the stream as provisional."""

    def _own_state(self) -> dict[str, Any]:
        """Return what the points cannot rebuild, as JSON values and arrays."""
        return {}

    def _restore_own(self, state: dict[str, Any]) -> None:
        """Take back `_own_state()`."""


class SeriesOperator(Operator[ResultType]):
    """An operator over a single stream."""

    def push(self, values: Any, times: Any = None) -> list[Event]:
        """Add one number or an array, with optional times; return the events that became final.

        Points wait until `batch` have gathered. A refused push changes nothing.
        """
        return self._push(self._feeds[0], values, times)

    def kept(self) -> tuple[int, Chunk]:
        """Return the position of the first point still held, and a copy of those points."""
        with self._lock:
            self._guarded(self._work_off)
            points = self._feed.span()
            times = self._feed.times(np.arange(points.start, points.stop))
            return points.start, Chunk(points.values.copy(), times)

    @property
    def _feed(self) -> Feed:
        return self._feeds[0]

    def _run(self, series: Any) -> ResultType:
        """Feed a whole series, for the one-call function."""
        self._is_one_call = True
        self._push(self._feed, as_series("series", series), index_times(series), "series")
        self.finish()
        return self.result()

"""One operator at work on one sensor, or on the two of a join."""

import fnmatch
import functools
import hashlib
import json
import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shapewatch.arguments import LARGEST_VALUE
from shapewatch.connectors.pipeline.inbox import Inbox
from shapewatch.connectors.pipeline.reports import Loss, Report
from shapewatch.connectors.pipeline.sensor import Sensor
from shapewatch.events import Event
from shapewatch.feed import Chunk
from shapewatch.operators.base import Operator
from shapewatch.results import Result

_POINTS_A_TURN = 1 << 18
_BRIEF_POINTS = 512
_BRIEF_SECONDS = 0.004  # for a turn of up to that many
_CHECKUP_SECONDS = 60  # how often a result that nobody asked for is read for its notes
_PROMPT_KINDS = ("alerts", "match")  # whose cost a point is small and even
_PATIENT_KINDS = ("discords", "snippets")  # which give results, so that their points can gather
_PATIENCE_SECONDS, _PATIENCE_POINTS = 1, 4096


@dataclass(frozen=True, eq=False)
class Plan:
    """Which sensors get which operator."""

    name: str
    kind: str
    make: Callable[[], Operator[Any]]
    sensors: tuple[str, ...]  # shell-style patterns, or the two names of a join
    every: float | None = None  # seconds between results; None for events only
    device: str = "auto"  # with `threads`, where an operator from a checkpoint runs
    threads: int | None = 1

    def covers(self, sensor: str) -> bool:
        return self.kind != "join" and any(
            fnmatch.fnmatchcase(sensor, pattern) for pattern in self.sensors
        )

    def named_sensors(self) -> list[str]:
        """Return the sensors that are expected by name, and so are missed if they never speak."""
        return [
            name for name in self.sensors if self.kind == "join" or not re.search("[*?[]", name)
        ]

    @functools.cached_property
    def fingerprint(self) -> str:
        """Tells whether an operator in a checkpoint was made with these options."""
        options = [self.kind, self.make().options]
        text = json.dumps(options, sort_keys=True, default=lambda array: array.tolist())
        return hashlib.sha256(text.encode()).hexdigest()


@dataclass(slots=True)
class Turn:
    """The work handed to an operator at one time, and what came of it."""

    pushes: list[tuple[int, Chunk]]  # by side
    refresh: bool
    points: int = 0
    is_brief: bool = False  # so that handing it to another thread would cost more than doing it
    finish: bool = False
    events: list[Event] = field(default_factory=list)
    result: Result | None = None
    error: Exception | None = None


class Job:
    """Only `work` may run on another thread, and never two of a job's at once."""

    def __init__(self, plan: Plan, sensors: list[Sensor], saved: dict[str, Any] | None) -> None:
        self.plan, self.sensors = plan, sensors
        self.label = ",".join(sensor.name for sensor in sensors)
        self.inboxes = [Inbox() for _ in sensors]
        self.is_prompt = plan.kind in _PROMPT_KINDS
        self.running = self.failed = False
        self.arrived: float | None = None  # when the oldest points in the inboxes were read
        self.began: float | None = None  # the same for the points of the turn under way
        self.noted: set[str] = set()  # what has been said of its results
        self.operator: Any
        if saved:
            self._restore(saved)
        else:
            self.operator = plan.make()
        for sensor, inbox in zip(sensors, self.inboxes, strict=True):
            sensor.inboxes.append(inbox)
        self._pushers: list[Callable[..., list[Event]]] = (
            [self.operator.push_a, self.operator.push_b]
            if len(sensors) == 2
            else [self.operator.push]
        )
        self._is_patient = plan.kind in _PATIENT_KINDS
        self._stale = False  # whether points have come since the last result
        self._was_brief = False  # the first turn loads kernels
        self.rest(time.monotonic())

    @property
    def points(self) -> int:
        return sum(inbox.taken for inbox in self.inboxes)

    def rest(self, now: float) -> None:
        """Start the wait for the next result."""
        self._refresh_at = now + (self.plan.every or _CHECKUP_SECONDS)

    def hurry(self) -> None:
        """From now on let no point wait, and start no result."""
        self._is_patient, self._refresh_at = False, math.inf

    def is_due(self, now: float) -> bool:
        return self._stale and now >= self._refresh_at

    def next_turn(self, now: float) -> Turn | None:
        """Take what can be worked on now out of the inboxes."""
        first, last = self.inboxes[0], self.inboxes[-1]
        if self._is_patient and first.size < _PATIENCE_POINTS:
            waited = now - (self.arrived or now)
            if waited < _PATIENCE_SECONDS and now < self._refresh_at:
                return None
        before = first.taken
        pushes = self._take(0, _POINTS_A_TURN) if first is last else self._take_both()
        if pushes:
            self._stale, self.began = True, self.arrived
        if not (first.size or last.size):
            self.arrived = None
        points = first.taken - before
        is_brief = self._was_brief and points <= _BRIEF_POINTS
        if self.is_due(now):
            self._stale = False
            return Turn(pushes, True, points, is_brief and not self.plan.every)
        return Turn(pushes, False, points, is_brief) if pushes else None

    def _take(self, side: int, most: int) -> list[tuple[int, Chunk]]:
        return [(side, chunk) for chunk in self.inboxes[side].take(most)]

    def _take_both(self) -> list[tuple[int, Chunk]]:
        """Take a batch at most, since a join may refuse a larger push."""
        pushes, options = [], self.operator.options
        for side in sorted((0, 1), key=lambda side: self.inboxes[side].taken):
            lead = self.inboxes[side].taken - self.inboxes[1 - side].taken
            pushes += self._take(side, min(options["batch"], options["max_lead"] - lead))
        return pushes

    def work(self, turn: Turn) -> Turn:
        began = time.thread_time()
        try:
            for side, chunk in turn.pushes:
                turn.events += self._push(side, chunk)
            turn.events += self.operator.finish() if turn.finish else self.operator.poll()
            if turn.refresh:
                turn.result = self.operator.result()
        except Exception as error:
            turn.error = error
        allowed = _BRIEF_SECONDS * max(1, turn.points / _BRIEF_POINTS)
        self._was_brief = self.is_prompt and time.thread_time() - began < allowed
        return turn

    def _push(self, side: int, chunk: Chunk) -> list[Event]:
        try:
            return self._pushers[side](chunk.values, chunk.times)
        except ValueError:  # which changed nothing
            too_large = np.abs(chunk.values) > LARGEST_VALUE
            if not too_large.any():
                raise
        self.sensors[side].warn(
            "size", f"sent values above {LARGEST_VALUE:g}, which count as missing"
        )
        return self._pushers[side](np.where(too_large, np.nan, chunk.values), chunk.times)

    def awaited(self) -> Sensor | None:
        """Return the side of a join for which the other, as far ahead as it may be, waits."""
        if len(self.inboxes) == 2 and not self.failed:
            for side, behind in enumerate(self.inboxes):
                ahead = self.inboxes[1 - side]
                if (
                    not behind.size
                    and self._lead(ahead, behind) > self.operator.options["max_lead"]
                ):
                    return self.sensors[side]
        return None

    def give_up_on(self, sensor: Sensor) -> Report:
        """Let a join go on, by taking the points that one side owes as missing."""
        side = self.sensors.index(sensor)
        behind = self.inboxes[side]
        count = self._lead(self.inboxes[1 - side], behind)
        behind.pad(count)
        return Report(sensor.name, self.plan.name, Loss(at=behind.taken, count=count))

    @staticmethod
    def _lead(ahead: Inbox, behind: Inbox) -> int:
        return ahead.taken + ahead.size - behind.taken

    def fail(self) -> None:
        """Stop taking points, after a failure."""
        self.failed = True
        for sensor, inbox in zip(self.sensors, self.inboxes, strict=True):
            sensor.inboxes.remove(inbox)
            inbox.clear()

    def state(self) -> dict[str, Any]:
        """Return the job's state. It may be taken later than its sensors', but not earlier."""
        sides = zip(self.sensors, self.inboxes, strict=True)
        return {
            "plan": self.plan.name,
            "sensors": [sensor.name for sensor in self.sensors],
            "fingerprint": self.plan.fingerprint,
            "operator": self.operator.state(),
            "inboxes": [inbox.state() for inbox in self.inboxes],
            "reached": [sensor.position + inbox.skip for sensor, inbox in sides],
        }

    def _restore(self, state: dict[str, Any]) -> None:
        engine = {"device": self.plan.device, "threads": self.plan.threads}
        self.operator = Operator.from_state(state["operator"], **engine)
        for side, (sensor, inbox) in enumerate(zip(self.sensors, self.inboxes, strict=True)):
            inbox.restore(state["inboxes"][side])
            self.arrived = time.monotonic()
            if sensor.sequence.expected is not None:  # a replay will bring these points again
                inbox.skip = state["reached"][side] - sensor.position

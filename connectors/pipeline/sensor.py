"""One sensor: its messages, put in order and gathered into chunks for its operators."""

import math
from array import array
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from shapewatch.connectors.notes import Notes
from shapewatch.connectors.pipeline.inbox import Backlog, Inbox
from shapewatch.connectors.pipeline.reports import Loss, Report, Silent
from shapewatch.connectors.pipeline.sequence import LONGEST_LOSS, Sequence
from shapewatch.feed import Chunk
from shapewatch.times import Times, unknown_times

_LEAST_PATIENCE = 30  # seconds
_PAUSES_OF_PATIENCE = 10
_PAUSE_DECAY = 0.98


@dataclass
class Tally:
    """A sensor's counters, since its first message."""

    points: int = 0
    lost: int = 0
    repeated: int = 0
    restarts: int = 0


class Sensor:
    def __init__(
        self,
        name: str,
        report: Callable[[Report], None],
        on_first: Callable[["Sensor"], None],
        now: float,
    ) -> None:
        """`on_first` is called before its first points are handed on."""
        self.name = name
        self.life = 0  # see `Report`
        self.inboxes: list[Inbox] = []
        self.backlog: Backlog | None = None  # that of the source it speaks on
        self.sequence = Sequence()
        self.tally = Tally()
        self.position = 0  # points handed on, the missing ones included
        self.queued = False  # whether the engine has it in line to be gathered
        self.rests_until = now  # so that a fast sensor's points gather between turns
        self.silent = False
        self.heard = self.joined = now  # its last message, and the first of those that wait
        self._pause = 0.0  # the longest recent wait between messages
        self._report, self._on_first = report, on_first
        self._notes = Notes()
        self._values = array("d")
        self._times: list[tuple[int, float | Times]] = []  # by offset into `_values`
        self._time_kind: str | None = None

    def accept(
        self, values: "float | array[float]", seq: int | None, times: float | Times | None
    ) -> int:
        """Take a message's samples and count the new ones."""
        if times is not None:
            kind = "f" if isinstance(times, float) else times.dtype.kind
            if kind != self._time_kind:
                if self._time_kind:
                    self.warn("times", "has changed its kind of times; its points go on with none")
                    times = None
                else:
                    self._time_kind = kind
        sequence = self.sequence
        if isinstance(values, float):
            if seq is None or (seq == sequence.expected and seq < sequence.next_mark):
                if seq is not None:
                    sequence.expected = seq + 1
                if times is not None:
                    self._times.append((len(self._values), times))
                self._values.append(values)
                return 1
            values = array("d", [values])
        if seq is not None and values:
            if seq == sequence.expected and seq + len(values) <= sequence.next_mark:
                sequence.expected = seq + len(values)
            elif repeated := self._follow(seq, values):
                values = values[repeated:]
                times = None if times is None or isinstance(times, float) else times[repeated:]
        if times is not None and values:
            self._times.append((len(self._values), times))
        self._values += values
        return len(values)

    def _follow(self, seq: int, values: "array[float]") -> int:
        """Act on an unexpected sequence number; return how many samples are repeats."""
        lost, repeated, restarted = self.sequence.judge(seq, values)
        if restarted:
            self.tally.restarts += 1
            self.warn("restart", f"restarted its sequence at {seq - lost:,}")
        if repeated:
            self.tally.repeated += repeated
            self.warn("repeat", f"repeats its samples from number {seq:,}; they are skipped")
        if lost:
            self.gather()
            self.tally.lost += lost
            self._tell(Loss(at=self.position, count=lost, seq=seq - lost))
            self._hand_on(None, min(lost, LONGEST_LOSS))
        return repeated

    def gather(self) -> None:
        """Hand the samples that have arrived to the operators' inboxes."""
        if not self._values or not self.backlog:
            return
        values, self._values = np.frombuffer(self._values), array("d")
        self.tally.points += len(values)
        self.backlog.points -= len(values)  # each inbox counts them anew
        times = self._gather_times(len(values)) if self._times else None
        self._hand_on(Chunk(values, times), len(values))

    def _gather_times(self, count: int) -> Times:
        stamps, self._times = self._times, []
        parts = [stamp for _, stamp in stamps]
        if len(parts) == count and all(isinstance(part, float) for part in parts):
            return np.array(parts)
        if sum(len(part) for part in parts if not isinstance(part, float)) == count:
            return np.concatenate(parts) if len(parts) > 1 else np.asarray(parts[0])
        times = unknown_times(count, np.asarray(stamps[0][1]).dtype)
        for offset, stamp in stamps:
            if isinstance(stamp, float):
                times[offset] = stamp
            else:
                times[offset : offset + len(stamp)] = stamp
        return times

    def _hand_on(self, chunk: Chunk | None, size: int) -> None:
        if not self.position:
            self._on_first(self)
        self.position += size
        for inbox in self.inboxes:
            inbox.put(chunk, size, self.backlog)

    def hear(self, now: float) -> None:
        """Note a sign of life, on joining the line."""
        if self.position:
            self._pause = max(now - self.heard, _PAUSE_DECAY * self._pause)
        self.joined, self.silent, self.queued = now, False, True

    def excuse(self, seconds: float) -> None:
        """Leave time in which nobody listened out of its silence."""
        if not self.queued:
            self.heard += seconds

    @property
    def is_stalled(self) -> bool:
        """Whether it is silent, or cannot be heard."""
        return self.silent or bool(self.backlog and self.backlog.is_full)

    def check_silence(self, now: float, patience: float | None) -> None:
        """Report a silence once. By default it is measured against the sensor's own pace."""
        patience = patience or max(_LEAST_PATIENCE, _PAUSES_OF_PATIENCE * self._pause)
        if not (self.silent or self.queued) and now - self.heard > patience:
            self.silent = True
            seconds = math.floor(10 * (now - self.heard)) / 10
            self._tell(Silent(at=self.position, seconds=seconds))

    def _tell(self, event: Loss | Silent) -> None:
        self._report(Report(self.name, None, event, self.life))

    def warn(self, subject: str, what: str) -> None:
        self._notes.warn(subject, f"sensor {self.name!r} {what}")

    def state(self) -> dict[str, Any]:
        self.gather()
        return {
            "position": self.position,
            "sequence": self.sequence.state(),
            "tally": asdict(self.tally),
            "pause": self._pause,
            "time_kind": self._time_kind,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.position, self._pause = state["position"], state["pause"]
        self.tally, self._time_kind = Tally(**state["tally"]), state["time_kind"]
        self.sequence.restore(state["sequence"])

    def resume(self, seq: int | None) -> None:
        """Expect this number next, after a time in which the pipeline was down."""
        self.sequence.expected = self.sequence.resumed_at = seq
        if seq is None:  # so nobody can say what was missed
            self._tell(Loss(at=self.position))

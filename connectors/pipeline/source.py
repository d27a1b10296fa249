"""A receiver's messages, routed to their sensors."""

import heapq
import time

from shapewatch.connectors.notes import Notes
from shapewatch.connectors.pipeline.inbox import Backlog
from shapewatch.connectors.pipeline.roster import Roster
from shapewatch.connectors.pipeline.sensor import Sensor
from shapewatch.connectors.zeromq.choices import Receiving
from shapewatch.connectors.zeromq.receiver import QUEUED_MESSAGES, Receiver

Line = list[tuple[float, str, Sensor]]  # a heap of the sensors with news, by when they are due

_LONGEST_NAME = 256  # characters
_REMEMBERED_STRANGERS = 100_000
_OVERLOAD_SECONDS = 0.5


class Source:
    """`prefix` goes before each sensor's name. With `only_as`, the first sensor gets that name."""

    def __init__(self, receiver: Receiver, prefix: str = "", only_as: str | None = None) -> None:
        self.receiver = receiver
        self.backlog = Backlog()
        self.overloaded_seconds = 0.0
        self.ignored = 0  # messages of sensors that no plan wants
        self._prefix, self._only_as = prefix, only_as
        self._sensors: dict[str, Sensor] = {}
        self._strangers: set[str] = set()
        self._behind = 0.0  # seconds since the socket was last emptied
        self._notes = Notes()
        self._owed_until = 0  # after a stop, the count of messages that may have come before it
        self._extra_room = 0  # points of those

    @property
    def is_behind(self) -> bool:
        """Whether messages may be waiting unread."""
        return self.backlog.is_full or not self.receiver.drained

    @property
    def is_owed(self) -> bool:
        """Whether its next message may have arrived before a stop."""
        return self.receiver.messages < self._owed_until

    def wind_down(self) -> None:
        """Let in all that ZeroMQ may hold by now, however slow the operators are."""
        self._owed_until = self.receiver.messages + QUEUED_MESSAGES

    def read(self, roster: Roster, line: Line, most: int) -> bool:
        """Pass on some messages, and put their sensors in line. Return whether there were any."""
        if self.is_owed:
            self._extra_room = self.backlog.points
        self.backlog.is_full = self.backlog.points >= most + self._extra_room
        if self.backlog.is_full:
            return False
        messages = self.receiver.receive()
        if self.receiver.drained:
            self._behind = 0
        known, points, now = self._sensors, 0, time.monotonic()
        for name, values, seq, times in messages:
            sensor = known.get(name) or self._meet(name, roster)
            if sensor:
                if not sensor.queued:
                    sensor.hear(now)
                    heapq.heappush(line, (max(now, sensor.rests_until), sensor.name, sensor))
                sensor.heard = now
                points += sensor.accept(values, seq, times)
        self.backlog.points += points
        return bool(messages)

    def tend(self, elapsed: float) -> None:
        """Look after the connection, and make it known if messages come faster than they go."""
        self.receiver.tend()
        if not self.is_behind:
            return
        self._behind += elapsed
        if self._behind > _OVERLOAD_SECONDS:
            self.overloaded_seconds += elapsed
            for sensor in self._sensors.values():  # whose messages may be waiting unread
                sensor.excuse(elapsed)
            drops = self.receiver.kind is Receiving.SUB
            self._notes.warn(
                "overload",
                f"overloaded: {self.receiver.endpoint.address} sends faster than the operators "
                f"work, so the sender {'may drop messages' if drops else 'must wait'}",
            )

    def forget(self, sensor: Sensor) -> None:
        if sensor.backlog is self.backlog:
            del self._sensors[sensor.name.removeprefix(self._prefix)]

    def _meet(self, name: str, roster: Roster) -> Sensor | None:
        """Return the sensor of a name that is new here, or count its message as skipped."""
        try:
            sensor = None if name in self._strangers else self._admit(name, roster)
        except (ValueError, OSError) as error:
            self.receiver.reject("refused", str(error))
            return None
        self.ignored += sensor is None
        return sensor

    def _admit(self, name: str, roster: Roster) -> Sensor | None:
        if len(name) > _LONGEST_NAME:
            raise ValueError(f"a sensor's name may have {_LONGEST_NAME} characters at most")
        is_surplus = self._only_as and self._sensors
        sensor = None if is_surplus else roster.admit(self._only_as or self._prefix + name)
        if sensor is None:
            self._notes.warn("stranger", f"sensor {name!r} is ignored: no operator takes it")
            if len(self._strangers) < _REMEMBERED_STRANGERS:
                self._strangers.add(name)
            return None
        if sensor.backlog:
            raise ValueError(f"another source has a sensor {name!r}; give one of them a prefix")
        sensor.backlog, self._sensors[name] = self.backlog, sensor
        return sensor

"""A receiver's messages, routed to their sensors."""

import heapq

from shapewatch.connectors.notes import Notes
from shapewatch.connectors.pipeline.inbox import Backlog
from shapewatch.connectors.pipeline.roster import Roster
from shapewatch.connectors.pipeline.sensor import Sensor
from shapewatch.connectors.zeromq.choices import Receiving
from shapewatch.connectors.zeromq.receiver import Receiver

Line = list[tuple[float, str, Sensor]]  # a heap of the sensors with news, by when they are due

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

    def read(self, roster: Roster, line: Line, now: float, most: int) -> bool:
        """Pass on some messages, and put their sensors in line. Return whether there were any."""
        self.backlog.is_full = self.backlog.points >= most
        if self.backlog.is_full:
            return False
        messages = self.receiver.receive()
        if self.receiver.drained:
            self._behind = 0
        known, points = self._sensors, 0
        for name, values, seq, times in messages:
            try:
                sensor = known.get(name) or self._meet(name, roster)
                if sensor is None:
                    self.ignored += 1
                    continue
                if not sensor.queued:
                    sensor.hear(now)
                    heapq.heappush(line, (max(now, sensor.rests_until), sensor.name, sensor))
                points += sensor.accept(values, seq, times)
            except ValueError as error:
                self.receiver.reject("refused", str(error))
        self.backlog.points += points
        return bool(messages)

    def tend(self, elapsed: float) -> None:
        """Look after the connection, and make it known if messages come faster than they go."""
        self.receiver.tend()
        if self.receiver.drained and not self.backlog.is_full:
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

    def _meet(self, name: str, roster: Roster) -> Sensor | None:
        if name in self._strangers:
            return None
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

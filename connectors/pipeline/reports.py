"""What a pipeline hands to its sinks."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from shapewatch.connectors.formats import Record, plain, records
from shapewatch.events import Event
from shapewatch.operators.base import Operator
from shapewatch.results import Result

_PLACING_FIELDS = ("at", "start", "query", "side", "a_start", "b_start", "b_at")


@dataclass(frozen=True, kw_only=True)
class Loss(Event):
    """From position `at`, `count` samples never arrived; None if the feed has no numbers."""

    event: str = field(default="loss", init=False)
    at: int
    count: int | None = None
    seq: int | None = None  # the first one's sequence number


@dataclass(frozen=True, kw_only=True)
class Silent(Event):
    """The point for position `at` has been awaited for `seconds`."""

    event: str = field(default="silent", init=False)
    at: int
    seconds: float


@dataclass(frozen=True)
class Report:
    """An event, and where it came from. `operator` is None for `loss` and `silent`."""

    sensor: str
    operator: str | None
    event: Event
    life: int = 0  # sets a sensor that starts afresh apart from its former self

    @property
    def id(self) -> str:
        """The same whenever this event is reported again, as it may be after a crash."""
        place = [plain(getattr(self.event, name, None)) for name in _PLACING_FIELDS]
        place += [self.life] if self.life else []
        identity = json.dumps([self.sensor, self.operator, self.event.event, *place])
        return hashlib.blake2b(identity.encode(), digest_size=12).hexdigest()

    def to_dict(self) -> Record:
        origin = {"id": self.id, "sensor": self.sensor, "operator": self.operator}
        return origin | self.event.to_dict()


@dataclass(frozen=True)
class Refresh:
    """An operator's result after `points` points. `instance` rests until the sink returns."""

    sensor: str
    operator: str
    points: int
    result: Result
    instance: Operator[Any] = field(repr=False)

    def to_dict(self) -> Record:
        rows = [{name: plain(cell) for name, cell in row.items()} for row in records(self.result)]
        origin = {"sensor": self.sensor, "operator": self.operator}
        return origin | {"event": "result", "points": self.points, "rows": rows}

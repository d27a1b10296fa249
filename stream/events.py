"""Events: what an operator reports once it is final, and never takes back."""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

Time = np.datetime64 | np.timedelta64 | float


@dataclass(frozen=True, kw_only=True)
class Event:
    """A frozen record. `event` is its kind; `time` is None unless times were pushed."""

    event: str = field(init=False)
    time: Time | None = None

    _kinds: ClassVar[dict[str, type["Event"]]] = {}

    def __init_subclass__(cls) -> None:
        Event._kinds[vars(cls)["event"].default] = cls
        cls.__repr__ = Event.__repr__  # type: ignore[method-assign]  # or dataclass writes its own

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in self.to_dict().items() if name != "event")
        return f"{type(self).__name__}({', '.join(shown)})"

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that are set, by name."""
        values = ((item.name, getattr(self, item.name)) for item in fields(self))
        return {name: value for name, value in values if value is not None}

    @staticmethod
    def from_dict(record: dict[str, Any]) -> "Event":
        """Rebuild an event from `to_dict`."""
        values = dict(record)
        return Event._kinds[values.pop("event")](**values)


@dataclass(frozen=True, kw_only=True)
class Gap(Event):
    """The point at `at` came more than 10 usual steps after the one before it."""

    event: str = field(default="gap", init=False)
    at: int
    step: float  # in seconds, or in the times' own unit if they are numbers
    side: str | None = None  # which series of a join

"""The sensors that a pipeline knows, and the jobs that its plans give them."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from shapewatch.connectors.notes import Notes
from shapewatch.connectors.pipeline.absentees import Retirees
from shapewatch.connectors.pipeline.job import Job, Plan
from shapewatch.connectors.pipeline.reports import Report
from shapewatch.connectors.pipeline.sensor import Sensor


class _Saved:
    """A checkpoint's states, by name."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.sensors = dict(state.get("sensors", ()))
        self.jobs = {(job["plan"], *job["sensors"]): job for job in state.get("jobs", ())}
        self.newcomers = state.get("newcomers", {})
        self.heard = state.get("heard")  # a retiree's last message, if that came in this run


class Roster:
    def __init__(
        self,
        plans: Sequence[Plan],
        report: Callable[[Report], None],
        on_first: Callable[[Sensor], None],
        make_room: Callable[[str], None],
        retirees: Retirees | None,
    ) -> None:
        """`make_room` is given each new name, and raises ValueError if there is none for it."""
        self.sensors: dict[str, Sensor] = {}
        self.retired = 0
        self.jobs: list[Job] = []
        self.jobs_of: dict[Sensor, list[Job]] = {}
        self._plans, self._report, self._on_first = plans, report, on_first
        self._make_room, self._retirees = make_room, retirees
        self._named = dict.fromkeys(name for plan in plans for name in plan.named_sensors())
        self._notes = Notes()
        self._departed: Counter[str] = Counter()  # the tallies of this run's retirees

    def populate(self, state: dict[str, Any]) -> None:
        """Add the sensors of a checkpoint that are still wanted, and those that plans name."""
        saved = _Saved(state)
        for name in self._named | saved.sensors | saved.newcomers:
            if name in self._named or self._plans_for(name):
                self._add_sensor(name, saved)
        for plan in self._plans:
            if plan.kind == "join":
                self._add_job(plan, plan.sensors, saved)

    def admit(self, name: str) -> Sensor | None:
        """Return a sensor by name, new or out of retirement if need be; None if it is unwanted."""
        if name not in self.sensors and self._plans_for(name):
            self._make_room(name)
            self._add_sensor(name, _Saved({}))
        return self.sensors.get(name)

    def may_retire(self, sensor: Sensor) -> bool:
        """Tell whether a sensor is silent, has no work left and is not expected by name."""
        return (
            sensor.silent
            and sensor.name not in self._named
            and not any(job.running or job.inboxes[0].size for job in self.jobs_of[sensor])
        )

    def remove(self, sensor: Sensor) -> None:
        del self.sensors[sensor.name]
        self._departed.update(vars(sensor.tally))
        self.retired += 1
        for job in self.jobs_of.pop(sensor):
            self.jobs.remove(job)

    def tally(self) -> Counter[str]:
        """Add up the counters of all sensors, retired ones too."""
        total = self._departed.copy()
        for sensor in self.sensors.values():
            total.update(vars(sensor.tally))
        return total

    def _plans_for(self, name: str) -> list[Plan]:
        return [plan for plan in self._plans if plan.covers(name)]

    def _add_sensor(self, name: str, saved: _Saved) -> None:
        newcomers = saved.newcomers
        if self._retirees and name not in saved.sensors and (own := self._retirees.read(name)):
            saved = _Saved(own)
        heard = saved.heard or time.monotonic()
        sensor = self.sensors[name] = Sensor(name, self._report, self._on_first, heard)
        self.jobs_of[sensor], sensor.life = [], 0 if self._retirees else self.retired
        if name in saved.sensors:
            sensor.restore(saved.sensors[name])
        if saved.heard:
            self._departed.subtract(vars(sensor.tally))
        if sensor.position and not saved.heard:
            sensor.resume(sensor.sequence.expected)
        elif not sensor.position and name in newcomers:
            sensor.resume(newcomers[name])
        for plan in self._plans_for(name):
            self._add_job(plan, [name], saved)

    def _add_job(self, plan: Plan, names: Sequence[str], saved: _Saved) -> None:
        state, why = saved.jobs.get((plan.name, *names)), ""
        if state and state["fingerprint"] != plan.fingerprint:
            state, why = None, "its options differ from the checkpoint's"
        elif not state and any(name in saved.sensors for name in names):
            why = f"the checkpoint has none for {','.join(names)!r}"
        if why:
            self._notes.warn(plan.name, f"operator {plan.name!r} starts afresh: {why}")
        job = Job(plan, [self.sensors[name] for name in names], state)
        self.jobs.append(job)
        for sensor in job.sensors:
            self.jobs_of[sensor].append(job)

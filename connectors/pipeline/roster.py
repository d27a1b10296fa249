"""The sensors that a pipeline knows, and the jobs that its plans give them."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from shapewatch.connectors.notes import log
from shapewatch.connectors.pipeline.job import Job, Plan
from shapewatch.connectors.pipeline.reports import Report
from shapewatch.connectors.pipeline.sensor import Sensor


class Roster:
    def __init__(self, plans: Sequence[Plan], report: Callable[[Report], None], most: int) -> None:
        self.sensors: dict[str, Sensor] = {}
        self.jobs: list[Job] = []
        self.jobs_of: dict[Sensor, list[Job]] = {}
        self._plans, self._report, self._most = plans, report, most

    def populate(self, saved: dict[str, Any] | None) -> None:
        """Add the sensors of a checkpoint that are still wanted, and those that plans name."""
        saved_sensors = dict(saved["sensors"]) if saved else {}
        saved_jobs = {(job["plan"], *job["sensors"]): job for job in saved["jobs"]} if saved else {}

        def start(plan: Plan, names: Sequence[str]) -> None:
            state = saved_jobs.get((plan.name, *names))
            if state and state["fingerprint"] != plan.fingerprint:
                state, afresh[plan.name] = None, "its options differ from the checkpoint's"
            elif not state and any(name in saved_sensors for name in names):
                afresh.setdefault(plan.name, f"the checkpoint has none for {','.join(names)!r}")
            self._add_job(Job(plan, [self.sensors[name] for name in names], state))

        afresh: dict[str, str] = {}
        named = [name for plan in self._plans for name in plan.named_sensors()]
        for name in dict.fromkeys([*named, *saved_sensors]):
            if name in named or self._plans_for(name):
                sensor = self._add_sensor(name)
                if name in saved_sensors:
                    sensor.restore(saved_sensors[name])
                for plan in self._plans_for(name):
                    start(plan, [name])
        for plan in self._plans:
            if plan.kind == "join":
                start(plan, plan.sensors)
        for name, why in afresh.items():
            log.warning("operator %r starts afresh: %s", name, why)

    def admit(self, name: str) -> Sensor | None:
        """Return a sensor by name, new if need be; None if no plan wants it."""
        if name in self.sensors:
            return self.sensors[name]
        if not (plans := self._plans_for(name)):
            return None
        if len(self.sensors) >= self._most:
            raise ValueError(f"sensor {name!r} would pass the limit of {self._most:,} sensors")
        sensor = self._add_sensor(name)
        for plan in plans:
            self._add_job(Job(plan, [sensor], None))
        return sensor

    def _plans_for(self, name: str) -> list[Plan]:
        return [plan for plan in self._plans if plan.covers(name)]

    def _add_sensor(self, name: str) -> Sensor:
        sensor = self.sensors[name] = Sensor(name, self._report, time.monotonic())
        self.jobs_of[sensor] = []
        return sensor

    def _add_job(self, job: Job) -> None:
        self.jobs.append(job)
        for sensor in job.sensors:
            self.jobs_of[sensor].append(job)

"""A pipeline's checkpoints, taken a little at a time while it runs."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from shapewatch.checkpoint import read_state, write_state
from shapewatch.connectors.notes import Notes
from shapewatch.connectors.pipeline.absentees import Newcomers, Retirees
from shapewatch.connectors.pipeline.job import Job
from shapewatch.connectors.pipeline.roster import Roster
from shapewatch.connectors.pipeline.sensor import Sensor
from shapewatch.connectors.sinks import Sink

_SECONDS_A_STEP = 0.001
_SECONDS_BETWEEN_STEPS = 0.015


class Checkpoints:
    """Copies the sensors, then each job while it rests, then secures the sinks and commits.

    In that order, every event that a saved operator has emitted is safe before the file is.
    """

    def __init__(self, path: Path, every: float) -> None:
        self.path, self._every = path, every
        self.sequences: dict[str, int] = {}  # the number that each sensor resumes from
        self.written_at = 0.0  # Unix time
        self.failures = 0
        self.retirees = Retirees(path.with_name(f"{path.name}.retired"))
        self._newcomers = Newcomers(path.with_name(f"{path.name}.new"))
        self._covered: list[Path] = []  # the files of the newcomers that the draft will hold
        self._due = time.monotonic() + every
        self._next_step = 0.0
        self._draft: dict[str, list[Any]] | None = None
        self._sensors: list[Sensor] = []  # still to be copied
        self._jobs: dict[Job, None] = {}
        self._writing: Future[None] | None = None
        self._notes = Notes()

    def read(self) -> dict[str, Any]:
        """Return the last checkpoint, with the first numbers of the `newcomers` heard since."""
        newcomers = self._newcomers.read()
        state: dict[str, Any] = {"sensors": []}
        if self.path.exists():
            state, self.written_at = read_state(self.path), self.path.stat().st_mtime
        if "sensors" not in state:
            raise ValueError(f"{self.path} is a single operator's checkpoint, not a pipeline's")
        for name, sensor in state["sensors"]:
            if sensor["position"] or sensor["sequence"]["expected"] is not None:
                newcomers.pop(name, None)
        state["newcomers"] = newcomers
        self.sequences = _sequences(state)
        return state

    def note_newcomer(self, sensor: Sensor) -> None:
        try:
            self._newcomers.add(sensor.name, sensor.sequence.first)
        except OSError as error:
            self._notes.warn("new", f"sensor {sensor.name!r} could not be put on record: {error}")

    def retire(self, sensor: Sensor, jobs: list[Job], sinks: Sequence[Sink]) -> None:
        """Write a sensor at rest to a file of its own, or raise OSError."""
        for sink in sinks:
            sink.secure()()
        sensors = [[sensor.name, sensor.state()]]
        working = [job.state() for job in jobs if not job.failed]
        self.retirees.add(sensor.name, {"sensors": sensors, "jobs": working, "heard": sensor.heard})
        self._newcomers.remove(sensor.name)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Claim the file, so that no second pipeline writes it, and clear up after a crash."""
        import fcntl

        with self.path.with_name(f"{self.path.name}.lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ValueError(f"another pipeline is using the checkpoint {self.path}") from None
            self.retirees.clear_drafts()
            for draft in self.path.parent.glob("*.*.draft"):
                if draft.name.rsplit(".", 2)[0] == self.path.name:
                    draft.unlink()
            with ThreadPoolExecutor(1, "shapewatch-checkpoint") as self._writer:
                yield

    def step(self, roster: Roster, sinks: Sequence[Sink], now: float) -> None:
        """Do the next millisecond of whatever is due."""
        try:
            if self._writing:
                if self._writing.done():
                    writing, self._writing = self._writing, None
                    writing.result()
            elif self._draft is not None:
                if now < self._next_step:
                    return
                self._next_step = now + _SECONDS_BETWEEN_STEPS
                if self._copy(until=now + _SECONDS_A_STEP):
                    self._writing = self._writer.submit(self._seal(sinks))
            elif now >= self._due:
                self._begin(roster)
        except OSError as error:
            self.failures += 1
            self._notes.warn("failed", self._failure(error))

    def write_now(self, roster: Roster, sinks: Sequence[Sink]) -> None:
        """Write a whole checkpoint of a pipeline at rest."""
        self._begin(roster)
        self._copy(until=np.inf)
        try:
            self._writer.submit(self._seal(sinks)).result()  # after any that is being written
        except OSError as error:
            raise OSError(self._failure(error)) from error

    def _failure(self, error: OSError) -> str:
        return f"checkpoint {self.path} was not written, and the last one stands: {error}"

    def offer(self, job: Job) -> None:
        """Copy a job between two turns, if its copy is due; a busy one rests at no other time."""
        if job in self._jobs and not self._sensors and self._draft is not None:
            del self._jobs[job]
            if not job.failed:
                self._draft["jobs"].append(_detached(job.state()))

    def _begin(self, roster: Roster) -> None:
        self._due = time.monotonic() + self._every
        self._draft, self._covered = {"sensors": [], "jobs": []}, self._newcomers.files()
        self._sensors, self._jobs = list(roster.sensors.values()), dict.fromkeys(roster.jobs)

    def _copy(self, until: float) -> bool:
        """Copy for a while, and tell whether the draft is complete."""
        assert self._draft is not None
        while self._sensors:
            sensor = self._sensors.pop()
            self._draft["sensors"].append([sensor.name, sensor.state()])
            if time.monotonic() > until:
                return False
        for job in list(self._jobs):
            if not job.running:
                self.offer(job)
                if time.monotonic() > until:
                    break
        return not self._jobs

    def _seal(self, sinks: Sequence[Sink]) -> Callable[[], None]:
        state, covered, self._draft = self._draft, self._covered, None
        assert state is not None
        syncs = [sink.secure() for sink in sinks]

        def commit() -> None:
            for sync in syncs:
                sync()
            write_state(state, self.path)
            for path in covered:
                path.unlink(missing_ok=True)
            self.sequences, self.written_at = _sequences(state), time.time()

        return commit


def _sequences(state: dict[str, Any]) -> dict[str, int]:
    numbers = {name: sensor["sequence"]["expected"] for name, sensor in state["sensors"]}
    numbers |= state.get("newcomers", {})
    return {name: number for name, number in sorted(numbers.items()) if number is not None}


def _detached(node: Any) -> Any:
    """Copy a state, which the operator will go on to change."""
    if isinstance(node, np.ndarray):
        return node.copy()
    if isinstance(node, dict):
        return {key: _detached(value) for key, value in node.items()}
    return [_detached(item) for item in node] if isinstance(node, list | tuple) else node

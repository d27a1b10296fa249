"""The loop that moves points from sources through operators to sinks.

One thread receives, routes and writes. It also takes the brief turns of alerts and matches, since
threads that pass small jobs back and forth spend their time fighting for the interpreter; only
when it is behind does it share them out, in bundles. Longer turns go to one pool, and those of the
operators that can take minutes to another.
"""

import collections
import heapq
import queue
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from shapewatch.connectors.notes import Notes, log
from shapewatch.connectors.pipeline.checkpoints import Checkpoints
from shapewatch.connectors.pipeline.job import Job, Plan, Turn
from shapewatch.connectors.pipeline.reports import Refresh, Report
from shapewatch.connectors.pipeline.roster import Roster
from shapewatch.connectors.pipeline.sensor import Sensor
from shapewatch.connectors.pipeline.source import Line, Source
from shapewatch.connectors.sinks import Sink
from shapewatch.connectors.zeromq.choices import MAX_SENSORS
from shapewatch.kernels.cpu.pool import usable_cores
from shapewatch.results import Result

_BUSY_NAP = 0.002  # seconds; waking for every message would cost more than the message
_IDLE_NAP = 0.02
_WORK_SLICE = 0.005  # of brief turns between two looks at the sockets
_TEND_EVERY = 0.25
_IN_FLIGHT = 0.05  # for how long an emptied queue may still fill with what was sent before a stop
_LONGEST_DRAIN = 5  # how long after a stop a sender may keep it from emptying
_LONG_LAG = 1  # past which a stop takes long enough to need explaining
_BUNDLE = 64  # brief turns that are worth handing to a second core
_LATE = 0.02  # how far behind the line must be for that to pay

Turns = list[tuple[Job, Turn]]


@dataclass(frozen=True)
class Settings:
    max_sensors: int = MAX_SENSORS
    max_backlog: int = 2_000_000  # points of one source, past which it is not read
    max_wait: float = 0.1  # seconds between two turns of a sensor's operators
    silent_after: float | None = None  # seconds; by default, from each sensor's own pace
    retire_after: float = 86_400  # seconds of silence before a sensor may retire
    keep_going: bool = True  # whether the others carry on when an operator fails


class Engine:
    def __init__(
        self,
        sources: Sequence[Source],
        plans: Sequence[Plan],
        sinks: Sequence[Sink],
        settings: Settings,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self.sources, self.checkpoints = sources, checkpoints
        on_first = checkpoints.note_newcomer if checkpoints else lambda _: None
        retirees = checkpoints.retirees if checkpoints else None
        self.roster = Roster(plans, self._report, on_first, self._make_room, retirees)
        self.events: collections.Counter[tuple[str | None, str]] = collections.Counter()
        self._sinks, self._settings = sinks, settings
        self._line: Line = []
        # Not a SimpleQueue, whose timed wait never ends if a signal's handler runs past its end.
        self._done: queue.Queue[Turns] = queue.Queue()
        self._running = 0
        self._silent: list[Sensor] = []  # that may retire, the longest silent last
        self._notes = Notes()
        self._shared: Future[None] | None = None
        self._stopping = False
        self._tended = time.monotonic()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Open the sinks, resume from the checkpoint and open the sources."""
        with ExitStack() as stack:
            if self.checkpoints:
                stack.enter_context(self.checkpoints.opened())
            for sink in self._sinks:
                stack.enter_context(sink.opened())
            saved = self.checkpoints.read() if self.checkpoints else {}
            self.roster.populate(saved)
            if self.checkpoints and self.checkpoints.written_at:
                log.info(
                    "resumed from %s; sensors: %d", self.checkpoints.path, len(saved["sensors"])
                )
            for source in self.sources:
                stack.enter_context(source.receiver.opened())
            cores = usable_cores()
            self._prompt_pool = ThreadPoolExecutor(cores, "shapewatch-prompt")
            self._slow_pool = ThreadPoolExecutor(max(1, cores - 1), "shapewatch-slow")
            for pool in (self._prompt_pool, self._slow_pool):
                stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            yield

    def stop(self) -> None:
        """Ask `run` to end. Any thread or signal handler may call this."""
        self._stopping = True

    def run(self) -> None:
        """Work until `stop`; then work off what has arrived, and checkpoint or end the streams."""
        while not self._stopping:
            self._round()
        if self.lag() > _LONG_LAG:
            log.info("stopping once what has arrived is worked off")
        self._read_on()
        now, jobs = time.monotonic(), self.roster.jobs
        for sensor in self.roster.sensors.values():
            sensor.gather()
        for job in jobs:
            job.hurry()
            self._start(job, now)
        self._settle()
        if self.checkpoints:  # before the last results, which may outlast a supervisor's patience
            self.checkpoints.write_now(self.roster, self._sinks)
        else:
            for job in jobs:
                self._unblock(job, now)
            self._settle()
        self._conclude(jobs)
        self._settle()
        log.info("stopped; %s", self._summary())

    def _conclude(self, jobs: list[Job]) -> None:
        """Ask for the last results, and end the streams that no checkpoint will resume."""
        for job in jobs:
            if not job.failed and job.points:
                self._launch(job, Turn([], refresh=True, finish=not self.checkpoints))

    def lag(self) -> float:
        """Return the age, in seconds, of the oldest point that was read but is not worked off."""
        now = time.monotonic()
        jobs = [job for job in list(self.roster.jobs) if not job.failed]
        return now - min((job.began or job.arrived or now for job in jobs), default=now)

    def _summary(self) -> str:
        """Account for what has come in, in a line."""
        tally = self.roster.tally()
        faults = {
            "lost": tally["lost"],
            "repeated": tally["repeated"],
            "restarts": tally["restarts"],
            "bad messages": sum(source.receiver.bad_messages for source in self.sources),
            "retired sensors": self.roster.retired,
        }
        counts = {"sensors": len(self.roster.sensors), "points": tally["points"]}
        counts |= {name: count for name, count in faults.items() if count}
        return ", ".join(f"{name}: {count:,}" for name, count in counts.items())

    def _read_on(self) -> None:
        """Take in what came before the stop, without letting a busy sender put it off."""
        for source in self.sources:
            source.wind_down()
        stopped = behind = time.monotonic()
        while True:
            now = time.monotonic()
            self._round()
            if unread := [source for source in self.sources if source.is_behind]:
                behind = time.monotonic()
                if now > stopped + _LONGEST_DRAIN and not any(each.is_owed for each in unread):
                    address = unread[0].receiver.endpoint.address
                    log.warning("stopping with messages unread at %s", address)
                    return
            elif now > min(behind, stopped + _LONGEST_DRAIN) + _IN_FLIGHT:
                return

    def _round(self) -> None:
        """Read, work and write a little."""
        now = time.monotonic()
        heard = False
        for source in self.sources:
            heard |= source.read(self.roster, self._line, self._settings.max_backlog)
        behind = self._serve_line()
        if now > self._tended + _TEND_EVERY:
            self._tend(now)
        if self.checkpoints:
            self.checkpoints.step(self.roster, self._sinks, time.monotonic())
        self._flush()

        if behind or any(each.is_behind and not each.backlog.is_full for each in self.sources):
            self._collect(0)
        else:
            self._collect(_BUSY_NAP if heard or self._line else _IDLE_NAP)

    def _serve_line(self) -> bool:
        """Give turns to the sensors that are due; tell whether more are."""
        now = time.monotonic()
        until, line = now + _WORK_SLICE, self._line
        most = self._settings.max_backlog
        eager = any(source.backlog.points > most // 8 for source in self.sources)
        while line and (eager or line[0][0] <= now):
            if now > until:
                return True
            if now - line[0][0] > _LATE:
                self._share_out(now)
            self._serve(heapq.heappop(line)[2], now)
            now = time.monotonic()
        return False

    def _share_out(self, now: float) -> None:
        """Give the next brief turns to a second core, unless it still has some."""
        if len(self._line) > _BUNDLE and (not self._shared or self._shared.done()):
            bundle: Turns = []
            for _ in range(_BUNDLE):
                self._serve(heapq.heappop(self._line)[2], now, bundle)
            self._shared = self._submit(self._prompt_pool, bundle)

    def _serve(self, sensor: Sensor, now: float, bundle: Turns | None = None) -> None:
        sensor.queued, sensor.rests_until = False, now + self._settings.max_wait
        sensor.gather()
        for job in self.roster.jobs_of[sensor]:
            job.arrived = job.arrived or sensor.joined
            self._start(job, now, bundle)

    def _start(self, job: Job, now: float, bundle: Turns | None = None) -> None:
        if not job.running and not job.failed and (turn := job.next_turn(now)):
            if not turn.is_brief:
                self._launch(job, turn)
            elif bundle is None:
                self._finish(job, job.work(turn))
            else:
                job.running = True
                bundle.append((job, turn))

    def _launch(self, job: Job, turn: Turn) -> None:
        job.running = True
        self._submit(self._prompt_pool if job.is_prompt else self._slow_pool, [(job, turn)])

    def _submit(self, pool: ThreadPoolExecutor, turns: Turns) -> Future[None]:
        self._running += 1
        return pool.submit(lambda: self._done.put([(job, job.work(turn)) for job, turn in turns]))

    def _collect(self, patience: float) -> None:
        """Take in the turns that other threads have finished, waiting a while for the first."""
        with suppress(queue.Empty):
            for _ in range(max(1, self._done.qsize())):
                turns = self._done.get(timeout=patience)
                self._running -= 1
                for job, turn in turns:
                    job.running = False
                    self._finish(job, turn)
                    self._start(job, time.monotonic())

    def _settle(self) -> None:
        while self._running:
            self._collect(_IDLE_NAP)
            self._flush()
        self._flush()

    def _finish(self, job: Job, turn: Turn) -> None:
        job.began = None
        for event in turn.events:
            self._report(Report(job.label, job.plan.name, event, job.sensors[0].life))
        if turn.result is not None:
            self._publish(job, turn.result)
        if turn.error:
            if not self._settings.keep_going:
                raise turn.error
            job.fail()
            log.error("operator %r has stopped on %r: %r", job.plan.name, job.label, turn.error)
        if self.checkpoints and not turn.is_brief:
            self.checkpoints.offer(job)

    def _report(self, report: Report) -> None:
        self.events[report.operator, report.event.event] += 1
        for sink in self._sinks:
            sink.write(report)

    def _publish(self, job: Job, result: Result) -> None:
        for note in result.notes():
            subject = re.sub(r"[\d,]+", "", note)
            if subject not in job.noted and (job.plan.every or note != result.reason):
                job.noted.add(subject)
                log.warning("%s of %r: %s", job.plan.name, job.label, note)
        if job.plan.every:
            for sink in self._sinks:
                sink.write(Refresh(job.label, job.plan.name, job.points, result, job.operator))
        job.rest(time.monotonic())

    def _flush(self) -> None:
        for sink in self._sinks:
            sink.flush()

    def _tend(self, now: float) -> None:
        """Attend to what time alone brings about: overload, silence, due results and retirement."""
        for source in self.sources:
            source.tend(now - self._tended)
        self._tended = now
        for sensor in self.roster.sensors.values():
            sensor.check_silence(now, self._settings.silent_after)
        for job in self.roster.jobs:
            if (awaited := job.awaited()) and awaited.is_stalled:
                self._unblock(job, now)
            elif job.arrived or job.is_due(now):
                self._start(job, now)
        silent = filter(self.roster.may_retire, self.roster.sensors.values())
        self._silent = sorted(silent, key=lambda sensor: -sensor.heard)
        if self.checkpoints and self._silent and self._is_long_gone(self._silent[-1]):
            self._retire(self._silent.pop())

    def _is_long_gone(self, sensor: Sensor) -> bool:
        return time.monotonic() - sensor.heard > self._settings.retire_after

    def _make_room(self, name: str) -> None:
        """Without a checkpoint, slow sensors that took turns would keep wiping each other out."""
        most = self._settings.max_sensors
        while len(self.roster.sensors) >= most:
            if not self._silent or not (self.checkpoints or self._is_long_gone(self._silent[-1])):
                raise ValueError(f"sensor {name!r} would pass the limit of {most:,} sensors")
            if self.roster.may_retire(sensor := self._silent.pop()):
                self._retire(sensor)

    def _retire(self, sensor: Sensor) -> None:
        jobs = self.roster.jobs_of[sensor]
        if self.checkpoints:
            try:
                self.checkpoints.retire(sensor, jobs, self._sinks)
            except OSError as error:
                self._notes.warn("stays", f"silent sensor {sensor.name!r} was not saved: {error}")
                self._silent.clear()
                return
        fate = "resumes" if self.checkpoints else "starts afresh"
        self._notes.warn(
            "retired", f"silent sensor {sensor.name!r} retires; if it returns it {fate}"
        )
        self.roster.remove(sensor)
        for source in self.sources:
            source.forget(sensor)
        self._conclude(jobs)

    def _unblock(self, job: Job, now: float) -> None:
        if awaited := job.awaited():
            self._report(job.give_up_on(awaited))
            self._start(job, now)

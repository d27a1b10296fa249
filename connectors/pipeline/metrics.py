"""A pipeline's counters, served to Prometheus."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from shapewatch.connectors.notes import log
from shapewatch.connectors.pipeline.engine import Engine
from shapewatch.connectors.zeromq.endpoint import is_loopback

_TALLIES = {
    "points": ("points", "Samples received, repeats left out."),
    "lost": ("lost_points", "Samples that sequence numbers show to be lost."),
    "repeated": ("repeated_points", "Samples skipped as repeats."),
    "restarts": ("restarts", "Times the sequence numbers began afresh."),
}
_OF_SOURCES = (
    (Counter, "messages", "Messages read.", "receiver.messages"),
    (Counter, "bad_messages", "Malformed, oversized or refused ones.", "receiver.bad_messages"),
    (Counter, "ignored_messages", "Those of sensors that no operator takes.", "ignored"),
    (Counter, "overloaded_seconds", "Time spent behind the sender.", "overloaded_seconds"),
    (Gauge, "backlog_points", "Points read but not yet worked on.", "backlog.points"),
)


class EngineCollector(Collector):
    """Reads the engine's own counters when asked, so that counting costs a message nothing."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def collect(self) -> Iterator[Metric]:
        engine, now = self._engine, time.monotonic()
        sensors = list(engine.roster.sensors.values())
        for field, (name, meaning) in _TALLIES.items():
            counts = (([each.name], getattr(each.tally, field)) for each in sensors)
            yield _family(Counter, name, meaning, ["sensor"], counts)
        quiet = (([each.name], max(0, now - each.heard)) for each in sensors)
        yield _family(Gauge, "quiet_seconds", "Time since the last message.", ["sensor"], quiet)
        for kind, name, meaning, field in _OF_SOURCES:
            values = (
                ([str(index), source.receiver.endpoint.address], attrgetter(field)(source))
                for index, source in enumerate(engine.sources)
            )
            yield _family(kind, name, meaning, ["source", "address"], values)
        events = (([by or "", kind], count) for (by, kind), count in dict(engine.events).items())
        yield _family(Counter, "events", "Events reported.", ["operator", "event"], events)
        yield Gauge("shapewatch_lag_seconds", "Age of the oldest unfinished point.", engine.lag())
        failed = sum(job.failed for job in list(engine.roster.jobs))
        yield Gauge("shapewatch_failed_operators", "Operators stopped by an error.", failed)
        yield Counter("shapewatch_retired_sensors", "Silent ones that left.", engine.roster.retired)
        if saved := engine.checkpoints:
            yield Gauge(
                "shapewatch_checkpoint_time_seconds", "When it was taken.", saved.written_at
            )
            yield Counter("shapewatch_checkpoint_failures", "Attempts that failed.", saved.failures)


def _family(
    kind: Any, name: str, meaning: str, labels: list[str], rows: Iterable[tuple[list[str], float]]
) -> Metric:
    family = kind(f"shapewatch_{name}", meaning, labels=labels)
    for values, figure in rows:
        family.add_metric([text if text.isprintable() else ascii(text) for text in values], figure)
    return family  # type: ignore[no-any-return]


@dataclass(frozen=True)
class MetricsServer:
    port: int
    host: str
    insecure: bool

    def __post_init__(self) -> None:
        if not is_loopback(self.host) and not self.insecure:
            raise ValueError(
                f"host {self.host} would show the metrics to anyone who can reach it; "
                "use 127.0.0.1, or accept the risk with insecure"
            )

    @contextmanager
    def serving(self, engine: Engine) -> Iterator[None]:
        registry = CollectorRegistry()
        registry.register(EngineCollector(engine))
        ProcessCollector(registry=registry)
        try:
            server, _ = start_http_server(self.port, self.host, registry)
        except OSError as error:
            raise ValueError(f"cannot bind {self.host}:{self.port}: {error.strerror}") from None
        with server:
            log.info("metrics at http://%s:%d/metrics", self.host, self.port)
            try:
                yield
            finally:
                server.shutdown()

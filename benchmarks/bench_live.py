"""Live sources, over TCP on loopback, with the sender in a process of its own.

These are elapsed times, so they need a quiet machine. The CPU figures beside them do not.
"""

import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zmq

import shapewatch as sw
from harness import random_walk, show, white_noise
from shapewatch.connectors import Pipeline, Report
from shapewatch.connectors.zeromq.choices import Wire
from shapewatch.connectors.zeromq.encoding import encode
from shapewatch.feed import Chunk

SENSORS, RATE = 1000, 100  # of the fleet; points a second each
_LEARNED = 5000  # points that each of its sensors has had before the clock starts
_SECONDS = 20
_FAULTS_A_SECOND = 25


def _machine(count: int, seed: int = 0) -> np.ndarray:
    return np.sin(np.arange(count) / 6) + 0.2 * white_noise(count, seed)


@contextmanager
def _sender(job: Callable[..., None], *arguments: Any) -> Iterator[tuple[str, Any]]:
    """Run `job(socket, link, *arguments)` elsewhere; yield its address and our end of the link."""
    processes = multiprocessing.get_context("spawn")
    link, far_end = processes.Pipe()
    process = processes.Process(target=_serve, args=(far_end, job, arguments), daemon=True)
    process.start()
    try:
        yield link.recv(), link
    finally:
        process.terminate()
        process.join()


def _serve(link: Any, job: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    socket = zmq.Context().socket(zmq.PUSH)
    socket.sndhwm = 0
    link.send(f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}")
    job(socket, link, *arguments)
    link.recv()  # stay until terminated, so that nothing queued is lost


def _send(socket: Any, frames: list[bytes]) -> None:
    for frame in frames[:-1]:
        socket.send(frame, zmq.SNDMORE)
    socket.send(frames[-1])


def _message(wire: Wire, sensor: str, values: np.ndarray, seq: int) -> list[bytes]:
    if wire is Wire.JSON and len(values) == 1:
        return [json.dumps({"sensor": sensor, "value": values[0], "seq": seq}).encode()]
    return encode(wire, "" if wire in (Wire.F32, Wire.F64) else sensor, Chunk(values), seq)


def _flat_out(socket: Any, link: Any, wire: Wire, values: np.ndarray, batch: int) -> None:
    firsts = range(0, len(values), batch)
    messages = [_message(wire, "a", values[first : first + batch], first) for first in firsts]
    link.send("ready")
    link.recv()
    for frames in messages:
        _send(socket, frames)


def _timed(job: Callable[[], object], link: Any = None) -> np.ndarray:
    """Return elapsed and CPU seconds, from the moment that the sender is let go."""
    if link:
        link.recv()
        time.sleep(0.3)  # for the connection
        link.send("go")
    began = np.array([time.perf_counter(), time.process_time()])
    job()
    return np.array([time.perf_counter(), time.process_time()]) - began


def _pipeline(address: str, wire: Wire, operator: dict[str, Any], **more: Any) -> Pipeline:
    source = {"address": address, "socket": "pull", "wire": wire}
    on_event = more.pop("on_event", lambda report: None)
    return Pipeline({"source": [source], "operator": [operator], **more}, on_event=on_event)


def _await_worked_off(pipeline: Pipeline, points: int) -> None:
    jobs = pipeline._engine.roster.jobs
    while sum(job.points for job in jobs if not job.running) < points:
        time.sleep(0.005 if len(jobs) == 1 else 0.2)


def _through_socket(wire: Wire, operator: dict[str, Any], values: Any, batch: int) -> np.ndarray:
    with (
        _sender(_flat_out, wire, values, batch) as (address, link),
        _pipeline(address, wire, operator) as pipeline,
    ):
        return _timed(lambda: _await_worked_off(pipeline, len(values)), link)


def _in_process(operator: Any, values: np.ndarray) -> np.ndarray:
    return _timed(lambda: [operator.push(part) for part in values.reshape(-1, 1000)])


def batches() -> None:
    """Messages of 1,000 points, against pushes of 1,000 in the process."""
    match = {"query": random_walk(128, 1), "threshold": 1.0}
    cases = {
        "alerts": (sw.AlertOperator, {}, _machine(2_000_000)),
        "match": (sw.MatchOperator, match, random_walk(10_000_000)),
    }
    for kind, (operator, options, values) in cases.items():
        _in_process(operator(**options, threads=1), values[:10_000])
        alone = _in_process(operator(**options, threads=1), values)
        fed = _through_socket(Wire.NATIVE, {"kind": kind, **options}, values, 1000)
        show(f"{kind}: through the socket", len(values) / fed[0] / 1e6, "M/s")
        show(f"{kind}: share of the in-process rate", alone[0] / fed[0], at_least=0.7)
        show(f"{kind}: the same by CPU time", alone[1] / fed[1])


def _bare_loop(wire: Wire, values: np.ndarray) -> np.ndarray:
    with (
        _sender(_flat_out, wire, values, 1) as (address, link),
        zmq.Context() as context,
        context.socket(zmq.PULL) as socket,
    ):
        socket.connect(address)
        receive = socket.recv_multipart if wire is Wire.NATIVE else socket.recv

        def loop() -> None:
            for _ in range(len(values)):
                receive()

        return _timed(loop, link)


def single_points() -> None:
    """One-point messages into an operator, against a loop that only receives them."""
    values, query = _machine(200_000), random_walk(128, 1)
    operators = [{"kind": "alerts"}, {"kind": "match", "query": query, "threshold": 1.0}]
    sw.alerts(values[:1000])
    sw.match(values[:1000], query, threshold=1.0)
    for wire in (Wire.NATIVE, Wire.JSON, Wire.TEXT, Wire.F64):
        bare = _bare_loop(wire, values)
        show(f"{wire}: the bare loop", len(values) / bare[0] / 1e3, "k/s")
        for operator in operators:
            fed, label = _through_socket(wire, operator, values, 1), f"{wire}, {operator['kind']}"
            show(f"{label}: share of the bare loop's rate", bare[0] / fed[0], at_least=0.5)
            show(f"{label}: CPU time a message", fed[1] / len(values) * 1e6, "µs")


def _fleet(socket: Any, link: Any, wire: Wire, batch: int) -> None:
    """Send every sensor's past, then its points as they fall due, with spikes among them."""
    live = _SECONDS * RATE
    series = _machine(SENSORS * (_LEARNED + live)).reshape(SENSORS, -1)
    faults = _FAULTS_A_SECOND * _SECONDS
    series[range(faults), _LEARNED + np.random.default_rng(0).integers(0, live, faults)] = 9
    for sensor, values in enumerate(series):
        _send(socket, _message(wire, str(sensor), values[:_LEARNED], 0))
    rounds = [
        [_message(wire, str(at), row[seq : seq + batch], seq) for at, row in enumerate(series)]
        for seq in range(_LEARNED, _LEARNED + live, batch)
    ]
    link.send("ready")
    link.recv()
    link.send(began := time.monotonic())
    for index, messages in enumerate(rounds):
        time.sleep(max(0, began + index * batch / RATE - time.monotonic()))
        for frames in messages:
            _send(socket, frames)


def _watch_fleet(wire: Wire, batch: int, folder: Path) -> None:
    heard: list[tuple[int, float]] = []

    def on_event(report: Report) -> None:
        if report.event.event == "alert":
            heard.append((report.event.at - _LEARNED, time.monotonic()))

    more = {"on_event": on_event, "checkpoint": {"path": folder / f"{wire}-{batch}", "every": 15}}
    with (
        _sender(_fleet, wire, batch) as (address, link),
        _pipeline(address, wire, {"kind": "alerts"}, **more) as pipeline,
    ):
        _await_worked_off(pipeline, SENSORS * _LEARNED)
        total = SENSORS * (_LEARNED + _SECONDS * RATE)
        elapsed, cpu = _timed(
            lambda: time.sleep(_SECONDS) or _await_worked_off(pipeline, total), link
        )
        began = link.recv()
    delays = [1000 * (when - began - at // batch * batch / RATE) for at, when in heard if at >= 0]
    label = f"{wire}, {batch} a message"
    show(f"{label}: median delay of {len(delays):,} alerts", np.median(delays), "ms")
    show(f"{label}: 99th percentile", np.percentile(delays, 99), "ms", at_most=250)
    show(f"{label}: cores in use", cpu / elapsed, "")


def fleet() -> None:
    """1,000 sensors at 100 points a second, with a checkpoint on the way."""
    with tempfile.TemporaryDirectory() as folder:
        _watch_fleet(Wire.NATIVE, 10, Path(folder))
        _watch_fleet(Wire.JSON, 1, Path(folder))
    show(
        "peak memory", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3, "MB", at_most=1000
    )


PARTS = [fleet, batches, single_points]

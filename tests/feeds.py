"""Senders and running programs, for the tests of live sources."""

import json
import signal
import socket
import subprocess
import threading
import time

import numpy as np
import zmq

from shapewatch.connectors import Pipeline
from support import PROGRAM

PATIENCE = 120  # seconds; the first run compiles


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def free_address():
    return f"tcp://127.0.0.1:{free_port()}"


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def native(sensor, values, seq=None, **header):
    values = np.asarray(values, header.setdefault("dtype", "float64"))
    return [sensor.encode(), json.dumps({"seq": seq, **header}).encode(), values.tobytes()]


class Sender:
    """A socket of the test's own on loopback, which drops nothing."""

    def __init__(self, kind=zmq.PUSH):
        self.socket = zmq.Context.instance().socket(kind)
        self.socket.linger, self.socket.sndhwm = 0, 0
        self.socket.sndtimeo = self.socket.rcvtimeo = 1000 * PATIENCE
        self.address = f"tcp://127.0.0.1:{self.socket.bind_to_random_port('tcp://127.0.0.1')}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, *frames):
        self.socket.send_multipart(frames)

    def series(self, sensor, values, first=0, batch=100):
        for at in range(0, len(values), batch):
            self.send(*native(sensor, values[at : at + batch], first + at))


class Program:
    """The command line, running, with its output gathered as it comes."""

    def __init__(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([*PROGRAM, *map(str, arguments)], **pipes, **options)
        self.out = self.err = ""
        self._readers = [threading.Thread(target=self._read, args=[n]) for n in ("out", "err")]
        for reader in self._readers:
            reader.start()

    def _read(self, name):
        for line in getattr(self.process, f"std{name}"):
            setattr(self, name, getattr(self, name) + line)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end(signal.SIGKILL)
        self.process.__exit__(None, None, None)

    def await_text(self, text):
        wait_until(lambda: text in self.out + self.err or self.process.poll() is not None)
        assert text in self.out + self.err, self.err

    def end(self, how=signal.SIGTERM):
        """Send a signal, unless `how` is None, and return the exit status."""
        if how:
            self.process.send_signal(how)
        status = self.process.wait(PATIENCE)
        for reader in self._readers:
            reader.join()
        return status


class Running(Pipeline):
    """A pipeline on a sender's socket, which keeps what it reports."""

    def __init__(self, sender, *operators, source=(), **tables):
        self.events, self.results = [], []
        config = {
            "source": [{"address": sender.address, "socket": "pull", **dict(source)}],
            "operator": list(operators or [{"kind": "alerts"}]),
            **tables,
        }
        super().__init__(config, on_event=self.events.append, on_result=self.results.append)

    def metric(self, name):
        samples = (sample for family in self.collector.collect() for sample in family.samples)
        return sum(sample.value for sample in samples if sample.name == f"shapewatch_{name}")

    def await_points(self, count):
        wait_until(lambda: self.metric("points_total") >= count)

    def of(self, operator):
        return [report.event for report in self.events if report.operator == operator]

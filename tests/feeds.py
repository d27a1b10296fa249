"""Senders and running programs, for the tests of live sources."""

import itertools
import json
import multiprocessing
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import zmq

from shapewatch.connectors import Pipeline
from shapewatch.connectors.cli.main import main
from support import PROGRAM

PATIENCE = 300  # seconds; the first run compiles
NEVER = 1e6  # seconds; a test that waits for the compiler must not get a silent event

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *("numba.np.arraymath", "numba.np.linalg", "scipy.linalg", "pandas", "pytest"),
        *("rich.progress", "shapewatch.connectors.cli.main", "shapewatch.connectors.cli.join"),
        *("shapewatch.connectors.pipeline.pipeline", "shapewatch.kernels.cpu.jit"),
    ]
)


# Below the ports that the system hands out. Each worker has its own, and uses none twice.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = itertools.count(random.SystemRandom().randrange(10_240, 24_000, 64) + _WORKER, 64)


def free_port():
    while True:
        port = next(_PORTS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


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


def _forked_main(arguments, pipes):
    for number, (name, mode) in enumerate({"stdin": "r", "stdout": "w", "stderr": "w"}.items()):
        os.dup2(pipes[number].fileno(), number)
        setattr(sys, name, os.fdopen(number, mode))
    sys.argv = ["shapewatch", *arguments]
    main()


class _Forked:
    """The program as a Popen, but forked from a process that has imported the slow libraries."""

    def __init__(self, arguments):
        (theirs, stdin), (stdout, out), (stderr, err) = (_FORKS.Pipe(False) for _ in range(3))
        self._process = _FORKS.Process(target=_forked_main, args=(arguments, [theirs, out, err]))
        self._process.start()
        self.stdin = os.fdopen(os.dup(stdin.fileno()), "w")
        self.stdout, self.stderr = (os.fdopen(os.dup(end.fileno())) for end in (stdout, stderr))
        for end in (theirs, stdin, stdout, out, stderr, err):
            end.close()

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self._process.pid, number)

    def wait(self, timeout):
        self._process.join(timeout)
        assert self.poll() is not None, "it never ended"
        return self.poll()


class Program:
    """The command line, running, with its output gathered as it comes.

    A `fresh` one starts and ends an interpreter of its own, which takes a second or two more.
    """

    def __init__(self, *arguments, fresh=False):
        arguments = [*map(str, arguments)]
        if fresh:
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            self.process = subprocess.Popen([*PROGRAM, *arguments], text=True, **pipes)
        else:
            self.process = _Forked(arguments)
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
        for pipe in (self.process.stdin, self.process.stdout, self.process.stderr):
            pipe.close()

    def write(self, lines):
        self.process.stdin.writelines(lines)
        self.process.stdin.flush()

    def await_all_from(self, sender):
        """Wait until it has read what was sent, by following that with a bad message."""
        sender.send(b"a")
        self.await_text(f"skipped a message from {sender.address}")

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


def output_of(*arguments, lines=()):
    """Return what a command prints, given these lines on a pipe."""
    with Program(*arguments) as program:
        program.write(lines)
        program.process.stdin.close()
        assert program.end(None) == 0, program.err
    return program.out


class Running(Pipeline):
    """A pipeline on a sender's socket, which keeps what it reports."""

    def __init__(self, sender, *operators, source=(), limits=(), **tables):
        self.events, self.results = [], []
        config = {
            "source": [{"address": sender.address, "socket": "pull", **dict(source)}],
            "operator": list(operators or [{"kind": "alerts"}]),
            "limits": {"silent_after": NEVER, **dict(limits)},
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

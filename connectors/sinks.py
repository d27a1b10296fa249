"""Where a pipeline's events and results go."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import zmq

from shapewatch.connectors.formats import json_line
from shapewatch.connectors.notes import Notes
from shapewatch.connectors.pipeline.reports import Refresh, Report
from shapewatch.connectors.zeromq.endpoint import Endpoint

_MOST_UNWRITTEN = 64 << 20  # bytes held while a file cannot be written
_LONGEST_TORN_LINE = 64 << 20
_LINE_STARTS = (b'{"id": "', b'{"sensor": "')
_PUBLISHED_QUEUE = 100_000  # messages for each subscriber
_LINGER_MS = 2000


class Sink:
    """The engine calls these on its own thread, so they should be quick."""

    @contextmanager
    def opened(self) -> Iterator[None]:
        yield

    def write(self, item: Report | Refresh) -> None:
        raise NotImplementedError

    def flush(self) -> None:
        """Pass on what was written. Called often."""

    def secure(self) -> Callable[[], None]:
        """Flush before a checkpoint, or raise OSError. Return the slow rest, for another thread."""
        self.flush()
        return lambda: None


@dataclass
class Callbacks(Sink):
    on_event: Callable[[Report], object] | None
    on_result: Callable[[Refresh], object] | None

    def write(self, item: Report | Refresh) -> None:
        if isinstance(item, Report) and self.on_event:
            self.on_event(item)
        elif isinstance(item, Refresh) and self.on_result:
            self.on_result(item)


class StandardOutput(Sink):
    def write(self, item: Report | Refresh) -> None:
        sys.stdout.write(json_line(item.to_dict()))

    def flush(self) -> None:
        sys.stdout.flush()


class JsonLinesFile(Sink):
    """Appends to a file, which is opened for each write so that logs can be rotated."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unwritten = bytearray()
        self._notes = Notes()

    @contextmanager
    def opened(self) -> Iterator[None]:
        if self._path.is_file() or not self._path.exists():  # not a pipe or a device
            self._mend_last_line()
        yield
        self._append()

    def _mend_last_line(self) -> None:
        """Cut off a line that a crash tore. No checkpoint covers it, so it will come again."""
        with self._path.open("ab+") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 1))
            if file.read(1) in (b"", b"\n"):
                return
            file.seek(max(0, size - _LONGEST_TORN_LINE))
            torn = file.read().rpartition(b"\n")[2]
            if any(start.startswith(torn[: len(start)]) for start in _LINE_STARTS):
                file.truncate(size - len(torn))
            else:
                file.write(b"\n")

    def write(self, item: Report | Refresh) -> None:
        self._unwritten += json_line(item.to_dict()).encode()

    def flush(self) -> None:
        try:
            self._append()
        except OSError as error:
            if len(self._unwritten) > _MOST_UNWRITTEN:
                raise
            self._notes.warn("write", f"events wait, as {self._path} takes none: {error.strerror}")

    def _append(self) -> None:
        if self._unwritten:
            with self._path.open("ab", buffering=0) as file:
                while self._unwritten:
                    del self._unwritten[: file.write(self._unwritten)]

    def secure(self) -> Callable[[], None]:
        self._append()
        return self._sync

    def _sync(self) -> None:
        if self._path.is_file():
            with self._path.open("ab") as file:
                os.fsync(file.fileno())


class Publisher(Sink):
    """Publishes two frames: the kind of event, a slash and the sensor; then the JSON record."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    @contextmanager
    def opened(self) -> Iterator[None]:
        with self._endpoint.socket(zmq.PUB) as self._socket:
            self._socket.sndhwm, self._socket.linger = _PUBLISHED_QUEUE, _LINGER_MS
            self._endpoint.attach(self._socket)
            yield

    def write(self, item: Report | Refresh) -> None:
        record = item.to_dict()
        topic = f"{record['event']}/{item.sensor}"
        self._socket.send_multipart([topic.encode(), json_line(record).rstrip().encode()])

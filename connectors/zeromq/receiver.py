"""A socket that samples come from."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import zmq
from zmq.backend import Socket as RawSocket
from zmq.utils.monitor import recv_monitor_message

from shapewatch.connectors.notes import Notes, log
from shapewatch.connectors.zeromq.choices import MAX_MESSAGE, Receiving, Wire
from shapewatch.connectors.zeromq.decoding import DECODERS, Message
from shapewatch.connectors.zeromq.endpoint import Endpoint, monitoring
from shapewatch.connectors.zeromq.tiny import SHORTCUTS, TINY, Shortcut

QUEUED_MESSAGES = 10_000  # for each peer, inside ZeroMQ

_FATAL_FRAME = 4  # times the largest message: ZeroMQ hangs up rather than hold such a frame
_MESSAGES_AT_ONCE = 2000
_TINY_AT_ONCE = 10_000
_BYTES_AT_ONCE = 2 << 20
_RETRY_SECONDS = 1.0  # by when ZeroMQ has begun to reconnect, if it is going to
_REFUSED = (
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)
_WATCHED = (
    _REFUSED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED
)
_NO_WAIT = int(zmq.NOBLOCK)
_receive_frame: Any = RawSocket.recv  # without the attribute look-ups of pyzmq's wrapper


class Receiver:
    """Reads whole messages without blocking, and counts and skips the bad ones."""

    def __init__(
        self,
        endpoint: Endpoint,
        socket: Receiving = Receiving.SUB,
        wire: Wire = Wire.NATIVE,
        topics: Sequence[str] = (),
        max_message: int = MAX_MESSAGE,
    ) -> None:
        self.endpoint, self.kind, self.wire = endpoint, socket, wire
        self.messages = self.bad_messages = 0
        self.drained = True  # whether the last `receive` emptied the queue
        self._topics = tuple(topics)
        self._max_message = max_message
        self._shortcut, self._tiny_size = SHORTCUTS.get(wire), min(TINY, max_message)
        self._is_tiny = False  # whether the last message was
        self._notes = Notes()
        self._greeted = False
        self._reconnect_at: float | None = None

    @contextmanager
    def opened(self) -> Iterator[None]:
        with self.endpoint.socket(zmq.SocketType[self.kind.name]) as self._socket:
            self._socket.rcvhwm = QUEUED_MESSAGES
            self._socket.maxmsgsize = _FATAL_FRAME * max(self._max_message, MAX_MESSAGE)
            if self.kind is Receiving.SUB:
                starts_with_topic = self._topics and self.wire is not Wire.JSON
                for topic in self._topics if starts_with_topic else [""]:
                    self._socket.subscribe(topic)
            with monitoring(self._socket, _WATCHED) as self._monitor:
                self.endpoint.attach(self._socket)
                verb = "listening on" if self.endpoint.bind else "waiting for"
                log.info("%s %s (%s, %s)", verb, self.endpoint.address, self.kind, self.wire)
                yield

    def receive(self) -> list[Message]:
        """Return the next few milliseconds' worth of the messages that have arrived."""
        tiny: list[bytes] = []
        others: list[list[bytes]] = []
        self.drained = False
        try:
            if self._shortcut and self._is_tiny:
                self._drain_tiny(self._shortcut, tiny, others)
            else:
                self._drain(others)
        except zmq.Again:
            self.drained = True
        self.messages += len(tiny) + len(others)
        if others:
            self._is_tiny = len(others[-1]) == 1 and len(others[-1][0]) <= self._tiny_size
        if self._shortcut and tiny:
            try:
                messages = self._shortcut.decode(tiny)
            except (ValueError, RecursionError):
                return self._decode([[frame] for frame in tiny] + others)
            if self._topics:
                messages = [each for each in messages if each[0].startswith(self._topics)]
            return messages + self._decode(others)
        return self._decode(others)

    def reject(self, subject: str, why: str) -> None:
        """Count a message as bad."""
        self.bad_messages += 1
        self._notes.warn(subject, f"skipped a message from {self.endpoint.address}: {why}")

    def _decode(self, received: list[list[bytes]]) -> list[Message]:
        decode, topics = DECODERS[self.wire], self._topics
        messages = []
        for frames in received:
            try:
                message = decode(frames)
            except (ValueError, TypeError, OverflowError, RecursionError) as error:
                self.reject("malformed", f"it is not valid for wire {self.wire}: {error}")
                continue
            if not topics or self._is_wanted(frames, message[0]):
                messages.append(message)
        return messages

    def _is_wanted(self, frames: list[bytes], sensor: str) -> bool:
        topic = frames[0].decode() if self.wire is Wire.JSON and len(frames) > 1 else sensor
        return topic.startswith(self._topics)

    def _drain(self, messages: list[list[bytes]]) -> None:
        room = _BYTES_AT_ONCE
        for _ in range(_MESSAGES_AT_ONCE):
            room -= self._complete([], 0, True, messages)
            if room < 0:
                return

    def _drain_tiny(self, shortcut: Shortcut, tiny: list[bytes], others: list[list[bytes]]) -> None:
        socket, might_be_topic, most = self._socket, shortcut.might_be_topic, self._tiny_size
        for _ in range(_TINY_AT_ONCE):
            frame = _receive_frame(socket, _NO_WAIT)
            if len(frame) > most or (might_be_topic(frame) and socket.get(zmq.RCVMORE)):
                self._complete([frame], len(frame), bool(socket.get(zmq.RCVMORE)), others)
                return
            tiny.append(frame)

    def _complete(self, frames: list[bytes], size: int, more: bool, into: list[list[bytes]]) -> int:
        """Read the rest of a message, keep it unless it is too large, and return its size."""
        socket, largest = self._socket, self._max_message
        while more:
            frame = _receive_frame(socket, _NO_WAIT, False)
            size, more = size + len(frame), frame.more
            if size <= largest:
                frames.append(frame.bytes)
        if size <= largest:
            into.append(frames)
        else:
            self.messages += 1
            self.reject("oversized", f"its {size:,} bytes pass the limit of {largest:,}")
        return size

    def tend(self) -> None:
        """Report on the connection, and renew it where ZeroMQ has given up."""
        address = self.endpoint.address
        while self._monitor.poll(0):
            event = recv_monitor_message(self._monitor)["event"]
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                if not self._greeted:
                    log.info("connected at %s", address)
                self._greeted = True
            elif event & _REFUSED:
                self._notes.warn("refused", f"a handshake failed at {address}; check the keys")
            elif event == zmq.EVENT_CONNECT_RETRIED:
                self._reconnect_at = None
                if self._greeted:
                    log.info("%s has gone; waiting for it to return", address)
                self._greeted = False
            elif not self.endpoint.bind:
                self._reconnect_at = time.monotonic() + _RETRY_SECONDS
        if self._reconnect_at and time.monotonic() > self._reconnect_at and self.drained:
            self._reconnect()

    def _reconnect(self) -> None:
        if self._greeted:
            self.reject("fatal", "it was far too large, or was not ZeroMQ; reconnecting")
        else:
            peer = "PUB" if self.kind is Receiving.SUB else "PUSH"
            self._notes.warn("peer", f"{self.endpoint.address} hung up; is it a {peer} socket?")
        self._reconnect_at, self._greeted = None, False
        self._socket.disconnect(self.endpoint.address)
        self.endpoint.attach(self._socket)

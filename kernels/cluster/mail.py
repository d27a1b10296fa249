"""Messages between ranks, and waiting for them without holding a core.

A message is MessagePack: numbers, text, lists and 1-D arrays. Tuples arrive as lists. Large arrays
go ahead of it as they are, which spares copying them.

Most libraries let the receiver fetch a large array straight from the sender's memory. Others move
it only while both ends attend to it, with no naps. So a *knock* follows it, which the receiver
answers once it has tried the first way, and from then on the sender attends to what is left.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from msgspec import msgpack

from shapewatch.kernels.cluster.interrupts import deferring_interrupts

_EAGER_SECONDS = 2e-3  # of polling without sleep, so that the rounds of a search follow at once
_LATENESS = 1 / 32  # after that, a nap is this share of the time waited
_SHORTEST_LAZY_NAP, _LONGEST_NAP = 3e-4, 0.01
_LARGE_ARRAY = 1 << 16  # bytes
_DTYPES = (np.float64, np.float32, np.int64)  # by MessagePack extension code
_AHEAD = 16  # added to the code of an array that went ahead

_give_way: Callable[[], None] = getattr(os, "sched_yield", lambda: None)


class Tag(IntEnum):
    # From rank 0:
    ORDER = 1  # work, answered by REPLY or FAILED
    CANCEL = 2  # give up the order in hand; answered by CANCELLED
    RETURN = 3  # the collective call is over
    # To rank 0:
    REPLY = 4
    FAILED = 5
    CANCELLED = 6
    # Either way:
    GOODBYE = 7  # the process is exiting, or has freed the communicator
    ARRAY = 8  # a large array of the next message
    KNOCK = 9  # follows anything large


class Message(NamedTuple):
    rank: int
    tag: int
    body: Any


def wait_for(is_ready: Callable[[], bool], eager: bool = True) -> None:
    """Return once `is_ready()`. MPI's own waits spin, and miss Ctrl-C."""
    began, shortest = time.monotonic(), 0 if eager else _SHORTEST_LAZY_NAP
    while not is_ready():
        waited = time.monotonic() - began
        if eager and waited < _EAGER_SECONDS:
            _give_way()
        else:
            time.sleep(min(max(waited * _LATENESS, shortest), _LONGEST_NAP))


class Mailbox:
    """One rank's end of a communicator of our own. One thread at a time may use it."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = comm
        self._sending: list[MPI.Request] = []  # each keeps its bytes alive
        self._knocks: list[tuple[MPI.Request, MPI.Request]] = []  # each with what it follows
        self._arrived: defaultdict[int, list[np.ndarray]] = defaultdict(list)  # ahead of a message
        self._status = MPI.Status()
        self.bytes_sent = self.messages_sent = 0

    def send(self, ranks: Iterable[int], tag: Tag, body: Any = None) -> None:
        """Start sending. The arrays in `body` must stay as they are until `flush`."""
        ahead: list[np.ndarray] = []

        def pack(value: np.ndarray | np.generic) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            raw = np.ascontiguousarray(value).view(np.uint8)
            if len(raw) < _LARGE_ARRAY:
                return msgpack.Ext(_DTYPES.index(value.dtype), raw.data)
            ahead.append(raw)
            return msgpack.Ext(_AHEAD + _DTYPES.index(value.dtype), b"")

        packed = msgpack.encode(body, enc_hook=pack)
        size = len(packed) + sum(map(len, ahead))
        for rank in ranks:
            for raw in reversed(ahead):
                self._start_sending(raw.data, rank, Tag.ARRAY)
            self._start_sending(packed, rank, tag)
            self.bytes_sent += size
            self.messages_sent += 1

    def flush(self) -> None:
        wait_for(self._tend_sends)

    def close(self) -> None:
        self.flush()
        self._comm.Free()

    def has(self, tag: int) -> bool:
        # Some libraries look at the network only after they have answered.
        return self._comm.Iprobe(tag=tag) or self._comm.Iprobe(tag=tag)

    def receive(self, eager: bool = True) -> Message:
        """Wait for the next message from any rank."""
        status = self._status
        while True:
            if not self._comm.Iprobe(status=status):
                wait_for(self._tend_and_probe, eager)
            rank, tag, raw = status.source, status.tag, np.empty(status.count, np.uint8)
            self._take(raw, rank, tag)
            if tag != Tag.ARRAY:
                break
            self._arrived[rank].append(raw)
        ahead = self._arrived.pop(rank, [])

        def unpack(code: int, data: memoryview) -> np.ndarray:
            if code >= _AHEAD:
                return ahead.pop().view(_DTYPES[code - _AHEAD])
            return np.frombuffer(data, _DTYPES[code]).copy()  # kernels want it aligned and writable

        return Message(rank, tag, msgpack.decode(raw.data, ext_hook=unpack))

    def _start_sending(self, raw: bytes | memoryview, rank: int, tag: Tag) -> None:
        if len(raw) < _LARGE_ARRAY:
            self._sending.append(self._comm.Isend(raw, rank, tag))
            return
        with deferring_interrupts():  # the receiver counts on the knock
            large, knock = self._comm.Isend(raw, rank, tag), self._comm.Issend(b"", rank, Tag.KNOCK)
            self._knocks.append((knock, large))

    def _take(self, raw: np.ndarray, rank: int, tag: int) -> None:
        if len(raw) < _LARGE_ARRAY:
            self._comm.Recv(raw, rank, tag)
            return
        with deferring_interrupts():
            large = self._comm.Irecv(raw, rank, tag)
            large.Test()
            self._comm.Recv(bytearray(), rank, Tag.KNOCK)
            while not large.Test():
                _give_way()  # in case the sender is waiting for this core

    def _tend_and_probe(self) -> bool:
        self._tend_sends()
        return self._comm.Iprobe(status=self._status)

    def _tend_sends(self) -> bool:
        """Finish the large sends whose receivers are waiting. Return whether all has been sent."""
        if self._knocks:
            for knock, large in self._knocks:
                if knock.Test():
                    large.Wait()
            self._knocks = [pair for pair in self._knocks if any(pair)]
        if self._sending:
            MPI.Request.Testsome(self._sending)
            self._sending = list(filter(None, self._sending))
        return not (self._knocks or self._sending)

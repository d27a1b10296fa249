"""Messages between ranks, and waiting for them without holding a core.

A message is MessagePack: numbers, text, lists and 1-D arrays. Tuples arrive as lists. Large arrays
go ahead of it as they are, which spares copying them.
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

_EAGER_SECONDS = 2e-3  # of polling without sleep, so that the rounds of a search follow at once
_LATENESS = 1 / 32  # after that, a nap is this share of the time waited
_LONGEST_NAP = 0.01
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
    ARRAY = 8  # a large array of the next message, or an empty knock before it


class Message(NamedTuple):
    rank: int
    tag: int
    body: Any


def wait_for(is_ready: Callable[[], bool], eager: bool = True) -> None:
    """Return once `is_ready()`. MPI's own waits spin, and miss Ctrl-C."""
    began = time.monotonic()
    while not is_ready():
        waited = time.monotonic() - began
        if eager and waited < _EAGER_SECONDS:
            _give_way()
        else:
            time.sleep(min(waited * _LATENESS, _LONGEST_NAP))


class Mailbox:
    """One rank's end of a communicator of our own. One thread at a time may use it."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = comm
        self._sending: list[MPI.Request] = []  # each keeps its bytes alive
        self._knocks: list[MPI.Request] = []  # done once the receiver is listening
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
        for rank in ranks:
            if ahead or len(packed) >= _LARGE_ARRAY:
                self._knocks.append(self._comm.Issend(b"", rank, Tag.ARRAY))
            self._sending += [self._comm.Isend(raw, rank, Tag.ARRAY) for raw in reversed(ahead)]
            self._sending.append(self._comm.Isend(packed, rank, tag))
            self.bytes_sent += len(packed) + sum(map(len, ahead))
            self.messages_sent += 1

    def flush(self) -> None:
        if self._knocks:  # much data moves only while both ends attend to it, with no naps
            wait_for(lambda: MPI.Request.Testall(self._knocks))
            self._knocks.clear()
            MPI.Request.Waitall(self._sending)
        wait_for(lambda: MPI.Request.Testall(self._sending))
        self._sending.clear()

    def close(self) -> None:
        self.flush()
        self._comm.Free()

    def has(self, tag: int) -> bool:
        # Some libraries look at the network only after they have answered.
        return self._comm.Iprobe(tag=tag) or self._comm.Iprobe(tag=tag)

    def receive(self, eager: bool = True) -> Message:
        """Wait for the next message from any rank."""
        status = self._status
        while self._knocks and not self._comm.Iprobe():  # no naps while large sends are under way
            if MPI.Request.Testall(self._sending):
                self.flush()
        while True:
            wait_for(lambda: self._comm.Iprobe(status=status), eager)
            rank, tag, raw = status.source, status.tag, np.empty(status.count, np.uint8)
            self._comm.Recv(raw, rank, tag)
            if tag != Tag.ARRAY:
                break
            self._arrived[rank].append(raw)
        ahead = self._arrived.pop(rank, [])

        def unpack(code: int, data: memoryview) -> np.ndarray:
            if code >= _AHEAD:
                return ahead.pop().view(_DTYPES[code - _AHEAD])
            return np.frombuffer(data, _DTYPES[code]).copy()  # kernels want it aligned and writable

        return Message(rank, tag, msgpack.decode(raw.data, ext_hook=unpack))

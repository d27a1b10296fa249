"""Messages between ranks, and waiting for them without holding a core.

A message is MessagePack: numbers, text, lists and 1-D arrays. Tuples arrive as lists.
"""

import os
import time
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from msgspec import msgpack

_EAGER_SECONDS = 2e-3  # of polling without sleep, so that the rounds of a search follow at once
_LATENESS = 1 / 32  # after that, a nap is this share of the time waited
_LONGEST_NAP = 0.01
_DTYPES = (np.float64, np.float32, np.int64)

give_way: Callable[[], None] = getattr(os, "sched_yield", lambda: None)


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
    GOODBYE = 7  # the process is exiting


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
            give_way()
        else:
            time.sleep(min(waited * _LATENESS, _LONGEST_NAP))


class Mailbox:
    """One rank's end of a communicator of our own. One thread at a time may use it."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = comm
        self._encoder = msgpack.Encoder(enc_hook=_pack)
        self._decoder = msgpack.Decoder(ext_hook=_unpack)
        self._sending: list[MPI.Request] = []  # each keeps its bytes alive
        self._status = MPI.Status()

    def send(self, ranks: Iterable[int], tag: Tag, body: Any = None) -> None:
        """Start sending. A long message is under way only while this rank waits for something."""
        packed = self._encoder.encode(body)
        self._sending += [self._comm.Isend(packed, rank, tag) for rank in ranks]

    def flush(self) -> None:
        wait_for(lambda: MPI.Request.Testall(self._sending))
        self._sending.clear()

    def has(self, tag: int) -> bool:
        # Some libraries look at the network only after they have answered.
        return self._comm.Iprobe(tag=tag) or self._comm.Iprobe(tag=tag)

    def receive(self, eager: bool = True) -> Message:
        """Wait for the next message from any rank."""
        status = self._status
        wait_for(lambda: self._comm.Iprobe(status=status), eager)
        rank, tag, packed = status.source, status.tag, np.empty(status.count, np.uint8)
        self._comm.Recv(packed, rank, tag)
        return Message(rank, tag, self._decoder.decode(packed.data))


def _pack(value: np.ndarray | np.generic) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return msgpack.Ext(_DTYPES.index(value.dtype), np.ascontiguousarray(value).data.cast("B"))


def _unpack(code: int, data: memoryview) -> np.ndarray:
    return np.frombuffer(data, _DTYPES[code]).copy()  # kernels want it aligned and writable

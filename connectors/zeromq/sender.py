"""A socket that samples go to, none of which may be dropped."""

import os
import socket as posix
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import zmq
from zmq.utils.monitor import recv_monitor_message

from shapewatch.connectors.zeromq.endpoint import Endpoint, Socket, monitoring

_SETTLE_MS = 100  # a subscriber's further topics follow its first at once
_CONNECTIONS = zmq.EVENT_ACCEPTED | zmq.EVENT_CONNECTED | zmq.EVENT_DISCONNECTED


@contextmanager
def sending(
    endpoint: Endpoint, *, push: bool, subscribers: int = 1
) -> Iterator[Callable[[list[bytes]], object]]:
    """Yield a function that sends a message, and waits while a receiver is behind.

    It first waits for receivers: a publisher would drop messages, and a paced sender fall behind.
    """
    with (
        endpoint.socket(zmq.PUSH if push else zmq.XPUB) as socket,
        monitoring(socket, _CONNECTIONS) as monitor,
    ):
        if push:
            socket.immediate = True
        else:
            socket.xpub_nodrop = socket.xpub_verbose = True
        endpoint.attach(socket)
        if push:
            socket.poll(flags=zmq.POLLOUT)
        else:
            _await_subscribers(socket, subscribers)
        yield socket.send_multipart
        socket.linger = -1  # only after success: Ctrl-C must not wait for a slow receiver
        held = _hold_connections(monitor) if endpoint.address.startswith("ipc://") else []
    for connection in held:
        with connection, suppress(OSError):
            connection.setblocking(True)
            connection.shutdown(posix.SHUT_WR)
            while connection.recv(4096):
                pass


def _await_subscribers(socket: Socket, count: int) -> None:
    while count > 0 or socket.poll(_SETTLE_MS):
        count -= socket.recv().startswith(b"\x01")


def _hold_connections(monitor: Socket) -> list[posix.socket]:
    """Keep connections open past ZeroMQ's closing, so that the receivers can hang up first.

    Over ipc, a receiver whose queue is full throws away what it has not read when the sender goes.
    """
    is_open = {}
    while monitor.poll(0):
        message = recv_monitor_message(monitor)
        is_open[message["value"]] = message["event"] != zmq.EVENT_DISCONNECTED
    return [posix.socket(fileno=os.dup(number)) for number in is_open if is_open[number]]

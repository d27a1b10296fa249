"""A socket that samples go to, none of which may be dropped."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import zmq

from shapewatch.connectors.zeromq.endpoint import Endpoint, Socket

_SETTLE_MS = 100  # a subscriber's further topics follow its first at once


@contextmanager
def sending(
    endpoint: Endpoint, *, push: bool, subscribers: int = 1
) -> Iterator[Callable[[list[bytes]], object]]:
    """Yield a function that sends a message, and waits while a receiver is behind.

    A publisher drops what it sends before a subscriber has joined, so this waits for them first.
    """
    with endpoint.socket(zmq.PUSH if push else zmq.XPUB) as socket:
        if not push:
            socket.xpub_nodrop = socket.xpub_verbose = True
        endpoint.attach(socket)
        if not push:
            _await_subscribers(socket, subscribers)
        yield socket.send_multipart
        socket.linger = -1  # only after success: Ctrl-C must not wait for a slow receiver


def _await_subscribers(socket: Socket, count: int) -> None:
    while count > 0 or socket.poll(_SETTLE_MS):
        count -= socket.recv().startswith(b"\x01")

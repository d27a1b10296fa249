"""Keeping Ctrl-C out of steps that other ranks rely on."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferring_interrupts() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends. If it ends in an exception, that goes instead."""
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and callable(handler := signal.getsignal(signal.SIGINT))):
        yield
        return
    held: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        signal.raise_signal(signal.SIGINT)

"""Letting Ctrl-C stop an operator only where its books are in order."""

import signal
import threading
from collections.abc import Callable
from typing import TypeVar

from shapewatch.kernels import progress

Outcome = TypeVar("Outcome")


def interruptible_at_checks(work: Callable[[], Outcome]) -> Outcome:
    """Do the work, holding Ctrl-C back until its next `progress.check`, its end or a second one.

    A program that has its own handler keeps it.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler):
        return work()
    is_held = False

    def deliver() -> None:
        nonlocal is_held
        if is_held:
            is_held = False
            raise KeyboardInterrupt

    def hold(*_: object) -> None:
        nonlocal is_held
        deliver()
        is_held = True

    try:
        signal.signal(signal.SIGINT, hold)
        with progress.checking(deliver):
            return work()
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        deliver()

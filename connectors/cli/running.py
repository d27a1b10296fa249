"""What the commands that run until they are stopped have in common."""

import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from shapewatch.connectors.cli.console import say, warn
from shapewatch.connectors.notes import log


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # the log's own disk may be the one that is full
            (say if record.levelno < logging.WARNING else warn)(record.getMessage())


@contextmanager
def until_signalled(
    stop: Callable[[], None], is_live: Callable[[], bool] = lambda: True
) -> Iterator[None]:
    """Show the log, and call `stop` at SIGTERM or Ctrl-C. A second Ctrl-C ends it at once."""

    def on_signal(number: int, _: Any) -> None:
        if number == signal.SIGINT and not is_live():
            raise KeyboardInterrupt
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        stop()

    before = {
        number: signal.signal(number, on_signal) for number in (signal.SIGTERM, signal.SIGINT)
    }
    console, level = _Console(), log.level
    log.addHandler(console)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(console)
        log.setLevel(level)
        for number, handler in before.items():
            signal.signal(number, handler)

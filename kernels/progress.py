"""How long jobs tell whoever is watching how far they have come."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float, float], None]

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


def report(task: str, done: float, total: float) -> None:
    """Say that `done` of `total` units of `task` are finished. Call it on the caller's thread."""
    if listener := _listener.get():
        listener(task, done, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send this thread's progress reports to `listener(task, done, total)`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def checking(check: Callable[[], None]) -> AbstractContextManager[None]:
    """Also call `check` at each of this thread's reports. It may raise, to stop the job."""
    outer = _listener.get()

    def listener(task: str, done: float, total: float) -> None:
        check()
        if outer:
            outer(task, done, total)

    return listening(listener)

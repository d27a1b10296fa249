"""How long jobs tell whoever is watching how far they have come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float, float], None]

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)
_checkers: ContextVar[tuple[Callable[[], None], ...]] = ContextVar("progress_checkers", default=())


def report(task: str, done: float, total: float) -> None:
    """Say that `done` of `total` units of `task` are finished. Call it on the caller's thread."""
    check()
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


def check() -> None:
    """Give whoever asked for this job a chance to stop it. Every report does so too."""
    for checker in _checkers.get():
        checker()


@contextmanager
def checking(checker: Callable[[], None]) -> Iterator[None]:
    """Call `checker` too at this thread's checks. It raises to stop the job."""
    token = _checkers.set((*_checkers.get(), checker))
    try:
        yield
    finally:
        _checkers.reset(token)

"""What goes to standard error: messages, progress bars, and a word while kernels compile."""

import functools
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from shapewatch.connectors.formats import printable
from shapewatch.kernels import progress

if TYPE_CHECKING:
    from rich.console import Console

_QUIET_SECONDS = 0.5  # a job shorter than this shows no bar

_compiling: list[Any] = []  # numba's events for the kernels that are under way


@functools.cache
def _standard_error() -> "Console":
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(message: str, style: str = "dim") -> None:
    _standard_error().print(printable(message), style=style, soft_wrap=True)


def warn(message: str) -> None:
    say(f"note: {message}", style="yellow")


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show a bar, with the time left, for each task that reports progress."""
    from rich.progress import (
        BarColumn,
        Progress,
        TaskProgressColumn,
        TimeElapsedColumn,
        TimeRemainingColumn,
    )

    console = _standard_error()
    bars = Progress(
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        "gone,",
        TimeRemainingColumn(),
        "left",
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    tasks: dict[str, Any] = {}
    starter = threading.Timer(_QUIET_SECONDS, bars.start)  # a step may take minutes

    def update(task: str, done: float, total: float) -> None:
        if task not in tasks:
            tasks[task] = bars.add_task(task)
        bars.update(tasks[task], completed=done, total=total, visible=done < total)

    starter.start()
    try:
        with progress.listening(update):
            yield
    finally:
        starter.cancel()
        starter.join()
        if bars.live.is_started:
            bars.stop()


@functools.cache
def announce_compiling() -> None:
    """Explain the wait, once, if numba finds a kernel missing from its cache."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, started: Any) -> None:
            _compiling.append(started)
            if started.kind == "numba:compile" and not self.announced:
                self.announced = True
                say("compiling kernels for this CPU; later runs load them from a cache")

        def on_end(self, _: Any) -> None:
            _compiling.pop()

    for kind in ("numba:compile", "numba:compiler_lock"):  # the lock also covers loading
        event.register(kind, Announcer())


def let_ctrl_c_end_compiling() -> None:
    """An exception would wait for a thread that compiles, or be lost in a callback from LLVM."""

    def on_interrupt(*_: Any) -> None:
        if not _compiling:
            raise KeyboardInterrupt
        try:
            _standard_error().show_cursor()
        finally:
            os._exit(130)

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, on_interrupt)

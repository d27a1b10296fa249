"""What goes to standard error: messages, progress bars, and a word while kernels compile."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from shapewatch.connectors.formats import printable
from shapewatch.kernels import progress

if TYPE_CHECKING:
    from rich.console import Console

_QUIET_SECONDS = 0.5  # a job shorter than this shows no bar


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

        def on_start(self, _: Any) -> None:
            if not self.announced:
                self.announced = True
                say("compiling kernels for this CPU; later runs load them from a cache")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())

"""The threads that run kernels side by side.

numba's own `parallel=True` can abort when two threads call in at once, and hangs after `fork`.
Daemons do both, so kernels release the GIL and run on one ordinary pool, renewed after a fork.
"""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

MAX_THREADS = 1024


def usable_cores() -> int:
    """Count the cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, "shapewatch")  # threads start only when none is idle


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)


def parallel_map(
    work: Callable[[Item], Outcome], items: Sequence[Item], threads: int
) -> list[Outcome]:
    """Return `work(item)` for each item, using this thread and up to `threads` − 1 others.

    Each thread takes the next item when it is free. An exception, Ctrl-C included, is raised once
    the items in hand are done, so keep each item to a fraction of a second.
    """
    if threads == 1 or len(items) <= 1:
        return [work(item) for item in items]

    outcomes: dict[int, Outcome] = {}
    waiting = list(reversed(range(len(items))))

    # Ctrl-C inside `submit` would lose a future, so the helpers sign themselves in instead.
    signed_in: list[threading.Lock] = []
    errors: list[BaseException] = []

    def take_items() -> None:
        while True:
            try:
                index = waiting.pop()
            except IndexError:
                return
            outcomes[index] = work(items[index])

    def help_out() -> None:
        busy = threading.Lock()
        with busy:
            signed_in.append(busy)
            try:
                take_items()
            except BaseException as error:
                errors.append(error)
                waiting.clear()

    try:
        for _ in range(min(threads, len(items)) - 1):
            _executor().submit(help_out)
        take_items()
    finally:
        waiting.clear()
        for busy in signed_in:
            with busy:
                pass
    if errors:
        raise errors[0]
    return [outcomes[index] for index in range(len(items))]

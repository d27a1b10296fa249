"""A command on a pipe, which may carry a file or stay open for months."""

import math
import os
import queue
import select
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from shapewatch.connectors.cli.console import warn
from shapewatch.connectors.cli.events import LivePrinter
from shapewatch.connectors.cli.running import until_signalled
from shapewatch.connectors.cli.search import Common, Search, search_chunks
from shapewatch.events import Event
from shapewatch.feed import Chunk

_TICK = 0.05  # seconds
_EMPTY_TICKS = 10  # in which the pipe was found open and empty, as that of `cat` never is
_CHUNKS_AHEAD = 16
_QUIET_TICKS = 4  # after a stop, with nothing left to read or parse
_LONGEST_DRAIN = 100  # ticks, so that a slow operator does not use up the time for reading


def follow_pipe(search: Search, common: Common) -> Any:
    """Print what a file would give, unless the pipe proves to be live; return the operator."""
    every = common.live.every
    operator = search.operator(every is not None)
    printer = LivePrinter(common.output.format, search, operator, sensors=False)
    pipe = _Pipe(common.reading.chunks("-"))
    held: list[Event] = []
    points = shown = 0
    due = time.monotonic() + (every or math.inf)

    def is_live() -> bool:
        return pipe.has_run_dry or every is not None or not printer.has_results

    with until_signalled(pipe.stop, is_live):
        for chunks in pipe.ticks():
            for chunk in chunks:
                held += operator.push(*chunk)
                points += len(chunk.values)
            if is_live():
                printer.print(held + operator.poll())
                held = []
            if time.monotonic() > due and points > shown and printer.has_results:
                printer.print_result(operator.result(), operator, points)
                shown, due = points, time.monotonic() + (every or math.inf)

        if every is None and not pipe.was_stopped:
            search.check_size(points)
        if is_live():
            printer.print(held + operator.finish())
        if printer.has_results and (every or printer.has_printed):
            result = operator.result()
            for note in result.notes():
                warn(note)
            printer.print_result(result, operator, points)
            return operator
    if printer.has_results:
        fed = replace(search, operator=lambda _: operator, check_size=lambda _: None)
        search_chunks([], fed, common.output)
    return operator


class _Pipe:
    """Reads on a thread of its own, so that timers and signals need not wait for a line."""

    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self._queue: queue.Queue[Chunk | Exception | None] = queue.Queue(_CHUNKS_AHEAD)
        self.was_stopped = False
        self._empty_ticks = 0
        self._begun = self._ended = False
        threading.Thread(target=self._read, args=(chunks,), daemon=True).start()

    def _read(self, chunks: Iterator[Chunk]) -> None:
        try:
            for chunk in chunks:
                self._queue.put(chunk)
            self._queue.put(None)
        except Exception as error:
            self._queue.put(error)

    @property
    def has_run_dry(self) -> bool:
        return self._empty_ticks >= _EMPTY_TICKS

    def stop(self) -> None:
        self.was_stopped = True

    def ticks(self) -> Iterator[Iterator[Chunk]]:
        """Yield the chunks of each tick, until the pipe ends or is quiet after a stop."""
        quiet_ticks = drain_ticks = 0
        while not self._ended:
            parsing = time.process_time() - time.thread_time()
            yield self._until(time.monotonic() + _TICK)
            is_empty = not select.select([0], [], [], 0)[0] if os.name == "posix" else True
            if self._begun and not self.has_run_dry:
                self._empty_ticks = self._empty_ticks + 1 if is_empty else 0
            if self.was_stopped:
                is_parsing = time.process_time() - time.thread_time() - parsing > _TICK / 100
                is_quiet = is_empty and not is_parsing and self._queue.empty()
                quiet_ticks = quiet_ticks + 1 if is_quiet else 0
                drain_ticks += 1
                if quiet_ticks >= _QUIET_TICKS:
                    return
                if drain_ticks >= _LONGEST_DRAIN:
                    warn("stopping with lines unread")
                    return

    def _until(self, deadline: float) -> Iterator[Chunk]:
        while (left := deadline - time.monotonic()) > 0:
            try:
                item = self._queue.get(timeout=left)
            except queue.Empty:
                return
            if isinstance(item, Exception):
                raise item
            if item is None:
                self._ended = True
                return
            self._begun = True
            yield item

"""Points that wait for an operator's next turn."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapewatch.feed import Chunk


@dataclass
class Backlog:
    """How many of a source's points wait, in sensors and inboxes."""

    points: int = 0
    is_full: bool = False  # so that the source is not being read


class Inbox:
    """One sensor's points for one operator. A chunk of None stands for a run of missing points."""

    def __init__(self) -> None:
        self.size = 0
        self.taken = 0  # points that the operator has been given
        self.skip = 0  # points to come whose place is already filled
        self._padded = 0  # missing points that `pad` put in ahead of a sensor's own account
        self._items: deque[tuple[Chunk | None, int, Backlog | None]] = deque()

    def put(self, chunk: Chunk | None, size: int, backlog: Backlog | None = None) -> None:
        if self._padded:
            counted = 0 if chunk else min(self._padded, size)
            self.skip += counted
            self._padded = self._padded - counted if counted else 0
        if self.skip:
            skipped = min(self.skip, size)
            chunk, size = chunk and chunk.part(skipped, size), size - skipped
            self.skip -= skipped
        if size:
            self._items.append((chunk, size, backlog))
            self.size += size
            if chunk and backlog:
                backlog.points += size

    def pad(self, count: int) -> None:
        """Add missing points, which stand in for a loss that sequence numbers may yet show."""
        self._items.append((None, count, None))
        self.size += count
        self._padded += count

    def take(self, most: int) -> list[Chunk]:
        chunks = []
        while self._items and most > 0:
            chunk, size, backlog = self._items.popleft()
            if size > most:
                self._items.appendleft((chunk and chunk.part(most, size), size - most, backlog))
                chunk, size = chunk and chunk.part(0, most), most
            most -= size
            self.size -= size
            self.taken += size
            if chunk and backlog:
                backlog.points -= size
            chunks.append(chunk or Chunk(np.full(size, np.nan)))
        return chunks

    def clear(self) -> None:
        for chunk, size, backlog in self._items:
            if chunk and backlog:
                backlog.points -= size
        self._items.clear()
        self.size = 0

    def state(self) -> dict[str, Any]:
        items = [[chunk, size] for chunk, size, _ in self._items]
        return {"taken": self.taken, "padded": self._padded, "items": items}

    def restore(self, state: dict[str, Any]) -> None:
        for chunk, size in state["items"]:
            self.put(chunk and Chunk(*chunk), size)
        self.taken, self._padded = state["taken"], state["padded"]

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
    """One sensor's points for one operator. An int stands for a run of missing points."""

    def __init__(self) -> None:
        self.size = 0
        self.taken = 0  # points that the operator has been given
        self.skip = 0  # points to come whose place is already filled
        self._padded = 0  # missing points that `pad` put in ahead of a sensor's own account
        self._items: deque[tuple[Chunk | int, Backlog | None]] = deque()

    def put(self, item: Chunk | int, backlog: Backlog | None = None) -> None:
        if self._padded:
            counted = min(self._padded, item) if isinstance(item, int) else 0
            self.skip += counted
            self._padded = self._padded - counted if counted else 0
        if self.skip:
            skipped = min(self.skip, _length(item))
            self.skip -= skipped
            item = _split(item, skipped)[1]
        if size := _length(item):
            backlog = None if isinstance(item, int) else backlog  # which takes no memory
            self._items.append((item, backlog))
            self.size += size
            if backlog:
                backlog.points += size

    def pad(self, count: int) -> None:
        """Add missing points, which stand in for a loss that sequence numbers may yet show."""
        self._items.append((count, None))
        self.size += count
        self._padded += count

    def take(self, most: int) -> list[Chunk]:
        chunks = []
        while self._items and most > 0:
            item, backlog = self._items.popleft()
            if _length(item) > most:
                item, rest = _split(item, most)
                self._items.appendleft((rest, backlog))
            size = _length(item)
            most, self.size, self.taken = most - size, self.size - size, self.taken + size
            if backlog:
                backlog.points -= size
            chunks.append(Chunk(np.full(item, np.nan)) if isinstance(item, int) else item)
        return chunks

    def clear(self) -> None:
        while self._items:
            self.take(_length(self._items[0][0]))

    def state(self) -> dict[str, Any]:
        items = [item for item, _ in self._items]
        return {"taken": self.taken, "padded": self._padded, "items": items}

    def restore(self, state: dict[str, Any]) -> None:
        self.taken = state["taken"]
        for item in state["items"]:
            self.put(item if isinstance(item, int) else Chunk(*item))
        self._padded = state["padded"]


def _length(item: Chunk | int) -> int:
    return item if isinstance(item, int) else len(item.values)


def _split(item: Chunk | int, at: int) -> tuple[Chunk | int, Chunk | int]:
    if isinstance(item, int):
        return at, item - at
    return item.part(0, at), item.part(at, len(item.values))

"""The ring buffer."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Ring:
    """The items of a stream from position `start` to `stop`.

    Kernels want contiguous points, so instead of wrapping around, the items move to the front when
    they reach the end. Half as much again is kept spare, which makes that O(1) an item.
    """

    def __init__(self, dtype: DTypeLike, start: int = 0) -> None:
        self.start = self.stop = start
        self._buffer: NDArray[Any] = np.empty(0, dtype)
        self._borrowed = False
        self._origin = start  # stream position of _buffer[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._buffer.dtype

    def view(self, start: int | None = None) -> NDArray[Any]:
        """Return the items from `start` on, valid until the next `append`."""
        start = self.start if start is None else start
        if start < self.start:
            raise IndexError(f"position {start} was released; the ring starts at {self.start}")
        return self._buffer[start - self._origin : self.stop - self._origin]

    def append(self, items: NDArray[Any]) -> None:
        if self.stop + len(items) > self._origin + len(self._buffer):
            self._make_room(len(items))
        offset = self.stop - self._origin
        self._buffer[offset : offset + len(items)] = items
        self.stop += len(items)

    def borrow(self, items: NDArray[Any], origin: int) -> None:
        """Grow into someone's array, which starts at `origin` and includes all the items kept."""
        self._borrowed = True
        self._buffer, self._origin, self.stop = items, origin, origin + len(items)

    def give_back(self) -> None:
        """Copy what is kept of a borrowed array."""
        if self._borrowed:
            self._buffer, self._origin, self._borrowed = self.view().copy(), self.start, False

    def release(self, before: int) -> None:
        """Forget the items before a position."""
        self.start = min(max(self.start, before), self.stop)

    def _make_room(self, count: int) -> None:
        kept = self.view()
        wanted = (len(kept) + count) * 3 // 2 + 16
        fits = not self._borrowed and wanted * 5 // 6 <= len(self._buffer) <= wanted * 4
        buffer = self._buffer if fits else np.empty(wanted, self.dtype)
        buffer[: len(kept)] = kept
        self._buffer, self._origin, self._borrowed = buffer, self.start, False

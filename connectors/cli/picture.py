"""`--plot`: keeping the points that a command reads, and drawing its result on them."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from shapewatch.connectors.cli.console import say
from shapewatch.connectors.cli.reading import Reading
from shapewatch.connectors.files import joined
from shapewatch.feed import Chunk
from shapewatch.results import Result

if TYPE_CHECKING:
    from shapewatch.connectors.cli.search import Common

LIVE_POINTS = 10_000_000  # kept of a pipe, which may never end

_DOTS_PER_INCH = 150
_CHUNKS_JOINED = 1024


class _Tape:
    """The points of one series that have been read: all, or at least the last `most`."""

    def __init__(self, name: str = "", most: int | None = None) -> None:
        self.name = name
        self.first = 0  # the position of the first point kept
        self.chunks: deque[Chunk] = deque()
        self._most = most
        self._kept = 0
        self._unjoined = 0

    def record(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Pass chunks on, and keep them."""
        for chunk in chunks:
            self.chunks.append(chunk)
            self._kept += len(chunk.values)
            if self._most:
                self._forget_all_but(self._most)
                self._join_latest()
            yield chunk

    def rename(self, name: str) -> None:
        self.name = name or self.name

    def _forget_all_but(self, most: int) -> None:
        while self._kept - (oldest := len(self.chunks[0].values)) >= most:
            self.chunks.popleft()
            self.first += oldest
            self._kept -= oldest

    def _join_latest(self) -> None:
        """A slow pipe brings a point at a time, and a chunk weighs far more than its point."""
        self._unjoined = min(self._unjoined + 1, len(self.chunks))
        if self._unjoined == _CHUNKS_JOINED:
            latest = [self.chunks.pop() for _ in range(_CHUNKS_JOINED)]
            self.chunks.append(joined(reversed(latest)))
            self._unjoined = 0


@dataclass(frozen=True)
class _RecordedReading(Reading):
    """Reads as `Reading` does, and adds a tape to `tapes` for each source."""

    tapes: list[_Tape] = field(default_factory=list)

    def chunks(self, source: str, named: Callable[[str], None] | None = None) -> Iterator[Chunk]:
        tape = _Tape(most=LIVE_POINTS) if source == "-" else _Tape(Path(source).name)
        self.tapes.append(tape)
        return tape.record(super().chunks(source, named=tape.rename))


class Picture:
    """The picture that `--plot` asks for. Without a path it keeps and draws nothing.

    An operator forgets points, so they are taped on their way in. A command either reads with the
    options that `recording` returns or passes its points through `record`, and then calls `save`.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._tapes: list[_Tape] = []

    def recording(self, common: "Common", *sources: str) -> "Common":
        """Return the options with a reader that tapes its points, and no second picture."""
        if not self._path:
            return common
        if any("://" in source for source in sources):
            raise ValueError("--plot draws a file or a pipe, not the sensors of a socket")
        reading = _RecordedReading(**vars(common.reading), tapes=self._tapes)
        return replace(common, reading=reading, output=replace(common.output, plot=None))

    def record(self, chunks: Iterable[Chunk]) -> Iterable[Chunk]:
        """Pass on points that no reader brings, and tape them."""
        if not self._path:
            return chunks
        tape = _Tape()
        self._tapes.append(tape)
        return tape.record(chunks)

    def save(self, result: Result) -> None:
        """Draw a result on the series taped, in the order in which they were read."""
        if not self._path or not all(tape.chunks for tape in self._tapes):
            return
        import matplotlib

        matplotlib.use("agg")  # no window
        from shapewatch.connectors.plots import draw
        from shapewatch.connectors.plots.trace import Trace

        traces = [
            Trace(*joined(tape.chunks), first=tape.first, name=tape.name) for tape in self._tapes
        ]
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # glyphs a font lacks
            draw(result, traces).savefig(self._path, dpi=_DOTS_PER_INCH)
        say(f"wrote {self._path}")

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
_CHUNKS_JOINED = 1024  # a slow pipe brings a point at a time


@dataclass
class _Tape:
    """The last points of one series."""

    name: str = ""
    first: int = 0
    chunks: deque[Chunk] = field(default_factory=deque)

    def record(self, chunks: Iterable[Chunk], most: int | None = None) -> Iterator[Chunk]:
        kept = 0
        for number, chunk in enumerate(chunks, 1):
            self.chunks.append(chunk)
            kept += len(chunk.values)
            if most and not number % _CHUNKS_JOINED and len(self.chunks) >= _CHUNKS_JOINED:
                self.chunks.append(joined([self.chunks.pop() for _ in range(_CHUNKS_JOINED)][::-1]))
            while most and kept - (size := len(self.chunks[0].values)) >= most:
                self.chunks.popleft()
                self.first, kept = self.first + size, kept - size
            yield chunk


@dataclass(frozen=True)
class _RecordedReading(Reading):
    tapes: list[_Tape] = field(default_factory=list)

    def chunks(self, source: str, named: Callable[[str], None] | None = None) -> Iterator[Chunk]:
        self.tapes.append(tape := _Tape("" if source == "-" else Path(source).name))
        chunks = super().chunks(source, lambda name: setattr(tape, "name", name or tape.name))
        return tape.record(chunks, LIVE_POINTS if source == "-" else None)


class Picture:
    """The picture that `--plot` asks for. Without a path it keeps and draws nothing."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._tapes: list[_Tape] = []

    def recording(self, common: "Common", *sources: str) -> "Common":
        """Return the options with a reader that keeps its points for this picture."""
        if not self._path:
            return common
        if any("://" in source for source in sources):
            raise ValueError("--plot draws a file or a pipe, not the sensors of a socket")
        reading = _RecordedReading(**vars(common.reading), tapes=self._tapes)
        return replace(common, reading=reading, output=replace(common.output, plot=None))

    def record(self, chunks: Iterable[Chunk]) -> Iterable[Chunk]:
        if not self._path:
            return chunks
        self._tapes.append(tape := _Tape())
        return tape.record(chunks)

    def save(self, result: Result) -> None:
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

"""Discords: the windows farthest from their nearest neighbours, at every length."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from shapewatch.arguments import as_lengths, as_series, flag, real, whole
from shapewatch.collective import collective
from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Floats, Ints
from shapewatch.kernels.protocol.neighbors import NeighborSettings
from shapewatch.operators.base import SeriesOperator
from shapewatch.operators.discord_search import DiscordSearch, spaced
from shapewatch.results import Result, why_no_windows

__all__ = ["DiscordOperator", "Discords", "discords"]

HISTORY = 100_000
MAX_POINTS = 2**31 - 1  # the way to a witness is kept in 32 bits


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Discords(Result):
    """Discords by length, then rank. The counts of windows are summed over the lengths."""

    COLUMNS = ("length", "start", "distance", "neighbor", "time")

    length: Ints
    start: Ints
    distance: Floats
    neighbor: Ints

    def best(self, k: int = 1) -> "Discords":
        """Return up to k rows that do not overlap, across lengths, by distance/√length."""
        order = np.lexsort((self.length, self.start, -self.distance / np.sqrt(self.length)))
        spans = zip(self.start[order].tolist(), self.length[order].tolist(), strict=True)
        return self._rows(order[spaced(spans, whole("k", k))])


class DiscordOperator(SeriesOperator[Discords]):
    """Keeps the discords of the last `history` points; see `discords` for the other options.

    The search runs in `result()`, and reuses what the last one proved.
    """

    kind = "discords"

    def __init__(
        self,
        lengths: int | Iterable[int],
        *,
        top: int = 1,
        threshold: float | None = None,
        normalize: bool = True,
        min_std: float = 0,
        history: int | None = HISTORY,
        fill: int = 0,
        batch: int = 1024,
        device: str = "auto",
        threads: int | None = None,
        comm: Any = None,
    ) -> None:
        history = None if history is None else whole("history", history, most=MAX_POINTS)
        self._lengths = fitting_lengths(lengths, history or MAX_POINTS, "history")
        self._history = history
        top = whole("top", top)
        threshold = None if threshold is None else real("threshold", threshold)
        settings = NeighborSettings(
            flag("normalize", normalize), real("min_std", min_std, 0, 1e100)
        )
        options = {"lengths": self._lengths, "top": top, "threshold": threshold, "history": history}
        options |= {"normalize": settings.normalize, "min_std": settings.min_std}
        super().__init__(options, fill=fill, batch=batch, device=device, threads=threads, comm=comm)
        self._search = DiscordSearch(self._backend.neighbor_search(settings), top, threshold)

    def _advance(self) -> None:
        if self._history is not None:
            self._feed.release(self._feed.end - self._history)

    def _result(self) -> Discords:
        points, held = self._feed.span(), self._feed.end - self._feed.stop
        size = len(points.values) + held
        if size > MAX_POINTS:
            raise ValueError(f"discords can search {MAX_POINTS:,} points at most; set history")
        lengths = [length for length in self._lengths if 2 * length <= size]
        searched = [length for length in lengths if length <= len(points.values)]
        windows = sum(size - length + 1 for length in lengths)
        missing = windows - sum(len(points.values) - length + 1 for length in searched)
        flat, rows = 0, []
        if searched:
            self._search.begin(points, again=not self._finished)
        for done, length in enumerate(searched):
            progress.report("lengths", done, len(searched))
            found = self._search.run(length)
            missing, flat = missing + found.missing, flat + found.flat
            rows += [(length, *discord) for discord in found.discords]
        progress.report("lengths", len(searched), len(searched))

        table = np.array(rows, [("m", "i8"), ("start", "i8"), ("distance", "f8"), ("other", "i8")])
        return Discords(
            length=table["m"].copy(),
            start=table["start"].copy(),
            distance=table["distance"].copy(),
            neighbor=table["other"].copy(),
            time=self._feed.times(table["start"]),
            windows=windows,
            missing=missing,
            flat=flat,
            reason="" if rows else why_no_windows(windows, missing, flat) or self._why_none(size),
            **self._feed.counts(),
        )

    def _why_none(self, size: int) -> str:
        shortest, threshold = self._lengths[0], self.options["threshold"]
        if size < 2 * shortest:
            return f"length {shortest} needs {2 * shortest:,} points, and there are {size:,} so far"
        if threshold is not None:
            return f"no window is as far as {threshold:g} from its nearest neighbour"
        return "no window has a neighbour: the usable windows all overlap"


def fitting_lengths(lengths: int | Iterable[int], points: int, holder: str) -> list[int]:
    """List the lengths, refusing one that leaves no room for a window and its neighbour."""
    if isinstance(lengths, range) and lengths:  # judged by its ends, as it may be vast
        longest = max(lengths[0], lengths[-1])
    else:
        lengths = as_lengths(lengths)
        longest = lengths[-1]
    if 2 * longest > points:
        raise ValueError(
            f"the {holder} is too short: it has {points:,} points, and lengths up to {longest:,} "
            f"need {2 * longest:,} (a window and its neighbour)"
        )
    return as_lengths(lengths)


@collective
def discords(
    series: Any,
    lengths: int | Iterable[int],
    *,
    top: int = 1,
    threshold: float | None = None,
    normalize: bool = True,
    min_std: float = 0,
    fill: int = 0,
    device: str = "auto",
    threads: int | None = None,
    comm: Any = None,
) -> Discords:
    """Find the most unusual windows of each length, exactly.

    A window's distance is the Euclidean distance to the nearest window that does not overlap it.

    Parameters
    ----------
    series
        Numbers in one dimension. Windows that hold NaN or infinity take no part.
    lengths
        One length, a range or a list; from 3 to half the series.
    top
        How many non-overlapping discords to find at each length.
    threshold
        Return instead every window whose distance is at least this.
    normalize
        Compare shapes, whatever their level and size. Flat windows then take no part.
    min_std
        Count a window as flat if its standard deviation is under this.
    fill
        Interpolate runs of up to this many missing points.
    """
    operator = DiscordOperator(
        fitting_lengths(lengths, len(as_series("series", series)), "series"),
        top=top,
        threshold=threshold,
        normalize=normalize,
        min_std=min_std,
        history=None,
        fill=fill,
        device=device,
        threads=threads,
        comm=comm,
    )
    return operator._run(series)

"""Snippets: the few segments that best stand for a whole series."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from shapewatch.arguments import as_series, real, whole
from shapewatch.collective import collective
from shapewatch.kernels.arrays import Flags, Floats, Floats32, Ints, Span
from shapewatch.kernels.profile_planning import sound_runs
from shapewatch.kernels.protocol.profiles import ProfileSettings, ProfileStore
from shapewatch.operators.base import SeriesOperator
from shapewatch.operators.warping import ranked
from shapewatch.regimes import Regimes, Snippets

__all__ = ["Regimes", "SnippetOperator", "Snippets", "snippets"]

HISTORY = 100_000

_SHORTEST_INNER = 3  # two points normalise to one of only two shapes
_SEGMENTS_AN_UPDATE = 4  # an update sweeps half a segment in vain, so points wait for this many
_CARRY_SLACK = 1e-6  # relative; covers the rounding of float32 profiles
_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


@collective
def snippets(
    series: Any,
    length: int,
    *,
    top: int = 3,
    inner: int | None = None,
    quantile: float = 0.05,
    memory: float | str | None = None,
    fill: int = 0,
    device: str = "auto",
    threads: int | None = None,
    comm: Any = None,
) -> Snippets:
    """Find the typical shapes of a series, the share that each covers, and when.

    Parameters
    ----------
    series
        Numbers in one dimension. NaN and infinity mark missing points.
    length
        Points in a snippet: a few cycles of the signal.
    top
        How many snippets to pick. The series must have as many segments with no missing point.
    inner
        Points in the pieces by which two windows are compared; by default half of `length`.
    quantile
        Two windows are as near as about this share of their pieces are.
    memory
        The budget for profiles, in bytes or as text such as "200MB"; on the CPU, 1 GB by default.
        Past it, profiles are computed again instead of kept, and the answer is the same.
    fill
        Interpolate runs of up to this many missing points.
    device, threads, comm
        Where to compute.
    """
    if (size := len(as_series("series", series))) < whole("length", length):
        raise ValueError(f"length is {length:,}, but the series has only {size:,} points")
    operator = SnippetOperator(
        length,
        top=top,
        inner=inner,
        quantile=quantile,
        memory=memory,
        history=None,
        fill=fill,
        device=device,
        threads=threads,
        comm=comm,
    )
    result = operator._run(series)
    if result.reason:
        raise ValueError(result.reason)
    return result


class SnippetOperator(SeriesOperator[Snippets]):
    """Keeps the snippets of the last `history` points current. See `snippets` for the options.

    With `history=None` it keeps every point, and leaves the profiles until `result()` asks.
    """

    kind = "snippets"

    def __init__(
        self,
        length: int,
        *,
        top: int = 3,
        inner: int | None = None,
        quantile: float = 0.05,
        memory: float | str | None = None,
        history: int | None = HISTORY,
        fill: int = 0,
        batch: int = 1024,
        device: str = "auto",
        threads: int | None = None,
        comm: Any = None,
    ) -> None:
        length, top = whole("length", length, least=_SHORTEST_INNER), whole("top", top)
        inner = max(-(-length // 2), _SHORTEST_INNER) if inner is None else inner
        inner = whole("inner", inner, least=_SHORTEST_INNER, most=length)
        quantile = real("quantile", quantile, most=1)
        memory = None if memory is None else _as_bytes(memory)
        if history is not None:
            history = whole("history", history)
            if history < (needed := (top + 1) * length - 1):
                raise ValueError(
                    f"history must be at least {needed:,} to always hold top={top} whole segments "
                    f"of length {length:,}, not {history:,}"
                )
        options: dict[str, Any] = {"length": length, "top": top, "inner": inner}
        options |= {"quantile": quantile, "memory": memory, "history": history}
        super().__init__(options, fill=fill, batch=batch, device=device, threads=threads, comm=comm)
        rank = min(math.ceil(quantile * (2 * length)), 2 * (length - inner + 1) - 1)
        self._top = top
        self._settings = ProfileSettings(length, inner, rank, history, memory)
        self._store = self._backend.profile_store(self._settings)
        self._updated = 0  # the end of the points that the store has seen

    def check_segments(self) -> None:
        """Raise ValueError if the history has too few segments for `result()` to have rows."""
        with self._lock:
            self._guarded(self._work_off)
            if reason := self._why_too_few(self._sound_windows()):
                raise ValueError(reason)

    def _first(self) -> int:
        """Return where the history starts."""
        length, history = self._settings.length, self._settings.history
        return 0 if history is None else -(-max(self._feed.end - history, 0) // length) * length

    def _advance(self) -> None:
        if self._settings.history is None:
            return
        self._feed.release(self._first())
        points = self._feed.span(self._first())
        is_due = points.stop - self._updated >= _SEGMENTS_AN_UPDATE * self._settings.length
        if is_due and self._feed.end >= self._feed.expected:  # or the next slice would void it
            self._update(points)

    def _update(self, points: Span) -> None:
        if len(points.values) >= self._settings.length:
            self._store.update(points)
            self._updated = points.stop

    def _result(self) -> Snippets:
        length, first = self._settings.length, self._first()
        points, sound = self._feed.span(first), self._sound_windows()
        windows, missing = len(sound), int(np.count_nonzero(~sound))
        reason = self._why_too_few(sound)

        starts = np.zeros(0 if reason else self._top, np.int64)
        profiles = np.full((len(starts), windows), np.nan)
        labels = np.full(windows, -1)
        if not reason:
            self._update(points)
            settled = len(points.values) - length + 1  # `fill` may hold back the other windows
            for pick, (start, profile, nearest) in enumerate(self._picks(first, sound[:settled])):
                starts[pick], profiles[pick, :settled] = start, profile
                labels[:settled][nearest] = pick
        return Snippets(
            start=starts,
            time=self._feed.times(starts),
            fraction=np.bincount(labels + 1, minlength=len(starts) + 1)[1:] / (windows - missing),
            shapes=np.reshape([points.values[at:][:length] for at in starts - first], (-1, length)),
            profiles=profiles,
            labels=labels,
            first=first,
            window_times=self._feed.times(first + np.arange(windows)),
            windows=windows,
            missing=missing,
            reason=reason,
            **self._feed.counts(),
        )

    def _picks(self, first: int, sound: Flags) -> Iterator[tuple[int, Floats32, Flags]]:
        """Yield each greedy pick's start, its profile, and the windows that it takes over."""
        segments = np.arange(first, first + len(sound), self._settings.length)
        beyond_any = np.float32(4 * math.sqrt(self._settings.inner))
        cover = np.where(sound, beyond_any, np.float32(np.nan))
        carried = np.zeros(len(segments))
        for _ in range(self._top):
            areas = ranked(np.maximum(self._store.floors(cover), carried))
            winner = _settle_least(self._store, segments, areas, cover)
            profile = self._store.profile(int(segments[winner]))
            nearest = profile < cover
            yield int(segments[winner]), profile, nearest
            # No area falls by more than the cover does, so these bounds serve the next pick.
            gain = np.fmax(cover - profile, 0).sum(dtype=np.float64)
            carried = areas * (1 - _CARRY_SLACK) - gain * (1 + _CARRY_SLACK)
            carried[winner] = np.inf
            cover = np.minimum(cover, profile)

    def _sound_windows(self) -> Flags:
        """Tell, for each window of the history, whether it is not missing."""
        length, first = self._settings.length, self._first()
        sound = np.zeros(max(self._feed.end - first - length + 1, 0), bool)
        for begin, stop in sound_runs(self._feed.span(first).values, length).tolist():
            sound[begin:stop] = True
        return sound

    def _why_too_few(self, sound: Flags) -> str:
        segments = sound[:: self._settings.length]
        count, usable = len(segments), int(np.count_nonzero(segments))
        if usable >= self._top:
            return ""
        needs = f"top={self._top} needs as many whole segments of length {self._settings.length:,}"
        if count < self._top:
            return f"{needs}, and the series has {count:,}; lower top or length"
        return (
            f"{needs} with no missing point, and the series has {usable:,} (of {count:,}); "
            "lower top or length, or bridge short runs with fill"
        )


def _settle_least(store: ProfileStore, segments: Ints, areas: Floats, cover: Floats32) -> int:
    """Return the index of the least area, the earliest of equals.

    `areas` starts as lower bounds. They give way to true areas, lowest first and ever more at
    once, until a true one leads.
    """
    known = np.zeros(len(areas), bool)
    while not known[(order := areas.argsort(kind="stable"))[0]]:
        ahead = max(known[order].argmax(), 1)  # floors that are ahead of every true area
        chosen = order[: min(ahead, np.count_nonzero(known) + 1)]
        areas[chosen], known[chosen] = ranked(store.areas(segments[chosen], cover)), True
    return int(order[0])


def _as_bytes(memory: float | str) -> int:
    if isinstance(memory, str):
        if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)b?", memory.strip().lower())):
            raise ValueError(
                f"memory must be bytes, or a size such as 200MB or 4GB, not {memory!r}"
            )
        memory = float(found[1]) * _BYTES[found[2]]
    return int(real("memory", memory, least=1, most=1e18))

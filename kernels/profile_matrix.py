"""The matrix of MPdist profiles on any device: what to compute, keep, bound and recompute.

An entry never changes, so the matrix is a ring in both directions: a segment or a window takes
the place of one that has left the history. It grows with the square of the history. Past the
budget only a summary of each block of windows is kept, which bounds every area from below, and
the few profiles that matter are computed again.
"""

import bisect
import itertools
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Flags, Floats, Floats32, Ints, Span
from shapewatch.kernels.protocol.profiles import DeviceArray, ProfileEngine, ProfileSettings

_BLOCK_STEP = 16
_SCRATCH_SHARE = 16  # one such part of the budget is for entries in passing, one for statistics
_ENTRIES_A_COLUMN = 12  # an engine's statistics of one inner window take the room of this many
_FLOOR_TEMPORARIES = 6  # arrays alive at once while floors are taken
_FLOOR_SLACK = 1e-5  # relative; summaries and their arithmetic are float32
_WIDTHS_A_SLAB = 256  # a sweep warms up for `width` columns, so it should be far longer


class _Layout(NamedTuple):
    """The shape of the ring for a history of up to `points`."""

    points: int
    block: int  # windows that share a column; 1 if profiles are kept whole
    rows: int
    columns: int

    @staticmethod
    def of(points: int, block: int, settings: ProfileSettings) -> "_Layout":
        windows = points - settings.length + 1
        rows = -(-(points // settings.length) // settings.parts)
        return _Layout(points, block, rows, -(-(windows + block - 1) // block))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows, self.columns) if self.block == 1 else (3, self.rows, self.columns)

    @property
    def size(self) -> int:
        return 4 * self.rows * self.columns * (1 if self.block == 1 else 3)


class _Slab(NamedTuple):
    """Entries that the engine computes in one call."""

    segments: Ints
    windows: range

    @property
    def size(self) -> int:
        return len(self.segments) * len(self.windows)


class ProfileMatrix:
    """A `ProfileStore` on top of a device's `ProfileEngine`."""

    def __init__(self, settings: ProfileSettings, engine: ProfileEngine) -> None:
        self._settings = settings
        self._engine = engine
        self._xp = engine.arrays
        self._stride = settings.length * settings.parts  # from one of its segments to the next
        budget = engine.budget // settings.sharers
        self._scratch = max(budget // _SCRATCH_SHARE // 4, 1)  # in entries
        self._room = budget - 2 * 4 * self._scratch  # in bytes
        self._layout = _Layout(0, 1, 0, 0)
        self._ring: DeviceArray = None
        self._windows = range(0)  # those of the history
        self._segments: Ints = np.empty(0, np.int64)  # this part's, less the missing
        self._done = 0  # entries are known where both segment and window start before this

    def update(self, points: Span) -> None:
        length = self._settings.length
        windows = range(points.start, points.stop - length + 1)
        if windows == self._windows and windows.stop == self._done:
            return
        if len(points.values) > self._layout.points:
            self._grow(len(points.values))
        self._engine.load(points)
        starts = np.arange(windows.start, windows.stop, length)
        missing = np.isnan(points.values[: len(starts) * length]).reshape(-1, length).any(axis=1)
        self._windows, self._segments = windows, starts[self._is_mine(starts) & ~missing]

        known = self._segments.searchsorted(self._done)
        old, new = self._segments[:known], self._segments[known:]
        fresh = range(max(self._done, windows.start), windows.stop)
        slabs = [*self._slabs(old, fresh), *self._slabs(new, windows)]
        if self._layout.block > 1:
            self._done = 0  # sums are added to, so an interrupted update must start over
        for slab in _reporting("profiles", slabs):
            self._keep(slab)
        self._done = windows.stop

    def floors(self, cover: Floats32) -> Floats:
        if self._layout.block == 1:
            by_row = self._engine.areas(self._ring, self._in_ring_order(np.fmax(cover, 0)))
        else:
            by_row = self._floors_from_summaries(cover)
        floors = np.full(len(self._windows[:: self._settings.length]), np.inf)
        numbers = (self._segments - self._windows.start) // self._settings.length
        floors[numbers] = self._engine.to_host(by_row)[self._rows(self._segments)]
        return floors

    def areas(self, segments: Ints, cover: Floats32) -> Floats:
        mine = self._is_mine(segments)
        by_row = self._xp.zeros(self._layout.rows)
        on_device = self._xp.asarray(np.fmax(cover, 0))
        for slab in _reporting("close candidates", self._slabs(segments[mine], self._windows)):
            part = on_device[slab.windows.start - self._windows.start :][: len(slab.windows)]
            by_row[self._rows(slab.segments)] += self._engine.areas(self._entries(slab), part)
        return np.where(mine, self._engine.to_host(by_row)[self._rows(segments)], np.inf)

    def profile(self, segment: int) -> Floats32:
        slabs = self._slabs(np.array([segment]), self._windows)
        return np.concatenate([self._engine.to_host(self._entries(slab))[0] for slab in slabs])

    def _is_mine(self, segments: Ints) -> Flags:
        return np.equal(segments % self._stride, self._settings.part * self._settings.length)

    def _rows(self, segments: Ints) -> Ints:
        return segments // self._stride % self._layout.rows

    def _columns(self, windows: range) -> slice:
        """Return the ring's columns for windows that do not cross its edge."""
        block = self._layout.block
        first = windows.start // block % self._layout.columns
        return slice(first, first + (windows.stop - 1) // block - windows.start // block + 1)

    def _grow(self, needed: int) -> None:
        """Move to the finest layout that fits the budget, with room for the history to double."""

        def layout(points: int, block: int) -> _Layout:
            return _Layout.of(points, block, self._settings)

        def fits(points: int, block: int) -> bool:
            return layout(points, block).size <= self._room

        old = self._layout
        wanted = max(needed, min(2 * old.points, self._settings.history or 2 * needed))
        if fits(needed, 1):
            sizes = range(needed, wanted + 1)
            new = layout(sizes[bisect.bisect(sizes, False, key=lambda n: not fits(n, 1)) - 1], 1)
        else:
            blocks = range(_BLOCK_STEP, wanted + _BLOCK_STEP, _BLOCK_STEP)
            finest = bisect.bisect(blocks, False, hi=len(blocks) - 1, key=partial(fits, wanted))
            new = layout(wanted, blocks[finest])
        if old.block != new.block or old.size + new.size > self._room:
            self._layout, self._ring, self._done = _Layout(0, 1, 0, 0), None, 0
        ring = self._xp.zeros(new.shape, np.float32)
        if self._done:
            self._copy_to(ring, new)
        self._layout, self._ring = new, ring

    def _copy_to(self, ring: DeviceArray, new: _Layout) -> None:
        old = self._layout
        blocks = range(self._windows.start // old.block, (self._windows.stop - 1) // old.block + 1)
        runs = [run for part in _cut(blocks, old.columns) for run in _cut(part, new.columns)]
        for row in (self._segments // self._stride).tolist():
            for run in runs:
                source = self._ring[..., row % old.rows, run.start % old.columns :]
                target = ring[..., row % new.rows, run.start % new.columns :]
                target[..., : len(run)] = source[..., : len(run)]

    def _slabs(self, segments: Ints, windows: range) -> list[_Slab]:
        """Cut work into calls that are short, fit the scratch space and stay inside the ring."""
        if not len(segments) or not windows:
            return []
        block, width = self._layout.block, self._settings.width
        entries = max(min(self._engine.cells_at_once // width, self._scratch), 1)
        across = min(max(entries // len(segments), _WIDTHS_A_SLAB * width), entries)
        across = min(across, max(self._scratch // _ENTRIES_A_COLUMN, 16 * width))
        across = -(-across // block) * block
        slabs = []
        for lap in _cut(windows, self._layout.columns * block):
            for part in _cut(lap, across) if len(lap) > across else [lap]:
                down = max(entries // (len(part) + 2 * (block - 1)), 1)
                slabs += [_Slab(segments[at:][:down], part) for at in range(0, len(segments), down)]
        return slabs

    def _keep(self, slab: _Slab) -> None:
        rows, columns = self._rows(slab.segments), self._columns(slab.windows)
        xp, block = self._xp, self._layout.block
        if block == 1:
            self._engine.compute(*slab, self._ring, rows, columns.start)
            return
        entries = xp.full((len(rows), (columns.stop - columns.start) * block), np.nan, np.float32)
        self._engine.compute(*slab, entries, np.arange(len(rows)), slab.windows.start % block)
        summary = self._engine.summarize(entries, block)
        if slab.windows.start % block and slab.windows.start > self._windows.start:
            for field, merge in enumerate((xp.minimum, xp.maximum, xp.add)):
                begun = self._ring[field, rows, columns.start]
                summary[field, :, 0] = merge(summary[field, :, 0], begun)
        self._ring[:, rows, columns] = summary

    def _entries(self, slab: _Slab) -> DeviceArray:
        """Return a slab's entries, from the ring if it has them."""
        if self._layout.block == 1:
            return self._ring[self._rows(slab.segments), self._columns(slab.windows)]
        entries = self._xp.empty((len(slab.segments), len(slab.windows)), np.float32)
        self._engine.compute(*slab, entries, np.arange(len(slab.segments)), 0)
        return entries

    def _in_ring_order(self, values: Floats32, unused: float = 0) -> DeviceArray:
        """Lay an item for each window out as the ring's windows are."""
        laid = np.full(self._layout.columns * self._layout.block, unused, np.float32)
        until_edge = len(laid) - self._windows.start % len(laid)
        head, tail = values[:until_edge], values[until_edge:]
        laid[-until_edge:][: len(head)], laid[: len(tail)] = head, tail
        return self._xp.asarray(laid)

    def _floors_from_summaries(self, cover: Floats32) -> DeviceArray:
        """Bound each row's area from the summaries of its blocks and of the cover's.

        min(profile, cover) is concave in each, so over a block it lies above its chords.
        """
        xp, block = self._xp, self._layout.block
        cover = cover.copy()
        cover[: -self._windows.start % block] = np.nan  # that block sums windows that have left
        laid = self._in_ring_order(cover, np.nan)
        counts = (~xp.isnan(laid)).reshape(-1, block).sum(axis=1, dtype=np.float32)
        used = xp.flatnonzero(counts)
        counts = counts[used]
        theirs = self._engine.summarize(laid[None], block)[:, :, used]

        def rise(summary: DeviceArray, cap: DeviceArray) -> DeviceArray:
            """Bound how far a block's values, cut off at `cap`, add up above their least."""
            least, greatest, total = summary
            slope = xp.clip((cap - least) / xp.maximum(greatest - least, 1e-30), 0, 1)
            return slope * (total - counts * least)

        floors = xp.zeros(self._layout.rows)
        rows = self._rows(self._segments)
        down = max(self._scratch // (2 * _FLOOR_TEMPORARIES * self._layout.columns), 1)
        for first in range(0, len(rows), down):
            group = rows[first : first + down]
            ours = self._ring[:, group].take(used, axis=2)
            bounds = rise(ours, theirs[0]) + rise(theirs, ours[0])
            bounds += counts * xp.minimum(ours[0], theirs[0])
            floors[group] = bounds.sum(axis=1, dtype=np.float64)
        return floors * (1 - _FLOOR_SLACK)


def _cut(span: range, period: int) -> list[range]:
    """Cut a range at the multiples of `period`."""
    inside = range(span.start - span.start % period + period, span.stop, period)
    return list(itertools.starmap(range, itertools.pairwise([span.start, *inside, span.stop])))


def _reporting(task: str, slabs: list[_Slab]) -> Iterator[_Slab]:
    done, total = 0, sum(slab.size for slab in slabs)
    for slab in slabs:
        progress.report(task, done, total)
        yield slab
        done += slab.size
    progress.report(task, total, total)

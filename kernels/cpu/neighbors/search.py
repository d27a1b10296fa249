"""The CPU's `NeighborSearch`: it owns the arrays, and shares the kernels' work among threads.

A length takes some five rounds of short kernels, and a NumPy call between two costs 10 to 30 µs,
since it finds the processor's caches cold. So a round on one thread makes as few as it can.
"""

from collections.abc import Callable

import numpy as np

from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Flags, Floats, Ints, Span
from shapewatch.kernels.cpu.crew import ALL, Crew, muster
from shapewatch.kernels.cpu.neighbors.precedents import Precedents
from shapewatch.kernels.cpu.neighbors.scan import Queries, Space, scan_tiles
from shapewatch.kernels.cpu.neighbors.tiles import TILE, Tiles, Windows
from shapewatch.kernels.cpu.neighbors.witnesses import (
    Bounds,
    Evidence,
    Suspects,
    adopt_witnesses,
    find_suspects,
)
from shapewatch.kernels.protocol.neighbors import (
    EVIDENCE_BUDGET,
    NO_NEIGHBOR,
    Floor,
    Neighbors,
    NeighborSettings,
    nearest_of,
)

# Rough costs in seconds, by which threads are chosen.
_OPENING_A_TILE, _READING_A_TILE, _A_TERM_OF_A_TILE, _ADOPTING = 1e-5, 5e-7, 3e-8, 2e-6
_A_TERM_OF_A_QUERY, _SURVIVORS_A_CALL = 1e-7, 0.25  # only a survivor needs a full scan
_ENDLESS = 2**62
_NO_SUSPECTS = Floor(np.empty(0, np.int64), np.array([np.inf]))


class CpuNeighborSearch:
    width = 1

    def __init__(self, settings: NeighborSettings, threads: int) -> None:
        self._settings = settings
        self._threads = threads
        self._block = settings.block if settings.parts > 1 else _ENDLESS
        self._kept: dict[int, tuple[int, int, Evidence]] = {}  # by length: first tile, stop
        self._spaces = Space.allocate(0, 0)

    def begin(self, points: Span, again: bool) -> None:
        self._points = points
        part, parts = self._settings.part, self._settings.parts
        aligned = np.arange(points.start // TILE * TILE, points.stop, TILE)
        self._firsts: Ints = aligned[aligned // self._block % parts == part] - points.start
        self._first_tile = self._own_before(points.start) // TILE
        count = self._tile_count = len(self._firsts)
        self._every_tile = np.arange(count)
        self._tiles, self._precedents = Tiles.allocate(count), Precedents.allocate(count)
        self._distance = np.empty(count * TILE)
        self._evidence, self._is_kept = Evidence.unproved(np.zeros(count * TILE, np.int32)), False
        affordable = EVIDENCE_BUDGET // parts // max(self._evidence.lag.nbytes, 1)
        self._kept = dict(list(self._kept.items())[:affordable])
        self._affordable = affordable if again else 0

    def focus(self, length: int) -> tuple[int, int]:
        normalize, min_std = self._settings.normalize, self._settings.min_std
        values, origin = self._points
        self._windows = Windows(values, origin, length, normalize, min_std, self._firsts)
        self._bounds = Bounds(self._block, np.zeros(self._tile_count, np.bool_), self._distance)
        self._evidence = evidence = self._evidence_for(length)
        self._find(_NO_SUSPECTS, 0, lambda: evidence.oldest < origin, _OPENING_A_TILE)
        return int(evidence.missing.sum()), int(evidence.flat.sum())

    def suspects(self, floor: Floor, count: int) -> Ints:
        peak = self._evidence.peak
        return self._find(floor, count, lambda: peak >= floor.levels.min(), _READING_A_TILE)

    def nearest(self, starts: Ints, levels: Floats, since: int) -> Neighbors:
        count, length = len(starts), self._windows.length
        if not self._tile_count:
            return Neighbors(np.full(count, NO_NEIGHBOR), np.full(count, np.inf))
        since, in_full = max(since - self._points.start, 0), not np.count_nonzero(levels)
        if in_full and not since:
            self._precedents.expect(starts, length)
        tiles = self._tile_count * (1 - since / len(self._points.values))
        scans = count if in_full else _SURVIVORS_A_CALL
        a_term = scans * max(tiles, 0) * _A_TERM_OF_A_TILE + count * _A_TERM_OF_A_QUERY
        crew = self._muster(a_term * length)
        queries = Queries(starts, levels, self._evidence.lag, np.zeros(count, np.bool_), since)
        state = self._windows, self._tiles, self._precedents, queries
        found = Neighbors(np.empty((len(crew), count), np.int64), np.empty((len(crew), count)))
        left = np.array([count] * len(crew))
        while np.count_nonzero(left):
            progress.check()
            scan_tiles(ALL, crew, *state, found, self._spaces, left)
        return nearest_of(*found)

    def adopt(self, starts: Ints, levels: Floats, found: Neighbors) -> None:
        crew = self._muster(len(starts) * _ADOPTING)
        state, scratch = (self._windows, self._evidence, self._bounds), self._spaces.scratch
        adopt_witnesses(ALL, crew, *state, starts, levels, found, self._is_kept, scratch)

    def _muster(self, seconds: float) -> Crew:
        """Return a crew for this much work, having made working space for each of its shares."""
        crew, length = muster(seconds, self._threads), self._windows.length
        shares, room = self._spaces.points.shape
        if len(crew) > shares or TILE + length > room:
            self._spaces = Space.allocate(len(crew), 2 * length)
        return crew

    def _own_before(self, position: int) -> int:
        """Count this part's windows from the start of the stream up to a position."""
        turns, rest = divmod(position, self._block * self._settings.parts)
        begun = min(max(rest - self._block * self._settings.part, 0), self._block)
        return turns * self._block + begun

    def _evidence_for(self, length: int) -> Evidence:
        """Return the last length's witnesses, overlaid with what the last pass proved here."""
        earlier = self._kept.pop(length, None)
        keep = len(self._kept) < self._affordable
        lag = self._evidence.lag
        evidence = Evidence.unproved(lag.copy() if self._is_kept else lag)
        if earlier:
            first_tile, stop, old = earlier
            dropped = self._first_tile - first_tile
            for name in Evidence._fields[1:]:
                still_here = getattr(old, name)[dropped:]
                getattr(evidence, name)[: len(still_here)] = still_here
            known = self._own_before(stop - length + 1) - first_tile * TILE
            old_lag = old.lag[dropped * TILE : max(known, 0)]
            evidence.lag[: len(old_lag)] = old_lag
        if keep:
            self._kept[length] = self._first_tile, self._points.stop, evidence
        self._is_kept = keep
        return evidence

    def _find(
        self, floor: Floor, count: int, has_work: Callable[[], Flags], seconds_each: float
    ) -> Ints:
        """List up to `count` suspects. `has_work` marks tiles, for threads to share evenly."""
        wanted = has_work().nonzero()[0] if self._threads > 1 else self._every_tile
        crew = self._muster(len(wanted) * seconds_each)
        state = self._windows, self._tiles, self._evidence, self._bounds
        group = self._windows.length // 6 + 4  # about how many in a row one new witness serves
        room, extents = len(wanted) * (TILE // group + 1), np.empty((len(crew), 2), np.int64)
        found = Suspects(np.empty(room, np.int64), np.empty(room))
        find_suspects(ALL, crew, *state, floor, wanted, group, self._spaces.scratch, found, extents)
        return found.within(extents).first(count)

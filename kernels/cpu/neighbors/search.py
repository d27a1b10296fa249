"""The CPU's `NeighborSearch`: it owns the arrays, and shares the kernels' work among threads.

A length takes some five rounds of short kernels, and a NumPy call between two costs 10 to 30 µs,
since it finds the processor's caches cold. So a round on one thread makes as few as it can.
"""

from collections.abc import Callable

import numpy as np

from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Flags, Floats, Ints, Span
from shapewatch.kernels.cpu.neighbors.precedents import Precedents
from shapewatch.kernels.cpu.neighbors.scan import Queries, Scanner, Space, scan_tiles
from shapewatch.kernels.cpu.neighbors.tiles import TILE, Tiles, Windows
from shapewatch.kernels.cpu.neighbors.witnesses import (
    Bounds,
    Evidence,
    Suspects,
    adopt_witnesses,
    find_suspects,
)
from shapewatch.kernels.cpu.pool import parallel_map, threads_worth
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
_QUERIES_A_FULL_SCAN = 50  # most are beaten early
_ENDLESS = 2**62
_NO_SUSPECTS = Floor(np.empty(0, np.int64), np.array([np.inf]))


class CpuNeighborSearch:
    width = 1

    def __init__(self, settings: NeighborSettings, threads: int) -> None:
        self._settings = settings
        self._threads = threads
        self._block = settings.block if settings.parts > 1 else _ENDLESS
        self._kept: dict[int, tuple[int, int, Evidence]] = {}  # by length: first tile, stop
        self._spaces: list[Space] = []  # by thread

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
        if not self._spaces or len(self._spaces[0].query) < length:
            self._spaces = [Space.allocate(2 * length)]
        self._find(_NO_SUSPECTS, 0, lambda: evidence.oldest < origin, _OPENING_A_TILE)
        return int(evidence.missing.sum()), int(evidence.flat.sum())

    def suspects(self, floor: Floor, count: int) -> Ints:
        peak = self._evidence.peak
        return self._find(floor, count, lambda: peak >= floor.levels.min(), _READING_A_TILE).starts

    def nearest(self, starts: Ints, levels: Floats, since: int) -> Neighbors:
        count, length = len(starts), self._windows.length
        if not self._tile_count:
            return Neighbors(np.full(count, NO_NEIGHBOR), np.full(count, np.inf))
        since, in_full = max(since - self._points.start, 0), not np.count_nonzero(levels)
        if in_full and not since:
            self._precedents.expect(starts, length)
        tiles = self._tile_count * (1 - since / len(self._points.values))
        scans = count if in_full else 1 + count / _QUERIES_A_FULL_SCAN
        threads = threads_worth(scans * max(tiles, 0) * length * _A_TERM_OF_A_TILE, self._threads)
        while len(self._spaces) < threads:
            self._spaces.append(Space.allocate(len(self._spaces[0].query)))
        queries = Queries(starts, levels, self._evidence.lag, np.zeros(count, np.bool_), since)
        state = self._windows, self._tiles, self._precedents, queries

        def scan_share(share: int) -> Neighbors:
            found, done = Neighbors(np.empty(count, np.int64), np.empty(count)), 0
            scanner = Scanner(share, threads, *found)
            try:
                while done < count:
                    progress.check()
                    done = scan_tiles(*state, scanner, self._spaces[share], done)
            except BaseException:
                queries.beaten[:] = True  # stops the other threads
                raise
            return found

        if threads == 1:
            return scan_share(0)
        shares = parallel_map(scan_share, range(threads), threads)
        return nearest_of(*map(np.array, zip(*shares, strict=True)))

    def adopt(self, starts: Ints, levels: Floats, found: Neighbors) -> None:
        tiles = self._tile_count
        threads = min(threads_worth(len(starts) * _ADOPTING, self._threads), tiles)
        state = self._windows, self._evidence, self._bounds

        def adopt_in(share: int) -> None:
            part = tiles * share // threads, tiles * (share + 1) // threads
            adopt_witnesses(*state, starts, levels, found, part, self._is_kept, np.empty(3 * TILE))

        parallel_map(adopt_in, range(threads), threads)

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
        self, floor: Floor, count: int, wanted: Callable[[], Flags], seconds_each: float
    ) -> Suspects:
        """List up to `count` suspects. `wanted` marks the tiles with work, to share them evenly."""
        state = self._windows, self._tiles, self._evidence, self._bounds
        group = self._windows.length // 6 + 4  # about how many in a row one new witness serves

        def find_in(part: Ints) -> Suspects:
            room = len(part) * (TILE // group + 1)
            found = Suspects(np.empty(room, np.int64), np.empty(room))
            size = find_suspects(*state, floor, part, group, np.empty(3 * TILE), found)
            return Suspects(found.starts[:size], found.ranks[:size]).first(count)

        if threads_worth(self._tile_count * seconds_each, self._threads) == 1:
            return find_in(self._every_tile)
        (tiles,) = wanted().nonzero()
        threads = threads_worth(len(tiles) * seconds_each, self._threads)
        if threads == 1:
            return find_in(tiles)
        parts = parallel_map(find_in, np.array_split(tiles, 2 * threads), threads)
        return Suspects(*map(np.concatenate, zip(*parts, strict=True))).first(count)

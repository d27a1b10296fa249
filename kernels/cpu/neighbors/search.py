"""The CPU's `NeighborSearch`: it owns the arrays, and shares the kernels' work among threads."""

import numpy as np

from shapewatch.kernels import progress
from shapewatch.kernels.arrays import Flags, Floats, Ints, Span
from shapewatch.kernels.cpu.lanes import LANES
from shapewatch.kernels.cpu.neighbors.scan import Queries, Scanner, scan_tiles
from shapewatch.kernels.cpu.neighbors.tiles import TILE, Tiles, Windows
from shapewatch.kernels.cpu.neighbors.witnesses import (
    Bounds,
    Evidence,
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

    def begin(self, points: Span, again: bool) -> None:
        self._points = points
        part, parts = self._settings.part, self._settings.parts
        aligned = np.arange(points.start // TILE * TILE, points.stop, TILE)
        self._firsts: Ints = aligned[aligned // self._block % parts == part] - points.start
        self._first_tile = self._own_before(points.start) // TILE
        count = self._tile_count = len(self._firsts)
        self._tiles = Tiles.allocate(count)
        self._distance = np.empty(count * TILE)
        self._evidence, self._is_kept = Evidence.unproved(np.zeros(count * TILE, np.int32)), False
        affordable = EVIDENCE_BUDGET // parts // max(self._evidence.lag.nbytes, 1)
        self._kept = dict(list(self._kept.items())[:affordable])
        self._affordable = affordable if again else 0

    def focus(self, length: int) -> tuple[int, int]:
        normalize, min_std = self._settings.normalize, self._settings.min_std
        self._windows = Windows(self._points.values, length, normalize, min_std, self._firsts)
        opened = np.zeros(self._tile_count, np.bool_)
        self._bounds = Bounds(self._points.start, self._block, opened, self._distance)
        self._evidence = self._evidence_for(length)
        self._find(_NO_SUSPECTS, self._evidence.oldest < self._points.start, _OPENING_A_TILE)
        return int(self._evidence.missing.sum()), int(self._evidence.flat.sum())

    def suspects(self, floor: Floor, count: int) -> Ints:
        floor = Floor(floor.edges - self._points.start, floor.levels)
        found = self._find(floor, self._evidence.peak >= floor.levels.min(), _READING_A_TILE)
        slots = found[np.argsort(-self._distance[found], kind="stable")[:count]]
        return self._firsts[slots // TILE] + slots % TILE + self._points.start

    def nearest(self, starts: Ints, levels: Floats, since: int) -> Neighbors:
        if not self._tile_count:
            return Neighbors(np.full(len(starts), NO_NEIGHBOR), np.full(len(starts), np.inf))
        origin = self._points.start
        neighbors, distances = self._scan(starts - origin, levels, max(since - origin, 0))
        return Neighbors(np.where(distances < np.inf, neighbors + origin, NO_NEIGHBOR), distances)

    def adopt(self, starts: Ints, levels: Floats, found: Neighbors) -> None:
        threads = min(threads_worth(len(starts) * _ADOPTING, self._threads), self._tile_count)
        state = self._windows, self._evidence, self._bounds

        def adopt_in(share: int) -> None:
            first, stop = (self._tile_count * edge // threads for edge in (share, share + 1))
            adopt_witnesses(*state, starts, levels, found, (first, stop), np.empty(3 * TILE))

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

    def _find(self, floor: Floor, wanted: Flags, seconds_each: float) -> Ints:
        (tiles,) = wanted.nonzero()
        threads = threads_worth(len(tiles) * seconds_each, self._threads)
        state = self._windows, self._tiles, self._evidence, self._bounds
        group = self._windows.length // 6 + 4  # about how many in a row one new witness serves

        def find_in(part: Ints) -> Ints:
            found = np.empty(len(part) * (TILE // group + 1), np.int64)
            return found[: find_suspects(*state, floor, part, group, np.empty(3 * TILE), found)]

        if threads == 1:
            return find_in(tiles)
        return np.concatenate(parallel_map(find_in, np.array_split(tiles, 2 * threads), threads))

    def _scan(self, starts: Ints, levels: Floats, since: int) -> tuple[Ints, Floats]:
        length = self._windows.length
        tiles = self._tile_count - int(self._firsts.searchsorted(since))
        beaten = np.zeros(len(starts), np.bool_)
        queries = Queries(starts, levels, self._evidence.lag, beaten, since)
        scans = 1 + len(starts) / _QUERIES_A_FULL_SCAN if levels.any() else len(starts)
        threads = threads_worth(scans * tiles * length * _A_TERM_OF_A_TILE, self._threads)
        neighbors = np.full((threads, len(starts)), NO_NEIGHBOR)
        distances = np.full((threads, len(starts)), np.inf)

        def scan_share(share: int) -> None:
            space = (np.zeros(size, np.float32) for size in (length, TILE + length, TILE + LANES))
            scanner = Scanner(share, threads, neighbors[share], distances[share], *space)
            done = 0
            try:
                while done < len(starts):
                    progress.check()
                    done = scan_tiles(self._windows, self._tiles, queries, scanner, done)
            except BaseException:
                beaten[:] = True  # stops the other threads
                raise

        parallel_map(scan_share, range(threads), threads)
        if threads == 1:
            return neighbors[0], distances[0]
        return nearest_of(neighbors, distances)
